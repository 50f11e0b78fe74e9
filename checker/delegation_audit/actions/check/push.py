"""What a push, or a range of commits, is compared with.

- Each new commit, with every one of its parents.
- Each ref's new tip, with its old one, unless the new commits lead all the way from the one to the other.
- A delegate's commits, with the record of the delegation.

Our own refs are checked in `record_refs`, and protected ones in `protect.pushes`.
"""

from collections.abc import Sequence

from delegation_audit.actions.check.delegates import check_delegates, check_unfinished
from delegation_audit.actions.context import Context
from delegation_audit.journal.records.files import Place
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint, has_checkpoint
from delegation_audit.store.plans.advice import Stage
from delegation_audit.store.plans.auditor import AuditOptions, Auditor
from delegation_audit.store.plans.lineage import Lineage, assess_tree
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.pushes import Push
from delegation_audit.store.refs import is_record_ref
from delegation_audit.system.git import trees
from delegation_audit.system.git.objects import Tree


def check_pushed_commits(
    context: Context, push: Push, parents_tips: Sequence[str], outcome: Outcome
) -> list[Checkpoint]:
    """Checks the commits of a push, and adds to the outcome. Returns the checkpoints that delegates were held to."""
    repo, auditor = context.repo, context.auditor
    _check_bare_trees(push, auditor, outcome)
    if not push.moves:
        return []
    _check_plans(push, auditor, outcome)
    if context.policy.require_plans:
        tracked = any(trees.matching_folders(repo.tree(move.new), context.policy.globs) for move in push.moves)
        outcome.require_plans(tracked or has_checkpoint(push.refs) or bool(push.destination.plans_on_disk()))
    findings, consulted = check_delegates(push, auditor, push.commits, parents_tips)
    for finding in (*findings, *check_unfinished(push, auditor)):
        outcome.add([finding], finding.commit)
    return consulted


def _check_bare_trees(push: Push, auditor: Auditor, outcome: Outcome) -> None:
    """Assesses the plans in each tree that a ref names directly, as a tag or a ref outside refs/heads/ can."""
    repo, moved = push.repo, {move.ref for move in push.moves}
    for ref, _, new in push.updates:
        if new and ref not in moved and not is_record_ref(ref) and (tree_id := repo.resolve(new + "^{tree}")):
            tree = Tree(repo.objects, tree_id)
            assess_tree(auditor, outcome, tree, Lineage(repo, auditor.policy, []).pair(tree, []), AuditOptions())


def _check_plans(push: Push, auditor: Auditor, outcome: Outcome) -> None:
    """Assesses the plans of each new commit against its parents, and those of a new tip against the old one."""
    repo, moves, commits = push.repo, push.moves, push.commits
    tips = {commit.id: None for move in moves for commit in (move.new, move.old) if commit}
    lineage = Lineage(repo, auditor.policy, list(tips), auditor.cache)
    checked = {commit.id: commit.parents for commit in commits}
    for commit in commits:
        tree, stage = repo.tree(commit), Stage.of_commit(commit.parents)
        assess_tree(
            auditor, outcome, tree, lineage.pair(tree, commit.parents), AuditOptions(stage, commit.id, narrow=True)
        )
    for _, old, new in moves:
        if old and old.id != new.id and checked.get(new.id) != (old.id,):
            forward = repo.reaches([new.id], old.id)
            if forward and all(commit.id in checked for commit in repo.commits([new.id, f"^{old.id}"])):
                continue
            tree = repo.tree(new)
            pairing = lineage.pair(tree, [old.id], push.destination.default.tip)
            if forward:
                # Whether a delegation was open when its plan went is for the commit that removed it to say.
                pairing = pairing._replace(gone=[])
            assess_tree(auditor, outcome, tree, pairing, AuditOptions(Stage.TIP, new.id, narrow=True))
    # Only for a single tip: with several, a finding may come from a commit that the sealed tip does not reach.
    if len({move.new.id for move in moves}) == 1:
        for folder in outcome.forgivable():
            place = Place(repo.tree(moves[0].new), folder)
            outcome.forgive(auditor.audit(auditor.replay(place), scanned=place))
