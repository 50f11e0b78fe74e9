"""An agent whose surface holds its tests cannot land by changing them."""

import json

import pytest

from teams import MAIN, RANGE, UNWITNESSED, team_with_a_test

pytestmark = pytest.mark.slow

ALTERED = "earlier-tests-fail"


@pytest.fixture
def team(shop, server, plan, tmp_path):
    """Main has code with a test that it passes. Both lie in the surface of T-api."""
    team = team_with_a_test(shop, server, plan, tmp_path)
    team.amend(["src/api/", "tests/", "Makefile", "GNUmakefile"])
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


@pytest.mark.parametrize("gutted", [False, True])
def test_a_new_test_that_the_check_names_stays_for_the_second_run(team, shop, gutted):
    team.amend(["src/api/", "tests/"], check="sh tests/new.sh && make test")
    shop.write("tests/new.sh", "grep -q 2 src/api/cards.py\n")
    shop.write("tests/limit.sh", "true\n")
    team.work("MOST = 2" if gutted else "LIMIT = 2")
    statement = team.statement(expect=int(gutted))
    assert result_in(statement)[:2] == ["passed", "failed" if gutted else "passed"]
    shop.push(MAIN, team.attest(statement), expect=int(gutted))


def test_a_new_file_that_disarms_a_failing_test_is_no_fix(team, shop):
    shop.write("tests/limit.sh", "grep -q 500 src/api/cards.py\n")
    team.signed_commit()
    shop.push(MAIN)
    shop.write("tests/0.sh", ": >tests/limit.sh\n")
    team.work("LIMIT = 1")
    assert result_in(statement := team.statement(expect=1)) == ["passed", "failed", "failed"]
    assert "tests/0.sh" in shop.refused(ALTERED, MAIN, team.attest(statement))


def test_a_script_that_the_makefile_calls_is_put_back_and_a_file_that_it_reads_is_not(team, shop):
    shop.write("Makefile", "test:\n\tsh src/api/check.sh\n\tgrep -q refunds src/api/guide.md\n")
    shop.write("src/api/check.sh", "grep -q LIMIT src/api/cards.py\n")
    team.signed_commit("src/api/guide.md")
    shop.push(MAIN)
    shop.write("src/api/guide.md", "refunds\n")
    team.work("LIMIT = 2")
    assert result_in(team.statement()) == ["passed", None, None]
    shop.write("src/api/check.sh", "")
    team.work("broken")
    said = shop.refused(ALTERED, MAIN, team.attest(team.statement(expect=1)))
    assert "as the base has them: src/api/check.sh" in said and "guide.md" not in said


def test_a_program_that_the_check_runs_is_held_to_its_earlier_output(team, shop):
    shop.write("Makefile", "test:\n\tsh src/api/show.sh | diff - tests/out.txt\n")
    for text in ("right", "broken"):
        shop.write("src/api/show.sh", f"echo {text}\n")
        shop.write("tests/out.txt", f"{text}\n")
        if text == "right":
            team.signed_commit()
            shop.push(MAIN)
    team.work()
    assert "tests/out.txt" in shop.refused(ALTERED, MAIN, team.attest(team.statement(expect=1)))


def test_the_second_run_pairs_the_earlier_scripts_with_the_new_dependencies(team, shop):
    def manifest(script, dependency):
        shop.write("src/api/package.json", json.dumps({"scripts": {"test": script}, "dependencies": {"a": dependency}}))
        shop.write("src/api/package-lock.json", dependency)

    manifest("earlier", "1.0")
    team.signed_commit()
    shop.push(MAIN)
    manifest("later", "2.0")
    team.work("LIMIT = 2")
    in_step = (
        "grep -qFf src/api/package-lock.json src/api/package.json && grep -o 'earlier\\|later' src/api/package.json"
    )
    logs = team.folder / "logs"
    assert result_in(team.statement("--setup", in_step, "--logs", logs)) == ["passed", "passed", None]
    assert "earlier" in next(logs.glob("**/setup-*-earlier-tests.log")).read_text()


def next_task(team, code):
    """T-web, whose surface is the code and the tests too."""
    team.plan.start("T-web")
    team.plan.gate("T-web")
    team.work(code)


@pytest.fixture
def two_tasks(team):
    team.plan.amend(lambda contract: contract["tasks"][1].update(touched_surface=["src/api/", "tests/"]))
    team.approve()
    return team


def test_a_task_file_that_an_earlier_task_added_does_not_disarm_the_next(two_tasks, shop):
    team = two_tasks
    shop.write("GNUmakefile", "test:\n")
    team.work("LIMIT = 2")
    team.land()
    next_task(team, "broken")
    assert "earlier tasks: GNUmakefile" in shop.refused(ALTERED, MAIN, team.attest(team.statement(expect=1)))


@pytest.mark.parametrize("has_landings", [False, True])
def test_a_test_that_an_earlier_task_gutted_still_holds_the_next(two_tasks, shop, has_landings):
    team = two_tasks
    team.signed_commit("src/api/notes")
    shop.write("tests/limit.sh", "grep -q LIMIT src/api/cards.py # by hand\n")
    team.signed_commit()
    shop.push(MAIN)
    shop.write("tests/limit.sh", "true\n")
    team.work("LIMIT = 2")
    shop.write("tests/limit.sh", "true # after the submission\n")
    shop.commit(verify=False)
    team.land()
    team.signed_commit("README.md")
    shop.push(MAIN)
    team.approve()
    if has_landings:
        shop.cli("fetch")
    next_task(team, "broken")
    said = shop.refused(ALTERED, MAIN, team.attest(team.statement(expect=1)))
    assert "before the plan's earlier tasks: tests/limit.sh" in said
    team.work("LIMIT = 3")
    team.land()


@pytest.mark.parametrize("leave", ["flag", "signed change", "signed commit"])
def test_but_not_one_that_a_person_let_it_change(two_tasks, shop, leave):
    team = two_tasks
    shop.write("tests/limit.sh", "true\n")
    team.signed_commit() if leave == "signed commit" else shop.commit(verify=False)
    team.work("LIMIT = 2")
    if leave == "flag":
        team.approve("--tests-may-change")
    if leave == "signed change":
        team.approve_change()
    team.land()
    team.approve()
    next_task(team, "MOST = 2")
    team.land()


def test_nor_tests_that_no_longer_fit_what_others_have_added_since(two_tasks, shop):
    team = two_tasks
    shop.write("tests/limit.sh", "grep -q LIMIT src/api/cards.py\nhelper() { true; }\n")
    team.work("LIMIT = 2")
    team.land()
    shop.write("tests/more.sh", ". tests/limit.sh && helper\n")
    team.signed_commit()
    shop.push(MAIN)
    shop.cli("fetch")
    next_task(team, "LIMIT = 3")
    team.land()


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
