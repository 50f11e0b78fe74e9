"""The Delegation trailer never turns an aborted commit into a commit, and no setting spoils it."""

import os

import pytest

from harness import BIN, run
from plans import write

pytestmark = pytest.mark.slow

NAME = "PLAN_001_gift_cards/d1"
FRAMEWORK = f"""
repos:
- repo: local
  hooks:
  - id: delegation-audit-trailer
    name: trailer
    entry: {BIN}/delegation-audit-hook prepare-commit-msg
    language: system
    always_run: true
    stages: [prepare-commit-msg, commit-msg]
"""
LEAVE, TYPE, EMPTY, DROP_SUBJECT = "true", "sed -i 1s/^/Typed/", "truncate -s 0", "sed -i 1d"
# Git's arguments, the editor that aborts, and one that does not.
ABORTS = {
    "no message": ("commit", LEAVE, TYPE),
    "a colon for an editor": ("commit", ":", TYPE),
    "emptied": ("commit -e -m Draft", EMPTY, LEAVE),
    "comments only": ("commit", "sed -i 1s/^/#Typed/", TYPE),
    "verbose": ("commit -v", LEAVE, TYPE),
    "signed off": ("commit -s", LEAVE, TYPE),
    "template": ("commit -t ../template", LEAVE, TYPE),
    "template, signed off": ("-c commit.template=../template commit -s -v", LEAVE, TYPE),
    "template, no editor": ("commit -t ../template", ":", TYPE),
    "amend": ("commit --amend", DROP_SUBJECT, LEAVE),
    "editor fails": ("commit -e -m Draft", "false", LEAVE),
    "another comment mark": ("-c core.commentChar=; commit -v", LEAVE, "sed -i 1s/^/#12/"),
    "an automatic mark": ("-c core.commentChar=auto commit -e -m #12", DROP_SUBJECT, LEAVE),
    "scissors": ("-c commit.cleanup=scissors commit", LEAVE, "sed -i 1s/^/#12/"),
    "merge": ("merge --no-ff --edit side", DROP_SUBJECT, LEAVE),
}


@pytest.fixture
def d1(shop, plan, tmp_path):
    write(tmp_path / "template", "Area: \n\n# Say why.\n")
    shop.ignore_plans().write(".pre-commit-config.yaml", FRAMEWORK)
    shop.commit(verify=False)
    plan.start("T-api")
    plan.launch("d1")
    return shop.worktree("d1")


@pytest.fixture(params=["natively", "under pre-commit"])
def hooked(request, shop, d1):
    if request.param != "natively":
        shop.cli("uninstall")
        run(BIN / "pre-commit", "install", "-t", "prepare-commit-msg", "-t", "commit-msg", cwd=shop.path)
    return d1


def trailers(repo):
    return [line for line in repo.text("cat-file", "commit", "HEAD").split("\n\n")[-1].split("\n") if NAME in line]


