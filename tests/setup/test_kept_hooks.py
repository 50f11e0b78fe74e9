"""A hook that was there before works as it did, however it finds itself and its neighbours."""

import os
import sys

import pytest

from harness import Git, run, script
from plans import write

PYTHON = f"#!{sys.executable}\nimport os, sys\nfrom pathlib import Path\n"
BY_NAME = 'cat "$(dirname "$me")/$(basename "$me").d/word"'
HOOKS = {
    "$0": '#!/bin/sh\ncat "${0%/*}/${0##*/}.d/word"',
    "$0.d and find": '#!/bin/sh\nfind "$0.d" -type f -exec cat {} +',
    "no #! line": 'cat "$0.d/word"',
    "the folder above": '#!/bin/sh\nme=$(realpath "$0"); test -f "${me%/*}/../../.git/HEAD" && ' + BY_NAME,
    "starts itself again": '#!/bin/sh\n[ -n "$BASH_VERSION" ] || exec bash "$0" "$@"\nme=$0; ' + BY_NAME,
    "reads itself": '#!/bin/sh\nsed -n "s/^#> //p" "$0"\n#> found',
    "BASH_SOURCE": '#!/usr/bin/env bash\nme=${BASH_SOURCE[0]}; [[ $me == "$0" ]] && ' + BY_NAME,
    "__file__": PYTHON + "print(Path(f'{Path(__file__).resolve()}.d/word').read_text())",
    "argv[0] and an import": PYTHON + "import helper\nprint(helper.WORDS[os.path.basename(sys.argv[0])])",
}


@pytest.fixture
def repo(tmp_path):
    return Git.init(tmp_path / "my shop", "--template=", hooks=False)


@pytest.fixture
def hooks(repo):
    write(repo.path / ".git/hooks/pre-commit.d/word", "found\n")
    return repo.path / ".git/hooks"


def said_by(repo, hook="pre-commit", expect=0):
    return repo("hook", "run", hook, expect=expect).out


def works_as_before(repo, hook="pre-commit"):
    before = said_by(repo, hook)
    assert "found" in before
    repo.cli("install")
    after = said_by(repo, hook)
    assert after.startswith(before) and not list(repo.path.glob(".git/.delegation-audit-*"))
    return after.removeprefix(before)


@pytest.mark.parametrize("kind", HOOKS)
def test_a_file(repo, hooks, kind):
    write(hooks / "helper.py", "WORDS = {'pre-commit': 'found'}\n")
    write(hooks / "pre-commit", HOOKS[kind] + "\n").chmod(0o755)
    assert "checked 0 plans" in works_as_before(repo)


@pytest.mark.parametrize("spelling", ["../../tools/dispatch", "{top}/tools/dispatch"])
def test_a_link_to_a_dispatcher(repo, hooks, spelling):
    script(repo.path / "tools/dispatch", 'cat "$(dirname "$(readlink -f "$0")")/${0##*/}.txt" "$0.d/word"')
    repo.write("tools/pre-commit.txt", "mine\n")
    (hooks / "pre-commit").symlink_to(spelling.format(top=repo.path))
    assert "checked 0 plans" in works_as_before(repo)


@pytest.mark.parametrize("spelling", ["pre-commit", "{hooks}/pre-commit"])
@pytest.mark.parametrize("other, checks", [("pre-merge-commit", 1), ("post-commit", 0)])
def test_a_link_to_a_hook_that_we_replace(repo, hooks, spelling, other, checks):
    script(hooks / "pre-commit", 'echo "found ${0##*/}"')
    (hooks / other).symlink_to(spelling.format(hooks=hooks))
    assert works_as_before(repo, other).count("checked 0 plans") == checks


def test_what_it_does_to_its_neighbours_lasts(repo, hooks):
    body = """
here = Path(__file__).parent
(here / "once").unlink()
(here / "pre-commit.d/new").write_text("new")
with open(here / "log", "a") as log:
    log.write("more")
(here / "next").write_text("replaced")
(here / "next").replace(here / "state")
sys.exit(3)
"""
    write(hooks / "pre-commit", PYTHON + body).chmod(0o755)
    for name in ("once", "log", "state"):
        write(hooks / name, "old")
    repo.cli("install")
    said_by(repo, expect=3)
    after = [(hooks / name).read_text() for name in ("pre-commit.d/new", "pre-commit.d/word", "log", "state")]
    assert after == ["new", "found\n", "oldmore", "replaced"] and not (hooks / "once").exists()


def test_on_a_server_it_gets_its_name_and_the_refs(shop, tmp_path):
    server = Git.init(tmp_path / "server.git", "--bare", hooks=False)
    body = "print(Path(__file__).name, sys.stdin.read().split()[2])\nsys.exit(1)\n"
    write(server.path / "hooks/pre-receive", PYTHON + body).chmod(0o755)
    server.cli("install", "--server")
    assert "pre-receive refs/heads/main" in shop("push", server.path, "main", expect=1).out


def test_under_pre_commit_it_has_the_hooks_own_name(repo, hooks):
    write(hooks / "pre-commit", HOOKS["__file__"]).chmod(0o755)
    repo.write(".pre-commit-config.yaml", "repos: []\n")
    repo.cli("install")
    run("pre-commit", "install", cwd=repo.path)
    assert os.path.exists(hooks / "pre-commit.legacy") and "found" in repo.commit().out
