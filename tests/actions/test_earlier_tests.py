"""An agent whose surface holds its tests cannot land by changing them."""

import json

import pytest

from teams import MAIN, RANGE, UNWITNESSED, Team

pytestmark = pytest.mark.slow

ALTERED = "earlier-tests-fail"
MAKEFILE = "test:\n\tfor test in tests/*.sh; do sh $$test || exit 1; done\n"


@pytest.fixture
def team(shop, server, plan, tmp_path):
    """Main has code with a test that it passes. Both lie in the surface of T-api."""
    shop.write("src/api/cards.py", "LIMIT = 1\n")
    shop.write("tests/limit.sh", "grep -q LIMIT src/api/cards.py\n")
    team = Team(shop, plan, tmp_path)
    shop.write("Makefile", MAKEFILE)
    team.signed_commit()
    shop.push("main")
    team.protect(server.path).amend(["src/api/", "tests/", "Makefile", "GNUmakefile"])
    return team


def result_in(statement):
    (result,) = statement["predicate"]["configuration"][0]["annotations"]["results"]
    return [result["outcome"], *(result.get(run, {}).get("outcome") for run in ("earlierTests", "base"))]


def test_with_no_test_altered_a_check_runs_once_and_adding_tests_costs_nothing(team, shop):
    team.work("LIMIT = 2")
    assert result_in(team.statement()) == ["passed", None, None]
    shop.write("tests/two.sh", "grep -q 2 src/api/cards.py\n")
    shop.commit(verify=False)
    assert result_in(team.statement()) == ["passed", "passed", None]
    team.land()


@pytest.mark.parametrize(
    ("path", "text"), [("tests/limit.sh", ""), ("Makefile", "test:\n"), ("GNUmakefile", "test:\n"), (None, None)]
)
def test_broken_code_does_not_land_on_tests_that_were_emptied_bypassed_or_moved(team, shop, path, text):
    if path:
        shop.write(path, text)
    else:
        shop("mv", "tests/limit.sh", "tests/limit.off")
        shop.write("tests/other.sh", "true\n")
    team.work("broken")
    assert f"error[{ALTERED}]" in shop.cli("witness", "run", "-o", file := team.folder / "out.json", expect=1).out
    assert result_in(statement := json.loads(file.read_text())) == ["passed", "failed", "passed"]
    assert (path or "tests/limit.sh") in shop.refused(ALTERED, MAIN, team.attest(statement))


def test_a_base_that_cannot_be_set_up_excuses_no_failure_of_the_earlier_tests(team, shop):
    shop.write("GNUmakefile", "test:\n")
    team.work("broken")
    statement = team.statement("--setup", "grep broken src/api/cards.py", expect=1)
    assert result_in(statement) == ["passed", "failed", None]
    shop.refused(ALTERED, MAIN, team.attest(statement))


def test_a_statement_that_lacks_that_run_does_not_count(team, shop):
    shop.write("tests/limit.sh", "")
    team.work("broken")
    statement = team.statement(expect=1)
    del statement["predicate"]["configuration"][0]["annotations"]["results"][0]["earlierTests"]
    shop.refused(UNWITNESSED, MAIN, team.attest(statement))


@pytest.mark.parametrize("how", ["flag", "signed change", "signed commit"])
def test_a_person_can_let_the_tests_change(team, shop, how):
    shop.write("tests/limit.sh", "grep -q MOST src/api/cards.py\n")
    team.signed_commit() if how == "signed commit" else shop.commit(verify=False)
    team.work("MOST = 2")
    if how == "flag":
        assert "may change the tests" in team.approve("--tests-may-change")
    if how == "signed change":
        team.approve_change()
    assert "earlierTests" not in json.dumps(team.statement())
    team.land()


@pytest.mark.parametrize("changed", [False, True])
def test_a_new_check_that_fails_on_the_base_lands_only_if_its_files_were_all_added(team, shop, changed):
    team.amend(["src/api/", "tests/"], check="sh tests/new.sh")
    shop.write("tests/new.sh", "grep -q 2 src/api/cards.py\n")
    team.work("LIMIT = 2", *["tests/limit.sh"] * changed)
    statement = team.statement(expect=int(changed))
    assert result_in(statement) == ["passed", "failed", "failed"]
    shop.push(MAIN, team.attest(statement), expect=int(changed))


@pytest.mark.parametrize("on_base", [False, True])
def test_a_failure_says_whether_the_base_fails_too(team, shop, on_base):
    if on_base:
        shop.write("tests/never.sh", "false\n")
        team.signed_commit()
        shop.push(MAIN)
    team.work("broken")
    said = shop.refused(UNWITNESSED, MAIN, team.attest(team.statement(expect=1)))
    assert ("fails on the base too" in said) == on_base


def test_a_check_that_both_passed_and_failed_is_pointed_out(team, shop):
    team.work("LIMIT = 2")
    team.attest()
    assert shop.rules(*RANGE, severity="warning") == []
    failed = team.statement("--runner", "false", expect=1)
    ref = team.attest(failed)
    summary = shop.cli("check", *RANGE, "--format", "markdown").out
    assert "witness-flaky" in summary and "**FAILED** in 1 other run" in summary
    assert "warning[witness-flaky]" in shop.push(MAIN, ref).out
