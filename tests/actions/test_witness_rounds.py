"""Fresh copies, and the runs with the earlier tests and on the base."""

import os
import shutil

import pytest

from delegation_audit.actions.witness.run import Job, RunOptions, run_checks
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.policy import WitnessSettings
from delegation_audit.report.witness import describe
from delegation_audit.system.git.repo import Repo
from delegation_audit.trust.formats.checks import Check
from delegation_audit.trust.formats.statement import ContractRef, Result, Run, Statement
from harness import script
from isolation import ISOLATION, needs_sandbox
from witness_jobs import all_pass, witness

pytestmark = pytest.mark.slow

RUN_TESTS = "for test in tests/*.sh; do sh $test || exit 1; done"
either_way = pytest.mark.parametrize("isolation", [pytest.param("sandbox", marks=needs_sandbox), "none"])


@either_way
@pytest.mark.parametrize("jobs", [1, 3])
def test_each_check_gets_what_setup_left_at_the_same_path_and_nothing_of_another(shop, isolation, jobs):
    setup = 'pwd >where && echo "$HOME" >~/where'
    check = (
        'test "$(cat where) $(cat ~/where)" = "$PWD $HOME" && test -f README.md && rm README.md && '
        'for left in glob.py ~/left "$TMPDIR/left" .git/left; do test ! -e $left && touch $left || exit 1; done'
    )
    checks = [f"{check} # {number}" for number in range(3)]
    all_pass(shop, *checks, setup=setup, isolation=isolation, options=RunOptions(jobs=jobs))


def test_a_copy_keeps_times_and_looks_unchanged_to_git(shop):
    shop.write("Makefile", "built: README.md\n\ttouch built\n")
    shop.commit()
    all_pass(shop, "make --question", "git diff-index --quiet HEAD", setup="sleep 1 && git status && make")


def test_with_no_checks_nothing_is_set_up_and_no_sandbox_is_needed(shop, tmp_path):
    script(tmp_path / "bin/bwrap", "exit 1")
    witnessed = witness(shop, setup="false", isolation="sandbox")
    assert witnessed.report == ({}, None, "sandbox") and not witnessed.said


@pytest.fixture
def tested(shop):
    shop.write("limit", "500\n")
    shop.write("tests/limit.sh", "grep -q 500 limit\n")
    shop.commit(verify=False)
    return shop


def change(clone, **files):
    for name, text in files.items():
        clone.write(name if name == "limit" else f"tests/{name.removeprefix('test_')}.sh", text)
    clone.commit(verify=False)


@either_way
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"limit": "500 euros"}, ("passed", None, None)),
        ({"test_more": "true"}, ("passed", "passed", None)),
        ({"limit": "broken", "test_limit": ""}, ("passed", "failed", "passed")),
        ({"limit": "broken", "test_more": "true"}, ("failed", None, "passed")),
    ],
)
def test_a_further_run_happens_only_where_it_decides_something(tested, isolation, files, expected):
    change(tested, **files)
    witnessed = witness(tested, RUN_TESTS, base="HEAD^", tests="tests", setup="true", isolation=isolation)
    assert witnessed.outcomes == [expected]
    assert witnessed.said.count("running true") == len(list(filter(None, expected)))


def test_a_new_check_fails_with_the_earlier_tests_and_on_the_base(tested):
    change(tested, test_new="true")
    assert witness(tested, "sh tests/new.sh", base="HEAD^", tests="tests").outcomes == [("passed", "failed", "failed")]


def test_the_base_is_set_up_once_and_with_no_base_nothing_follows_a_failure(tested):
    change(tested, limit="broken")
    witnessed = witness(tested, "grep 500 built", "false", "true", base="HEAD^", setup="cp limit built")
    assert witnessed.outcomes == [("failed", None, "passed"), ("failed", None, "failed"), ("passed", None, None)]
    assert witnessed.said.count("[setup on the base] running") == 1
    assert witness(tested, "false").outcomes == [("failed", None, None)]


def test_a_base_whose_setup_fails_has_no_run(tested):
    change(tested, limit="broken")
    witnessed = witness(tested, RUN_TESTS, base="HEAD^", setup="grep broken limit")
    assert witnessed.outcomes == [("failed", None, None)] and "the base could not be set up" in witnessed.said


def test_a_setup_that_fails_with_the_earlier_tests_is_their_failure(tested):
    change(tested, test_new="true")
    witnessed = witness(tested, "true", "true # too", base="HEAD^", tests="tests", setup="test -f tests/new.sh")
    assert witnessed.outcomes == [("passed", "failed", None)] * 2
    assert witnessed.said.count("[setup with the earlier tests] running") == 1


@either_way
def test_tests_that_setup_builds_are_built_from_the_earlier_ones(tested, isolation):
    change(tested, limit="broken", test_limit="")
    setup = "cp tests/limit.sh built"
    witnessed = witness(tested, "sh built", base="HEAD^", tests="tests", setup=setup, isolation=isolation)
    assert witnessed.outcomes == [("passed", "failed", "passed")]


