"""A repository that the witness is still making, and the commit in it that has the earlier tests put back.

Git is run in it outside the sandbox. That is safe only until set-up or a check has run there, since either could write
commands into its config.
"""

import os
import subprocess
from collections.abc import Mapping
from typing import IO, NamedTuple

from delegation_audit.actions.witness.remotes import plain_env
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.changes import PLAIN_MODE
from delegation_audit.journal.records.documents import clip
from delegation_audit.system.git.repo import GitFailed
from delegation_audit.system.git.transfer import without_credentials
from delegation_audit.system.sandbox.scratch import Scratch
from delegation_audit.trust.formats.checks import EarlierFiles

# A reflog would keep the URL of a fetch, with any token in it. Maintenance would go on in the background.
_SETTINGS = ("-c", "core.logAllRefUpdates=false", "-c", "gc.auto=0", "-c", "maintenance.auto=false")
# A copy of a file has another inode and ctime, and git is not to take it for changed.
_CONFIG = "[core]\n\tcheckStat = minimal\n\ttrustCtime = false\n"


class ScratchClone(NamedTuple):
    """A repository in the run's temporary folder, in which git runs with none of the user's settings."""

    folder: str
    hash_name: str
    scratch: Scratch
    timeout: float  # for a command that may use the network

    def init(self) -> None:
        os.makedirs(self.folder, exist_ok=True)
        self.git("init", "--quiet", "--template=", f"--object-format={self.hash_name}")
        os.mkdir(f"{self.folder}/.git/hooks")
        with open(f"{self.folder}/.git/config", "a") as config:
            config.write(_CONFIG)

    def name_origin(self, url: str) -> None:
        self.git("config", "--", "remote.origin.url", without_credentials(url))
        self.git("config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")

    def resolve(self, revision: str) -> str | None:
        return self.git("rev-parse", "--verify", "--quiet", revision, allow=(1,)).strip() or None

    def git(
        self,
        *arguments: str,
        stdin: IO[bytes] | None = None,
        text: str | None = None,
        env: Mapping[str, str] | None = None,
        allow: tuple[int, ...] = (),
    ) -> str:
        """Runs git in the clone, and returns its output.

        Its input is `stdin` or `text`. `env` is for a command that reaches a remote, and also puts it under the time
        limit.
        """
        try:
            done = subprocess.run(
                ["git", *_SETTINGS, *arguments],
                cwd=self.folder,
                env=env or plain_env(),
                stdin=stdin,
                input=None if stdin else os.fsencode(text or ""),
                capture_output=True,
                pass_fds=[self.scratch.keep_fd],
                timeout=self.timeout if env else None,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise CannotCheck(f"could not make a checkout: git {arguments[0]} took over {self.timeout:g} s") from None
        if done.returncode and done.returncode not in allow:
            said = without_credentials(" ".join(done.stderr.decode(errors="replace").split()))
            raise GitFailed(f"git {arguments[0]} failed in the witness's checkout: {clip(said, 400)}")
        return os.fsdecode(done.stdout)


def amend_with(clone: ScratchClone, commit: str, tests: EarlierFiles) -> str:
    """Makes a commit that is `commit` with these earlier files put back, and returns its id."""
    for path in tests:
        if any(part.lower() in ("", ".", "..", ".git") for part in path.split("/")):
            raise CannotCheck(f"the test {clip(path)} cannot be put back, since a checkout can have no such path")
    # All go before any comes back, since a file may have become a folder, or a folder a file. Mode 0 removes a path.
    removals = [f"0 {'0' * len(commit)}\t{path}\0" for path in tests]
    earlier = [f"{_entry(clone, file)}\t{path}\0" for path, file in tests.items()]
    clone.git("read-tree", commit)
    clone.git("update-index", "-z", "--index-info", text="".join(removals + earlier))
    tree = clone.git("write-tree").strip()
    clone.git("read-tree", "--empty")

    _, _, after_the_tree = clone.git("cat-file", "commit", commit).partition("\n")
    amended = f"tree {tree}\n{after_the_tree}"
    return clone.git("hash-object", "-t", "commit", "-w", "--literally", "--stdin", text=amended).strip()


def _entry(clone: ScratchClone, file: str | bytes) -> str:
    """The mode and the object of a file that is put back. Content that no commit has is stored in the clone."""
    if isinstance(file, str):
        return file
    blob = clone.git("hash-object", "-w", "--no-filters", "--stdin", text=os.fsdecode(file)).strip()
    return f"{PLAIN_MODE} {blob}"
