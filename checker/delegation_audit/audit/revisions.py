"""`check --rev`, `--range` and `--checkpoints`."""

from delegation_audit.audit import delegates, policies, published
from delegation_audit.audit.checkout import read_checkout
from delegation_audit.audit.outcome import Outcome
from delegation_audit.audit.pushes import UNSHALLOW, Known, Update, check_updates, new_commits
from delegation_audit.audit.session import Session
from delegation_audit.audit.site import Site, branch_delegation
from delegation_audit.audit.steps import Steps
from delegation_audit.errors import CannotCheck
from delegation_audit.git import checkpoints, trees
from delegation_audit.git.checkpoints import Checkpoint
from delegation_audit.git.repo import Commit
from delegation_audit.records.files import Place
from delegation_audit.records.policy import POLICY_FILE, Policy


def _commit(session: Session, revision: str) -> Commit:
    if commit := session.repo.commit(revision or "HEAD"):
        return commit
    shallow = session.repo.text("rev-parse", "--is-shallow-repository") == "true"
    raise CannotCheck(
        f"{revision} is not a commit here: {f'the clone is shallow, so {UNSHALLOW}' if shallow else 'fetch it'}"
    )


def live_places(session: Session) -> list[Place]:
    if not session.repo.has_work_tree:
        return []
    return Site(session).places_elsewhere + read_checkout(session).untracked


def check_checkpoints(session: Session, override: Policy | None, chosen: list[Checkpoint] | None = None) -> Outcome:
    session.policy = override or policies.of_repository(session.repo)
    outcome = Outcome(session.policy)
    found = chosen or checkpoints.list_checkpoints(session.repo, checkpoints.NAMESPACE)
    for checkpoint in {one.commit: one for one in found}.values():
        published.check_whole(session, outcome, checkpoint)
    outcome.require_plans(bool(found))
    return outcome


def check_revision(session: Session, revision: str, override: Policy | None) -> Outcome:
    """Every plan in a commit, under the policy that its commit hook had: the first parent's."""
    commit, repo = _commit(session, revision), session.repo
    at_tip = [one for one in checkpoints.list_checkpoints(repo, checkpoints.NAMESPACE) if one.commit == commit.id]
    if at_tip:
        return check_checkpoints(session, override, [one for one in at_tip if one.ref.endswith(revision)] or at_tip[:1])
    parents = session.objects.header(commit.id, "parent")
    if not all(map(repo.commit, parents)):
        raise CannotCheck(f"this clone is shallow, and lacks the parent of {commit.id[:12]}: {UNSHALLOW}")
    tree = session.tree(commit)
    if override or repo.changed_paths([commit.id])[commit.id] == [POLICY_FILE]:
        session.policy = override or policies.from_tree(tree, f"at {revision}")
    elif parents:
        session.policy = policies.from_tree(session.objects.tree_of(parents[0]), f"at the parent of {revision}")
    outcome = Outcome(session.policy)
    steps = Steps(session, outcome, parents, keep=True)
    steps.everything = True
    steps.step(tree, parents, commit.id)
    steps.unchanged(tree, trees.all_plans(tree, session.globs), commit.id)
    outcome.require_plans(outcome.checked["plans"] > 0)
    if commit.delegations:
        known = _known(session, [])
        found = checkpoints.list_checkpoints(repo, checkpoints.NAMESPACE)
        register = delegates.Register(session, [*known.branches, commit.id], found, known.live())
        delegates.check_commits(register, outcome, [commit], {}, [])
    return outcome


def check_range(session: Session, span: str, override: Policy | None) -> Outcome:
    """What B brings that A lacks, under the policy at A. A may have moved on, so the tips meet at their merge base."""
    start, dots, end = span.partition("..")
    if not dots:
        raise CannotCheck(f"--range takes A..B, not {span}")
    repo, target, tip = session.repo, _commit(session, start), _commit(session, end.removeprefix("."))
    commits = new_commits(session, [tip.id], [target.id])
    try:
        session.policy = override or policies.from_tree(session.tree(target), f"at {start or 'HEAD'}")
    except CannotCheck:
        # A broken policy can be replaced by a change that does nothing else.
        changed = {path for paths in repo.changed_paths(one.id for one in commits).values() for path in paths}
        if changed != {POLICY_FILE}:
            raise
        policies.from_tree(session.tree(tip), f"at {end or 'HEAD'}")
    outcome, ids = Outcome(session.policy), {commit.id for commit in commits}
    updates = [Update("", repo.merge_base(target.id, tip.id), tip.id)]
    refs = repo.refs("refs/heads/dwp/", "refs/remotes/")
    updates += [Update(ref, None, at) for ref, at in refs.items() if at in ids and branch_delegation(ref)]
    consulted = check_updates(session, outcome, updates, _known(session, [target.id]))
    # No server has judged what was fetched from a host without hooks.
    for checkpoint in {one.commit: one for one in consulted if one.ref.startswith(checkpoints.FETCHED)}.values():
        published.check_whole(session, outcome, checkpoint)
    return outcome


def _known(session: Session, targets: list[str]) -> Known:
    branches = targets or list(session.repo.refs("refs/heads/", "refs/remotes/").values())
    return Known(targets, branches, next(iter(targets), None), lambda: live_places(session))
