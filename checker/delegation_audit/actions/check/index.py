"""A commit in the making: the index against its parents, the plans that git ignores, and who owns each path."""

from functools import partial

from delegation_audit.actions.check import ignored
from delegation_audit.actions.context import Context
from delegation_audit.actions.ownership import staged as ownership
from delegation_audit.actions.ownership.clashes import with_clashes
from delegation_audit.actions.ownership.staged import PendingCommit
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.finding import Finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.files import FOLDER, Place, join, lookup
from delegation_audit.journal.records.policy import POLICY_FILE, Policy
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.keep import Kept, by_plan
from delegation_audit.store.plans.auditor import Assessment, AuditOptions, Auditor
from delegation_audit.store.plans.cache import Cache
from delegation_audit.store.plans.find import Checkout, read_checkout
from delegation_audit.store.plans.lineage import Lineage, assess_tree, with_unchanged
from delegation_audit.store.plans.outcome import Outcome, count_plan
from delegation_audit.store.policy import policies
from delegation_audit.store.refs import RefView
from delegation_audit.store.worktree_index import WorktreeIndex
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.worktrees import read_index, staged_changes


def read_pending_commit(repo: Repo) -> PendingCommit:
    """What the index would commit. Raises CannotCheck if a path is unmerged."""
    staged, merging = read_index(repo), repo.merge_heads()
    if staged.unmerged:
        raise CannotCheck(f"{staged.unmerged[0]} is unmerged: resolve the conflict, and `git add` it")
    others = [staged_changes(repo, other)[0] for other in merging]
    changes = {path: change for path, change in staged.changes.items() if all(path in other for other in others)}
    return PendingCommit(repo, staged.tree, changes, merging)


def check_commit(repo: Repo, cache: Cache, override: Policy | None = None, hook: bool = True) -> Outcome:
    """Checks the commit in the making, and checkpoints the ignored plans.

    Without `hook` it is `check --staged`, which lists every finding in the index and stores no checkpoint.
    """
    pending = read_pending_commit(repo)
    policy_alone = hook and list(pending.changes) == [POLICY_FILE] and not pending.merging
    at_head = partial(policies.at_head, repo, override)
    policy = policies.or_defaults(at_head) if policy_alone else at_head()
    context = Context(repo, policy, cache)
    outcome, worktrees = Outcome(policy), context.worktrees
    if worktrees.delegates_here:
        outcome.add(ownership.check_delegate(worktrees, pending))
        outcome.notes.append(
            f"this is the work of {worktrees.delegates_here[0].describe()}, so only the commit is judged"
        )
        return outcome
    if lookup(pending.tree, POLICY_FILE) != lookup(repo.tree(repo.head), POLICY_FILE):
        policies.from_tree(pending.tree, "that is staged")
    if policy_alone:
        outcome.notes.append("this commit changes only the policy, which is valid")
        return outcome
    if hook and pending.merging and repo.head:
        outcome.merge(_check_incoming(context, repo.head.id, pending.merging))
    checkout = read_checkout(repo, policy, note_ids=True)
    replays = _check_plans(worktrees, outcome, pending, checkout, hook)
    outcome.add(ownership.check_owned_paths(worktrees, pending, worktrees.live(replays)))
    disturbed = list(ownership.disturbed_readers(replays)) if hook else []
    outcome.add([*disturbed, ownership.unrecorded_branch(repo, worktrees)])
    if worktrees.lacks_main:
        outcome.notes.append(ownership.LOST_MAIN)
    outcome.require_plans(outcome.checked["plans"] > 0 or bool(worktrees.places_elsewhere))
    return outcome


