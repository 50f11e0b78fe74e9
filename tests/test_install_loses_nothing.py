"""install and uninstall, when they fail, are killed, or meet a file that only looks familiar."""

import itertools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import BIN, PROJECT, Git, run, script
from plans import Plan, write

KEPT = ".before-delegation-audit"
MARKER = "# Installed by delegation-audit."
KILLER = """
import os, sys
from delegation_audit.setup import install

left, command, server = int(sys.argv[1]), sys.argv[2], sys.argv[3] == "pre-receive"
repo = install.open_repository(".", server)

def count(event, arguments):
    global left
    if event in ("os.rename", "os.link", "os.symlink", "os.chmod", "os.remove"):
        left -= 1
        if not left:
            os.kill(os.getpid(), 9)

sys.addaudithook(count)
list(install.install(repo, server, None) if command == "install" else install.uninstall(repo, server))
"""


class Place:
    """A clone or a server with no hooks yet, and its first hook."""

    def __init__(self, path, server):
        self.options = ["--server"] * server
        self.repo = Git.init(path, "--template=", *["--bare"] * server, hooks=False)
        self.hook = path / ("hooks/pre-receive" if server else ".git/hooks/pre-commit")
        self.kept = Path(f"{self.hook}{KEPT}")

    def cli(self, command, *arguments, **options):
        return self.repo.cli(command, *self.options, *arguments, **options).out

    def run_hook(self, expect=1):
        return self.repo("hook", "run", self.hook.name, expect=expect).out

    def files(self):
        return {
            path.name: (path.lstat().st_mode, os.readlink(path) if path.is_symlink() else path.read_bytes())
            for path in self.hook.parent.iterdir()
        }


@pytest.fixture(params=["clone", "server"])
def place(request, tmp_path):
    return Place(tmp_path / "shop", request.param == "server")


@pytest.fixture
def clone(tmp_path):
    return Place(tmp_path / "shop", False)


def copy_named_in(said):
    return Path(re.search(r"/\S*/delegation-audit-replaced/\S+", said)[0])


def with_small_files(place, *arguments):
    limited = 'ulimit -f 1; exec "$@"'
    return run("sh", "-c", limited, "sh", BIN / "delegation-audit", *arguments, cwd=place.repo.path, expect=2).out


def test_a_full_disk_leaves_the_old_hook_on(place):
    script(place.hook, "echo mine; exit 1")
    before = place.files()
    assert f"{place.hook} could not be written" in with_small_files(place, "install", *place.options)
    assert place.files() == before and "mine" in place.run_hook()


def test_a_kill_at_any_step_leaves_the_old_hook_on(place):
    script(place.hook, "echo mine; exit 1")
    before = place.files()[place.hook.name]
    for command in ("install", "uninstall"):
        for step in itertools.count(1):
            words = [sys.executable, "-c", KILLER, str(step), command, place.hook.name]
            code = subprocess.run(words, cwd=place.repo.path).returncode
            assert place.run_hook().count("mine") == 1
            # In a clone, the steps after these are those of the other hooks.
            if code != -9 or step == 5:
                break
        assert step > 1
        place.cli(command)
    assert place.files()[place.hook.name] == before and not place.kept.exists()


@pytest.mark.parametrize("difference", ["a late byte", "a byte that is not UTF-8", "the mode", "a link", "all"])
def test_a_new_hook_beside_a_kept_one_is_refused_and_both_stay(clone, tmp_path, difference):
    old = b"#!/bin/sh\n# \xff" + b" " * (2 << 20) + b"\nexit 0\n"
    new = {"a late byte": old[:-2] + b"1\n", "a byte that is not UTF-8": old.replace(b"\xff", b"\xfe"), "all": b""}
    script(clone.kept, "").write_bytes(old)
    script(clone.hook, "").write_bytes(new.get(difference, old))
    if difference == "the mode":
        clone.hook.chmod(0o700)
    if difference == "a link":
        clone.hook.symlink_to(clone.hook.rename(tmp_path / "elsewhere"))
    before = clone.files()
    assert "join them" in clone.cli("install", expect=2)
    assert f"left {clone.kept}" in clone.cli("uninstall")
    assert clone.files() == before


