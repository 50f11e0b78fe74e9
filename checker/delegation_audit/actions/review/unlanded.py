"""The tasks behind a commit that no landing has brought."""

from functools import cached_property
from itertools import islice

from delegation_audit.actions.context import Context
from delegation_audit.actions.judging import sources_in_clone
from delegation_audit.actions.review import facts
from delegation_audit.actions.review.links import SURFACE, WITNESS, Seen, TaskLink, link_to
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records import documents, roles
from delegation_audit.journal.records.contract import Contract
from delegation_audit.journal.records.files import Place
from delegation_audit.protect.gather import plans
from delegation_audit.protect.gather.plan_index import PlanIndex
from delegation_audit.protect.gather.sources import EvidenceSources
from delegation_audit.protect.judge import Judgement, judge
from delegation_audit.protect.records import statements
from delegation_audit.store.policy.default_branch import default_branch_seen_from
from delegation_audit.store.refs import FETCHED, STATEMENTS, RefView
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Commit
from delegation_audit.system.git.walks import commit_named
from delegation_audit.trust.formats.statement import Statement
from delegation_audit.trust.formats.submission import FOLDER

_MOST_PLANS, _MOST_TREES = 50, 20


class Unlanded:
    """Finds the tasks and statements behind commits that have no landing."""

    def __init__(self, context: Context, live: list[Place]) -> None:
        """`live` are the plans on disk."""
        self._context, self._repo, self._auditor, self._live = context, context.repo, context.auditor, live

    def submitting(self, commit: Commit) -> Judgement | None:
        """The judgement of the change that submits a commit's tasks: the commit itself, or HEAD's branch."""
        repo, parent = self._repo, next(iter(commit.parents), None)
        added = repo.path_changes(repo.tree(parent).id, commit.tree, [f":(top,literal){FOLDER}"])
        if any(change.is_added for change in added.values()):
            return judge(Merges(repo), self._auditor, sources_in_clone(self._context, None), None, parent, commit)
        fork, head = self._fork, repo.head
        is_on_branch = fork and head and repo.reaches([head.id], commit.id) and not repo.reaches([fork], commit.id)
        return self._branch if is_on_branch else None

    @cached_property
    def _fork(self) -> str | None:
        """Where HEAD's branch has left the default branch."""
        repo, default = self._repo, default_branch_seen_from(self._repo)
        target = repo.commit(default.tip) if default and default.tip else None
        return repo.merge_base(target.id, repo.head.id) if target and repo.head else None

    @cached_property
    def _branch(self) -> Judgement:
        sources, head = sources_in_clone(self._context, None), commit_named(self._repo, "HEAD")
        return judge(Merges(self._repo), self._auditor, sources, None, self._fork, head)

    def by_surface(
        self, commit: Commit, tips: list[str], paths: list[str], seen: Seen, may_guess: bool
    ) -> list[TaskLink]:
        """Ties each path to a task that a witness ran for this commit; else, as a guess, to the last task to start."""
        trees = [self._repo.tree(tip).id for tip in tips]
        index = PlanIndex(
            self._repo, self._auditor.policy, trees, EvidenceSources(RefView.of_clone(self._repo), lambda: self._live)
        )
        own = [(statement, by) for statement, by in seen if by and self._is_about(statement, commit)]
        committed_at = self._repo.objects.committed_at(commit.id)
        best: dict[str, tuple[tuple[bool, float], Replay, Contract, str]] = {}
        first = {result.contract.plan for statement, _ in seen for result in statement.results}
        for copies in islice(index.near(paths, first), _MOST_PLANS):
            replay = plans.replay_copies(self._auditor, copies)[0].replay
            started = _starts(replay, committed_at)
            for contract in reversed(replay.approved()):
                for task in contract.tasks.values():
                    rank = any(facts.witnesses_of(replay, task.id, own)), started.get(task.id, 0)
                    if not (any(rank) if may_guess else rank[0]):
                        continue
                    for path in replay.surface(task.surface).among(paths):
                        if path not in best or rank > best[path][0]:
                            best[path] = rank, replay, contract, task.id
        links: dict[tuple[str, str], TaskLink] = {}
        for path, ((witnessed, _), replay, contract, name) in sorted(best.items(), key=lambda item: item[0]):
            writers = [delegation for delegation in facts.delegations_of(replay, name) if delegation.writes]
            if (contract.id, name) not in links:
                links[contract.id, name] = link_to(
                    WITNESS if witnessed else SURFACE, replay, contract, name, [], writers, seen
                )
            links[contract.id, name].paths.append(path)
        return list(links.values())

    def _is_about(self, statement: Statement, commit: Commit) -> bool:
        """Whether a commit is part of the change that a statement of its own or a later tree was made for."""
        if statement.tree == commit.tree:
            return True
        base = statement.conditions.base_commit if statement.conditions else None
        return bool(base and self._repo.commit(base) and not self._repo.reaches([base], commit.id))

    @cached_property
    def _witnessed_trees(self) -> set[str]:
        refs = self._repo.refs(STATEMENTS.local, f"{FETCHED}*/witness/*")
        return {ref.rpartition("/")[2] for ref in refs}

    def statements_after(self, commit: Commit) -> Seen:
        """The statements about the trees from a commit to HEAD, the earliest first.

        A witness runs on a branch's tip.
        """
        repo, signers = self._repo, self._auditor.policy.keyring(roles.WITNESS)
        commits = [commit]
        if repo.head and self._witnessed_trees:
            commits += repo.commits([repo.head.id, f"^{commit.id}"], "--ancestry-path")
        trees = dict.fromkeys(later.tree for later in commits if later.tree in self._witnessed_trees)
        with_signers = []
        for tree in islice(trees, _MOST_TREES):
            for stored in statements.for_tree(RefView.of_clone(repo), tree, signers, self._auditor.verify):
                if stored.statement:
                    with_signers.append((stored.statement, stored.by))
        return with_signers


def _starts(replay: Replay, until: int) -> dict[str, float]:
    """When each task last started, up to a time."""
    starts = {}
    for ordinal in replay.ordinals("task_start"):
        event = replay.event(ordinal)
        task, time = event["task"], documents.parse_time(event["ts"])
        if time and time.timestamp() <= until:
            starts[task] = time.timestamp()
    return starts
