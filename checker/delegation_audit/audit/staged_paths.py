"""Who may change the paths of a commit in the making."""

from contextlib import suppress

from delegation_audit.audit.checkout import read_checkout
from delegation_audit.audit.delegates import tips_of
from delegation_audit.audit.outcome import Outcome
from delegation_audit.audit.site import Site, branch_delegation, writers
from delegation_audit.git.index import Staged
from delegation_audit.git.repo import Commit
from delegation_audit.records.files import Place, lookup
from delegation_audit.rules import commits as rules
from delegation_audit.rules.commits import Recorded
from delegation_audit.rules.finding import Finding
from delegation_audit.rules.state import State

_INTEGRATING = ("SQUASH_MSG", "CHERRY_PICK_HEAD", "REBASE_HEAD")


def check_delegate(
    site: Site, outcome: Outcome, delegates: list[Recorded], staged: Staged, paths: list[str], merging: list[str]
) -> None:
    """A delegate answers for its own commit, never for the parent's faults."""
    session = site.session
    faults = list(rules.delegate_faults(delegates, paths, session.policy, made=False))
    if faults:
        undone = _undone(site, delegates[0], staged, [found.path or "" for found in faults])
        outcome.add(found for found in faults if found.path not in undone)
    outcome.add(rules.nested(delegates[0], child) for child in _own_launches(site, merging))
    outcome.notes.append(f"this is the work of {delegates[0].describe()}, so only the commit is judged")


def _undone(site: Site, delegate: Recorded, staged: Staged, paths: list[str]) -> set[str]:
    """Paths that go back to how they were before the delegate's first commit, as when it amends away a stray change."""
    repo, home = site.session.repo, site.worktree_at(delegate.state.place.files.location)
    if not repo.head:
        return set()
    fork = repo.merge_base(repo.head.id, home.head) if home and home.head and home.path != repo.top else None
    if fork is None:
        return set()
    was, now = site.session.objects.tree_of(fork), site.session.tree(repo.head)
    return {path for path in paths if lookup(was, path) == lookup(staged.tree, path) != lookup(now, path)}


def _own_launches(site: Site, merging: list[str]) -> list[Recorded]:
    """Launches in this worktree's plans that neither another worktree nor a parent commit has."""
    session, found = site.session, []
    commits = filter(None, [session.repo.head and session.repo.head.id, *merging])
    committed = [session.objects.tree_of(commit) for commit in commits]
    for place in read_checkout(session).places if site.is_linked else ():
        state = session.state_of(place)
        new = set(state.delegations)
        for other in (one for one in site.elsewhere if one.place.name == place.name):
            new -= other.delegations.keys()
        for tree in committed if new else ():
            new -= session.state_of(Place(tree, place.folder)).delegations.keys()
        found += [Recorded(state, state.delegations[name]) for name in sorted(new)]
    return found


def check_trespass(
    site: Site, outcome: Outcome, states: list[State], staged: Staged, paths: list[str], merging: list[str]
) -> None:
    for owner in writers(states):
        if faults := list(rules.trespasses(owner, paths, site.session.policy)):
            theirs = _integrated(site, owner, staged, merging)
            outcome.add(found for found in faults if found.path not in theirs)


def _integrated(site: Site, owner: Recorded, staged: Staged, merging: list[str]) -> set[str]:
    """Paths that come from the delegate's own commits, by merge, squash, cherry-pick or rebase."""
    session, repo = site.session, site.session.repo
    tips = tips_of(site, owner, repo.refs("refs/heads/", "refs/remotes/"))
    commits: list[Commit] = repo.commits([*tips, *([f"^{repo.head.id}"] if repo.head else [])]) if tips else []
    in_hand = " ".join([*merging, *map(repo.state_file, _INTEGRATING)])
    changed = repo.changed_paths(commit.id for commit in commits)
    if any(commit.id in in_hand for commit in commits):
        return {path for paths in changed.values() for path in paths}
    return {
        path
        for commit in commits
        for path in changed[commit.id]
        if lookup(session.tree(commit), path) == lookup(staged.tree, path)
    }


def unrecorded_branch(site: Site) -> Finding | None:
    """For a branch that is named for a delegation, and is no open delegate's."""
    name = branch_delegation(site.session.repo.branch)
    if name is None:
        return None
    plan, _, delegation = name.partition("/")
    states = site.records_of(plan)
    with suppress(StopIteration):
        found = next(state.delegations[delegation] for state in states if delegation in state.delegations)
        return None if found.writes else rules.unrecorded(name, "the branch", "that delegation is read-only", True)
    live = any(state.place.files.location for state in states)
    reason = "the plan's journal does not have it" if live else "its record is not in this clone"
    return rules.unrecorded(name, "the branch", reason, certain=live)
