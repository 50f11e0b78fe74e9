"""What the caller's runner, signals and PATH must not do to a verdict. Every file here is the test's own."""

import os
import signal

import pytest

from delegation_audit.actions.witness.run import RunOptions
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.roles import Keyring
from delegation_audit.system import ssh
from delegation_audit.system.sandbox.tools import tool_paths
from harness import run, script, ssh_key
from plans import write
from witness_jobs import witness


@pytest.mark.parametrize("ending", ["\n", " \\\n", " env A='# b;' B=a#b"])
def test_a_check_runs_inside_a_runner_however_its_line_ends(shop, tmp_path, ending):
    runner = script(tmp_path / "runner", 'INSIDE=yes exec "$@"')
    assert witness(shop, 'test "$INSIDE"', "false", options=RunOptions(runner=f"{runner}{ending}")).failed == ["false"]


@pytest.mark.parametrize("runner", ["env # as it is", "env\n# as it is\n", "env;", "env &", " "])
def test_a_runner_that_would_not_get_the_check_is_refused(shop, runner):
    with pytest.raises(CannotCheck, match="would not be given the command"):
        witness(shop, "false", options=RunOptions(runner=runner))


@pytest.fixture
def ignore_sigchld():
    """As a process has it whose parent does not want to reap its children."""
    yield lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def test_a_failing_check_fails_where_sigchld_was_ignored(shop, ignore_sigchld):
    ignore_sigchld()
    assert witness(shop, "false").failed == ["false"]


def test_a_wrong_signature_is_refused_where_sigchld_was_ignored(tmp_path, ignore_sigchld):
    signers = (f"lead {ssh_key(tmp_path / 'key')}",)
    run("ssh-keygen", "-Y", "sign", "-n", "test", "-f", tmp_path / "key", write(tmp_path / "message", "Refused."))
    signature = (tmp_path / "message.sig").read_text()
    ignore_sigchld()
    assert ssh.verify(b"Approved.", signature, "20260302090000Z", Keyring(signers), "test").problem


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [("release", 'JAVA_VERSION="21"\n', True), ("release", "#!/bin/sh\n", False), ("release/notes", "", False)],
)
def test_only_a_jdks_release_file_shows_the_folder_around_a_bin(tmp_path, name, text, shown):
    write(tmp_path / "tool" / name, text)
    os.mkdir(tmp_path / "tool/bin")
    assert (str(tmp_path / "tool") in tool_paths({"PATH": str(tmp_path / "tool/bin")}, set())) == shown
