"""Finding the updates in a stretch of history that no landing covers.

Git does not remember which commits were tips. So the search goes back from the end, and for each commit tries the
tips that its evidence names, then the commits just before it.
"""

from collections.abc import Iterator

from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.protect.history.past import Past
from delegation_audit.protect.history.rejudge import RecordsAtHand, Rejudge, Verdict
from delegation_audit.protect.history.route import Step, line_between
from delegation_audit.protect.records import statements
from delegation_audit.store.policy.timeline import policy_at
from delegation_audit.system import ssh
from delegation_audit.system.git.walks import commit_named

_WIDEST = 50  # commits in an update that has no statement
_WIDE_SEARCHES = 3  # in a row that find nothing. After that, a commit is only tried by itself until one passes


def updates_in(past: Past, rejudge: Rejudge, gap: Step, evidence: RecordsAtHand) -> list[Step]:
    """Splits a gap into the updates that it most likely was, oldest first.

    A commit that nothing accounts for is an update by itself.
    """
    assert gap.new is not None
    repo = past.repo
    line: list[str | None] = [gap.old, *line_between(repo, gap.old, gap.new)]
    steps, misses = [], 0
    while len(line) > 1:
        new = line.pop()
        assert new is not None
        width = _WIDEST if misses < _WIDE_SEARCHES else 1
        tips = dict.fromkeys([*_witnessed_bases(past, gap, new, line, evidence), *line[: -width - 1 : -1]])
        verdicts = (rejudge.verdict_on(gap._replace(old=old, new=new), evidence) for old in tips)
        passing = next((verdict for verdict in verdicts if _is_accounted_for(verdict)), None)
        misses = 0 if passing else misses + 1
        steps.append(passing.step if passing else gap._replace(old=line[-1], new=new))
        old = steps[-1].old
        while line[-1] != old and len(line) > 1:
            line.pop()
        if old and line[-1] != old:  # it was merged into the branch that then took the ref's place
            line = [gap.old, *line_between(repo, gap.old, old)]
    return steps[::-1]


def _is_accounted_for(verdict: Verdict) -> bool:
    return verdict.passes and verdict.judgement is not None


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
