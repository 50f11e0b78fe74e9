"""What a push, or a range of commits, is compared with.

- Each new commit, with every one of its parents.
- Each ref's new tip, with its old one.
- A delegate's commits, with the record of the delegation.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from delegation_audit.audit import delegates, published
from delegation_audit.audit.outcome import Outcome
from delegation_audit.audit.runs import step_through
from delegation_audit.audit.session import Session
from delegation_audit.audit.site import branch_delegation
from delegation_audit.audit.steps import Steps
from delegation_audit.errors import CannotCheck
from delegation_audit.git import checkpoints, trees
from delegation_audit.git.checkpoints import Checkpoint
from delegation_audit.git.objects import Tree
from delegation_audit.git.repo import Commit
from delegation_audit.records.files import Place

UNSHALLOW = "run `git fetch --unshallow`; with actions/checkout set fetch-depth: 0, and in GitLab CI, GIT_DEPTH: 0"


class Update(NamedTuple):
    ref: str
    old: str | None
    new: str | None


class Known(NamedTuple):
    """What the receiving side already has."""

    tips: Sequence[str]  # commits that these reach are not judged again
    branches: Sequence[str] = ()  # where a tracked record may be
    trunk: str | None = None  # a fault that the default branch has is not new on another
    live: Callable[[], list[Place]] = list
    parents: Sequence[str] = ()  # other tips whose commits are no delegate's


def check_updates(session: Session, outcome: Outcome, updates: list[Update], known: Known) -> list[Checkpoint]:
    """Returns the checkpoints that a delegate's commits were held to."""
    moves: list[tuple[str, Commit | None, Commit]] = []
    for ref, old, new in updates:
        if ref.startswith(checkpoints.LOCAL):
            published.check_move(session, outcome, ref, old, new)
        elif new and (tip := session.repo.commit(new)):
            moves.append((ref, session.repo.commit(old) if old else None, tip))
        elif new and (tree := session.repo.resolve(new + "^{tree}")):
            Steps(session, outcome, []).step(Tree(session.objects, tree), [], None)
    if not moves:
        return []
    tips = [tip.id for _, _, tip in moves]
    had = [*known.tips, *(old.id for _, old, _ in moves if old)]
    commits = new_commits(session, tips, had)
    steps, judged = Steps(session, outcome, tips), {commit.id: commit.parents for commit in commits}
    step_through(steps, commits)
    for _, before, tip in moves:
        if before and before.id != tip.id and judged.get(tip.id) != (before.id,):
            steps.step(session.tree(tip), [before.id], tip.id, known.trunk or before.id)
    _forgive_seals(steps, [tip for _, _, tip in moves])

    if session.policy.require_plans:
        tracked = any(trees.all_plans(session.tree(tip), session.globs) for _, _, tip in moves)
        outcome.require_plans(tracked or bool(_checkpoints(session, updates) or known.live()))
    branches = {name: tip.id for ref, _, tip in moves if (name := branch_delegation(ref))}
    if not branches and not any(commit.delegations for commit in commits):
        return []
    register = delegates.Register(session, [*known.branches, *tips], _checkpoints(session, updates), known.live())
    others = [
        *had,
        *known.parents,
        *(tip.id for ref, _, tip in moves if ref.startswith("refs/heads/") and not branch_delegation(ref)),
    ]
    delegates.check_commits(register, outcome, commits, branches, others)
    return register.consulted


def new_commits(session: Session, tips: Sequence[str], had: Sequence[str]) -> list[Commit]:
    """Raises where a shallow clone hides some of them."""
    repo, left_out = session.repo, [f"^{tip}" for tip in dict.fromkeys(had)]
    commits = repo.commits([*tips, *left_out])
    for at, commit in enumerate(commits):
        if not commit.parents and (hidden := session.objects.header(commit.id, "parent")):
            if not all(map(repo.commit, hidden)) or repo.commits([*hidden, *left_out], "-1"):
                raise CannotCheck(f"this clone is shallow, and lacks the history before {commit.id[:12]}: {UNSHALLOW}")
            commits[at] = commit._replace(parents=tuple(hidden))
    return commits


def _forgive_seals(steps: Steps, tips: list[Commit]) -> None:
    """Only for a single tip: with several, a finding may come from a commit that the sealed tip does not reach."""
    unsealed = {(found.path or "").rpartition("/")[0] for found in steps.outcome.findings if found.rule[:5] == "seal-"}
    for folder in unsealed if len({tip.id for tip in tips}) == 1 else ():
        steps.outcome.forgive_seals(steps.versions.audit(Place(steps.session.tree(tips[0]), folder)))


def _checkpoints(session: Session, updates: list[Update]) -> list[Checkpoint]:
    """Those that are here, and those that arrive in this push."""
    arriving = [(ref, session.repo.commit(new)) for ref, _, new in updates if new and checkpoints.parse_ref(ref)]
    here = checkpoints.list_checkpoints(session.repo, checkpoints.NAMESPACE)
    return here + [Checkpoint(ref, commit.id, commit.tree) for ref, commit in arriving if commit]