@pytest.mark.parametrize("way", ABORTS)
def test_what_aborts_in_plain_git_aborts_and_what_commits_gets_the_trailer(hooked, way):
    arguments, aborting, finishing = ABORTS[way]
    if way == "amend":
        hooked("-c", "core.hooksPath=/dev/null", "commit", "--allow-empty", "-m", "Draft")
    if way == "merge":
        hooked("branch", "side", hooked.text("commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "Side"))
    else:
        hooked("add", hooked.write("src/api/new.py"))
    head = hooked.text("rev-parse", "HEAD")
    for hooks in (["-c", "core.hooksPath=/dev/null"], []):
        hooked(*hooks, *arguments.split(), env={"GIT_EDITOR": aborting}, expect=1)
        assert hooked.text("rev-parse", "HEAD") == head
        if way == "merge":
            hooked("merge", "--abort")
    hooked(*arguments.split(), env={"GIT_EDITOR": finishing})
    assert hooked.text("rev-parse", "HEAD") != head and trailers(hooked) == [f"Delegation: {NAME}"]


def test_aborts_without_an_editor_or_without_the_later_hooks(hooked):
    hooked("add", hooked.write("src/api/new.py"))
    for arguments in (
        ["commit", "-m", ""],
        ["commit", "-s", "-m", " "],
        ["-c", "commit.cleanup=strip", "commit", "-m", "# Note"],
        ["commit", "--no-verify"],
        ["commit", "--no-verify", "-t", "../template"],
    ):
        assert "Aborting commit" in hooked(*arguments, env={"GIT_EDITOR": LEAVE}, expect=1).out
    hooked("commit", "--no-verify", "-m", "#12 is fixed")
    assert trailers(hooked) == [f"Delegation: {NAME}"]


def test_an_amend_that_leaves_only_the_trailer_aborts(d1):
    d1.commit("src/api/new.py")
    assert "Aborting commit" in d1("commit", "--amend", env={"GIT_EDITOR": DROP_SUBJECT}, expect=1).out


def test_an_earlier_commits_template_is_forgotten(d1):
    d1("commit", "--allow-empty", "-t", "../template", env={"GIT_EDITOR": LEAVE}, expect=1)
    d1("commit", "--allow-empty", "-e", "-m", "Area:", env={"GIT_EDITOR": LEAVE})
    assert trailers(d1) == [f"Delegation: {NAME}"]


@pytest.mark.parametrize(
    "setting",
    [
        "trailer.separators==",
        "trailer.delegation.key=Other",
        "trailer.ifmissing=doNothing",
        "i18n.logOutputEncoding=UTF-16",
        "i18n.commitEncoding=UTF-16",
        "i18n.commitEncoding=ISO-8859-1",
        "core.commentChar=D",
        "color.ui=always",
    ],
)
def test_no_setting_hides_a_delegates_commit(shop, d1, setting):
    shop.cli("checkpoint")
    shop("config", *setting.split("=", 1))
    d1.commit("src/api/new.py")
    assert trailers(d1) == [f"Delegation: {NAME}"]
    assert shop.rules("--range", f"main..{d1.text('rev-parse', 'HEAD')}", expect=0) == []
    for message in ("Odd", "Even"):  # only a commit with an even number of bytes can be taken for UTF-16
        d1("add", d1.write(f"{message}.md"))
        d1("commit", "--no-verify", "-m", message)
    d1("branch", "-m", "known-by-trailers-alone")
    assert shop.rules("--range", "main..known-by-trailers-alone") == ["delegate-out-of-scope"] * 2


@pytest.mark.parametrize("words", ["Work", "delegation: " + NAME, "DELEGATION: " + NAME, "Caf\udce9\0 Delegation"])
@pytest.mark.parametrize("place", ["main", "dwp/x/y", "detached", "unborn", "worktree", "separate git dir"])
def test_the_script_skips_python_only_where_python_would_do_nothing(shop, tmp_path, place, words):
    hook = shop.path / ".git/hooks/commit-msg"
    if place == "worktree":
        shop = shop.worktree("side", plan=None)
    elif place == "separate git dir":
        shop = shop.clone(tmp_path / "other", "--separate-git-dir", tmp_path / "other.git", hooks=False)
    else:
        switches = {"detached": ["--detach"], "unborn": ["--orphan", "dwp/x/y"]}
        shop("checkout", "-q", *switches.get(place, ["-B", place]))
    message = tmp_path / "the message"
    message.write_bytes(os.fsencode(words))

    def imports(*command):
        return run(*command, message, cwd=shop.path, env={"PYTHONPROFILEIMPORTTIME": 1}, expect=None).stderr

    python_has_work = "hooks.trailer" in imports(BIN / "delegation-audit-hook", "commit-msg")
    through_script = imports(hook)
    assert ("hooks.trailer" in through_script) == python_has_work
    if (place, words) == ("main", "Work"):
        assert through_script == ""
