"""`trace`: under which plan and task a commit was made, by whom, on whose approval, and what checked it."""

import os
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from delegation_audit.actions.context import Context
from delegation_audit.actions.protect import plans
from delegation_audit.actions.protect.committers import signer_of
from delegation_audit.actions.protect.plan_index import PlanIndex
from delegation_audit.actions.protect.sources import EvidenceSources
from delegation_audit.actions.review import facts
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.state import Delegation
from delegation_audit.journal.records import documents, layout, limits
from delegation_audit.journal.records.contract import Contract
from delegation_audit.journal.records.files import is_inside, read
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.statement import Statement
from delegation_audit.journal.rules.digests import is_prompt, own_files
from delegation_audit.store import statements
from delegation_audit.store.delegation_index import DelegationIndex
from delegation_audit.store.plans.cache import Cache
from delegation_audit.store.policy import choice
from delegation_audit.store.refs import FETCHED, RefView
from delegation_audit.system.git.repo import Commit, Repo

MOST_COMMITS = 20
_MOST_PLANS, _MOST_TREES = 50, 20
TRAILER, WITNESS, SURFACE = "trailer", "witness", "surface"


class Delegate(NamedTuple):
    id: str
    via: str
    outcome: str
    prompt_digest: str | None
    prompt: str | None  # only if it is kept and matches the digest


class Link(NamedTuple):
    """A commit's tie to one task."""

    basis: str
    plan: str
    task: str
    title: str
    revision: int
    paths: list[str]
    delegates: list[Delegate]  # without a trailer, all of the task's that could write
    approver: facts.Approver | None
    gates: list[facts.Gate]
    witnesses: list[facts.Witness]


class Traced(NamedTuple):
    commit: str
    subject: str
    committer: str | None  # the listed committer who signed it
    links: list[Link]
    unrecorded: list[str]  # trailers with no record here
    untraced: list[str]  # paths


def commits_for(repo: Repo, wanted: str) -> tuple[list[Commit], str | None]:
    """The commit, or the latest that changed the path, with that path from the top. A file that exists comes first."""
    if not os.path.lexists(wanted) and (commit := repo.commit(wanted)):
        return [commit], None
    parent, name = os.path.split(os.path.abspath(wanted))
    path = os.path.relpath(os.path.join(os.path.realpath(parent), name), repo.top) if repo.has_work_tree else wanted
    commit_ids = []
    if repo.head and not is_inside(path, ".."):
        commit_ids = repo.text("rev-list", f"-{MOST_COMMITS}", "HEAD", "--", f":(literal){path}").split()
    if not commit_ids:
        raise CannotCheck(f"{wanted} is neither a commit here nor a path in the history of HEAD")
    commits = list(filter(None, map(repo.commit, commit_ids)))
    return commits, "" if path == "." else path


def trace(repo: Repo, wanted: str, given: Policy | None) -> tuple[list[Traced], str | None]:
    """Of a commit, or of the latest commits of a path. Also returns that path, from the top."""
    commits, path = commits_for(repo, wanted)
    tracer = Tracer(Context(repo, choice.of_repository(repo, given), Cache()))
    return [tracer.trace(commit, path) for commit in commits], path


