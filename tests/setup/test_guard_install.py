"""`install --agent`, `uninstall --agent`, and what `doctor` says of the guard."""

import json
import os
import re
import shutil
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from calls import JOURNAL, RELEASED_CLAUDE_SETTINGS, heard_by, payload, released_command
from delegation_audit.guard.agents import PROJECT_SETTINGS
from delegation_audit.trust.control_files import is_control_file
from harness import BIN, cli, run, script
from plans import write

pytestmark = pytest.mark.slow

FILES = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "copilot": ".github/hooks/delegation-audit.json",
    "cursor": ".cursor/hooks.json",
    "gemini": ".gemini/settings.json",
}
USER_FILES = FILES | {"copilot": ".copilot/hooks/delegation-audit.json"}
THEIRS = {
    "model": "é",
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]},
    "env": {},
    "n": 0.1,
}


def command_in(repo, agent):
    entry = next(iter(json.loads((repo.path / FILES[agent]).read_text())["hooks"].values()))[0]
    return entry.get("hooks", [entry])[0]["command"]


@pytest.fixture
def bare_path(tmp_path):
    """A PATH without the package."""
    (tmp_path / "bare").mkdir()
    for name in ("git", "sh"):
        (tmp_path / "bare" / name).symlink_to(shutil.which(name))
    return tmp_path / "bare"


@pytest.mark.parametrize("agent", FILES)
def test_the_committed_settings_guard_a_delegates_worktree(tmp_path, shop, ignored, agent):
    shop.cli("install", "--agent", agent)
    text = (shop.path / FILES[agent]).read_text()
    assert str(BIN) not in text and str(tmp_path) not in text
    shop.commit()
    worktree = shop.worktree("d2")
    call = payload(worktree.path, agent=agent, path=shop.path / JOURNAL)
    done = run("sh", "-c", command_in(worktree, agent), stdin=call, expect=None)
    code, text = heard_by(agent, "before", done.returncode, done.stdout, done.stderr)
    assert code == 2 and "denied" in text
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
    assert "claude, codex, copilot, cursor, gemini" in shop.cli("install", "--agent", "other", expect=2).out
    assert "--server" in shop.cli("install", "--agent", "claude", "--server", expect=2).out
    assert "--user goes with --agent" in shop.cli("install", "--user", expect=2).out


def test_doctor_reports_each_way_in_which_the_guard_would_not_run(shop, bare_path):
    assert "not installed for any agent" in shop.cli("doctor").out
    shop.cli("install", "--agent", "claude")
    assert "commit that file" in shop.cli("doctor", expect=1).out
    shop.commit()
    assert "Claude Code runs it" in shop.cli("doctor").out
    assert "carries on without the guard" in shop.cli("doctor", expect=1, env={"PATH": bare_path}).out
    assert "guard is off" in run("sh", "-c", command_in(shop, "claude"), expect=1, env={"PATH": bare_path}).stderr
    shop.write(".claude/settings.local.json", '{"disableAllHooks": true}')
    shop.write(FILES["claude"], (shop.path / FILES["claude"]).read_text().replace('"Stop"', '"Other"'))
    said = shop.cli("doctor", expect=1).out
    assert "settings.local.json turns it off" in said and "does not run it at Stop" in said


@pytest.mark.parametrize("state", ["missing", "exit 1", "exit 126", "kill -9 $$"])
def test_a_missing_or_broken_program_denies_nothing(shop, bare_path, state):
    if state != "missing":
        script(bare_path / "delegation-audit-hook", state)
    for agent, in_copilot, code in (("claude", "", 1), ("claude", "1", 0), ("copilot", "", 0), ("gemini", "", 1)):
        shop.cli("install", "--agent", agent)
        done = run("sh", "-c", command_in(shop, agent), env={"PATH": bare_path, "COPILOT_CLI": in_copilot}, expect=code)
        assert not done.stdout


def test_installing_again_mends_the_entry_of_the_first_release(tmp_path, shop):
    settings = json.loads(RELEASED_CLAUDE_SETTINGS)
    settings["hooks"]["Stop"][0]["hooks"].append(theirs := {"type": "command", "command": "say done"})
    file = shop.write(FILES["claude"], json.dumps(settings))
    shop.commit()
    assert "Copilot CLI also runs it" in shop.cli("doctor", expect=1).out
    assert "updated the guard" in shop.cli("install", "--agent", "claude").out
    assert "HEAD's .claude/settings.json has an earlier release's" in shop.cli("doctor", expect=1).out
    shop.commit()
    shop.cli("doctor")
    shop.cli("install", "--agent", "claude", "--user")
    fresh = json.loads((tmp_path / "home" / FILES["claude"]).read_text())
    fresh["hooks"]["Stop"][0]["hooks"].append(theirs)
    assert json.loads(file.read_text()) == fresh


