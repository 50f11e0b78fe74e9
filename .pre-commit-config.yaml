# Run `make lint` once, which makes .venv, and then `.venv/bin/pre-commit install`.
default_install_hook_types: [pre-commit, pre-merge-commit, prepare-commit-msg, commit-msg, pre-push]
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import-linter
        entry: make lint
        language: system
        files: (\.py|pyproject\.toml)$
        pass_filenames: false
        stages: [pre-commit]

      # The hooks of .pre-commit-hooks.yaml, from this checkout.
      - id: delegation-audit
        name: delegation-audit
        entry: .venv/bin/delegation-audit-hook pre-commit
        language: system
        always_run: true
        pass_filenames: false
        stages: [pre-commit, pre-merge-commit, manual]
      - id: delegation-audit-trailer
        name: delegation-audit (trailer)
        entry: .venv/bin/delegation-audit-hook prepare-commit-msg
        language: system
        always_run: true
        stages: [prepare-commit-msg, commit-msg]
      - id: delegation-audit-push
        name: delegation-audit (push)
        entry: .venv/bin/delegation-audit-hook pre-push
        language: system
        always_run: true
        pass_filenames: false
        stages: [pre-push]
