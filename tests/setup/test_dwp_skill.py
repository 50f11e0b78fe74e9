"""A clone with no plan says where plans come from."""

import json

import pytest

from plans import write

INSTALL, START = "npx skills add DailybotHQ/deepworkplan-skill", "To start a plan"
SKILL = "skills/deepworkplan/SKILL.md"


@pytest.fixture(autouse=True)
def no_moved_folders(monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)


def test_a_missing_skill_is_no_hazard(shop):
    shop.write(".agents/skills/other/SKILL.md")
    (shop.path / ".agents/skills/deepworkplan").mkdir()
    (shop.path / ".claude").symlink_to("gone")
    said = shop.cli("doctor").out
    assert "Deep Work Plan" in said and INSTALL in said and START not in said and "0 hazards" in said


@pytest.mark.parametrize("folder", ["shop/.agents", "shop/.claude", "home/.agents", "home/.config/opencode", "mo[v]ed"])
def test_an_installed_skill_is_found(shop, tmp_path, monkeypatch, folder):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "mo[v]ed"))
    write(tmp_path / folder / SKILL, "")
    said = shop.cli("doctor").out
    assert f"{folder.removeprefix('shop/')}/skills/deepworkplan. {START}" in said and INSTALL not in said


@pytest.mark.slow
def test_init_says_how_to_get_the_skill_and_then_how_to_start(shop):
    assert INSTALL in shop.cli("init", "--yes").stdout
    shop.write(f".agents/{SKILL}")
    said = shop.cli("init", "--yes").stdout
    assert START in said and INSTALL not in said


@pytest.mark.parametrize(("command", "field"), [("check", "findings"), ("status", "plans")])
def test_a_command_by_hand_says_it_in_one_line_and_not_in_json(shop, command, field):
    assert sum(INSTALL in line for line in shop.cli(command).stdout.splitlines()) == 1
    said = shop.cli(command, "--format", "json").stdout
    assert json.loads(said)[field] == [] and "DWP" not in said
    assert "DWP" not in shop.cli(command, ".").out


@pytest.mark.slow
def test_hooks_and_servers_say_nothing(shop, server):
    said = shop.commit("src/a.py").out + shop("push", "origin", "main").out + server.cli("doctor", expect=None).out
    assert "checked 0 plans" in said and "DWP" not in said


@pytest.mark.slow
def test_nothing_is_said_once_a_plan_is_on_disk_or_fetched(shop, server, ignored, tmp_path):
    shop.cli("publish")
    fresh = server.clone(tmp_path / "fresh")
    fresh.cli("fetch")
    for repo in (shop, fresh):
        for command in (["check"], ["status"], ["doctor"], ["init", "--yes"]):
            assert "DWP" not in repo.cli(*command).out
