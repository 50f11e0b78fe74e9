"""Finding the stretches of history that no landing covers, and the updates in each.

Git does not remember which commits were tips. So the search goes back from the end, and for each commit tries the
tips that its evidence names, then the commits just before it.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.protect.history.past import Past
from delegation_audit.protect.history.rejudge import RecordsAtHand, Rejudge, Verdict
from delegation_audit.protect.history.route import Step, line_between, route
from delegation_audit.protect.history.spans import Span, spans_of
from delegation_audit.protect.records import statements
from delegation_audit.store.policy.timeline import policy_at
from delegation_audit.system import ssh
from delegation_audit.system.git.walks import commit_named

_WIDEST = 50  # commits in an update that has no statement
_MOST_JOINED = 5  # later updates that a commit is tried together with
_WIDE_SEARCHES = 3  # in a row that find nothing. After that, a commit is only tried by itself until one passes


class Gaps(NamedTuple):
    """The gaps of a ref up to the end of a range."""

    earlier: list[Step]  # from before the range
    within: list[Step]
    start: str | None  # of the range, or of the protection if that is later
    rejudge: Rejudge  # for all of them


def gaps_of(past: Past, ref: str, start: str | None, end: str) -> Gaps:
    """The gaps in a range that has landed, and those before it, since a merge may have had no job to record it."""
    repo, tip = past.repo, past.tip(ref)
    first = own = spans_of(past, ref, start, end).spans[-1].start
    if start and own:
        with suppress(CannotCheck):  # only the range says where to start
            usual = spans_of(past, ref, None, end).spans[-1].start
            first = usual if usual is None or repo.reaches([own], usual) else own
    gaps = Gaps([], [], own, Rejudge(past, Span(ref, first, tip)))
    for gap in route(repo, past.entries(ref), first, tip).steps:
        if gap.link or gap.new is None or (gap.old and repo.reaches([gap.old], end)):
            continue
        new = end if repo.reaches([gap.new], end) else gap.new
        if own and repo.reaches([own], new):
            gaps.earlier.append(gap._replace(new=new))
        elif own and own != gap.old and (gap.old is None or repo.reaches([own], gap.old)) and repo.reaches([new], own):
            gaps.earlier.append(gap._replace(new=own))
            gaps.within.append(gap._replace(old=own, new=new))
        else:
            gaps.within.append(gap._replace(new=new))
    return gaps


def is_accounted_for(verdict: Verdict) -> bool:
    return verdict.passes and verdict.judgement is not None


def updates_in(
    past: Past, rejudge: Rejudge, gap: Step, evidence: RecordsAtHand, fits: Callable[[Verdict], bool] = is_accounted_for
) -> list[Step]:
    """Splits a gap into the updates that it most likely was, oldest first. `fits` says what may be an update.

    A commit that ends none may belong to one that follows, as a task's work does to its submission. Failing that, it
    is an update by itself.
    """
    assert gap.new is not None
    repo = past.repo
    line: list[str | None] = [gap.old, *line_between(repo, gap.old, gap.new)]
    steps: list[Step] = []
    misses = 0
    while len(line) > 1:
        new = line.pop()
        assert new is not None
        width = _WIDEST if misses < _WIDE_SEARCHES else 1
        tips = dict.fromkeys([*_witnessed_bases(past, gap, new, line, evidence), *line[: -width - 1 : -1]])
        candidates = [(len(steps), gap._replace(old=old, new=new)) for old in tips]
        # Each of these takes the place of the updates from that number on.
        later = reversed(range(len(steps))[-_MOST_JOINED:]) if not misses else ()
        candidates += [(number, steps[number]._replace(old=line[-1])) for number in later]
        found = next((one for one in candidates if fits(rejudge.verdict_on(one[1], evidence))), None)
        misses = 0 if found else misses + 1
        number, step = found or (len(steps), gap._replace(old=line[-1], new=new))
        steps[number:] = [step]
        old = steps[-1].old
        while line[-1] != old and len(line) > 1:
            line.pop()
        if old and line[-1] != old:  # it was merged into the branch that then took the ref's place
            line = [gap.old, *line_between(repo, gap.old, old)]
    return steps[::-1]


def _witnessed_bases(past: Past, gap: Step, new: str, line: list[str | None], evidence: RecordsAtHand) -> Iterator[str]:
    """The commits in the gap against which a witness has run a commit's tree."""
    repo = past.repo
    commit = commit_named(repo, new)
    signers = (past.given or policy_at(repo, line[-1])).keyring(WITNESS)
    stored = statements.for_tree(evidence.refs, commit.tree, signers, ssh.verify)
    for statement in [*(entry.statement for entry in stored), *evidence.vouched]:
        if statement and statement.tree == commit.tree and statement.conditions:
            base = repo.commit(statement.conditions.base_commit or "none")
            is_before = base is not None and base.id != new and repo.reaches([new], base.id)
            if base and is_before and (gap.old is None or repo.reaches([base.id], gap.old)):
                yield base.id