class Tracer:
    def __init__(self, context: Context) -> None:
        self._repo = context.repo
        self._auditor = context.auditor
        self._live = context.plans_on_disk(tracked=True)

    def trace(self, commit: Commit, below: str | None) -> Traced:
        repo, protect = self._repo, self._auditor.policy.protect
        changes = repo.tree_changes(repo.tree(next(iter(commit.parents), None)).id, commit.tree)
        paths = sorted(
            path for path in changes if is_inside(path, below or "") and not self._auditor.policy.globs.enclosing(path)
        )
        tips = [commit.id]
        if repo.head:
            tips.append(repo.head.id)
        seen = self._statements_after(commit)
        delegations = DelegationIndex(RefView.of_clone(repo), self._auditor, tips, self._live)
        links, unrecorded = [], []
        for name in commit.delegations:
            records = delegations.find(name)
            for replay, delegation in records:
                if contract := replay.chain.by_id.get(delegation.contract_id):
                    links.append(_link(TRAILER, replay, contract, delegation.task, paths, [delegation], seen))
            if not records:
                unrecorded.append(name)
        links = links or self._by_surface(commit, tips, paths, seen)
        signer = signer_of(repo, commit.id, protect.committers, self._auditor.verify, None) if protect else None
        untraced = [path for path in paths if not any(path in link.paths for link in links)]
        return Traced(commit.id, commit.message.strip().partition("\n")[0], signer, links, unrecorded, untraced)

    def _by_surface(
        self, commit: Commit, tips: list[str], paths: list[str], seen: list[tuple[Statement, str | None]]
    ) -> list[Link]:
        """Each path goes to a task that a witness ran for this commit; else to the last that started before it."""
        trees = [self._repo.tree(tip).id for tip in tips]
        index = PlanIndex(
            self._repo, self._auditor.policy, trees, EvidenceSources(RefView.of_clone(self._repo), lambda: self._live)
        )
        own = [(statement, by) for statement, by in seen if by and self._is_about(statement, commit)]
        committed_at = int(self._repo.objects.header(commit.id, "committer")[0].split()[-2])
        best: dict[str, tuple[tuple[bool, float], Replay, Contract, str]] = {}
        first = {result.contract.plan for statement, _ in seen for result in statement.results}
        for copies in islice(index.near(paths, first), _MOST_PLANS):
            replay = plans.replay_copies(self._auditor, copies)[0].replay
            started = _starts(replay, committed_at)
            for contract in reversed(replay.approved()):
                for task in contract.tasks.values():
                    rank = any(facts.witnesses_of(replay, task.id, own)), started.get(task.id, 0)
                    if not any(rank):
                        continue
                    for path in replay.surface(task.surface).among(paths):
                        if path not in best or rank > best[path][0]:
                            best[path] = rank, replay, contract, task.id
        links: dict[tuple[str, str], Link] = {}
        for path, ((witnessed, _), replay, contract, name) in sorted(best.items(), key=lambda item: item[0]):
            writers = [delegation for delegation in facts.delegations_of(replay, name) if delegation.writes]
            if (contract.id, name) not in links:
                links[contract.id, name] = _link(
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
        refs = self._repo.refs(statements.WITNESS, f"{FETCHED}*/witness/*")
        return {ref.rpartition("/")[2] for ref in refs}

    def _statements_after(self, commit: Commit) -> list[tuple[Statement, str | None]]:
        """A witness runs on a branch's tip, so those of the trees from this commit to HEAD, the earliest first."""
        repo, signers = self._repo, self._auditor.policy.witnesses or ()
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


def _link(
    basis: str,
    replay: Replay,
    contract: Contract,
    task: str,
    paths: list[str],
    delegations: list[Delegation],
    seen: list[tuple[Statement, str | None]],
) -> Link:
    delegates = []
    for delegation in delegations:
        outcome = facts.outcome_of(replay, delegation)
        prompt = _prompt(replay, delegation)
        delegates.append(Delegate(delegation.id, delegation.via, outcome, delegation.prompt_digest, prompt))
    title = contract.tasks[task].title if task in contract.tasks else ""
    approver = facts.approver_of(replay, contract)
    witnesses = list(islice(facts.witnesses_of(replay, task, seen), 3))
    return Link(
        basis,
        replay.place.name,
        task,
        title,
        contract.revision,
        list(paths),
        delegates,
        approver,
        facts.gates_of(replay, task),
        witnesses,
    )


def _prompt(replay: Replay, delegation: Delegation) -> str | None:
    place = replay.place
    for name, file in own_files(place, delegation).items():
        if (
            name in layout.PROMPTS
            and is_prompt(place, file, delegation)
            and place.files.size(file.entry) <= limits.DOCUMENT
        ):
            return read(place.files, file.entry).decode(errors="replace")
    return None
