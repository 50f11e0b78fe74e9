"""Giving a delegate's message its trailer, and checking a commit that borrows a delegate's trailer."""

import os
import re
from contextlib import suppress

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.policy import Policy
from delegation_audit.report.text import show_briefly
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.plans.cache import Cache
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy import policies
from delegation_audit.store.worktree_index import WorktreeIndex
from delegation_audit.system.git.repo import TRAILER, Repo, trailer_values
from delegation_audit.system.writing import replace_file

_TEMPLATE = "DELEGATION_AUDIT_TEMPLATE"  # beside COMMIT_EDITMSG: the template of the commit in hand


def add_trailer(repo: Repo, path: str, message: bytes, source: str | None) -> int:
    """Writes the trailer into a delegate's message file, and returns the hook's exit code."""
    policy = Policy()
    with suppress(CannotCheck):  # the commit hook reports a broken policy
        policy = policies.at_head(repo)
    if _is_replaying(repo):
        return 0
    with Cache(repo.common_dir) as cache:
        worktrees = WorktreeIndex(repo, Auditor(policy, cache))
        if not worktrees.delegates_here:
            return _check_borrowed(repo, worktrees, message)
        lines = [os.fsencode(f"Delegation: {delegate.name}") for delegate in worktrees.delegates_here]
    marked = _with_trailer(repo, message, lines, source or os.environ.get("PRE_COMMIT_COMMIT_MSG_SOURCE"))
    if marked != message:
        replace_file(path, marked)
    return 0


def _is_replaying(repo: Repo) -> bool:
    """Whether a rebase or a cherry-pick is making a commit again, which then keeps whose it was.

    At an `edit` stop, the work is new.
    """
    if os.path.exists(f"{repo.git_dir}/rebase-merge/amend"):
        return False
    rebasing = os.path.exists(f"{repo.git_dir}/rebase-merge") or os.path.exists(f"{repo.git_dir}/rebase-apply/rebasing")
    return rebasing or repo.resolve("CHERRY_PICK_HEAD") is not None


def _with_trailer(repo: Repo, message: bytes, lines: list[bytes], source: str | None) -> bytes:
    """The message with the trailer lines added, unless that would keep git from aborting the commit.

    Git aborts on a message that is empty or is still the template, and a trailer would make it neither.
    """
    mark = _comment_mark(repo, message)
    edited = _is_for_an_editor(message, mark)
    cleanup = repo.config("commit.cleanup") or "default"
    stripped = cleanup == "strip" or (cleanup == "default" and edited)
    bare = b"\n".join(line for line in message.split(b"\n") if line.rstrip() not in lines)
    words = _words(_above_scissors(bare, mark) if edited else bare, mark if stripped else None)
    marked = _add_lines(message, lines, mark, stripped)
    if not _is_template(repo, words, source) and words:
        return marked
    if not edited or _has_commit_msg_hook(repo):
        return bare
    return marked if words else b"\n\n" + b"\n".join(lines) + b"\n" + bare


def _is_for_an_editor(message: bytes, mark: bytes) -> bool:
    """Whether git shows the message in an editor, and so has added its comments.

    With no editor, git sets GIT_EDITOR to `:`. So do some users, and git then still adds its comments.
    """
    has_scissors = _above_scissors(message, mark) != message
    return os.environ.get("GIT_EDITOR") != ":" or has_scissors or mark in message.split(b"\n")[1:]


def _is_template(repo: Repo, words: bytes, source: str | None) -> bool:
    """Whether the message is still the commit's template.

    Only prepare-commit-msg is told of a template, so it leaves a copy for commit-msg, until the next commit.
    """
    path = f"{repo.git_dir}/{_TEMPLATE}"
    if source == "template":
        replace_file(path, words)
    with suppress(FileNotFoundError):
        if source != "template" and (source or not words):
            os.unlink(path)
        with open(path, "rb") as file:
            return file.read() == words
    return False


def _words(message: bytes, comment: bytes | None) -> bytes:
    """The lines of a message that git takes for content: no blank line, comment or sign-off."""
    lines = (line.strip() for line in message.split(b"\n") if not (comment and line.startswith(comment)))
    return b"\n".join(line for line in lines if line and not line.startswith(b"Signed-off-by: "))


def _comment_mark(repo: Repo, message: bytes) -> bytes:
    """What starts a comment line in this message, by git's settings."""
    settings = repo.text("config", "--get-regexp", r"^core\.comment(char|string)$", allow=(1,))
    named = settings.rpartition("\n")[2].partition(" ")[2]
    if named != "auto":
        return os.fsencode(named or "#")
    used = re.findall(rb"(?m)^([#;@!$%^&|:])(?: -+ >8 -+)?$", message)  # lines that git's own comments have
    return used[-1] if used else b"#"


def _has_commit_msg_hook(repo: Repo) -> bool:
    """Whether commit-msg will add the trailer once there is a message. Hooks that were installed earlier lack it."""
    from delegation_audit.setup.active import is_active  # slow to load, and needed only for an empty message

    return is_active(repo, "commit-msg")


def _check_borrowed(repo: Repo, worktrees: WorktreeIndex, message: bytes) -> int:
    """Checks a commit that someone else makes under a delegate's trailer, as in an amend, and returns the exit code.

    A server would hold such a commit to the delegation's surface.
    """
    if b"delegation" not in message.lower():
        return 0
    names = trailer_values(os.fsdecode(_above_scissors(message, _comment_mark(repo, message))), "Delegation")
    if not names:
        return 0
    # Few messages get this far, and the checks of a commit take a while to load.
    from delegation_audit.actions.check.index import read_pending_commit
    from delegation_audit.actions.ownership.staged import check_borrowed

    outcome = Outcome(worktrees.auditor.policy)
    outcome.add(check_borrowed(worktrees, read_pending_commit(repo), names))
    return show_briefly(outcome) if outcome.findings else 0


def _add_lines(message: bytes, lines: list[bytes], mark: bytes, stripped: bool) -> bytes:
    """Adds the trailers that a message lacks, above the scissors and any closing comments that will be `stripped`."""
    kept = _above_scissors(message, mark).split(b"\n")
    while kept and ((stripped and kept[-1].startswith(mark)) or not kept[-1].strip()):
        kept.pop()
    text, tail = b"\n".join(kept), b"\n".join(message.split(b"\n")[len(kept) :])
    paragraphs = re.split(rb"\n\s*\n", text.strip())
    last = paragraphs[-1].split(b"\n") if len(paragraphs) > 1 else []
    lacking = [line for line in lines if line not in last]
    if not lacking:
        return message
    joins = bool(last) and all(TRAILER.fullmatch(line.decode(errors="replace")) for line in last)
    return text.rstrip() + (b"\n" if joins else b"\n\n") + b"\n".join(lacking) + b"\n" + tail


def _above_scissors(message: bytes, mark: bytes) -> bytes:
    """The part of a message before git's scissors line, below which git drops everything."""
    lines = message.split(b"\n")
    scissors = mark + b" ------------------------ >8 ------------------------"
    return b"\n".join(lines[: lines.index(scissors)]) if scissors in lines else message
