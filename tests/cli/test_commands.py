"""The command line: paths, formats, exit codes, and the commands for people."""

import json
import re
import sys
import tomllib
from html.parser import HTMLParser

import pytest

from delegation_audit.cli.app import COMMANDS, GROUPS
from delegation_audit.journal.rules.catalog import RULES
from harness import cli, run
from plans import Plan, write
from terminals import BAR_AT_ONCE, COMMAND, on_terminal

HOSTILE = "\x1b[2J\n::error::x<script>alert(1)</script>[bold]\u202e%0A"


def test_a_path_is_a_root_a_plan_or_a_journal_in_or_out_of_git(plan, tmp_path):
    Plan(plan.worked().root, "PLAN_002_store_credit")
    write(plan.root / "manifest.json", "{}")
    for _ in range(2):
        for path, said in (
            (plan.root, "2 plans, 6"),
            (plan.dir.parent, "2 plans, 6"),
            (plan.dir, "1 plan, 5"),
            (plan.journal, "1 plan, 5"),
        ):
            assert cli(path).stdout == f"checked {said} events, 2 digests: no errors\n"
        run("git", "init", "-q", plan.root)
    assert "does not exist" in cli(tmp_path / "none", expect=2).out
    assert "not a root" in cli(plan.root / "manifest.json", expect=2).out


@pytest.mark.parametrize("form", ["text", "json", "sarif", "github"])
def test_the_exit_code_is_the_same_in_every_format(plan, form):
    plan.worked().observe(ts="2020-01-01T00:00:00Z")
    assert "clock-regression" in cli(plan.root, "--format", form).stdout
    cli(plan.root, "--format", form, "--strict", expect=1)
    plan.forge()
    cli(plan.root, "--format", form, expect=1)
    cli(plan.root, "--format", form, "--policy", "none.toml", expect=2)


def test_json_has_the_promised_shape(plan):
    plan.worked().forge()
    report = json.loads(cli("--format", "json", cwd=plan.root, expect=1).stdout)
    (found,) = report.pop("findings")
    assert report == {"version": 1, "ok": False, "checked": {"plans": 1, "skipped": 0, "events": 6, "digests": 2}}
    assert list(found) == [
        "rule",
        "severity",
        "plan",
        "path",
        "line",
        "seq",
        "commit",
        "message",
        "hint",
        "fingerprint",
    ]
    assert (found["plan"], found["path"]) == (plan.name, f".dwp/plans/{plan.name}/journal.ndjson")
    (sarif,) = json.loads(cli("--format", "sarif", cwd=plan.root, expect=1).stdout)["runs"]
    (result,) = sarif["results"]
    assert sarif["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == found["rule"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": found["path"]},
        "region": {"startLine": 6},
    }


def test_a_fingerprint_is_the_same_in_every_release(plan):
    plan.worked().forge()
    (found,) = json.loads(cli(plan.root, "--format", "json", expect=1).stdout)["findings"]
    assert found["fingerprint"] == "c89897bff746a831"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("strict = true", "strict"),
        ('[rules]\nno-such = "off"', "no-such"),
        ("enforce = ", "line 1"),
        ("[addons.x]\nprovides = []", "transport"),
        ('plans = ["../*"]', "inside"),
    ],
)
def test_a_policy_that_cannot_be_used_is_exit_2(plan, text, cause):
    write(plan.root / ".delegation-audit.toml", text + "\n")
    assert cause in cli(plan.root, expect=2).stderr


def test_the_policy_sets_severities_and_where_plans_are(tmp_path):
    plan = Plan(tmp_path / "shop", dwp="work").worked()
    plan.forge()
    for grade, code, said in (("error", 1, "1 error"), ("warning", 0, "1 warning"), ("off", 0, "no errors\n")):
        write(
            plan.root / ".delegation-audit.toml",
            f'\ufeffplans = ["work/plans/*"]\r\n[rules]\r\nalready-terminal = "{grade}"',
        )
        assert said in cli(plan.root, expect=code).stdout


def test_text_from_a_record_stays_text_everywhere(tmp_path):
    plan = Plan(tmp_path / "shop/::a,b\nc", surfaces={"api": [HOSTILE], "web": [HOSTILE]})
    plan.start("T-api", "T-web")
    plan.launch("d1", worktree=HOSTILE)
    plan.launch("d2", "T-web", worktree=HOSTILE)
    for arguments in (["check"], ["status"], ["check", "--format", "github"], ["report", "-o", "page.html"]):
        said = cli(*arguments, cwd=tmp_path / "shop", expect=None).out
        assert said.replace("\n", "").isprintable()
        commands = [line for line in said.splitlines() if line.lstrip().startswith("::")]
        assert len(commands) == 2 * ("github" in arguments) and all(
            line.startswith("::error file=") for line in commands
        )
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(page := (tmp_path / "shop/page.html").read_text())
    assert (
        "script" not in tags
        and "&lt;script&gt;" in page
        and "\u202e" not in page
        and "http" not in page.replace("http-equiv", "")
    )


