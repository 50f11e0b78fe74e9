"""What a reviewer sees of a change: the summary of a range, trace, and plans that are only in checkpoints."""

import json
import re

import pytest

from approvers import appoint, approve, widen
from plans import Plan

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("addons")]
RANGE = "--range", "origin/main..HEAD"


def summary(repo, expect=0):
    return repo.cli("check", *RANGE, "--format", "markdown", expect=expect).stdout


def attention(text):
    return re.findall(r"^- \*\*(.*?)\*\*", text, re.MULTILINE)


def outside_code(text):
    return re.sub(r"`[^`\n]+`", "", text)


def traced(repo, wanted):
    return json.loads(repo.cli("trace", wanted, "--format", "json").stdout)["commits"]


@pytest.fixture
def two(shop, server, plan, tmp_path):
    """The worktree of d2, still open for T-web under a signed plan, with one commit."""
    appoint(shop, tmp_path)
    shop.ignore_plans()("add", "-A")
    shop.commit()
    shop.push()
    approve(shop, plan)
    plan.start("T-web")
    plan.launch("d2", "T-web", prompt=True)
    worktree = shop.worktree("d2")
    worktree.commit("src/web/app.js")
    return worktree


@pytest.fixture
def done(two, plan):
    plan.end("d2")
    plan.gate("T-web")
    return two


def test_a_usual_change_is_one_row_that_tells_signed_from_claimed(done):
    text = summary(done)
    assert attention(text) == [] and len(text.splitlines()) < 20
    row = "`src/web/app.js` | `d2` completed | `lead@example.com`, **signed** | 1 of 1 passed, *claimed* | none |"
    assert f"| `PLAN_001_gift_cards/T-web` | {row}" in text


def test_with_no_policy_an_approval_is_only_claimed(shop, server, ignored):
    shop.push()
    shop.commit("src/api/cards.py")
    text = summary(shop)
    assert "`maintainer`, unsigned, *claimed*" in text and attention(text) == []


def test_what_needs_an_eye_comes_before_the_table(shop, two, plan):
    plan.end("d2", "failed")
    plan.start("T-api")
    plan.launch("d3")
    plan.end("d3")
    plan.amend(widen)
    shop("merge", "-q", "--ff-only", two.text("rev-parse", "HEAD"))
    shop.commit("src/api/cards.py", "Makefile", ".github/workflows/ci.yml")
    text = summary(shop)
    assert list(dict.fromkeys(attention(re.sub(r"\d+ paths?", "N", text.partition("| Task |")[0])))) == [
        "No task accounts for N",
        "Work of a failed delegate",
        "Result that no gate has observed since",
        "Contract widened",
        "File that a check names",
        "CI or the policy changed",
        "Warning",
    ]
    assert "revision 2, unsigned: `T-web may now also change deploy/`" in text


def test_an_error_comes_first_and_sets_the_exit_code(shop, two, plan):
    two.commit("README.md", verify=False)
    assert attention(summary(two, expect=1))[0] == "Error"
    (issue,) = json.loads(two.cli("check", *RANGE, "--format", "codequality", expect=1).stdout)
    assert (issue["check_name"], issue["severity"]) == ("delegate-out-of-scope", "blocker")
    assert issue["location"]["path"] and issue["location"]["lines"]["begin"] == 1
    assert issue["fingerprint"] and "README.md" in issue["description"]


def test_an_adoption_is_pointed_out(shop, done, plan):
    shop.cli("checkpoint")
    plan.edit(1, authority="someone else")
    shop.cli("checkpoint", "--adopt")
    text = summary(done, expect=None)
    assert "Exception" in attention(text)


def test_text_from_a_record_or_a_path_is_never_markup(shop, server, tmp_path):
    text = "`` @team [x](http://a.example) <img src=x> | **signed**\n# #1 \\"
    plan = Plan(shop.path, approve=False)
    shop.ignore_plans().commit()
    shop.push()
    plan.approve(actor={"kind": "human", "identity": text})
    plan.worked().amend(lambda contract: contract["tasks"][1]["gate_intent"][0].update(check=text))
    name = text.replace("/", "")
    shop.commit(f"src/api/{name}", name)
    shown = summary(shop)
    assert shown.count("@team") >= 3
    assert not re.search(r"[@<`\[\\]|http|#1", outside_code(shown))
    assert {line.count("|") for line in shown.splitlines() if line.startswith("|")} == {7}


