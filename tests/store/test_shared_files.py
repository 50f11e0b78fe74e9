"""Commands that rewrite a shared file: at the same time, and killed."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from delegation_audit.store.policy import policies
from delegation_audit.system.writing import replace_file, scratch_name, write_whole
from harness import Git, script
from plans import write

KILLED_BEFORE_RENAME = """
import os, sys
from delegation_audit.cli.main import main

def kill(event, arguments):
    if event == "os.rename" and ".writing-" in str(arguments[0]):
        os.kill(os.getpid(), 9)

sys.addaudithook(kill)
main()
"""
WAIVE = ("waive", "0" * 16, "--reason", "Seen")


def at_once(repo, commands):
    with ThreadPoolExecutor(len(commands)) as pool:
        return [done.out for done in pool.map(lambda command: repo.cli(*command), commands)]


def kill(repo, command):
    done = subprocess.run([sys.executable, "-c", KILLED_BEFORE_RENAME, *command], cwd=repo.path, capture_output=True)
    assert done.returncode == -signal.SIGKILL, done.stderr


@pytest.mark.parametrize(("where", "name"), [("shop", ".delegation-audit.toml"), ("server", "delegation-audit.toml")])
def test_every_waiver_that_is_reported_is_kept(request, where, name):
    repo, marks = request.getfixturevalue(where), [f"{number:016x}" for number in range(6)]
    # A long policy takes long to edit, so that without a lock the commands are sure to overlap.
    repo.write(name, "".join(f"# note {number}\n" for number in range(5000)))
    assert all("waived" in said for said in at_once(repo, [("waive", mark, "--reason", "Seen") for mark in marks]))
    assert sorted(policies.from_file(str(repo.path / name)).waivers) == marks


def test_installs_and_uninstalls_at_once_keep_the_users_hook(tmp_path):
    repo = Git.init(tmp_path / "shop", hooks=False)
    hook = script(repo.path / ".git/hooks/pre-commit", "echo mine")
    mine = hook.read_text()
    at_once(repo, [("install",), ("uninstall",)] * 3)
    repo.cli("uninstall")
    assert hook.read_text() == mine and not list(hook.parent.glob("*before*"))


@pytest.mark.parametrize("command", [WAIVE, ("install", "--agent", "claude")], ids=lambda command: command[0])
@pytest.mark.parametrize("linked", [False, True], ids=["a clone", "a linked worktree"])
def test_a_killed_command_leaves_nothing_untracked(shop, command, linked):
    repo = shop.worktree("other", plan=None) if linked else shop
    (repo.path / ".claude").mkdir()
    kill(repo, command)
    assert repo.text("status", "--porcelain", "--ignored") == ""
    assert len(list(shop.path.rglob(".writing-*"))) == 1
    repo.cli(*command)
    assert not list(shop.path.rglob(".writing-*"))


def test_the_next_command_on_a_server_clears_what_a_killed_one_left(server):
    kill(server, WAIVE)
    assert list(server.path.glob(".writing-*"))
    server.cli(*WAIVE)
    assert not list(server.path.glob(".writing-*"))


def test_a_leftover_beside_the_file_goes_too(shop):
    left, users = write(shop.path / ".writing-0123456789abcdef", "half"), write(shop.path / ".writing-notes", "mine")
    shop.cli(*WAIVE)
    assert not left.exists() and users.exists()


def test_a_write_in_progress_is_no_leftover(tmp_path):
    held = write(tmp_path / os.path.basename(scratch_name(str(tmp_path))), "waiting")

    def chunks():
        yield b"first "
        replace_file(str(tmp_path / "other"), b"meanwhile")
        yield b"second"

    write_whole(str(tmp_path / "file"), chunks(), str(tmp_path))
    assert (tmp_path / "file").read_text() == "first second" and held.exists()


def test_a_file_is_replaced_where_the_git_directory_takes_no_file(tmp_path):
    write(tmp_path / "shop/.git", "gitdir: ../plain-file\n")
    write(tmp_path / "plain-file", "")
    replace_file(str(tmp_path / "shop/file"), b"new")
    assert (tmp_path / "shop/file").read_text() == "new"