def _check_plans(
    worktrees: WorktreeIndex, outcome: Outcome, pending: PendingCommit, checkout: Checkout, hook: bool
) -> list[Replay]:
    """Checks the tracked and the ignored plans, adds to the outcome, and returns their replays.

    The replays are of the plans on disk, which ownership follows: a journal may be ahead of the index.
    """
    repo, auditor = pending.repo, worktrees.auditor
    local = by_plan(checkpoint_refs.list_checkpoints(repo))
    assessed = _check_index(auditor, outcome, pending, checkout, local, hook)
    on_disk = []
    for place in checkout.tracked:
        live = Place(pending.tree, place.folder) if place.folder in checkout.as_staged else place
        if live.has_records:
            on_disk.append(auditor.replay(live))
    staged = {plan.place.folder for plan in assessed}
    beside = [replay for replay in on_disk if replay.place.folder not in staged]
    rewritten = {finding.plan for finding in outcome.findings}
    lost = ignored.lost_to_git(repo, auditor, checkout.tracked, local)
    outcome.add(finding for finding in lost if finding.plan not in rewritten)
    if not hook:
        for plan in with_clashes(worktrees, assessed, everything=True):
            outcome.take(plan.graded, under=plan.replay.policy)
        return on_disk + [auditor.replay(place) for place in checkout.untracked if place.has_records]
    outcome.add([*checkout.odd, *ignored.gone_from_disk(worktrees, checkout, local)])
    checkpointed = ignored.check_and_checkpoint(repo, worktrees, checkout.untracked, assessed, beside, listed=local)
    outcome.merge(checkpointed.outcome)
    return on_disk + checkpointed.replays


def _check_index(
    auditor: Auditor,
    outcome: Outcome,
    pending: PendingCommit,
    checkout: Checkout,
    local: dict[str, list[checkpoint_refs.Checkpoint]],
    hook: bool,
) -> list[Assessment]:
    """Assesses the staged plans against the commit's parents. The hook only counts a plan that has not changed."""
    repo, tree, head = pending.repo, pending.tree, pending.repo.tree(pending.repo.head)
    parents = [repo.head.id, *pending.merging] if repo.head else []
    pairing = Lineage(repo, auditor.policy, parents, auditor.cache).pair(tree, parents)
    for folder in sorted(checkout.in_index):
        place, entry = Place(tree, folder), lookup(tree, folder)
        if place.name in local and not Place(head, folder).has_records:
            # A plan that becomes tracked must extend the checkpoint that it had.
            kept = Kept(repo, place, local)
            if kept.own and kept.checkpointed:
                pairing.baselines.setdefault(folder, []).append(kept.checkpointed)
        if hook and folder not in pairing.baselines and entry and entry.kind == FOLDER:
            content = entry.key, lookup(tree, join(folder, layout.CONFIG))
            outcome.count_unchanged(folder, count_plan(auditor, place, content))
    if not hook:
        pairing = with_unchanged(pairing, tree, checkout.in_index)
    of_index = Outcome(auditor.policy)
    assessed = assess_tree(auditor, of_index, tree, pairing, AuditOptions(everything=not hook))
    of_index.reword(lambda finding: _with_cause(repo, finding))
    outcome.merge(of_index)
    return assessed


def _with_cause(repo: Repo, finding: Finding) -> Finding:
    # Imported late for the hook's start-up time: most commits have no finding.
    from delegation_audit.actions.check.causes import with_cause

    return with_cause(repo, finding)


def _check_incoming(context: Context, head: str, merging: list[str]) -> Outcome:
    """Checks the commits that a merge brings in, as a push of them would be, unless a remote already has them."""
    # Imported late for the hook's start-up time: most commits are no merge.
    from delegation_audit.actions.check.push import check_pushed_commits
    from delegation_audit.store.policy.default_branch import DefaultBranch
    from delegation_audit.store.pushes import Destination, Push, RefUpdate

    repo = context.repo
    lenient = context.under(context.policy._replace(require_plans=False, require_published=False))
    had = [head, *repo.refs("refs/remotes/").values()]
    on_disk = partial(context.plans_on_disk, tracked=True)
    destination = Destination(had, [head], DefaultBranch("HEAD", head), RefView.of_clone(repo), on_disk)
    outcome = Outcome(lenient.policy)
    check_pushed_commits(lenient, Push([RefUpdate("", None, tip) for tip in merging], destination), [], outcome)
    return outcome
