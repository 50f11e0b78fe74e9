"""What we write into a project passes the real Prettier."""

import json

import pytest

from delegation_audit.journal.records import formatted
from harness import Git, run, ssh_key
from plans import write

pytestmark = pytest.mark.slow
AGENTS = [word for name in ("claude", "codex", "copilot", "cursor", "gemini") for word in ("--agent", name)]


def test_lists_of_every_width_and_kind(tmp_path, tool):
    values = [{"a": ["x" * width, "y"], "b": ["x" * width, "y"]} for width in range(58, 68)]
    values += [[], {}, [[]], [[1], [2]], [[1, 2], [3, 4]], [{}, {}], [{"a": [{"b": None}]}], list(range(95, 160))]
    values += [{"名": ["名" * width]} for width in range(30, 36)]
    for number, value in enumerate(values):
        text = formatted.to_text(value, ensure_ascii=False)
        assert json.loads(text) == value
        write(tmp_path / f"json/{number}.json", text)
    run(tool("prettier"), "--check", ".", cwd=tmp_path / "json")


def test_a_submission_and_a_tracked_plans_signatures_suit_the_defaults(team, tool):
    team.work()
    files = [*team.shop.path.glob(".delegation-audit/*/*"), *team.plan.dir.glob("approvals/*")]
    assert len(files) == 2
    run(tool("prettier"), "--check", "--ignore-path", "none", *files, cwd=team.shop.path)


@pytest.mark.parametrize("host", ["github", "gitlab"])
def test_what_init_writes_suits_the_defaults_and_is_ignored_under_other_settings(tmp_path, tool, host):
    repo = Git.init(tmp_path / "shop", hooks=False)
    ssh_key(tmp_path / "lead")
    repo.write(".claude/settings.json", '{\n  "permissions": {\n    "allow": ["Read"]\n  }\n}\n')
    init = "init", "--yes", "--protect", "--key", tmp_path / "lead", "--ci", host, *AGENTS
    repo.cli(*init)
    assert not (repo.path / ".prettierignore").exists()
    run(tool("prettier"), "--check", ".", cwd=repo.path)

    repo.write(".prettierrc", "useTabs: true\nprintWidth: 40\nproseWrap: always\nsingleQuote: true\n")
    repo.write(".delegation-audit/submissions/a.json", formatted.to_text({"tasks": ["T-api"]}))
    run(tool("prettier"), "--check", ".", cwd=repo.path, expect=1)
    assert ".prettierignore" in repo.cli(*init).stdout.partition("git add")[2]
    run(tool("prettier"), "--check", ".", cwd=repo.path)
    assert "nothing to write" in repo.cli(*init).stdout
