"""Fetching the pull requests behind a host's squashes and rebases.

Once its branch is deleted, a squashed request's signed commits are only under the host's own ref for it, which no
clone fetches. A host has thousands of those. So the ones that commit messages name are fetched first, and then the
newest, in growing batches, until each commit is known to come from one.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from delegation_audit.errors import CannotCheck
from delegation_audit.protect.history.gaps import gaps_of
from delegation_audit.protect.history.past import Past
from delegation_audit.protect.history.rejudge import Rejudge
from delegation_audit.protect.history.route import Step
from delegation_audit.protect.history.spans import ends_of
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.transfer import fetch_refs, remote_refs
from delegation_audit.system.git.walks import is_shallow

_FOLDERS = "refs/pull/", "refs/merge-requests/"
_HEAD = re.compile(r"refs/(?:pull|merge-requests)/([0-9]{1,12})/head")
# As GitHub ends a squash's subject, and GitLab a merge's message.
_NAMED = re.compile(r"\(#([0-9]+)\)$|^See merge request \S*!([0-9]+)$", re.MULTILINE)
_BATCHES = 1, 4, 16, 64


def fetch_for_span(repo: Repo, remote: str, span: str, ref: str | None) -> list[str]:
    """`fetch_for_range`, for a range and a ref as a user names them.

    A shallow clone cannot see the history that this goes by, so it gets none.
    """
    past = Past(repo, None, remote)
    full_ref = past.ref_named(ref)
    if is_shallow(repo) or not past.protects(full_ref):
        return []
    return fetch_for_range(past, full_ref, *ends_of(past, full_ref, span))


def fetch_for_range(past: Past, ref: str, start: str | None, end: str) -> list[str]:
    """Fetches the requests that judging a range takes, and returns their refs.

    Those are the requests behind the range, and behind each gap before it: a later task may rest on a test that a
    person changed there.
    """
    if not past.repo.reaches([past.tip(ref)], end):
        stretches = [Step(start, end, None)]
        with suppress(CannotCheck):  # a past that `verify` cannot find the start of holds up no new change
            gaps = gaps_of(past, ref, None, past.tip(ref))
            stretches += _failing(gaps.rejudge, gaps.within)
        return _fetch_behind(past, stretches, (start, end), has_landed=False)
    gaps = gaps_of(past, ref, start, end)
    return _fetch_behind(past, _failing(gaps.rejudge, [*gaps.earlier, *gaps.within]), (start, end), has_landed=True)


def fetch_for_gaps(past: Past, rejudge: Rejudge, gaps: Sequence[Step]) -> list[str]:
    """Fetches the requests behind some gaps, and returns their refs."""
    return _fetch_behind(past, _failing(rejudge, gaps), None, has_landed=True) if past.remote else []


def _failing(rejudge: Rejudge, gaps: Sequence[Step]) -> list[Step]:
    """The gaps that what is here does not account for."""
    return [gap for gap in gaps if not rejudge.verdict_on(gap, rejudge.at_hand).passes]


def _fetch_behind(
    past: Past, stretches: Sequence[Step], update: tuple[str | None, str] | None, has_landed: bool
) -> list[str]:
    """Fetches requests until each commit of the stretches comes from one.

    `update` is a stretch that is known to be a single update. What has not landed may come from none, so only the
    search for what has goes through them all.
    """
    repo, remote = past.repo, past.remote
    listed = remote_refs(repo, remote, *_FOLDERS) if remote and stretches else {}
    heads = {ref: tip for ref, tip in listed.items() if _HEAD.fullmatch(ref)}
    if not remote or not heads:
        return []
    tips, named, lines = set(heads.values()), set[int](), []
    for old, new, *_ in stretches:
        between = [new or "", f"^{old}"] if old else [new or ""]
        named |= {
            int(one or other) for commit in repo.commits(between) for one, other in _NAMED.findall(commit.message)
        }
        if (old, new) != update or new not in tips:  # otherwise it is a request's own commits
            lines.append([commit for commit in repo.commits(between, "--first-parent") if commit.parents])
    unexplained = {commit.id for line in lines for commit in line if tips.isdisjoint([commit.id, *commit.parents[1:]])}

    here, fetched = repo.refs(*_FOLDERS), list[str]()
    for batch, is_last in _batches(heads, named, has_landed):
        if due := [ref for ref in batch if here.get(ref) != heads[ref]]:
            fetch_refs(repo, remote, [f"+{ref}:{ref}" for ref in due])
            fetched += due
        for ref in batch if not is_last else ():
            if head := repo.commit(heads[ref]):
                unexplained -= {commit for line in lines for commit in _made_from(past.merges, head, line, unexplained)}
        if not unexplained:
            break
    return fetched


def _batches(heads: Mapping[str, str], named: Collection[int], has_landed: bool) -> Iterator[tuple[list[str], bool]]:
    """The refs in the order in which they are fetched, and whether each batch is that of all the rest."""
    numbers = {ref: int(ref.split("/")[2]) for ref in heads}
    yield [ref for ref in heads if numbers[ref] in named], False
    rest = sorted((ref for ref in heads if numbers[ref] not in named), key=numbers.__getitem__, reverse=True)
    for size in _BATCHES:
        yield rest[:size], False
        del rest[:size]
    if has_landed:
        yield rest, True


def _made_from(merges: Merges, head: Commit, line: Sequence[Commit], wanted: Collection[str]) -> list[str]:
    """The commits of a first-parent line that are a request's squash or rebase: they leave its clean merge.

    Only the `wanted` ones are tried as the first. A later request has earlier squashes in its history, and made none.
    """
    ends = {commit.tree: number for number, commit in enumerate(line)}
    for number, commit in enumerate(line):
        if commit.id in wanted and not merges.repo.reaches([head.id], commit.id):
            merged = merges.of_commits(commit.parents[0], head.id)
            if merged and merged.is_clean and ends.get(merged.tree, -1) >= number:
                return [one.id for one in line[number : ends[merged.tree] + 1]]
    return []
