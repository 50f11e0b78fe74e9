"""No command takes a part of its input and drops the rest in silence."""

import json

import pytest
import typer

from delegation_audit.cli import app
from harness import BIN, cli, run
from plans import write


def commands(command, *words):
    yield words, command
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, *words, name)


def test_no_option_of_any_command_drops_a_value(capsys):
    root, tried = typer.main.get_command(app.build_app()), 0
    for words, command in commands(root):
        for option in command.params:
            if option.param_type_name == "option" and not option.is_flag and not option.multiple:
                with pytest.raises(SystemExit, match="2"):
                    root([*words, option.opts[0], "1", f"{option.opts[0]}=2"])
                assert f"{option.opts[0]} takes one value" in capsys.readouterr().err
                tried += 1
    assert tried > 50


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--format", "sarif", "--format", "json"], "--format takes one value"),
        (["report", "-o", "a.html", "--output", "b.html"], "--output takes one value"),
        (["land", "--ref", ""], "--ref is empty"),
        (["approve", "plan", "--ref", "main", "--ref", ""], "--ref is empty"),
        (["people", "--format", "json", "remove", "ana"], "--format does not go with remove"),
        (["land", "--cancel", "--ref", "main"], "--cancel goes with nothing else"),
        (["land", "--cancel", "--timeout", "5"], "--cancel goes with nothing else"),
        (["uninstall", "--agent", "claude", "--user", "elsewhere"], "--user takes no REPO"),
        (["explain", "fan-out", "seal-missing"], "extra argument"),
    ],
)
def test_what_would_be_dropped_is_refused(shop, words, cause):
    assert cause in shop.cli(*words, expect=2).stderr


def test_the_same_value_twice_drops_nothing(shop):
    assert json.loads(shop.cli("status", "--format", "json", "--format=json").stdout)["plans"] == []


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        (["observe", "--result", "reply.md"], 2, "--result does not go with observe"),
        (["observe", "--note", "seen"], 2, "note does not go with observe"),
        (["cancel", "--json", '{"result_path": "a.md"}'], 2, "result_path"),
        (["cancel", "--json", '{"state": "completed"}'], 2, "state"),
        (["cancel", "--json", '{"via": "other"}'], 2, "via"),
        (["cancel", "--json", '{"notes": "why"}'], 2, "notes"),
        (["cancel", "--json", '{"note": "a", "note": "b"}'], 1, "note twice"),
        (["cancel", "--json", "{} {}"], 1, "Extra data"),
    ],
)
def test_delegate_writes_all_that_it_is_given_or_nothing(plan, words, code, cause):
    plan.start("T-api")
    plan.launch("d1")
    before = plan.lines()
    assert cause in cli("delegate", *words, "--plan", plan.dir, "--task", "T-api", "--id", "d1", expect=code).stderr
    assert plan.lines() == before


def test_delegate_takes_what_it_would_write_anyway_and_names_what_a_flag_overrides(plan):
    plan.start("T-api", "T-web")
    plan.launch("d1")
    plan.launch("d2", "T-web")
    given = json.dumps({"task": "T-api", "state": "cancelled", "note": "first", "result_path": None})
    words = "--plan", plan.dir, "--id", "d1"
    done = cli("delegate", "cancel", *words, "--task", "T-api", "--json", given, "--note", "second")
    assert json.loads(done.stdout)["note"] == "second" and "overrides note in --json" in done.stderr
    assert [row["state"] for row in json.loads(cli("delegate", "observe", *words).stdout)] == ["cancelled"]


@pytest.mark.parametrize("words", [["--policy", "a", "--policy", "b"], ["--policy", "a", "refs/heads/main"]])
def test_the_servers_hook_drops_no_argument(server, words):
    write(server.path / "a", "")
    run(BIN / "delegation-audit-hook", "pre-receive", *words[:2], cwd=server.path)
    run(BIN / "delegation-audit-hook", "pre-receive", *words, cwd=server.path, expect=2)
