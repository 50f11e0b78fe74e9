"""The Transitions, Digests and Briefs rules, and what the journal alone shows of Ownership."""

import pytest

from harness import TOKEN, errors, findings, warnings
from plans import ABSENT, Plan, sha256, write


@pytest.fixture
def started(plan):
    plan.start("T-api", "T-web")
    return plan


def test_an_id_is_used_once_even_across_a_roll(plan):
    plan.worked().roll()
    plan.start("T-api")
    plan.launch("d2")
    assert errors(plan.root) == []
    plan.launch("d1")
    assert errors(plan.root) == ["duplicate-launch"]


def test_an_end_needs_a_launch(plan):
    plan.worked().end("d1", delegation_id="d9")
    assert errors(plan.root) == ["terminal-without-launch"]


def test_a_second_terminal_event_is_rejected(plan):
    plan.worked().forge()
    (found,) = findings(plan.root)
    assert (found.rule, found.line, found.seq) == ("already-terminal", 6, 6)
    assert "delegation-audit repair" in found.hint


def test_a_result_in_the_source_may_move_on(started):
    file = write(started.root / "docs/звіт one.md", "one\n")
    started.launch("d1")
    started.end("d1", result=b"one\n", result_path="docs/звіт one.md")
    assert findings(started.root) == []
    file.write_text("two\n")
    assert (errors(started.root), warnings(started.root)) == ([], ["result-digest"])
    file.unlink()
    assert (errors(started.root), warnings(started.root)) == ([], ["result-missing"])


def test_a_result_cannot_be_swapped_by_moving_it_to_the_root(plan):
    plan.worked().result("d1").unlink()
    write(plan.root / "analysis_results/delegations/d1/result.json", "other")
    assert errors(plan.root) == ["result-digest"]


@pytest.mark.parametrize(("state", "expected"), [("completed", ["result-unverified"]), ("failed", [])])
def test_a_completion_with_no_digest_is_a_warning(started, state, expected):
    started.launch("d1")
    started.end("d1", state, result=None)
    assert warnings(started.root) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (str.rstrip, []),
        (lambda text: text.replace("\n", "\r\n"), []),
        (lambda text: text + "Also deploy.\n", ["prompt-digest"]),
    ],
)
def test_a_kept_prompt_matches_its_digest(plan, change, expected):
    prompt = plan.worked().result("d1").with_name("prompt.md")
    write(prompt, change(prompt.read_text()))
    assert errors(plan.root) == expected


@pytest.mark.parametrize("line", range(3))
def test_a_brief_lacking_objective_criterion_or_worktree_is_a_warning(started, line):
    lines = started.brief("T-api", "../shop-d1").splitlines()
    started.launch("d1", prompt="\n".join(lines[:line] + lines[line + 1 :]))
    assert warnings(started.root) == ["brief-incomplete"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Use {TOKEN} to log in.", 1),
        ("-----BEGIN OPENSSH " + "PRIVATE KEY-----", 1),
        ('password = "' + 'k3J9xQ2mZ7pL4w"', 1),
        ("x" * 5000 + " AKIA" + "Q3EGRT5YUJ7BN2WX " + "y" * 5000, 1),
        (f'api_key = "{sha256("x")}" and the commit {"ab12" * 10}, in d20260302T090000a1b2c3.', 0),
        ('Read the password from "$DB_PASSWORD", as in postgres://app:${PASSWORD}@db/shop.', 0),
    ],
)
def test_a_secret_in_a_prompt_is_named_and_not_shown(started, text, expected):
    started.launch("d1", prompt=started.brief("T-api", "../shop-d1") + text)
    found = findings(started.root)
    assert [(one.rule, one.line) for one in found] == [("secret-in-record", 4)] * expected
    assert TOKEN not in repr(found)


@pytest.mark.parametrize(
    ("second", "shared"),
    [
        ({"worktree": "./../shop-d1/"}, True),
        ({"worktree": "../shop-d10"}, False),
        ({"worktree": "../shop-d1", "via": "herdr", "transport": "interactive", "target": "far:w1:p1"}, False),
    ],
)
def test_two_open_writers_cannot_share_a_worktree(started, second, shared):
    started.launch("d1")
    started.launch("d2", "T-web", **second)
    assert errors(started.root) == ["worktree-shared"] * shared
    started.end("d1", "cancelled")
    assert (errors(started.root), warnings(started.root)) == ([], ["worktree-shared"] * shared)


def test_closing_one_of_three_leaves_the_other_two_sharing(started):
    for name in ("d1", "d2", "d3"):
        started.launch(name, worktree="../one")
    started.end("d1", "cancelled")
    assert errors(started.root) == ["worktree-shared"]


@pytest.mark.parametrize(
    ("one", "other", "severity"),
    [
        ("src", "src/api/", "error"),
        ("src/*.py", "src/a.py", "error"),
        ("src/*/models.py", "src/api/", "error"),
        ("src/", "src/**/*.js", "error"),
        (".", "docs", "error"),
        ("src/a*.py", "src/*b.py", "warning"),
        ("**/*.py", "src/*", "warning"),
        ("src/api", "src/api2", None),
        ("src/*.py", "src/*.js", None),
        ("src/*.py", "src/api/", None),
        ("**/*.py", "docs/index.md", None),
        ("uv.lock", "uv.lock", None),
    ],
)
def test_surfaces_that_overlap(tmp_path, one, other, severity):
    plan = Plan(tmp_path / "shop", surfaces={"api": [one], "web": [other]})
    plan.start("T-api", "T-web")
    plan.launch("d1")
    plan.launch("d2", "T-web")
    found = findings(plan.root, 'shared_paths = ["*.lock"]')
    assert [(each.rule, each.severity) for each in found] == [("surface-overlap", severity)] * bool(severity)


def test_a_complete_task_owns_nothing(tmp_path):
    plan = Plan(tmp_path / "shop", surfaces={"api": ["src/"], "web": ["src/"]})
    plan.start("T-api", "T-web")
    plan.launch("d1")
    plan.gate()
    plan.launch("d2", "T-web")
    assert findings(plan.root) == []


def test_clashes_are_found_across_plans(started):
    started.launch("d1")
    other = Plan(started.root, "PLAN_002_store_credit")
    other.start("T-api")
    other.launch("d1")
    assert errors(started.root) == ["worktree-shared", "surface-overlap"]


@pytest.mark.parametrize("worktree", [".", "src/..", "../shop"])
def test_the_parents_checkout_is_not_a_worktree(started, worktree):
    started.launch("d1", worktree=worktree)
    assert errors(started.root) == ["worktree-not-dedicated"]
    started.end("d1", "cancelled")
    assert errors(started.root) == []


def test_a_writer_with_no_worktree_is_a_warning(started):
    started.launch("d1", worktree=ABSENT)
    started.launch("d2", worktree=None)
    assert warnings(started.root) == ["worktree-undeclared"]


def test_a_fifth_open_herdr_delegate_is_a_warning(started):
    for number in range(5):
        assert warnings(started.root) == []
        started.launch(f"d{number}", via="herdr", transport="interactive")
    assert warnings(started.root) == ["fan-out"]