@pytest.mark.parametrize("agent", ["claude", "copilot", "cursor", "gemini"])
def test_an_entry_that_lists_its_tools_is_widened_to_all(shop, agent):
    shop.cli("install", "--agent", agent)
    file = shop.path / FILES[agent]
    fresh, earlier = json.loads(file.read_text()), json.loads(file.read_text())
    assert "matcher" not in file.read_text()
    next(iter(earlier["hooks"].values()))[0]["matcher"] = "Bash|Write|Edit"
    file.write_text(json.dumps(earlier))
    shop.commit()
    assert "sees only the tools that it lists" in shop.cli("doctor", expect=1).out
    assert "updated the guard" in shop.cli("install", "--agent", agent).out
    assert json.loads(file.read_text()) == fresh


def test_a_users_hook_beside_ours_keeps_its_matcher(shop):
    settings, theirs = json.loads(RELEASED_CLAUDE_SETTINGS), {"type": "command", "command": "say hello"}
    (entry,) = settings["hooks"]["PreToolUse"]
    entry["hooks"].append(theirs)
    file = shop.write(FILES["claude"], json.dumps(settings))
    shop.cli("install", "--agent", "claude")
    kept, ours = json.loads(file.read_text())["hooks"]["PreToolUse"]
    assert kept == {"matcher": entry["matcher"], "hooks": [theirs]} and list(ours) == ["hooks"]


def test_the_entry_of_the_first_release_still_guards_and_can_be_taken_out(shop, ignored):
    file = shop.write(FILES["claude"], RELEASED_CLAUDE_SETTINGS)
    run("sh", "-c", command_in(shop, "claude"), stdin=payload(shop.path, path=JOURNAL), expect=2)
    shop.cli("uninstall", "--agent", "claude")
    assert not file.exists()


def test_codexs_entry_is_that_of_the_first_release_so_that_it_stays_trusted(shop):
    shop.cli("install", "--agent", "codex")
    assert command_in(shop, "codex") == released_command("codex")
    assert '"matcher": "^(Bash|apply_patch)$"' in (shop.path / FILES["codex"]).read_text()


@pytest.mark.parametrize("layout", ["plain", "linked folder", "link to nothing yet", "linked file", "ignored"])
def test_the_git_add_that_is_printed_commits_the_settings(shop, layout):
    if layout == "linked folder":
        shop.write(".agents/README.md")
    if layout in ("linked folder", "link to nothing yet"):
        (shop.path / ".claude").symlink_to(".agents")
    if layout == "linked file":
        shop.write("config/claude.json", "{}")
        (shop.path / ".claude").mkdir()
        (shop.path / FILES["claude"]).symlink_to("../config/claude.json")
    if layout == "ignored":
        shop.write(".git/info/exclude", ".claude/\n")
    (command,) = re.findall("`(git .*)`", shop.cli("install", "--agent", "claude").out)
    assert command in shop.cli("doctor", expect=1).out
    run("sh", "-c", command, cwd=shop.path)
    shop("commit", "-m", "Guard the plans")
    assert "delegation-audit-hook" in (shop.worktree("d2").path / FILES["claude"]).read_text()
    shop.cli("doctor")


def test_settings_that_lead_out_of_the_repository_are_not_said_to_be_shared(tmp_path, shop):
    (tmp_path / "dotfiles").mkdir()
    (shop.path / ".claude").symlink_to(tmp_path / "dotfiles")
    said = shop.cli("install", "--agent", "claude").out
    assert "git cannot commit" in said and "git add" not in said


