"""What a push, or a range of commits, is compared with.

- Each new commit, with every one of its parents.
- Each ref's new tip, with its old one, unless the new commits lead all the way from the one to the other.
- A delegate's commits, with the record of the delegation.
- Each path that a protected ref changes, with what accounts for it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from delegation_audit.checkpoints import store
from delegation_audit.checkpoints.store import Checkpoint
from delegation_audit.compare.steps import judge_tree
from delegation_audit.errors import CannotCheck
from delegation_audit.git import trees
from delegation_audit.git.objects import Tree
from delegation_audit.git.repo import Commit, Repo
from delegation_audit.model.finding import Finding
from delegation_audit.ownership.site import branch_delegation
from delegation_audit.plans.advice import Stage
from delegation_audit.plans.auditor import Auditor, How
from delegation_audit.plans.lineage import Lineage
from delegation_audit.plans.outcome import Outcome
from delegation_audit.records.files import Place
from delegation_audit.records.policy import Policy
from delegation_audit.records.statement import Statement
from delegation_audit.rules.commits import not_completed

_WITNESS = store.NAMESPACE + "witness/"
UNSHALLOW = "run `git fetch --unshallow`; with actions/checkout set fetch-depth: 0, and in GitLab CI, GIT_DEPTH: 0"


class Update(NamedTuple):
    ref: str
    old: str | None
    new: str | None


class Move(NamedTuple):
    """An update of a ref to a commit."""

    ref: str
    old: Commit | None
    new: Commit


class Known(NamedTuple):
    """What the receiving side already has."""

    tips: Sequence[str]  # commits that these reach are not judged again
    branches: Sequence[str] = ()  # where a tracked record may be
    trunk: str | None = None  # a fault that the default branch has is not new on another
    live: Callable[[], list[Place]] = list
    parents: Sequence[str] = ()  # other tips whose commits are no delegate's
    checkpoints: str = store.NAMESPACE  # the refs that hold published plans
    refs: Mapping[str, str] = {}  # its refs, by their names there
    vouched: Sequence[Statement] | None = None  # unsigned witness statements, on the caller's word
    default_ref: str | None = None
    proposed: str | None = None  # a ref that has not really moved, so its new tip makes no commit the parent's
    guards: Mapping[str, Policy] | None = None  # by ref, the policy that protects it there, if not the auditor's


class Pushed(NamedTuple):
    outcome: Outcome
    moves: list[Move]
    commits: list[Commit]
    consulted: list[Checkpoint]  # those that a delegate's commits were held to, or that a protected ref relied on
    spans: Sequence[tuple[str | None, str]] = ()  # the commits between which each protected ref was judged


def check_updates(repo: Repo, auditor: Auditor, updates: list[Update], known: Known) -> Pushed:
    outcome, moves = Outcome(auditor.policy), []
    for ref, old, new in updates:
        if ref.startswith(store.LOCAL):
            from delegation_audit.checkpoints.verify import check_move

            outcome.merge(check_move(repo, auditor, ref, old, new))
        elif ref.startswith(_WITNESS):
            from delegation_audit.witness import store as statements

            outcome.add(statements.check_move(repo, ref, old, new, auditor.policy.witnesses, auditor.verify))
        elif new and (tip := repo.commit(new)):
            moves.append(Move(ref, repo.commit(old) if old else None, tip))
        elif new and (oid := repo.resolve(new + "^{tree}")):
            tree = Tree(repo.objects, oid)
            judge_tree(auditor, outcome, tree, Lineage(repo, auditor.policy, []).pair(tree, []), How())
    relied_on, spans = _check_protected(repo, auditor, outcome, updates, moves, known)
    if not moves:
        return Pushed(outcome, [], [], [])
    commits = new_commits(repo, [move.new.id for move in moves], _had(moves, known))
    _check_plans(repo, auditor, outcome, moves, commits, known)
    if auditor.policy.require_plans:
        tracked = any(trees.matching_folders(repo.tree(move.new), auditor.policy.globs) for move in moves)
        outcome.require_plans(tracked or bool(published(repo, updates, known) or known.live()))
    found, consulted = check_delegates(repo, auditor, updates, moves, commits, known)
    for one in (*found, *_unfinished(repo, auditor, updates, moves, known)):
        outcome.add([one], one.commit)
    return Pushed(outcome, moves, commits, consulted + relied_on, spans)


def _check_protected(
    repo: Repo, auditor: Auditor, outcome: Outcome, updates: list[Update], moves: list[Move], known: Known
) -> tuple[list[Checkpoint], list[tuple[str | None, str]]]:
    relied_on, spans = list[Checkpoint](), list[tuple[str | None, str]]()
    # Git deletes a ref whatever old value the client states, even none.
    changing = (one for one in updates if one.old != one.new or one.new is None)
    for ref, old, new in changing:
        policy = auditor.policy if known.guards is None else known.guards.get(ref)
        if not (policy and policy.protect and policy.protect.covers(ref)):
            continue
        from delegation_audit.protect.refs import Sources, check_protected

        # Git may yet turn down a checkpoint that arrives, so it never hides the one that is here.
        sources = Sources(
            [*_arriving(repo, updates), *store.list_checkpoints(repo, known.checkpoints)],
            known.live(),
            {one.ref: one.new for one in updates if one.new and one.ref.startswith(_WITNESS)},
            known.checkpoints != store.LOCAL,
            [move.new for move in moves],
            known.vouched,
            known.trunk,
        )
        lines, own = [tip for name, tip in known.refs.items() if policy.protect.covers(name)], Outcome(policy)
        judge = auditor if policy == auditor.policy else Auditor(policy, auditor.cache)
        verdict = check_protected(repo, judge, ref, old, new, lines, sources)
        own.add(verdict.findings, new)
        outcome.merge(own)
        relied_on += verdict.relied_on
        spans += filter(None, [verdict.span])
    return relied_on, spans


def _had(moves: list[Move], known: Known) -> list[str]:
    return [*known.tips, *(move.old.id for move in moves if move.old)]


def new_commits(repo: Repo, tips: Sequence[str], had: Sequence[str]) -> list[Commit]:
    """Raises where a shallow clone hides some of them."""
    left_out = [f"^{tip}" for tip in dict.fromkeys(had)]
    commits = repo.commits([*tips, *left_out])
    for at, commit in enumerate(commits):
        if not commit.parents and (hidden := repo.objects.header(commit.id, "parent")):
            if not all(map(repo.commit, hidden)) or repo.commits([*hidden, *left_out], "-1"):
                raise CannotCheck(f"this clone is shallow, and lacks the history before {commit.id[:12]}: {UNSHALLOW}")
            commits[at] = commit._replace(parents=tuple(hidden))
    return commits


def _check_plans(
    repo: Repo, auditor: Auditor, outcome: Outcome, moves: list[Move], commits: list[Commit], known: Known
) -> None:
    tips = {commit.id: None for move in moves for commit in (move.new, move.old) if commit}
    lineage, judged = (
        Lineage(repo, auditor.policy, list(tips), auditor.cache),
        {commit.id: commit.parents for commit in commits},
    )
    for commit in commits:
        tree, stage = repo.tree(commit), Stage.of_commit(commit.parents)
        judge_tree(auditor, outcome, tree, lineage.pair(tree, commit.parents), How(stage, commit.id, narrow=True))
    for _, old, new in moves:
        if old and old.id != new.id and judged.get(new.id) != (old.id,):
            forward = repo.reaches([new.id], old.id)
            if forward and all(commit.id in judged for commit in repo.commits([new.id, f"^{old.id}"])):
                continue
            pairing = lineage.pair(tree := repo.tree(new), [old.id], known.trunk)
            # Whether a delegation was open when its plan went is for the commit that removed it to say.
            pairing = pairing._replace(gone=[]) if forward else pairing
            judge_tree(auditor, outcome, tree, pairing, How(Stage.TIP, new.id, narrow=True))
    # Only for a single tip: with several, a finding may come from a commit that the sealed tip does not reach.
    if len({move.new.id for move in moves}) == 1:
        for folder in outcome.forgivable():
            place = Place(repo.tree(moves[0].new), folder)
            outcome.forgive(auditor.audit(auditor.replay(place), scanned=place))


def check_delegates(
    repo: Repo, auditor: Auditor, updates: list[Update], moves: list[Move], commits: list[Commit], known: Known
) -> tuple[list[Finding], list[Checkpoint]]:
    branches = {name: move.new.id for move in moves if (name := branch_delegation(move.ref))}
    if not branches and not any(commit.delegations for commit in commits):
        return [], []
    from delegation_audit.ownership.made import check_commits
    from delegation_audit.ownership.register import Register

    tips = [*known.branches, *(move.new.id for move in moves)]
    register = Register(repo, auditor, tips, published(repo, updates, known), known.live())
    heads = (move for move in moves if move.ref.startswith("refs/heads/") and move.ref != known.proposed)
    parents = (move.new.id for move in heads if not branch_delegation(move.ref))
    return check_commits(
        register, commits, branches, [*_had(moves, known), *known.parents, *parents]
    ), register.consulted


def _unfinished(
    repo: Repo, auditor: Auditor, updates: list[Update], moves: list[Move], known: Known
) -> Iterator[Finding]:
    """Of the commits that reach the default branch or a protected ref, whether or not another branch had them."""
    protect, landing = auditor.policy.protect, list[Commit]()
    for ref, old, new in moves:
        if ref == known.default_ref or (protect and protect.covers(ref)):
            had = [old.id] if old else [known.trunk] if known.trunk else []
            landing += (one for one in repo.commits([new.id, *(f"^{tip}" for tip in had)]) if one.delegations)
    if landing:
        from delegation_audit.ownership.register import Register

        register = Register(
            repo,
            auditor,
            [*known.branches, *(move.new.id for move in moves)],
            published(repo, updates, known),
            known.live(),
        )
        for name, commit in {name: one for one in landing for name in one.delegations}.items():
            yield from (
                found._replace(commit=commit.id) for found in filter(None, map(not_completed, register.find(name)))
            )


def published(repo: Repo, updates: list[Update], known: Known) -> list[Checkpoint]:
    """Those that are here, and those that arrive in this push."""
    arriving = _arriving(repo, updates)
    replaced = {one.ref for one in arriving}
    return [one for one in store.list_checkpoints(repo, known.checkpoints) if one.ref not in replaced] + arriving


def _arriving(repo: Repo, updates: list[Update]) -> list[Checkpoint]:
    tips = (
        (ref, repo.commit(new))
        for ref, _, new in updates
        if new and ref.startswith(store.LOCAL) and store.parse_ref(ref)
    )
    return [Checkpoint(ref, commit.id, commit.tree, commit.message) for ref, commit in tips if commit]