def test_colour_is_for_a_terminal_without_no_color(plan):
    plan.worked().forge()
    assert "\x1b[" in on_terminal(COMMAND, plan.root).shown
    assert "\x1b" not in on_terminal(COMMAND, plan.root, env={"NO_COLOR": "1"}).shown + cli(plan.root, expect=1).out


def test_a_long_audit_shows_progress_on_a_terminal(plan):
    done = on_terminal(*BAR_AT_ONCE, plan.root, streams=["stderr"])
    frames = [frame for frame in done.shown.split("\r") if "━" in frame]
    assert frames and all("replaying PLAN_001_gift_cards" in frame for frame in frames), done.shown
    assert done.stdout.startswith("checked")


def test_status_says_what_is_verified_observed_and_owned(plan):
    plan.worked().start("T-web")
    plan.launch("d2", "T-web")
    plan.end("d2")
    plan.launch("d3", "T-web")
    plan.result("d2").write_text("other")
    (status,) = json.loads(cli("status", plan.root, "--format", "json").stdout)["plans"]
    shown = [(one["outcome"], one["digest_verified"], one["result"], one["sealed"]) for one in status["delegations"]]
    assert shown == [
        ("completed", True, "observed", None),
        ("completed", False, "asserted", None),
        ("open", None, None, None),
    ]
    assert status["owners"] == [{"delegation": "d3", "task": "T-web", "paths": ["src/web/*.js", "src/web/index.html"]}]
    assert "d3 (T-web) owns src/web/*.js" in cli("status", plan.root).stdout


@pytest.mark.parametrize(
    "before",
    ["", "# Ours.\r\nenforce = true  # for now\r\n\r\n[rules]\r\nfan-out = 'off'", "waivers = []  # none yet\n"],
)
def test_waive_keeps_the_policys_comments(shop, tracked, before):
    tracked.forge()
    policy = shop.write(".delegation-audit.toml", before)
    mark = shop.report()["findings"][0]["fingerprint"]
    for reason in ("First", 'A "better"\nreason'):
        shop.cli("waive", mark, "--reason", reason)
    after = policy.read_bytes().decode()
    assert all(line.partition("#")[2] in after for line in before.splitlines(keepends=True))
    (waiver,) = tomllib.loads(after)["waivers"]
    assert (waiver["fingerprint"], waiver["reason"]) == (mark, 'A "better"\nreason')
    assert "1 waived" in shop.cli().stdout
    shop.cli("waive", "not a fingerprint", "--reason", "x", expect=2)
    assert policy.read_bytes().decode() == after


def test_doctor_names_each_plans_layers(shop, ignored):
    assert "ignored; replay, baseline (checkpoint)" in shop.cli("doctor").stdout
    shop.cli("uninstall")
    assert "no hook runs these" in shop.cli("doctor", expect=1).stdout


def test_explain_help_version_and_completion():
    assert all(part in cli("explain", "fan-out").stdout for part in (RULES["fan-out"].why, "Example", "Remedy"))
    assert "did you mean fan-out" in cli("explain", "fanout", expect=2).stderr
    assert len(cli("explain").stdout.splitlines()) == len(RULES)
    assert "Examples:" in cli("--help").stdout and "Examples:" in cli("delegate", "--help").stdout
    assert not [line for line in cli("--help").stdout.splitlines()[1:] if line.endswith("...")]
    assert cli("--version").stdout.startswith("delegation-audit 0.")
    asked = {
        "_DELEGATION_AUDIT_COMPLETE": "complete_bash",
        "COMP_WORDS": "delegation-audit explain seal-",
        "COMP_CWORD": 2,
    }
    assert cli(env=asked).stdout.split() == ["seal-missing", "seal-invalid"]


def test_help_lists_each_command_once_with_the_daily_ones_first():
    said = cli("--help").stdout
    listed = re.findall(r"(?m)^  ([a-z]+)  ", said)
    assert listed == [name for group in GROUPS.values() for name in group] == list(COMMANDS)
    assert said.index("for agents:") < said.index("for approvers:") < said.index("Setting up:")
    assert "Commands:\n  add " in cli("people", "--help").stdout


def test_a_hook_loads_nothing_that_is_slow_to_import(shop, ignored):
    ignored.observe()
    said = run(sys.executable, "-X", "importtime", "-m", "delegation_audit.hooks", "pre-commit", cwd=shop.path).stderr
    loaded = {line.rpartition("|")[2].strip() for line in said.splitlines()}
    assert "orjson" in loaded and not loaded & {"typer", "rich", "pygit2", "jsonschema", "detect_secrets", "yaml"}


def test_a_commit_with_no_policy_and_nothing_new_loads_few_of_our_modules(shop, ignored):
    hook = sys.executable, "-X", "importtime", "-m", "delegation_audit.hooks", "pre-commit"
    run(*hook, cwd=shop.path)
    (shop.path / "notes.txt").write_text("Work\n")
    shop("add", "notes.txt")
    done = run(*hook, cwd=shop.path)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    ours = sorted(name for name in loaded if name.partition(".")[0] == "delegation_audit")
    assert "checked 1 plan" in done.stdout and "delegation_audit.actions.check.index" in ours
    assert len(ours) <= 90, ours
