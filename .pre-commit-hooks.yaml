# Each hook finds the plans itself: they may be ignored by git, and a deleted journal is no file to pass.
- id: delegation-audit
  name: delegation-audit
  description: Replay Deep Work Plan journals, and check who may change each path.
  entry: delegation-audit-hook pre-commit
  language: python
  always_run: true
  pass_filenames: false
  stages: [pre-commit, pre-merge-commit, manual]
  minimum_pre_commit_version: "3.2.0"

- id: delegation-audit-trailer
  name: delegation-audit (trailer)
  description: Add the Delegation trailer to a delegate's commits.
  entry: delegation-audit-hook prepare-commit-msg
  language: python
  always_run: true
  pass_filenames: true  # at these stages, the one file is the commit message
  stages: [prepare-commit-msg, commit-msg]
  minimum_pre_commit_version: "3.2.0"

- id: delegation-audit-push
  name: delegation-audit (push)
  description: Check the commits that are about to be pushed, and the plans that git ignores.
  entry: delegation-audit-hook pre-push
  language: python
  always_run: true
  pass_filenames: false
  stages: [pre-push]
  minimum_pre_commit_version: "3.2.0"
