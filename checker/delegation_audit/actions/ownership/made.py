"""Commits that are already made, against the delegations that their trailers and branches name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from delegation_audit.journal.model.finding import Finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records import journal
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.rules import commits as rules
from delegation_audit.journal.rules.commits import Recorded, writers
from delegation_audit.store.delegation_index import DelegationIndex
from delegation_audit.store.worktree_index import WorktreeIndex, branch_delegation
from delegation_audit.system.git.objects import Tree
from delegation_audit.system.git.repo import Commit, Repo

_LAGS = (
    "if the parent has widened the surface or collected the delegation, the record here only lags: have it run "
    "`delegation-audit publish`, or push its tracked plan"
)
_BY_TRAILER = "take the path out of the commit; a change that the parent folded into it needs a commit of its own"
_BY_BRANCH = (
    "the commit is on the delegate's branch and nowhere else. If it is the parent's, have the parent push it first, "
    "or publish its ignored plan again; if not, take the path out of it"
)
Authorship = tuple[str, list[Recorded], str]  # a commit, who answers for it, and the hint if it strays


def on_branch(repo: Repo, recorded: Recorded, tip: str, others: Iterable[str]) -> list[Commit]:
    """The delegate's commits on its branch, whatever their trailers say.

    The branch starts on the parent's commits. Those are the ones that `others` reach, that the task started on, that
    come before the first with a trailer, and, where the branch alone has the record, that brought the launch.
    """
    stops = "".join(f"{revision}^{{commit}}\n" for revision in {*others, *_start_revisions(recorded)})
    answers = repo.text("cat-file", "--batch-check=%(objectname)", stdin=stops).split("\n")
    exclusions = [f"^{answer}" for answer in answers if answer.isalnum()]
    commits = repo.commits([tip, *exclusions], "--first-parent")
    for index, commit in enumerate(commits):
        if commit.delegations:
            return commits[index:]
    place = recorded.replay.place
    if commits and isinstance(place.files, Tree) and place.files.id == commits[-1].tree:
        return _after_launch(repo, recorded, commits)
    return commits


def _after_launch(repo: Repo, recorded: Recorded, commits: list[Commit]) -> list[Commit]:
    """The commits after the one that brought the launch. All of them, if none of them brought it."""
    launch = recorded.replay.at(recorded.delegation.ordinal).content.partition(b"\n")[0]

    def has_launch(commit_id: str) -> bool:
        return launch in journal.lines(Place(repo.tree(commit_id), recorded.replay.place.folder))

    if commits[0].parents and has_launch(commits[0].parents[0]):
        return commits
    for index, commit in enumerate(commits):
        if has_launch(commit.id):
            return commits[index + 1 :]
    return commits


def _start_revisions(recorded: Recorded) -> Iterator[str]:
    """The commits on which the delegation's task was started, before the launch."""
    replay, delegation = recorded
    for ordinal in replay.ordinals("task_start"):
        if ordinal >= delegation.ordinal:
            continue
        event = replay.event(ordinal)
        if event["task"] == delegation.task:
            revision = str(event.get("fingerprint", {}).get("revision"))
            if len(revision) >= 40 and revision.isalnum():
                yield revision


def check_commits(
    delegations: DelegationIndex, commits: list[Commit], branches: Mapping[str, str], others: Sequence[str]
) -> list[Finding]:
    """Holds each commit to the delegations that its trailers or its branch name.

    `branches` has the tip of each dwp/<plan>/<id> branch. `others` are tips whose commits are no delegate's.
    """
    certain = delegations.auditor.policy.require_published
    findings: list[Finding] = []
    authors: list[Authorship] = []

    def look_up(name: str, where: str, commit: str, without: str | None = None) -> list[Recorded]:
        known = delegations.find(name, without) or delegations.find(name)
        writing = [recorded for recorded in known if recorded.delegation.writes]
        if not writing:
            reason = "that delegation is read-only" if known else "no record here has it"
            findings.append(rules.unrecorded(name, where, reason, certain or bool(known))._replace(commit=commit))
        return writing

    for commit in commits:
        named = []
        for name in commit.delegations:
            named += look_up(name, "the trailer", commit.id)
        if named:
            authors.append((commit.id, named, _BY_TRAILER))
    for name, tip in branches.items():
        owners = look_up(name, "the branch", tip, without=tip)
        if not owners:
            continue
        stops = [*others, *delegations.parents_heads(name.partition("/")[0])]
        for owner in owners:
            if owner.delegation.end:
                continue
            own = on_branch(delegations.repo, owner, tip, stops)
            authors += [(commit.id, owners, _BY_BRANCH) for commit in own if commit.delegations != (name,)]
    return findings + list(_faults_of(delegations.repo, authors))


def _faults_of(repo: Repo, authors: list[Authorship]) -> Iterator[Finding]:
    changes = repo.changed_paths(commit for commit, _, _ in authors)
    for commit, recorded, hint in authors:
        may_lag = all(author.replay.place.files.location is None for author in recorded)
        for finding in rules.delegate_faults(recorded, changes[commit], made=True):
            yield finding._replace(commit=commit, hint=f"{_LAGS}. Otherwise {hint}" if may_lag else hint)


def check_open_branches(repo: Repo, worktrees: WorktreeIndex, replays: list[Replay]) -> list[Finding]:
    """Holds the commits that each open delegate has made so far to its delegation.

    The parent has to look before it integrates them, since a squash drops the trailers.
    """
    open_now = writers(replays)
    if not open_now or not repo.head:
        return []
    refs = repo.refs("refs/heads/", "refs/remotes/")
    head = repo.head.id
    authors: list[Authorship] = []
    for recorded in open_now:
        worktree = worktrees.worktree_of(recorded)
        own = (worktree.branch or "").removeprefix("refs/heads") if worktree else ""
        others = [
            tip
            for ref, tip in refs.items()
            if branch_delegation(ref) != recorded.name and not (own and ref.endswith(own))
        ]
        for tip in worktrees.tips_of(recorded, refs):
            with_trailer = [commit for commit in repo.commits([tip, f"^{head}"]) if recorded.name in commit.delegations]
            authors += [(commit.id, [recorded], _BY_TRAILER) for commit in with_trailer]
            for commit in on_branch(repo, recorded, tip, [head, *others]):
                if commit not in with_trailer:
                    authors.append((commit.id, [recorded], _BY_BRANCH))
    return list(_faults_of(repo, authors))
