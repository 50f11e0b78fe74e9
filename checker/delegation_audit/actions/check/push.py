"""What a push, or a range of commits, is compared with.

- Each new commit, with every one of its parents.
- Each ref's new tip, with its old one, unless the new commits lead all the way from the one to the other.
- A delegate's commits, with the record of the delegation.
- Each path that a protected ref changes, with what accounts for it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from delegation_audit.actions.check.delegates import check_delegates, check_unfinished
from delegation_audit.actions.check.moves import CHANGES, WITNESS, Known, Move, Push, Update
from delegation_audit.actions.check.steps import judge_tree
from delegation_audit.journal.records.files import Place
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.plans.advice import Stage
from delegation_audit.store.plans.auditor import Auditor, How
from delegation_audit.store.plans.lineage import Lineage
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.system.git import trees
from delegation_audit.system.git.objects import Tree
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.walks import new_commits

Span = tuple[str | None, str]  # the commits between which a protected ref was judged


class Pushed(NamedTuple):
    outcome: Outcome
    push: Push
    commits: list[Commit]
    consulted: list[Checkpoint]  # those that a delegate's commits were held to, or that a protected ref relied on
    spans: Sequence[Span] = ()


def check_updates(repo: Repo, auditor: Auditor, updates: list[Update], known: Known) -> Pushed:
    outcome, moves = Outcome(auditor.policy), []
    for ref, old, new in updates:
        if ref.startswith(checkpoint_refs.LOCAL):
            from delegation_audit.store.checkpoints.verify import check_move

            outcome.merge(check_move(repo, auditor, ref, old, new))
        elif ref.startswith(WITNESS):
            from delegation_audit.store import statements

            outcome.add(statements.check_move(repo, ref, old, new, auditor.policy.witnesses, auditor.verify))
        elif ref.startswith(CHANGES):
            from delegation_audit.store import signed_changes

            outcome.add(signed_changes.check_move(repo, ref, old, new, auditor.policy, auditor.verify))
        elif new and (tip := repo.commit(new)):
            moves.append(Move(ref, repo.commit(old) if old else None, tip))
        elif new and (oid := repo.resolve(new + "^{tree}")):
            tree = Tree(repo.objects, oid)
            judge_tree(auditor, outcome, tree, Lineage(repo, auditor.policy, []).pair(tree, []), How())
    push = Push(repo, updates, moves, known)
    relied_on, spans = _check_protected(push, auditor, outcome)
    if not moves:
        return Pushed(outcome, push, [], [])
    commits = new_commits(repo, [move.new.id for move in moves], push.had)
    _check_plans(push, auditor, outcome, commits)
    if auditor.policy.require_plans:
        tracked = any(trees.matching_folders(repo.tree(move.new), auditor.policy.globs) for move in moves)
        outcome.require_plans(tracked or bool(push.published() or known.live()))
    found, consulted = check_delegates(push, auditor, commits)
    for one in (*found, *check_unfinished(push, auditor)):
        outcome.add([one], one.commit)
    return Pushed(outcome, push, commits, consulted + relied_on, spans)


def _check_protected(push: Push, auditor: Auditor, outcome: Outcome) -> tuple[list[Checkpoint], list[Span]]:
    (repo, updates, _, known), relied_on, spans = push, list[Checkpoint](), list[Span]()
    # Git deletes a ref whatever old value the client states, even none.
    changing = (one for one in updates if one.old != one.new or one.new is None)
    for ref, old, new in changing:
        policy = auditor.policy if known.guards is None else known.guards.get(ref)
        if not (policy and policy.protect and policy.protect.covers(ref)):
            continue
        from delegation_audit.actions.protect.refs import judge_push
        from delegation_audit.actions.protect.stores import Stores

        arriving = {update.ref: update.new for update in updates if update.new}
        stores = Stores(known.checkpoints != checkpoint_refs.LOCAL, arriving, known.live, known.trunk)
        lines, own = [tip for name, tip in known.refs.items() if policy.protect.covers(name)], Outcome(policy)
        governed = auditor if policy == auditor.policy else Auditor(policy, auditor.cache)
        findings, judge = judge_push(repo, governed, stores, ref, old, new, lines)
        own.add(findings, new)
        outcome.merge(own)
        if judge:
            relied_on += judge.relied_on
            spans.append((judge.old, judge.new.id))
    return relied_on, spans


def _check_plans(push: Push, auditor: Auditor, outcome: Outcome, commits: list[Commit]) -> None:
    repo, _, moves, known = push
    tips = {commit.id: None for move in moves for commit in (move.new, move.old) if commit}
    lineage = Lineage(repo, auditor.policy, list(tips), auditor.cache)
    judged = {commit.id: commit.parents for commit in commits}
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
