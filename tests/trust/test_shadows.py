"""Which names git could read in place of a protected ref."""

import pytest

from delegation_audit.journal.records.policy import Protect
from delegation_audit.trust import shadows
from harness import Git

PROTECT = Protect(("refs/heads/main", "refs/heads/release/*", "refs/heads/v*", "refs/heads/café"), open_tags=("n*",))
EXISTING = ["refs/heads/main", "refs/heads/release/1", "refs/heads/work", "refs/tags/1.0", "refs/tags/nightly"]


def refused(*pushed, existing=EXISTING, protect=PROTECT):
    return [fault.message for fault in shadows.findings(protect, existing, pushed, {})]


SHADOWS = """
main tags/main tags/origin/main heads/origin/main tags/refs/heads/main tags/heads/main heads/heads/main
heads/refs/heads/main refs/heads/main origin/main remotes/main remotes/main/HEAD remotes/origin/main
tags/remotes/origin/main tags/refs/remotes/origin/main tags/upstream/main tags/origin tags/origin/HEAD heads/HEAD
tags/HEAD heads/head HEAD tags/FETCH_HEAD heads/Main tags/MAIN Heads/main Tags/2.0 tags/Origin/main heads/CAFE\u0301
tags/release/1 release/1 tags/origin/release/1 tags/origin/release/9 heads/Release/9 tags/heads/release/9
heads/1.0 1.0 tags/tags/1.0 tags/refs/tags/1.0 replace/x Replace/x
"""
HONEST = """
heads/feature/main tags/feature/main heads/mainline tags/main-1 tags/main/1 heads/upstream heads/upstream/main
tags/upstream/v1.0 heads/origin/work tags/work tags/v1.0 tags/release/1.1 heads/release/2 heads/v2 heads/nightly
heads/release notes/commits notes/main pull/1/head heads/fix/head tags/20240101 heads/replace/x heads/main
"""


@pytest.mark.parametrize("name", [*SHADOWS.split(), "tags/" + "a1" * 20, "heads/" + "A1" * 32])
def test_a_name_that_git_could_confuse_is_refused(name):
    assert len(refused(f"refs/{name}")) == 1


@pytest.mark.parametrize("name", HONEST.split())
def test_an_honest_name_is_taken(name):
    assert refused(f"refs/{name}") == []


def test_a_protected_ref_is_not_made_under_a_shadow_and_one_that_exists_still_moves():
    existing = [*EXISTING, "refs/tags/release/2", "refs/tags/origin/main", "refs/origin/v3"]
    assert "refs/tags/release/2" in refused("refs/heads/release/2", existing=existing)[0]
    assert "refs/origin/v3" in refused("refs/heads/v3", existing=existing)[0]
    assert refused("refs/heads/v4", "refs/tags/v4")
    assert refused("refs/tags/origin/main", existing=existing)
    assert not refused("refs/heads/main", existing=existing)


def test_a_branch_that_already_has_a_tags_name_goes_on():
    assert not refused("refs/heads/1.0", existing=[*EXISTING, "refs/heads/1.0"])
    assert not refused("refs/heads/2.0", "refs/tags/2.0")


def test_a_pattern_for_every_branch_leaves_tags_and_notes():
    pushed = "refs/tags/v1", "refs/tags/upstream/1", "refs/notes/commits", "refs/heads/new"
    assert not refused(*pushed, protect=Protect(("refs/heads/*",)))


@pytest.mark.slow
def test_every_ref_that_misleads_real_git_is_refused(tmp_path):
    server = Git.init(tmp_path / "server", hooks=False)
    server.commit("a")
    good, misleading = server.text("rev-parse", "HEAD"), []
    bad = server.text("commit-tree", "-m", "Bad", "HEAD^{tree}")
    clone = server.clone(tmp_path / "clone", hooks=False)
    asked = ["main", "heads/main", "refs/heads/main", "origin/main", "remotes/origin/main", "origin", "origin/HEAD"]
    folders = "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"
    for ref in sorted({folder + name for folder in folders for name in [*asked, "feature/main"]} - {"refs/heads/main"}):
        server("update-ref", ref, bad)
        clone("fetch", "-q", "--prune", "--prune-tags")
        seen = clone.text("rev-parse", *asked).split() + server.text("rev-parse", *asked[:3]).split()
        clone("fetch", "-q", "origin", "main")
        if {*seen, clone.text("rev-parse", "FETCH_HEAD")} != {good}:
            misleading.append(ref)
        server("update-ref", "-d", ref)
    assert {"refs/main", "refs/tags/main", "refs/tags/origin/main"} < set(misleading)
    assert [ref for ref in misleading if not refused(ref)] == []
