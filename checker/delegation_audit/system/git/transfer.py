"""Sending and fetching refs of our own, whatever the user has set up for branches."""

import math
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from delegation_audit.errors import CannotCheck
from delegation_audit.system.git.repo import GitFailed, Repo

_FETCH = (
    *("-c", "fetch.showForcedUpdates=true"),  # with that off, git takes every update for a fast-forward
    *("fetch", "--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap="),
)
_UNATTENDED_SECONDS = 5
_MOST_IN_A_PUSH = 1000  # each is an argument, and git compares each with every ref
_LISTING_SECONDS = 10, 60  # the least and the most that a remote gets to list its refs, where waits are limited
_LEAST_TRANSFER_SECONDS = 60
_seconds_left: Callable[[], float] | None = None
_USER_IN_URL = re.compile(r"(?<=://)[^/\s]*@")


@contextmanager
def waiting_at_most(seconds_left: Callable[[], float]) -> Iterator[None]:
    """Limits each wait on a remote, for a command that nobody watches. Each still gets time for an honest answer."""
    global _seconds_left
    before, _seconds_left = _seconds_left, seconds_left
    try:
        yield
    finally:
        _seconds_left = before


def _wait_for(process: subprocess.Popen[bytes], command: str, stdin: str = "") -> tuple[str, str]:
    """What a git command that talks to a remote has written to each stream. Raises CannotCheck if it takes too long.

    Git quotes a URL with any token that stands as its user's name, and an error may end up in a report.
    """
    limit = None
    if _seconds_left:
        least, most = _LISTING_SECONDS if command == "ls-remote" else (_LEAST_TRANSFER_SECONDS, math.inf)
        limit = min(max(_seconds_left(), least), most)
    with process:
        try:
            output, errors = process.communicate(os.fsencode(stdin), limit)
        except subprocess.TimeoutExpired:
            process.terminate()
            raise CannotCheck(f"the remote did not answer `git {command}` within {limit:.0f} s") from None
    return os.fsdecode(output), without_credentials(errors.decode(errors="replace"))


def ask_remote(repo: Repo, *arguments: str, stdin: str = "") -> str:
    """The output of a git command that talks to a remote. Raises GitFailed."""
    command = next(word for word in arguments if word[0] != "-" and "=" not in word)
    output, errors = _wait_for(process := repo.start(*arguments), command, stdin)
    if process.returncode:
        raise GitFailed(f"git {command} failed: {' '.join(errors.split())}")
    return output


def pause_after(seconds: float) -> float:
    """How long to wait before asking a remote again, after a listing that took so long. A busy one is asked less."""
    return min(max(10 * seconds, 0.25), 2)


def default_remote(repo: Repo) -> str | None:
    """The name of this branch's remote, or else origin, or else the only remote."""
    remotes = repo.text("remote").split()
    upstream = repo.config(f"branch.{repo.branch.removeprefix('refs/heads/')}.remote") if repo.branch else None
    for name in (upstream, "origin"):
        if name in remotes:
            return name
    return remotes[0] if len(remotes) == 1 else None


def named_or_default_remote(repo: Repo, named: str | None) -> str:
    if remote := named or default_remote(repo):
        return remote
    raise CannotCheck("name the remote: there is no `origin`, and this branch has no upstream")


def clone_without_checkout(url: str, remote: str, folder: str) -> None:
    options = "--quiet", "--no-checkout", "--no-local", "--template=", f"--origin={remote}"
    command = ["git", "clone", *options, "--", url, folder]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    _, errors = _wait_for(process, "clone")
    if process.returncode:
        raise GitFailed(f"git clone failed: {' '.join(errors.split())}")


def remote_refs(repo: Repo, remote: str, *prefixes: str) -> dict[str, str]:
    """The tip of each ref of a remote that starts with one of the prefixes.

    Git has the remote list all of its refs whatever is asked for, so ask once.
    """
    rows = (line.partition("\t") for line in ask_remote(repo, "ls-remote", "--refs", "--", remote).split("\n"))
    return {ref: tip for tip, _, ref in rows if ref.startswith(prefixes)}