def test_a_refusal_for_the_last_hook_installs_none(clone):
    script(clone.hook.with_name("pre-push"), "true")
    script(clone.hook.with_name(f"pre-push{KEPT}"), "false")
    clone.cli("install", expect=2)
    assert len(clone.files()) == 2


def test_a_hook_that_only_mentions_our_marker_is_the_users(place):
    script(place.hook, f"{MARKER} So it says.\necho mine; exit 1")
    before = place.files()
    place.cli("uninstall")
    assert place.files() == before
    place.cli("install")
    assert place.kept.exists() and "mine" in place.run_hook()
    place.cli("uninstall")
    assert place.files() == before


@pytest.mark.parametrize("target", ["../../elsewhere", "nowhere"])
def test_a_link_comes_back_as_that_link(clone, target):
    mine = script(clone.repo.path / "elsewhere", "true")
    clone.hook.parent.mkdir()
    clone.hook.symlink_to(target)
    before = clone.files()
    clone.cli("install")
    clone.cli("uninstall")
    assert clone.files() == before and mine.read_text() == "#!/bin/sh\ntrue\n"


@pytest.mark.parametrize("line", ["hook=", "PATH="])
def test_our_script_with_the_users_changes_is_left_and_then_saved(place, line):
    place.cli("install")
    edited = place.hook.read_text().replace(f"\n{line}", f"\necho mine; exit 1\n{line}", 1)
    place.hook.write_text(edited)
    assert "as you changed it" in place.cli("install")
    assert "mine" in place.run_hook()
    assert copy_named_in(place.cli("uninstall")).read_text() == edited
    assert not place.hook.exists()


def test_a_changed_script_that_cannot_run_is_saved_and_replaced(clone):
    clone.cli("install")
    edited = re.sub("(?m)^python=.*", "python=/gone/python\necho mine", clone.hook.read_text())
    clone.hook.write_text(edited)
    assert copy_named_in(clone.cli("install")).read_text() == edited
    clone.run_hook(expect=0)


def test_a_server_policy_that_is_replaced_is_kept(tmp_path):
    server = Place(tmp_path / "shop.git", True)
    reviewed = write(tmp_path / "reviewed.toml", "# " + "long " * 400 + "\nenforce = true\n")
    assert "a copy" not in server.cli("install", "--policy", reviewed) + server.cli("install", "--policy", reviewed)
    (policy,) = server.repo.path.glob("*.toml")
    copies = {}
    for fingerprint in ("0" * 16, "1" * 16):
        server.repo.cli("waive", fingerprint, "--reason", "reviewed")
        waived = policy.read_text()
        with_small_files(server, "install", "--server", "--policy", reviewed)
        assert policy.read_text() == waived
        copies[copy_named_in(server.cli("install", "--policy", reviewed))] = waived
        assert policy.read_text() == reviewed.read_text()
    assert len(copies) == 2 and all(copy.read_text() == text for copy, text in copies.items())


def as_released(folder, hook, sample="v1-hook.sh"):
    """What the first release's install did for one hook."""
    text = (PROJECT / "tests/stored" / sample).read_text().replace("hook=pre-commit", f"hook={hook}")
    if (folder / hook).exists():
        shutil.move(folder / hook, folder / f"{hook}{KEPT}")
    write(folder / hook, re.sub("(?m)^python=.*", f"python={sys.executable}", text)).chmod(0o755)


@pytest.mark.parametrize("sample", ["v1-hook.sh", "v1-hook-before-shell.sh"])
@pytest.mark.parametrize("commands", [["uninstall"], ["install", "uninstall"]], ids="+".join)
def test_the_first_releases_scripts_run_and_are_known(clone, sample, commands):
    script(clone.hook, "echo mine")
    before = clone.files()
    for hook in ("pre-commit", "pre-merge-commit", "prepare-commit-msg", "pre-push"):
        as_released(clone.hook.parent, hook, sample)
    assert clone.repo.cli("doctor").out.count("active (native)") == 4
    Plan(clone.repo.path).worked().forge()
    for command in commands:
        assert clone.repo.blocked("already-terminal").count("mine") == 1
        assert "changed" not in clone.cli(command)
    assert clone.files() == before
