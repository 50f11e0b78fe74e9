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
    stops = "".join(f"{one}^{{commit}}\n" for one in {*others, *_start_revisions(recorded)})
    answers = repo.text("cat-file", "--batch-check=%(objectname)", stdin=stops).split("\n")
    known = [answer for answer in answers if answer.isalnum()]
    line, place = repo.commits([tip, *(f"^{one}" for one in known)], "--first-parent"), recorded.replay.place
    first = next((at for at, commit in enumerate(line) if commit.delegations), None)
    if first is None and line and isinstance(place.files, Tree) and place.files.id == line[-1].tree:
        launch = recorded.replay.at(recorded.delegation.ordinal).content.partition(b"\n")[0]
        ids = [*line[0].parents[:1], *(commit.id for commit in line)]
        has_it = (launch in journal.lines(Place(repo.tree(one), place.folder)) for one in ids)
        first = next((at for at, found in enumerate(has_it, not line[0].parents) if found), 0)
    return line[first:]


def _start_revisions(recorded: Recorded) -> Iterator[str]:
    replay, delegation = recorded
    for ordinal in replay.ordinals("task_start"):
        if ordinal < delegation.ordinal and (event := replay.event(ordinal))["task"] == delegation.task:
            revision = str(event.get("fingerprint", {}).get("revision"))
            yield from [revision] * (len(revision) >= 40 and revision.isalnum())


def check_commits(
    delegations: DelegationIndex, commits: list[Commit], branches: Mapping[str, str], others: Sequence[str]
) -> list[Finding]:
    """`branches` has the tip of each dwp/<plan>/<id> branch; `others` are tips whose commits are not theirs."""
    certain, found, authors = delegations.auditor.policy.require_published, list[Finding](), list[Authorship]()

    def look_up(name: str, where: str, commit: str, without: str | None = None) -> list[Recorded]:
        known = delegations.find(name, without) or delegations.find(name)
        writing = [one for one in known if one.delegation.writes]
        if not writing:
            reason = "that delegation is read-only" if known else "no record here has it"
            found.append(rules.unrecorded(name, where, reason, certain or bool(known))._replace(commit=commit))
        return writing

    for commit in commits:
        if named := [one for name in commit.delegations for one in look_up(name, "the trailer", commit.id)]:
            authors.append((commit.id, named, _BY_TRAILER))
    for name, tip in branches.items():
        owners = look_up(name, "the branch", tip, without=tip)
        stops = [*others, *delegations.parents_heads(name.partition("/")[0])] if owners else []
        for owner in (one for one in owners if not one.delegation.end):
            own = on_branch(delegations.repo, owner, tip, stops)
            authors += [(commit.id, owners, _BY_BRANCH) for commit in own if commit.delegations != (name,)]
    return found + list(_judge(delegations.repo, authors))


def _judge(repo: Repo, authors: list[Authorship]) -> Iterator[Finding]:
    changes = repo.changed_paths(commit for commit, _, _ in authors)
    for commit, recorded, hint in authors:
        may_lag = all(one.replay.place.files.location is None for one in recorded)
        for found in rules.delegate_faults(recorded, changes[commit], made=True):
            yield found._replace(commit=commit, hint=f"{_LAGS}. Otherwise {hint}" if may_lag else hint)


def check_open_branches(repo: Repo, worktrees: WorktreeIndex, replays: list[Replay]) -> list[Finding]:
    """The parent looks before it integrates, since a squash drops the trailers."""
    open_now = writers(replays)
    if not open_now or not repo.head:
        return []
    refs, head, authors = repo.refs("refs/heads/", "refs/remotes/"), repo.head.id, list[Authorship]()
    for recorded in open_now:
        worktree = worktrees.worktree_of(recorded)
        own = (worktree.branch or "").removeprefix("refs/heads") if worktree else ""
        others = [
            tip
            for ref, tip in refs.items()
            if branch_delegation(ref) != recorded.name and not (own and ref.endswith(own))
        ]
        for tip in worktrees.tips_of(recorded, refs):
            signed = [commit for commit in repo.commits([tip, f"^{head}"]) if recorded.name in commit.delegations]
            authors += [(commit.id, [recorded], _BY_TRAILER) for commit in signed]
            authors += [
                (commit.id, [recorded], _BY_BRANCH)
                for commit in on_branch(repo, recorded, tip, [head, *others])
                if commit not in signed
            ]
    return list(_judge(repo, authors))
