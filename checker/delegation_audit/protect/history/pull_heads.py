"""Fetching the pull requests behind a host's squashes and rebases.

Once its branch is deleted, a squashed request's signed commits are only under the host's own ref for it, which no
clone fetches. A host has thousands of those. So the ones that commit messages name are fetched first, and then the
newest, in growing batches, until each commit is known to come from one.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from delegation_audit.errors import CannotCheck
from delegation_audit.protect.gather.squashes import PULL_FOLDERS
from delegation_audit.protect.history.gaps import gaps_of
from delegation_audit.protect.history.past import Past
from delegation_audit.protect.history.rejudge import Rejudge
from delegation_audit.protect.history.route import Step
from delegation_audit.protect.history.spans import ends_of
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.transfer import fetch_refs, remote_refs
from delegation_audit.system.git.walks import is_shallow

_HEAD = re.compile(r"refs/(?:pull|merge-requests)/([0-9]{1,12})/head")
# As GitHub ends a squash's subject, and GitLab a merge's message.
_NAMED = re.compile(r"\(#([0-9]+)\)$|^See merge request \S*!([0-9]+)$", re.MULTILINE)
_BATCHES = 1, 4, 16  # of the newest requests. Only the search for a range that has landed goes on from there
_FURTHER_BATCH = 200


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
    repo, tip = past.repo, past.tip(ref)
    has_landed = repo.reaches([tip], end) and (start is None or repo.reaches([end], start))
    own, earlier = [Step(start, end, None)], list[Step]()
    with suppress(CannotCheck):  # a past whose start cannot be found is for the judging command to report
        gaps = gaps_of(past, ref, start, end) if has_landed else gaps_of(past, ref, tip, tip)
        earlier = _failing(gaps.rejudge, gaps.earlier)
        own = _failing(gaps.rejudge, gaps.within) if has_landed else own
    return _Search(past, own, earlier, (start, end)).fetch(until_found=has_landed)


def fetch_for_gaps(past: Past, rejudge: Rejudge, gaps: Sequence[Step]) -> list[str]:
    """Fetches the requests behind some gaps, and returns their refs."""
    return _Search(past, [], _failing(rejudge, gaps), None).fetch(until_found=False) if past.remote else []


def ends_a_request(repo: Repo, commit: Commit) -> bool:
    """Whether a commit is known to be the last that a request brought: by its message, or by a fetched head's tree."""
    trees = repo.text("for-each-ref", "--format=%(tree)", *PULL_FOLDERS).split()
    return commit.tree in trees or _NAMED.search(commit.message) is not None


def _failing(rejudge: Rejudge, gaps: Sequence[Step]) -> list[Step]:
    """The gaps that what is here does not account for."""
    return [gap for gap in gaps if not rejudge.verdict_on(gap, rejudge.at_hand).passes]


class _Search:
    """One search for the requests behind the stretches of a range, and behind earlier ones."""

    def __init__(
        self, past: Past, own: Sequence[Step], earlier: Sequence[Step], update: tuple[str | None, str] | None
    ) -> None:
        """`update` is a stretch that is known to be a single update."""
        self._repo, self._remote, self._merges = past.repo, past.remote or "", past.merges
        listed = remote_refs(past.repo, past.remote, *PULL_FOLDERS) if past.remote and (own or earlier) else {}
        self._heads = {ref: tip for ref, tip in listed.items() if _HEAD.fullmatch(ref)}
        self._named: set[int] = set()  # the numbers that commit messages give
        self._lines: list[list[Commit]] = []  # each stretch's first-parent commits
        self._own: set[str] = set()
        tips = set(self._heads.values())
        for stretch in [*own, *earlier] if tips else ():
            between = [stretch.new or "", f"^{stretch.old}"] if stretch.old else [stretch.new or ""]
            for commit in self._repo.commits(between):
                self._named |= {int(one or other) for one, other in _NAMED.findall(commit.message)}
            if stretch[:2] != update or stretch.new not in tips:  # otherwise it is a request's own commits
                self._lines.append([one for one in self._repo.commits(between, "--first-parent") if one.parents])
                self._own |= {commit.id for commit in self._lines[-1] if stretch in own}
        commits = [commit for line in self._lines for commit in line]
        self._unexplained = {commit.id for commit in commits if tips.isdisjoint([commit.id, *commit.parents[1:]])}
        self._changes = self._repo.changed_paths(commit.id for commit in commits if len(commit.parents) == 1)

    def fetch(self, until_found: bool) -> list[str]:
        """Fetches requests until each commit comes from one, and returns their refs.

        A commit may come from none. So the search stops after the newest few, unless it is to go on `until_found`
        for the range's own commits.
        """
        numbers = {ref: int(ref.split("/")[2]) for ref in self._heads}
        on_a_line = {commit.id for line in self._lines for commit in line}
        first = [ref for ref, tip in self._heads.items() if numbers[ref] in self._named or tip in on_a_line]
        rest = sorted(self._heads.keys() - first, key=numbers.__getitem__, reverse=True)
        fetched, sizes = self._take(first), list(_BATCHES)
        while rest and self._unexplained and (sizes or (until_found and self._unexplained & self._own)):
            size = sizes.pop(0) if sizes else _FURTHER_BATCH
            fetched += self._take(rest[:size])
            del rest[:size]
        return fetched

    def _take(self, refs: Sequence[str]) -> list[str]:
        """Fetches some requests, and strikes off the commits that come from them. Returns the refs that were new."""
        here = self._repo.refs(*PULL_FOLDERS) if refs else {}
        due = [ref for ref in refs if here.get(ref) != self._heads[ref]]
        if due:
            fetch_refs(self._repo, self._remote, [f"+{ref}:{ref}" for ref in due])
        for head in filter(None, (self._repo.commit(self._heads[ref]) for ref in refs)):
            for line in self._lines:
                self._unexplained -= _made_from(self._merges, head, line, self._unexplained, self._changes)
        return due


def _made_from(
    merges: Merges,
    head: Commit,
    line: Sequence[Commit],
    wanted: Collection[str],
    changes: Mapping[str, Collection[str]],
) -> set[str]:
    """The commits of a first-parent line that are a request's squash or rebase: they leave its clean merge.

    Only `wanted` commits are tried as the first, and only those whose `changes` meet the request's. A later request
    has earlier squashes in its history, and made none.
    """
    repo = merges.repo
    base = repo.merge_base(head.id, line[-1].id) if any(commit.id in wanted for commit in line) else None
    if base is None:
        return set()
    paths = repo.tree_changes(repo.tree(base).id, head.tree).keys()
    ends = {commit.tree: number for number, commit in enumerate(line)}
    for number, commit in enumerate(line):
        is_likely = commit.id in wanted and not paths.isdisjoint(changes.get(commit.id, paths))
        if is_likely and not repo.reaches([head.id], commit.id):
            merged = merges.of_commits(commit.parents[0], head.id)
            if merged and merged.is_clean and ends.get(merged.tree, -1) >= number:
                return {one.id for one in line[number : ends[merged.tree] + 1]}
    return set()