def fetch_refs(repo: Repo, remote: str, refspecs: Sequence[str], tries: int = 5) -> None:
    """Fetches without force, so a ref that the remote has rewound is an error and ours stays. The others arrive."""
    try:
        ask_remote(repo, *_FETCH, "--stdin", "--", remote, stdin="\n".join(refspecs))
    except GitFailed as error:
        if "cannot lock ref" in str(error) and tries > 1:  # another worktree is fetching the same
            time.sleep(0.1)
            return fetch_refs(repo, remote, refspecs, tries - 1)
        if "non-fast-forward" in str(error):
            raise Rewound(str(error)) from None
        raise


class Rewound(CannotCheck):
    """A remote has moved `refs` to commits that do not follow from our copies."""

    def __init__(self, message: str, refs: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.refs = refs


def delete_refs(repo: Repo, remote: str, refs: Collection[str]) -> bool:
    """Deletes refs on a remote, and returns whether all are gone. A server may allow no deletions."""
    try:
        if refs:
            ask_remote(repo, "push", "--quiet", "--no-verify", "--delete", "--", remote, *refs)
    except GitFailed:
        return False
    return True


def fetch_unattended(repo: Repo, remote: str, refspecs: Sequence[str]) -> None:
    """Fetches for a hook: with no terminal to ask on, and for a few seconds at most. A failure is not reported."""
    fetch = "-c", "credential.interactive=false", *_FETCH, "--quiet", "--no-auto-gc"
    process = repo.start(*fetch, "--", remote, *refspecs, detached=True)
    try:
        process.communicate(timeout=_UNATTENDED_SECONDS)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGTERM)
        process.wait()


def push_refs(repo: Repo, remote: str, tips: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Pushes refs, and returns those that were taken and what the remote said of the rest.

    A hook that refuses one ref refuses all, so each is then sent alone.
    """
    rows, sent, said = list(tips.items()), [], []
    for start in range(0, len(rows), _MOST_IN_A_PUSH):
        taken, lines = _push_together_or_alone(repo, remote, dict(rows[start : start + _MOST_IN_A_PUSH]))
        sent += taken
        said += lines
    return sent, said


def _push_together_or_alone(repo: Repo, remote: str, tips: Mapping[str, str]) -> tuple[list[str], list[str]]:
    sent, said = _push(repo, remote, tips)
    if len(tips) - len(sent) > 1:
        alone = [_push(repo, remote, {ref: tip}) for ref, tip in tips.items() if ref not in sent]
        sent += [ref for refs, _ in alone for ref in refs]
        said = [line for _, lines in alone for line in lines]
    return sent, said


def _push(repo: Repo, remote: str, tips: Mapping[str, str]) -> tuple[list[str], list[str]]:
    # The user's own pre-push hooks expect source code, and ours would only call this again.
    options = "--no-verify", "--no-follow-tags", "--recurse-submodules=no", "--porcelain"
    unmirrored = ("-c", f"remote.{remote}.mirror=false") if remote in repo.text("remote").split() else ()
    process = repo.start(*unmirrored, "push", *options, "--", remote, *(f"{tip}:{ref}" for ref, tip in tips.items()))
    output, errors = (stream.split("\n") for stream in _wait_for(process, "push"))
    taken = {line.split("\t")[1].partition(":")[2] for line in output if line[:2] in ("*\t", " \t", "=\t")}
    refused = ["refs/" + line.replace("\t", " ").rpartition(":refs/")[2] for line in output if line[:1] == "!"]
    if process.returncode and not refused:
        raise CannotCheck(f"git push failed: {' '.join(' '.join(errors).split())}")
    said = [line.rstrip() for line in errors if line.startswith(("remote:", "fatal:"))]
    return [ref for ref in tips if ref in taken], said + refused if refused else []


def push_commits(repo: Repo, remote: str, tips: Mapping[str, str], *options: str) -> list[str]:
    """Pushes source code, so with the user's own hooks. A tip may start with +. Returns what was said of a refusal."""
    options = "--quiet", "--no-follow-tags", *options
    process = repo.start("push", *options, "--", remote, *(f"{tip}:{ref}" for ref, tip in tips.items()))
    said = "".join(_wait_for(process, "push"))
    if not process.returncode:
        return []
    return [line.rstrip() for line in said.splitlines() if line.strip()] or ["git push failed"]


def without_credentials(text: str) -> str:
    return _USER_IN_URL.sub("", text)