def test_runs_at_once_on_one_file_lose_nothing(shop):
    file = shop.write(".agents/settings.json", json.dumps({"padding": list(range(60_000))}))
    for folder in (".claude", ".gemini", ".cursor"):
        (shop.path / folder).symlink_to(".agents")
    (shop.path / ".agents/hooks.json").symlink_to("settings.json")

    def at_once(*commands):
        with ThreadPoolExecutor(len(commands)) as pool:
            list(pool.map(lambda words: shop.cli(words[0], "--agent", words[1]), commands))
        return set(re.findall(r"--agent (\w+)", file.read_text()))

    assert at_once(("install", "claude"), ("install", "gemini"), ("install", "cursor")) == {
        "claude",
        "gemini",
        "cursor",
    }
    assert at_once(("uninstall", "claude"), ("uninstall", "gemini"), ("install", "cursor")) == {"cursor"}
    assert at_once(("install", "claude"), ("install", "gemini"), ("uninstall", "cursor")) == {"claude", "gemini"}


@pytest.mark.parametrize("agent", FILES)
def test_doctor_names_the_gap_until_the_guard_is_installed_for_the_user(tmp_path, shop, agent):
    file = tmp_path / "home" / USER_FILES[agent]
    assert f"--agent {agent} --user" in shop.cli("install", "--agent", agent).out
    shop.commit()
    assert "skips a project's hooks" in shop.cli("doctor").out
    file.parent.mkdir(parents=True)
    assert f"fix: run `delegation-audit install --agent {agent} --user`" in shop.cli("doctor", expect=1).out
    cli("install", "--agent", agent, "--user", cwd=tmp_path)
    said = shop.cli("doctor").out
    assert f"in every folder, by {file}" in said and "skips" not in said
    cli("uninstall", "--agent", agent, "--user", cwd=tmp_path)
    assert not file.exists() and not shop.text("status", "--porcelain")


def test_a_variable_moves_the_users_settings(tmp_path, shop):
    shop.cli("install", "--agent", "claude", "--user", env={"CLAUDE_CONFIG_DIR": tmp_path / "moved"})
    assert os.listdir(tmp_path / "moved") == ["settings.json"] and not (tmp_path / "home/.claude").exists()


def test_codex_is_made_to_trust_our_entries_and_no_others(tmp_path, shop):
    before = '# Mine.\nmodel = "x"\n\n[hooks.state."/a:stop:0:0"]\ntrusted_hash = "sha256:0"\n\n[tui]\nx = 1\n'
    config = write(tmp_path / "home/.codex/config.toml", before)
    file = write(tmp_path / "home/.codex/hooks.json", json.dumps({"hooks": THEIRS["hooks"]}))
    shop.cli("install", "--agent", "codex", "--user")
    once = config.read_text()
    ours = {f"{file}:{place}" for place in ("pre_tool_use:0:0", "post_tool_use:0:0", "stop:1:0")}
    assert once.startswith(before) and set(tomllib.loads(once)["hooks"]["state"]) == {"/a:stop:0:0", *ours}
    config.write_text(once + "enabled = false\n")
    assert "Codex does not trust the guard" in shop.cli("doctor", expect=1).out
    shop.cli("install", "--agent", "codex", "--user")
    assert tomllib.loads(config.read_text()) == tomllib.loads(once)
    shop.cli("doctor")
    assert "position" not in shop.cli("uninstall", "--agent", "codex", "--user").out
    assert config.read_text() == before


def test_taking_the_guard_out_says_if_codex_will_distrust_the_hooks_after_it(shop):
    shop.cli("install", "--agent", "codex")
    settings = json.loads((shop.path / FILES["codex"]).read_text())
    settings["hooks"]["Stop"] += THEIRS["hooks"]["Stop"]
    shop.write(FILES["codex"], json.dumps(settings))
    assert "by its position" in shop.cli("uninstall", "--agent", "codex").out


@pytest.mark.parametrize("text", ["[", "hooks = { state = {} }\n", "hooks = 3\n"])
def test_a_codex_config_that_cannot_take_the_trust_is_left(tmp_path, shop, text):
    config = write(tmp_path / "home/.codex/config.toml", text)
    assert "/hooks" in shop.cli("install", "--agent", "codex", "--user", expect=2).stderr
    assert config.read_text() == text
    assert "Codex does not trust the guard" in shop.cli("doctor", expect=1).out


def test_doctor_names_settings_that_no_agent_could_parse(shop):
    shop.cli("install", "--agent", "cursor")
    shop.write(FILES["cursor"])
    assert "is not valid JSON" in shop.cli("doctor", expect=1).out


@pytest.mark.parametrize("path", PROJECT_SETTINGS)
def test_a_file_that_can_turn_the_guard_off_takes_a_person_on_a_protected_ref(path):
    assert is_control_file(path) and is_control_file(f"services/api/{path}")
