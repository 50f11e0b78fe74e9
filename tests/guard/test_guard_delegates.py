"""A delegate that was handed its parent's absolute paths."""

import pytest

from calls import EVENTS, PLAN, allowed, ask, denied, settle
from harness import Git

pytestmark = pytest.mark.slow

RESULTS = f"{PLAN}/analysis_results"


@pytest.fixture(params=["ignored", "tracked"])
def delegate(request, shop, monkeypatch):
    plan = request.getfixturevalue(request.param)
    shop.write(".git/info/exclude", "node_modules/\n")
    plan.start("T-web")
    plan.launch("d2", "T-web")
    shop.commit()
    worktree = shop.worktree("d2")
    monkeypatch.chdir(worktree.path)
    return worktree


def test_its_file_tools_stay_out_of_the_parents_checkout_but_for_its_result(shop, delegate):
    parents = ["src/web/cart.js", "src/api/cards.py", "README.md", f"{PLAN}/README.md"]
    parents.append(f"{RESULTS}/delegations/d3/result.json")
    free = [f"{RESULTS}/delegations/d2/result.json", f"{RESULTS}/findings.md", "node_modules/.cache/a", "../notes.md"]
    for _ in ("with no watch", "watched"):
        for path in parents:
            said = denied(delegate, path=shop.path / path)
            assert "the parent's checkout" in said and str(delegate.path) in said
        for path in free:
            allowed(delegate, path=shop.path / path)
        settle(shop)
        settle(delegate)
    for agent in EVENTS:
        denied(delegate, agent=agent, path=shop.path / "README.md")


def test_its_commands_stay_out_too(shop, delegate):
    changes = ["echo x > @/README.md", "cd @ && sed -i 1d README.md", "cp a.js @/", "rm @/README.md"]
    changes += ["git -C @ commit -m Work", "cd @ && git add -A", "git --work-tree=@ restore .", "git -C @ stash"]
    harmless = ["cp @/README.md /tmp/a", "git -C @ diff > /tmp/a", "cd @ && git stash list", "git add -A; git commit"]
    harmless.append(f"echo {{}} > @/{RESULTS}/delegations/d2/result.json")
    settle(shop)
    settle(delegate)
    codes = {
        command: ask(delegate, command=command.replace("@", str(shop.path))).code for command in changes + harmless
    }
    assert codes == dict.fromkeys(changes, 2) | dict.fromkeys(harmless, 0)


def test_a_commands_own_folder_does_not_change_whose_call_it_is(shop, delegate, monkeypatch):
    denied(delegate, agent="gemini", tool_input={"command": "git add -A", "dir_path": str(shop.path)})
    denied(shop, agent="codex", command="git add -A")
    monkeypatch.chdir(shop.path)
    allowed(delegate, agent="codex", command=f"echo x > {shop.path}/README.md")


def test_the_parent_and_a_worktree_of_no_delegate_are_free(shop, delegate):
    for repo in (shop, shop.worktree("spike", plan=None)):
        allowed(repo, path=shop.path / "README.md")
        allowed(repo, command=f"git -C {shop.path} add -A")
    allowed(delegate, path=shop.path.parent / "shop-spike/README.md")


def test_a_siblings_worktree_is_denied_and_one_inside_the_parents_checkout_is_its_own(shop, ignored):
    for name, task in (("d2", "T-web"), ("d3", "T-api")):
        ignored.launch(name, task)
    inner = shop.worktree("d2", path=shop.path / ".claude/worktrees/d2")
    sibling = shop.worktree("d3")
    allowed(inner, path=inner.path / "src/web/cart.js")
    assert "the parent's checkout" in denied(inner, path=shop.path / "README.md")
    assert "another delegate's worktree" in denied(inner, path=sibling.path / "src/api/cards.py")
    allowed(inner, path=Git.init(shop.path.parent / "other", hooks=False).path / "README.md")
