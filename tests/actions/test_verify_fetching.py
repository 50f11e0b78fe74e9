"""`verify` fetches for itself, says when it cannot, and starts no earlier than the protection."""

import shutil

import pytest

from audits import MISSING
from git_http import PROJECT_PATH, serving
from harness import TOKEN, Git, run
from teams import MAIN

pytestmark = pytest.mark.slow


@pytest.fixture
def new_clone(audit, tmp_path):
    audit.task()
    return audit.server.clone(tmp_path / "new", hooks=False)


def test_a_new_clone_needs_no_fetch(audit, new_clone, tmp_path):
    assert audit.verify("--strict", clone=new_clone)["counts"]["verified"] == 1
    other = audit.server.clone(tmp_path / "other", hooks=False)
    assert "(1 verified): no errors" in other.cli("report", "--range", "..origin/main", "-o", tmp_path / "page").out


def test_a_clone_that_cannot_fetch_says_so_and_blames_no_history(audit, new_clone):
    new_clone("remote", "set-url", "origin", "../gone.git")
    said = new_clone.cli("verify", expect=2).out
    assert "could not be fetched" in said and "gone.git" in said and MISSING not in said

    new_clone("remote", "set-url", "origin", audit.server.path)
    new_clone.cli("fetch")
    new_clone("remote", "set-url", "origin", "../gone.git")
    (note,) = audit.verify("--strict", clone=new_clone)["notes"]
    assert "only what was here is verified" in note


def test_a_token_in_the_remotes_url_reaches_no_report(audit, new_clone):
    new_clone.cli("fetch")
    with serving(audit.server.path) as address:
        new_clone("remote", "set-url", "origin", f"http://{TOKEN}@{address}/{PROJECT_PATH}.git")
        said = new_clone.cli("verify", env={"GIT_TERMINAL_PROMPT": 0}).out
    assert address in said and TOKEN not in said


def test_a_range_from_before_the_protection_starts_where_that_did(audit, shop, tmp_path):
    first, protected = shop.text("rev-list", "--max-parents=0", "HEAD"), audit.tip()
    audit.task()
    report = audit.verify(f"{first}..origin/main", "--strict")
    assert report["start"]["commit"] == protected and "not verified: 1 commit," in report["notes"][0]
    assert not audit.verify(f"{protected}..origin/main")["notes"]
    assert "lies before the protection" in audit.clone().cli("verify", f"{first}..{first}", expect=2).out

    shop.commit("src/stray.py", verify=False)
    stray = audit.behind_the_hook()
    assert audit.faults(f"{first}..origin/main") == [(MISSING, stray)]


def test_the_page_names_people_first_and_sets_commands_as_code(audit, shop, tmp_path):
    shop.commit("src/stray.py", verify=False)
    audit.behind_the_hook()
    audit.clone().cli("report", "--range", "..origin/main", "-o", tmp_path / "page")
    page = (tmp_path / "page").read_text()
    people, _, fingerprints = page.partition("<details")
    assert "lead@example.com as approver" in people and "SHA256:" not in people and "SHA256:" in fingerprints
    assert "<code>delegation-audit explain" in page and "`" not in page


def test_a_release_page_has_its_range_and_the_paths_that_a_person_signed(audit, shop, tmp_path):
    first = shop.text("rev-list", "--max-parents=0", "HEAD")
    audit.signed_change("requirements.txt")
    said = audit.clone().cli("report", "--range", f"{first}..origin/main", "-o", tmp_path / "page").out
    page = (tmp_path / "page").read_text()
    assert "not verified: 1 commit," in said and f"History of main, {first}..origin/main" in page
    assert "a change of <code>requirements.txt</code> signed by" in page


def test_a_server_that_was_cloned_goes_by_its_own_records(audit, shop, tmp_path):
    """Its remote is the place that it was moved from, which has none of its later plans."""
    moved = Git(tmp_path / "moved.git")
    run("git", "clone", "-q", "--bare", audit.server.path, moved.path)
    shop("remote", "set-url", "origin", moved.path)
    shop.cli("publish")
    audit.team.work()
    audit.team.land()
    assert "recorded" in moved.cli("record").out
    assert "(1 verified): no errors" in moved.cli("verify", "--strict").out
    assert not moved.text("for-each-ref", "refs/delegation-audit/remotes")


def test_a_bare_clone_with_no_records_of_its_own_fetches_its_remotes(audit, tmp_path):
    audit.task()
    run("git", "clone", "-q", "--bare", audit.server.path, tmp_path / "copy.git")
    assert "(1 verified): no errors" in Git(tmp_path / "copy.git").cli("verify", "--strict").out


def test_a_server_works_where_git_opens_only_a_bare_repository_that_is_named(audit, shop):
    audit.task()
    run("git", "config", "--global", "safe.bareRepository", "explicit")
    assert "(1 verified)" in audit.server.cli("verify").out and "nothing to record" in audit.server.cli("record").out
    audit.server.cli("waive", "0123456789abcdef", "--reason", "A trial")
    audit.team.signed_commit("README.md")
    shop.push(MAIN)

    unpacked = Git(shutil.copytree(audit.server.path, shop.path.parent / "unpacked"))
    for name, value in (("bare", "false"), ("worktree", "."), ("fsmonitor", "touch ran")):
        run("git", "config", "--file", unpacked.path / "config", f"core.{name}", value)
    assert "claims a work tree" in unpacked.cli(expect=2).out and not (unpacked.path / "ran").exists()

    embedded = Git(shutil.copytree(audit.server.path, shop.path / "vendor/server.git"))
    assert "inside the checkout" in embedded.cli("verify", expect=2).out
    assert "no errors" in embedded.cli("verify", env={"GIT_DIR": "."}).out
