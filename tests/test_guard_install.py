"""`install --agent`, `uninstall --agent`, and what `doctor` says of the guard."""

import json
import shutil

import pytest

from calls import JOURNAL, payload
from harness import BIN, run

FILES = {"claude": ".claude/settings.json", "codex": ".codex/hooks.json", "gemini": ".gemini/settings.json"}
THEIRS = {
    "model": "é",
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]},
    "env": {},
    "n": 0.1,
}


def command_in(repo, agent):
    return next(iter(json.loads((repo.path / FILES[agent]).read_text())["hooks"].values()))[0]["hooks"][0]["command"]


@pytest.mark.parametrize("agent", FILES)
def test_the_committed_settings_guard_a_delegates_worktree(tmp_path, shop, ignored, agent):
    shop.cli("install", "--agent", agent)
    text = (shop.path / FILES[agent]).read_text()
    assert str(BIN) not in text and str(tmp_path) not in text
    shop.commit()
    worktree = shop.worktree("d2")
    call = payload(worktree.path, agent=agent, path=shop.path / JOURNAL)
    assert "denied" in run("sh", "-c", command_in(worktree, agent), stdin=call, expect=2).stderr
    shop.cli("uninstall", "--agent", agent)
    assert not (shop.path / FILES[agent]).parent.exists()


def test_all_else_is_kept_and_twice_is_once(shop):
    file = shop.write(FILES["claude"], before := json.dumps(THEIRS, indent="\t", ensure_ascii=False) + "\n")
    file.chmod(0o600)
    shop.cli("install", "--agent", "claude")
    once = file.read_text()
    assert "already" in shop.cli("install", "--agent", "claude").out and file.read_text() == once
    shop.cli("uninstall", "--agent", "claude")
    assert file.read_text() == before and file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("text", ["{ // Mine.\n}", '{"hooks": []}', '{"a": 1, "a": 2}', '{"a": 1e400}'])
def test_settings_that_would_not_survive_are_left_and_the_entries_printed(shop, text):
    file = shop.write(FILES["gemini"], text)
    assert "BeforeTool" in json.loads(shop.cli("install", "--agent", "gemini", expect=2).stdout)["hooks"]
    assert file.read_text() == text


def test_uninstall_leaves_a_command_that_does_more_than_run_the_guard(shop):
    def settings(*commands):
        return {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": one} for one in commands]}]}}

    mixed = "make lint && delegation-audit-hook agent"
    file = shop.write(FILES["claude"], json.dumps(settings(mixed, ".venv/bin/delegation-audit-hook agent")))
    shop.cli("install", "--agent", "claude")
    assert "left your own command at Stop" in shop.cli("uninstall", "--agent", "claude").out
    assert json.loads(file.read_text()) == settings(mixed)


def test_wrong_options(shop):
    assert "claude, codex, gemini" in shop.cli("install", "--agent", "other", expect=2).out
    assert "--server" in shop.cli("install", "--agent", "claude", "--server", expect=2).out


def test_doctor_reports_each_way_in_which_the_guard_would_not_run(tmp_path, shop):
    assert "not installed for any agent" in shop.cli("doctor").out
    shop.cli("install", "--agent", "claude")
    assert "commit that file" in shop.cli("doctor", expect=1).out
    shop.commit()
    assert "Claude Code runs it" in shop.cli("doctor").out
    (bare := tmp_path / "bare").mkdir()
    for name in ("git", "sh"):
        (bare / name).symlink_to(shutil.which(name))
    assert "carries on without the guard" in shop.cli("doctor", expect=1, env={"PATH": bare}).out
    assert "guard is off" in run("sh", "-c", command_in(shop, "claude"), expect=1, env={"PATH": bare}).stderr
    shop.write(".claude/settings.local.json", '{"disableAllHooks": true}')
    shop.write(FILES["claude"], (shop.path / FILES["claude"]).read_text().replace('"Stop"', '"Other"'))
    said = shop.cli("doctor", expect=1).out
    assert "settings.local.json turns it off" in said and "does not run it at Stop" in said
