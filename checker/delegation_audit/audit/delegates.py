"""Commits that are already made, against the delegations that their trailers and branches name."""

from collections.abc import Mapping, Sequence

from delegation_audit.audit.outcome import Outcome
from delegation_audit.audit.session import Session
from delegation_audit.audit.site import Site, branch_delegation, longest, writers
from delegation_audit.git import checkpoints, trees
from delegation_audit.git.checkpoints import Checkpoint
from delegation_audit.git.objects import Tree
from delegation_audit.git.repo import Commit
from delegation_audit.records import journal
from delegation_audit.records.files import FOLDER, Place
from delegation_audit.rules import commits as rules
from delegation_audit.rules.commits import Recorded
from delegation_audit.rules.state import State


class Register:
    """Where a delegation may be on record: in plans on disk, in checkpoints, and in the trees of commits."""

    def __init__(self, session: Session, tips: Sequence[str], published: list[Checkpoint], live: list[Place]) -> None:
        self.session = session
        self.consulted: list[Checkpoint] = []
        self._tips, self._published, self._live = tips, published, live
        self._states: dict[tuple[str, str | None], list[State]] = {}

    def states(self, plan: str, without: str | None = None) -> list[State]:
        """Two people's plans may share a name. `without` is a tip that has no say."""
        if (plan, without) not in self._states:
            places = [place for place in self._live if place.name == plan]
            for checkpoint in (one for one in self._published if one.plan == plan):
                self.consulted.append(checkpoint)
                places += filter(None, [checkpoints.open_checkpoint(self.session.objects, checkpoint)])
            places += self._tracked(plan, [tip for tip in self._tips if tip != without])
            self._states[plan, without] = [self.session.state_of(place) for place in longest(places)]
        return self._states[plan, without]

    def _tracked(self, plan: str, tips: list[str]) -> list[Place]:
        places, previous = {}, Tree(self.session.objects)
        for tree in map(self.session.objects.tree_of, dict.fromkeys(tips)):
            for folder, _, entry in trees.changed_plans(previous, tree, self.session.globs):
                if entry and entry.kind == FOLDER and folder.rpartition("/")[2] == plan:
                    places[entry.key] = Place(tree, folder)
            previous = tree
        return list(places.values())

    def find(self, name: str, without: str | None = None) -> list[Recorded]:
        plan, _, delegation = name.partition("/")
        states = self.states(plan, without)
        return [Recorded(state, state.delegations[delegation]) for state in states if delegation in state.delegations]


def unsigned_commits(session: Session, recorded: Recorded, tip: str, others: Sequence[str]) -> list[Commit]:
    """The commits of a delegate's branch that lack its trailer, as they do when the delegate has no hooks.

    The branch starts on the parent's commits. Those are the ones that `others` reach, that the task started on,
    that come before the first with the trailer, and, where the branch alone has the record, that brought the launch.
    """
    repo, events = session.repo, filter(None, map(journal.as_event, _task_starts(recorded)))
    starts = {
        str(event["fingerprint"].get("revision")) for event in events if isinstance(event.get("fingerprint"), dict)
    }
    known = [start for start in starts if len(start) >= 40 and start.isalnum() and repo.resolve(start + "^{commit}")]
    line = repo.commits([tip, *(f"^{other}" for other in (*others, *known))], "--first-parent")
    first = next((at for at, commit in enumerate(line) if recorded.name in commit.delegations), None)
    place = recorded.state.place
    if first is None and line and isinstance(place.files, Tree) and place.files.id == line[-1].tree:
        launch = recorded.delegation.launch.content.partition(b"\n")[0]
        ids = [*line[0].parents[:1], *(commit.id for commit in line)]
        has_it = (launch in journal.lines(Place(session.objects.tree_of(one), place.folder)) for one in ids)
        first = next((at for at, found in enumerate(has_it, not line[0].parents) if found), 0)
    return [commit for commit in line[first:] if not commit.delegations]


def _task_starts(recorded: Recorded) -> list[bytes]:
    task = f'"task":"{recorded.delegation.task}"'.encode()
    lines = zip(range(recorded.delegation.launch.ordinal), journal.lines(recorded.state.place), strict=False)
    return [line for _, line in lines if line.endswith(b'"type":"task_start"}') and task in line]


def check_commits(
    register: Register, outcome: Outcome, commits: list[Commit], branches: Mapping[str, str], others: Sequence[str]
) -> None:
    """`branches` has the tip of each dwp/<plan>/<id> branch; `others` are tips whose commits are not theirs."""
    session, certain = register.session, register.session.policy.require_published
    authors: dict[str, list[Recorded]] = {}

    def look_up(name: str, where: str, commit: str, without: str | None = None) -> list[Recorded]:
        found = register.find(name, without) or register.find(name)
        writing = [one for one in found if one.delegation.writes]
        if not writing:
            reason = "that delegation is read-only" if found else "no record here has it"
            outcome.add([rules.unrecorded(name, where, reason, certain or bool(found))], commit)
        return writing

    for commit in commits:
        if found := [one for name in commit.delegations for one in look_up(name, "the trailer", commit.id)]:
            authors[commit.id] = found
    for name, tip in branches.items():
        for recorded in look_up(name, "the branch", tip, without=tip):
            for commit in [] if recorded.delegation.end else unsigned_commits(session, recorded, tip, others):
                authors.setdefault(commit.id, []).append(recorded)
    _judge(session, outcome, authors)


def _judge(session: Session, outcome: Outcome, authors: Mapping[str, list[Recorded]]) -> None:
    for commit, paths in session.repo.changed_paths(authors).items():
        outcome.add(rules.delegate_faults(authors[commit], paths, session.policy, made=True), commit)


def tips_of(site: Site, recorded: Recorded, refs: Mapping[str, str]) -> set[str]:
    """A delegate's work so far: the HEAD of its worktree, and its branch here or on a remote."""
    worktree = site.worktree_of(recorded)
    tips = {tip for ref, tip in refs.items() if branch_delegation(ref) == recorded.name}
    return tips | ({worktree.head} if worktree and worktree.head else set())


def check_open_branches(site: Site, outcome: Outcome, states: list[State]) -> None:
    """The parent looks before it integrates, since a squash drops the trailers."""
    open_now = writers(states)
    if not open_now or not site.session.repo.head:
        return
    repo, head, authors = site.session.repo, site.session.repo.head.id, {}
    refs = repo.refs("refs/heads/", "refs/remotes/")
    for recorded in open_now:
        worktree = site.worktree_of(recorded)
        own = (worktree.branch or "").removeprefix("refs/heads") if worktree else ""
        others = [tip for ref, tip in refs.items() if not branch_delegation(ref) and not (own and ref.endswith(own))]
        for tip in tips_of(site, recorded, refs):
            signed = [commit for commit in repo.commits([tip, f"^{head}"]) if recorded.name in commit.delegations]
            for commit in signed + unsigned_commits(site.session, recorded, tip, [head, *others]):
                authors[commit.id] = [recorded]
    _judge(site.session, outcome, authors)
