"""Signing with git's gpg.ssh.program, such as a password manager's. It is never asked to verify."""

import os
import subprocess
import tempfile

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.signatures import SignedDocument
from delegation_audit.system import keep_exit_codes, ssh, sshsig

SETTING = "gpg.ssh.program"
_SECONDS = 300  # long enough to unlock a vault
_LONGEST = 1 << 16


def sign(document: SignedDocument, key: str, setting: str, program: str) -> str:
    """Signs a document as `ssh.sign` does, but with `program`, and checks that the signature is sound.

    The program gets git's arguments, with no shell, and writes the signature beside the file that it is given.
    """
    try:
        with tempfile.TemporaryDirectory() as folder:
            message = f"{folder}/message"
            with open(message, "wb") as file:
                file.write(document.message())
            in_agent = ["-U"] if ssh.is_literal(key) else []
            _run([program, "-Y", "sign", "-n", document.namespace, "-f", ssh.key_file(key, folder), *in_agent, message])
            signature = _read(f"{message}.sig")
        if not ssh.is_sound(document.message(), signature, document.namespace):
            raise ValueError("it gave no signature of this document")
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise CannotCheck(
            f"{SETTING}, {program}, could not sign with {setting}, so nothing was written: {cause}"
        ) from None
    return signature


def _run(command: list[str]) -> None:
    """Runs the signing program. Raises ValueError with the cause if it fails or takes too long."""
    keep_exit_codes()
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise ValueError(f"it did not answer within {_SECONDS} s") from None
    if done.returncode:
        raise ValueError(ssh.cause(done))


def _read(path: str) -> str:
    """The signature that the program wrote, rewrapped: programs differ in the length and ending of their lines."""
    if not os.path.isfile(path):
        raise ValueError("it wrote no signature")
    with open(path, encoding="ascii", errors="replace") as file:
        return sshsig.rewrapped(file.read(_LONGEST))
