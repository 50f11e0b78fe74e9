"""Requests on a remote, each under a ref of its own. A request is no record: anyone may replace or delete one.

Its commit has the work as its parent, and the work's tree with one more file, so that a server sees no plan leave.
"""

import re
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from delegation_audit.errors import CannotCheck, Moved
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.files import FILE, read
from delegation_audit.store.refs import NAMESPACE, copy_of, move_refs, write_blob, write_commit_of_tree
from delegation_audit.system.git.repo import GitFailed, Repo
from delegation_audit.system.git.transfer import fetch_refs, push_commits
from delegation_audit.trust.formats.land_request import (
    LARGEST,
    LONGEST_LINE,
    MOST_LOG_LINES,
    LandRequest,
    parse_request,
)
from delegation_audit.trust.grant import Gap, lapse

FOLDER = NAMESPACE + "requests/"
BOARD = FOLDER + "queue"  # it is there so that one rule on a server lets both be replaced
MOST = 200  # that are judged. One with several sign-offs counts once for each
_MOST_TRIED = 2000  # refs, so that a few hundred that are no request crowd out none
_FILES = ".delegation-audit-request.json", ".delegation-audit-signoff.json"  # of format 2, and of format 1
_NAME = re.compile(re.escape(FOLDER) + "[0-9a-f]{16}-([0-9]{14}Z)")


class Posted(NamedTuple):
    """A request as the remote has it."""

    request: LandRequest
    tip: str  # the commit that holds it

    @property
    def ref(self) -> str:
        return FOLDER + self.request.name


class RequestRefs(NamedTuple):
    """What lies under a remote's folder of requests."""

    posted: list[Posted]  # oldest first
    expired: list[str]  # refs, with those that a newer one replaces
    unreadable: int
    left_out: int  # past the limit


def commit_for(repo: Repo, request: LandRequest) -> str:
    """Writes a request's commit. No ref is moved."""
    blob = write_blob(repo, request.to_bytes())
    listed = repo.fields("ls-tree", "-z", "--full-tree", request.commit)
    rows = [row for row in listed if row.partition("\t")[2] not in _FILES] + [f"100644 blob {blob}\t{_FILES[0]}"]
    tree = repo.text("mktree", "-z", stdin="".join(f"{row}\0" for row in rows))
    return write_commit_of_tree(repo, tree, [request.commit], "Ask to land")


def read_request(repo: Repo, tip: str) -> LandRequest:
    """The request in a commit. Raises ValueError."""
    commit = repo.commit(tip)
    files = repo.tree(commit).listing("")
    entry = next((files[name] for name in _FILES if name in files), None)
    if commit is None or commit.id != tip or entry is None or entry.kind != FILE:
        raise ValueError("it is no commit with a request")
    request = parse_request(read(repo.tree(commit), entry, LARGEST))
    if commit.parents != (request.commit,):
        raise ValueError("it is not about its parent")
    return request


def fetch(
    repo: Repo, remote: str, refs: Mapping[str, str], approval_days: int, keys: Collection[str] = (), most: int = MOST
) -> RequestRefs:
    """Fetches and reads the requests among the refs that a remote has just listed, or only those with some keys."""
    own = tuple(FOLDER + key for key in keys) or FOLDER
    lapses = {ref: _lapse_of(ref, approval_days) for ref in refs if ref.startswith(own) and ref != BOARD}
    current = sorted((ref for ref, gap in lapses.items() if gap is Gap.NONE), key=lambda ref: ref.rpartition("-")[2])
    newest = {ref.rpartition("-")[0]: ref for ref in current}  # a clone may have died before it deleted the older one
    expired = [ref for ref, gap in lapses.items() if gap is Gap.EXPIRED]
    expired += [ref for ref in current if newest[ref.rpartition("-")[0]] != ref]
    current = [ref for ref in current if newest[ref.rpartition("-")[0]] == ref]
    posted: list[Posted] = []
    tried = 0
    _drop_copies(repo, remote, refs)
    while tried < min(len(current), _MOST_TRIED) and len(posted) < most:
        batch = {ref: refs[ref] for ref in current[tried : tried + most - len(posted)]}
        _fetch_copies(repo, remote, batch)
        for ref, tip in batch.items():
            with suppress(ValueError, CannotCheck):
                if FOLDER + (request := read_request(repo, tip)).name == ref:
                    posted.append(Posted(request, tip))
        tried += len(batch)
    unreadable = len(lapses) - len(expired) - len(current) + tried - len(posted)
    counts = accumulate(max(len(one.request.signoffs), 1) for one in posted)
    judged = [one for one, so_far in zip(posted, counts, strict=True) if so_far <= most]
    return RequestRefs(judged, expired, unreadable, len(current) - tried + len(posted) - len(judged))


def _lapse_of(ref: str, approval_days: int) -> Gap | None:
    """Whether a request has expired, by its name. None if that is no request's name."""
    with suppress(ValueError):
        if named := _NAME.fullmatch(ref):
            return lapse(named[1], max(approval_days, 1), time.time())
    return None


def _drop_copies(repo: Repo, remote: str, listed: Collection[str]) -> None:
    """Drops the fetched copies of the requests that have gone."""
    kept = {copy_of(ref, remote) for ref in listed if ref.startswith(FOLDER)}
    if gone := [(copy, None, tip) for copy, tip in repo.refs(copy_of(FOLDER, remote)).items() if copy not in kept]:
        with suppress(Moved):
            move_refs(repo, gone, "Gone")


def _fetch_copies(repo: Repo, remote: str, tips: Mapping[str, str]) -> None:
    """Fetches the requests whose copy here differs."""
    copies = repo.refs(copy_of(FOLDER, remote))
    # With a star, a ref that has gone since it was listed is no error.
    specs = [f"+{ref}*:{copy_of(ref, remote)}*" for ref, tip in tips.items() if copies.get(copy_of(ref, remote)) != tip]
    try:
        if specs:
            fetch_refs(repo, remote, specs)
    except GitFailed:  # git may refuse an object of just one of them
        for spec in specs:
            with suppress(GitFailed):
                fetch_refs(repo, remote, [spec])


def is_overtaken(repo: Repo, request: LandRequest, tip: str | None) -> bool:
    """Whether someone has added to the server's copy of a request's branch, which is at `tip`.

    Its tasks would be spent without that.
    """
    if request.branch is None or tip is None or tip == request.branch.tip:
        return False
    return repo.commit(tip) is None or not repo.reaches([request.commit], tip)


def reply(repo: Repo, remote: str, posted: Posted, replied: LandRequest) -> list[str]:
    """Replaces a request with a copy that has a reply, unless it has changed or gone since. Returns any refusal."""
    options = "--no-verify", f"--force-with-lease={posted.ref}:{posted.tip}"
    return push_commits(repo, remote, {posted.ref: commit_for(repo, replied)}, *options)


def as_reply(lines: Sequence[str], variables: Collection[str] = ()) -> tuple[str, ...]:
    """The end of some text within a request's limits, with secrets and the values of `variables` masked."""
    from delegation_audit.system.leaks.search import LeakSearch  # deferred: it loads the secret detectors

    masked = LeakSearch(variables).masked_excerpt(lines)
    return tuple(clip(line, LONGEST_LINE) for line in masked[-MOST_LOG_LINES:])