@pytest.mark.parametrize("listing", ["ls-files", "ls-tree -r --name-only HEAD"])
def test_git_lists_the_earlier_tests(tested, listing):
    check = f"git {listing} tests | xargs -n1 sh"
    change(tested, test_more="true")
    assert witness(tested, check, base="HEAD^", tests="tests").outcomes == [("passed", "passed", None)]
    tested("rm", "tests/limit.sh")
    change(tested, limit="broken")
    assert witness(tested, check, base="HEAD^", tests="tests").outcomes == [("passed", "failed", "passed")]


def test_every_kind_of_change_to_the_tests_is_undone(shop):
    for name in ("deleted", "was_file", "was_folder/inner", "changed", "odd name\n"):
        shop.write(f"tests/{name}", "before")
    script(shop.path / "tests/program", "")
    (shop.path / "tests/link").symlink_to("changed")
    shop.commit(verify=False)
    shutil.rmtree(shop.path / "tests")
    for name in ("added/deep/file", "was_file/inner", "was_folder", "changed", "program", "link"):
        shop.write(f"tests/{name}", "after")
    shop.commit(verify=False)
    as_before = "test ! -e tests/added && git add -A && git diff --cached --quiet HEAD^"
    witnessed = witness(shop, f"! {{ {as_before}; }}", base="HEAD^", tests="tests")
    assert witnessed.outcomes[0][:2] == ("passed", "failed"), witnessed.said


def test_an_earlier_test_has_the_line_ends_that_a_checkout_gives_it(shop):
    shop.write("tests/.gitattributes", "*.txt text eol=crlf\n")
    shop.write("tests/a.txt", "1\r\n")
    shop.commit(verify=False)
    shop.write("tests/a.txt", "2\r\n")
    shop.commit(verify=False)
    witnessed = witness(shop, "test $(wc -c <tests/a.txt) = 3", "grep 2 tests/a.txt", base="HEAD^", tests="tests")
    assert [outcomes[:2] for outcomes in witnessed.outcomes] == [("passed", "passed"), ("passed", "failed")]


@needs_sandbox
def test_git_is_not_run_outside_on_a_config_that_setup_wrote(tested, tmp_path):
    change(tested, limit="broken", test_limit="")
    setup = f"git config core.fsmonitor 'touch {tmp_path}/ran'"
    witnessed = witness(tested, RUN_TESTS, "true", base="HEAD^", tests="tests", setup=setup)
    assert witnessed.outcomes[0] == ("passed", "failed", "passed") and not (tmp_path / "ran").exists()
    all_pass(tested, "git status", setup=setup, isolation="none")
    assert (tmp_path / "ran").exists()


def run_one(repo, commit, check):
    job = Job(commit, repo.head, WitnessSettings(isolation=ISOLATION), [check])
    return run_checks(repo, job, RunOptions(), lambda lines: None).runs[check.root, check.command]


@pytest.mark.parametrize("path", ["../home/x", "/x", ".git/config"])
def test_an_earlier_test_outside_the_checkout_is_refused(shop, path):
    repo = Repo(str(shop.path))
    with pytest.raises(CannotCheck, match="no such path"):
        run_one(repo, repo.head, Check("", "true", [{path: f"000000 {'0' * 40}"}]))


def test_a_check_starts_in_its_plans_root_if_that_is_in_the_checkout(tested, tmp_path):
    (tested.path / "away").symlink_to(tmp_path)
    tested.commit(verify=False)
    repo = Repo(str(tested.path))
    assert run_one(repo, repo.head, Check("tests", "test -f limit.sh")).new.outcome == "passed"
    assert run_one(repo, repo.head, Check("away", "true")).new[:2] == ("failed", 127)


def test_a_commit_whose_objects_only_the_repos_environment_knows(tested, tmp_path):
    (objects := tmp_path / "objects").mkdir()
    env = {"GIT_OBJECT_DIRECTORY": objects, "GIT_ALTERNATE_OBJECT_DIRECTORIES": tested.path / ".git/objects"}
    env["GIT_INDEX_FILE"] = tmp_path / "index"
    tested.write("merged", "only here")
    tested("add", "-A", env=env)
    merge = tested.text("commit-tree", tested.text("write-tree", env=env), "-pHEAD", "-pHEAD^", "-mMerge", env=env)
    os.remove(tested.path / "merged")
    repo = Repo(str(tested.path))
    repo.env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = str(objects)
    assert run_one(repo, repo.commit(merge), Check("", "grep here merged && git fsck")).new.outcome == "passed"


@pytest.mark.parametrize(
    ("earlier", "base", "expected"),
    [
        (Run("passed", 0, "0"), None, ["  with the tests as the base had them, it passes too", "1 check, passed"]),
        (Run("failed", 2, "0"), Run("passed", 0, "0"), ["it fails (exit 2)", "passes on the base", "earlier tests"]),
        (Run("timed-out", 124, "0"), Run("failed", 1, "0"), ["(timed out)", "on the base too (exit 1)", "tests"]),
    ],
)
def test_the_further_runs_are_put_in_words(earlier, base, expected):
    result = Result(ContractRef("PLAN", "", "0"), "T", "AC", "make", "passed", 0, "0", earlier, base)
    _, *lines = describe(Statement("0" * 40, "0" * 40, "", base is None, [result]))
    assert all(line.endswith(end) for line, end in zip(lines, expected, strict=True)), lines