def test_ten_thousand_paths_fit_in_a_comment(shop, server, ignored):
    shop.push()
    blob = shop.text("rev-parse", "HEAD:README.md")
    paths = (f"{'src/api' if number % 2 else 'lib'}/{'long' * 40}{number}" for number in range(10_000))
    shop("update-index", "--index-info", stdin="".join(f"100644 {blob}\t{path}\n" for path in paths))
    shop("commit", "-q", "--no-verify", "-m", "Many")
    text = summary(shop)
    assert "10000 paths" in text and "No task accounts for 5000 paths" in text and len(text) < 4000


@pytest.mark.parametrize("state", ["failed", "cancelled"])
def test_an_unfinished_delegates_commit_is_a_warning_until_a_gate_passes(two, plan, state):
    assert two.rules(*RANGE, severity="warning") == []
    plan.gate("T-web")
    plan.end("d2", state)
    plan.gate("T-web", code=1)
    assert two.rules(*RANGE, severity="warning") == ["delegate-not-completed"]
    plan.gate("T-web")
    assert two.rules(*RANGE, severity="warning") == []


def test_a_server_warns_of_it_on_the_default_branch_alone(shop, two, plan):
    plan.end("d2", "failed")
    shop.cli("publish")
    assert "delegate-not-completed" not in two.push().out
    assert "warning[delegate-not-completed]" in two.push("HEAD:main").out


def test_trace_in_a_fresh_clone(shop, server, done, plan, tmp_path):
    shop.cli("publish")
    done.push("HEAD:main")
    fresh = server.clone(tmp_path / "fresh", hooks=False)
    assert "try `delegation-audit fetch`" in fresh.cli("trace", "src/web/app.js").out
    fresh.cli("fetch")
    (commit,) = traced(fresh, "src/web/app.js")
    (link,) = commit["links"]
    assert [commit] == traced(fresh, "HEAD") == traced(fresh, "src")
    assert (link["basis"], link["plan"], link["task"]) == ("trailer", plan.name, "T-web")
    assert [(one["id"], one["prompt"]) for one in link["delegates"]] == [("d2", plan.brief("T-web", "../shop-d2"))]
    text = fresh.cli("trace", "HEAD").out
    assert "revision 1, signed by lead@example.com" in text and "AC-web: make test, exit 0" in text
    assert "neither a commit" in fresh.cli("trace", "nothing", expect=2).out


def test_after_a_squash_trace_says_that_it_guesses(shop, server, done, plan, tmp_path):
    shop("merge", "--squash", done.text("rev-parse", "HEAD"))
    shop.commit("README.md")
    shop.cli("publish")
    shop.push()
    fresh = server.clone(tmp_path / "fresh", hooks=False)
    fresh.cli("fetch")
    (commit,) = traced(fresh, "HEAD")
    assert [(one["basis"], one["task"], one["paths"]) for one in commit["links"]] == [
        ("surface", "T-web", ["src/web/app.js"])
    ]
    assert commit["untraced"] == ["README.md"]
    text = fresh.cli("trace", "src/web/app.js").out
    assert "so it is a guess" in text and "perhaps by d2" in text


def test_status_and_report_of_plans_that_are_only_fetched(shop, server, done, plan, tmp_path):
    shop.cli("publish")
    fresh, page = server.clone(tmp_path / "fresh", hooks=False), tmp_path / "page.html"
    fresh.cli("fetch")
    assert "--checkpoints" in fresh.cli("status").out and "--checkpoints" in fresh.cli("report", "-o", page).out
    fresh.cli("report", "--checkpoints", "-o", page)
    for shown in (fresh.cli("status", "--checkpoints").out, page.read_text()):
        assert plan.name in shown and "completed" in shown and "signed by lead@example.com" in shown
    assert not (fresh.path / ".dwp/plans").exists()
    assert len(json.loads(shop.cli("status", "--checkpoints", "--format", "json").stdout)["plans"]) == 1
