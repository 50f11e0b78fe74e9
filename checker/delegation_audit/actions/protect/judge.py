"""One update of a ref: gathering its evidence, and putting that to `trust`.

The server, the push hook, `check --ref`, the summary, `submit`, the witness and `verify` all come through here.
"""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from delegation_audit.actions.protect import plans, squashes
from delegation_audit.actions.protect.committers import CommitReader
from delegation_audit.actions.protect.grants import Grants
from delegation_audit.actions.protect.new_commits import among_other_refs, describe_commits
from delegation_audit.actions.protect.paths import kinds_of
from delegation_audit.actions.protect.plan_index import Copy, touches
from delegation_audit.actions.protect.sources import EvidenceSources
from delegation_audit.actions.protect.submissions import read_submission
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.engine.grading import grade
from delegation_audit.journal.model.finding import WARNING, Finding
from delegation_audit.journal.records.changes import Changes, PathChange
from delegation_audit.journal.records.policy import Protect
from delegation_audit.journal.rules.protection import WITNESS_MISSING
from delegation_audit.store import signed_changes, statements
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.landings.chain import chain_name
from delegation_audit.store.landings.squashed import squashed_before
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.refs import CHANGES, LANDINGS, PLANS, STATEMENTS
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Commit
from delegation_audit.system.git.walks import new_commits
from delegation_audit.trust import propose, refusal
from delegation_audit.trust.basis import Basis, basis_of
from delegation_audit.trust.decide import Account, TaskStanding, decide, with_commits
from delegation_audit.trust.evidence import PathKinds, People, Update, Witnessed
from delegation_audit.trust.grant import Gap
from delegation_audit.trust.require import Change, Submitted, Way, is_among_submissions, require

_EXPLAINED = 20  # past so many plans, one whose approvals have all expired is not opened just to say so


class Judge:
    def __init__(
        self, merges: Merges, auditor: Auditor, sources: EvidenceSources, ref: str | None, old: str | None, new: Commit
    ) -> None:
        """`ref` is None where no protected ref is concerned. Then nothing is spent, and no approval is bound."""
        self.repo = repo = merges.repo
        self.auditor = auditor
        self.policy = auditor.policy
        self.ref, self.old, self.new = ref, old, new
        self._merges = merges
        self._sources = sources
        self.now = sources.hindsight.time if sources.hindsight else time.time()
        self._protect = self.policy.protect or Protect(())
        old_tree = repo.tree(old).id or repo.empty_tree
        self.update = Update(ref or "", old_tree, new.tree, repo.path_changes(old_tree, new.tree))
        self.grants = Grants(repo, auditor, sources, self.update, old, self.now)
        self._reader = CommitReader(merges, old, self._protect, auditor.verify, self.now, self._squashed_before)
        self._squashed: Collection[str] = ()  # the tips of the signed branches that `account` has drawn on

    # The verdict

    @cached_property
    def account(self) -> Account:
        """The verdict on the update. A plan that no submission names is never opened for it."""
        change = self._change()
        account, repeated = self.decide(change), {}
        wanted = self.update.changes.keys() & account.unaccounted
        if wanted and self.old and self._protect.lists_committers:
            unsquashed = squashes.with_branches(
                self._merges, self._reader, self.update, self.old, self._commits, wanted, self._branches(self.old)
            )
            people = change.people._replace(commits=unsquashed.people.commits, unchanged=unsquashed.people.unchanged)
            account = self.decide(change._replace(people=people, kinds=self._kinds_with(people)))
            self._squashed = unsquashed.tips.values()
            repeated = squashes.repeated_paths(self._merges, self._reader, self._commits, unsquashed)
        if self.ref is None:
            return account
        new = describe_commits(
            self.repo, self._reader, self.grants, self.update, self._commits, repeated, self._kinds_for
        )
        new = among_other_refs(new, self.repo, self._sources, self.update, is_new=self.old is None)
        return with_commits(account, new, self.policy)

    def decide(self, change: Change) -> Account:
        return decide(require(change, self.policy, self.now), self.witnessed, self.policy)

    def findings(self, since: str = "") -> list[Finding]:
        findings = list(refusal.findings(self.explained, self.policy, since))
        if self.policy.witnesses is not None:
            findings += [statements.invalid(self.new.tree, stored, WARNING) for stored in self.stored if stored.problem]
        return findings

    def outcome(self) -> Outcome:
        """The findings, graded. A rollout's `enforce = false` is no reason to land or run what would be refused."""
        outcome = Outcome(self.policy._replace(enforce=True))
        outcome.add(self.findings(), self.new.id)
        return outcome

    @property
    def only_lacks_witness(self) -> bool:
        """Whether the update lacks a statement, no check of it has failed, and nothing else would stop it."""
        findings = list(refusal.findings(self.account, self.policy))
        others = [finding for finding in findings if finding.rule != WITNESS_MISSING.name]
        return len(others) < len(findings) and not self.account.failures and not grade(others, self.policy).errors

    @cached_property
    def explained(self) -> Account:
        """The same account, which also has the nearest task of any plan for each path that needs one."""
        account = self.account
        nearest = dict(account.nearest)
        with suppress(CannotCheck):  # another plan's trouble changes no verdict
            for standing in self.unsubmitted(self.lacking_task(account)):
                gap = Gap.NOT_SUBMITTED if standing.gap < Gap.NOT_SUBMITTED else standing.gap
                delivery = standing.delivery
                gaps = dict.fromkeys(delivery.paths + delivery.shared, gap)
                gaps |= dict.fromkeys(delivery.not_allowed, max(gap, Gap.NOT_ALLOWED))
                for path in gaps.keys() & account.unaccounted:
                    if path not in nearest or gaps[path] < nearest[path].gap:
                        nearest[path] = TaskStanding(delivery, gaps[path])
        unexplained = [path for path in self.lacking_task(account) if path not in nearest]
        for grant in self.grants.opened:
            for standing in propose.only_in_latest(grant, self.policy, unexplained):
                nearest |= dict.fromkeys(standing.delivery.paths, standing)
        return account._replace(nearest=nearest)

    @property
    def relied_on(self) -> list[Checkpoint]:
        """The checkpoints of the plans whose tasks account for a path."""
        account = self.account
        checkpoints: set[Checkpoint] = set()
        for path, way in account.ways.items():
            if way is Way.TASK:
                copies = self.grants.copies_of(account.nearest[path].delivery)
                checkpoints.update(copy.checkpoint for copy in copies if copy.checkpoint)
        return list(checkpoints)

    @property
    def basis(self) -> Basis:
        return basis_of(self.account, self.witnessed, self.policy)

    # What a landing keeps

    @property
    def squashed(self) -> tuple[str, ...]:
        """The tips of the signed branches that the update is a squash or a rebase of."""
        return tuple(self._squashed) if self.account else ()

    @property
    def records(self) -> dict[str, str]:
        """The commit of each checkpoint, statement and signed change that was read, by the name of its ref."""
        change, refs = self.account.requirement.change, self._sources.refs
        tips = [(STATEMENTS.local + self.new.tree, tip) for tip in statements.tips_for(refs, self.new.tree)]
        for approval in change.people.approvals:
            name = approval.signed.name
            tips += [(CHANGES.local + name, tip) for _, tip in refs.tips(CHANGES, name)]
        for granted in filter(None, (submitted.grant for submitted in change.submitted)):
            for _, checkpoint in self.grants.copies_behind(granted):
                if checkpoint:
                    tips.append((PLANS.local + checkpoint.tail, checkpoint.commit))
        furthest: dict[str, str] = {}
        for ref, tip in tips:
            if ref not in furthest or self.repo.reaches([tip], furthest[ref]):
                furthest[ref] = tip
        return furthest

    # Tasks that no submission names

    @staticmethod
    def lacking_task(account: Account) -> list[str]:
        """The paths that need a task, and for which no submitted one comes as far as a witness."""
        ready = {path for path, standing in account.nearest.items() if standing.gap < Gap.NOT_SUBMITTED}
        return sorted(set(account.requirement.for_tasks).intersection(account.unaccounted) - ready)

    def unsubmitted(
        self, paths: Sequence[str], first: Collection[str] = (), enough: Gap | None = Gap.UNWITNESSED
    ) -> Iterator[TaskStanding]:
        """The tasks that have some of these paths, newest plan first, until each path has one that is near `enough`."""
        change, left = self.account.requirement.change, sorted(paths)
        named = {(delivery.grant.plan.root, delivery.name) for delivery in self.account.requirement.deliveries}
        if not left:
            return
        for number, copies in enumerate(self.grants.index.near(left, first)):
            if number >= _EXPLAINED and not plans.may_be_current(copies, self.policy, self.now):
                continue
            if not any(touches(copy, left) for copy in copies):
                continue
            for standing in self.standings_in(copies, change):
                delivery = standing.delivery
                if (delivery.grant.plan.root, delivery.name) in named or not delivery.paths + delivery.not_allowed:
                    continue
                yield standing
                if enough is not None and standing.gap <= enough:
                    covered = {*delivery.paths, *delivery.shared}
                    left = [path for path in left if path not in covered]
            if not left:
                return

    def standings_in(self, copies: list[Copy], change: Change) -> list[TaskStanding]:
        """How each task of a plan would stand, if it were submitted."""
        proposed: list[Submitted] = []
        for grant in self.grants.for_copies(copies):
            proposed += propose.every_task(grant)
        return self.decide(change._replace(submitted=proposed)).standings

    # The evidence

    @cached_property
    def kinds(self) -> PathKinds:
        return self._kinds_of(self.update.changes)

    def _kinds_with(self, people: People) -> PathKinds:
        """Also of the paths that a signed commit changes and a later one puts back, since those need an account too."""
        if not people.unchanged:
            return self.kinds
        put_back = {path: PathChange(entry, entry) for path, entry in people.unchanged.items()}
        return self._kinds_of({**self.update.changes, **put_back})

    def _kinds_for(self, changes: Changes) -> PathKinds:
        """The kinds of what commits change. Most change no more than the update does, whose own kinds then serve."""
        own = self.update.changes
        if all(path in own and sides.new_mode == own[path].new_mode for path, sides in changes.items()):
            return self.kinds
        return self._kinds_of(changes)

    def _kinds_of(self, changes: Changes) -> PathKinds:
        old, new = self.repo.tree(self.old), self.repo.tree(self.new)
        kinds = kinds_of(self.policy, old, new, changes, self.grants.has_approved_root)
        return kinds if self.ref else kinds._replace(judges=())

    @cached_property
    def stored(self) -> list[statements.Stored]:
        witnesses = self.policy.witnesses or ()
        return statements.for_tree(self._sources.refs, self.new.tree, witnesses, self.auditor.verify, self.now)

    @cached_property
    def witnessed(self) -> list[Witnessed] | None:
        """None where no witness is asked for."""
        if self.policy.witnesses is None and self._sources.vouched is None:
            return None
        signed = [Witnessed(stored.statement, stored.by) for stored in self.stored if stored.statement and stored.by]
        return signed + [Witnessed(statement, None) for statement in self._sources.vouched or ()]

    def is_by_committer(self, commit: Commit) -> bool:
        return self._reader.is_by_committer(commit.id)

    @cached_property
    def _commits(self) -> list[Commit]:
        return new_commits(self.repo, [self.new.id], [self.old] if self.old else [])

    def _branches(self, old: str) -> Sequence[str]:
        """Those that the update may be a squash of."""
        hindsight = self._sources.hindsight
        if hindsight is None:
            arriving = [tip for ref, tip in self._sources.refs.arriving.items() if ref.startswith("refs/heads/")]
            return [*arriving, *squashes.unmerged_branches(self.repo, old)]
        if hindsight.branches is None:
            return squashes.unmerged_branches(self.repo, old, self.new.id)
        return hindsight.branches

    def _squashed_before(self, commits: Collection[str]) -> dict[str, set[str]]:
        if self.ref is None or self.old is None:
            return {}
        if hindsight := self._sources.hindsight:
            chain_tips = {hindsight.chain_tip} if hindsight.chain_tip else set()
        else:
            chain_tips = {tip for _, tip in self._sources.refs.tips(LANDINGS, chain_name(self.ref))}
        branches: dict[str, set[str]] = {}
        for tip in chain_tips:
            branches |= squashed_before(self.repo, self.ref, tip, self.old, commits)
        return branches

    def _change(self) -> Change:
        update = self.update
        submitted = []
        malformed = {}
        for path, sides in update.changes.items():
            if is_among_submissions(path) and sides.is_added:
                try:
                    parsed = read_submission(self.repo, path, sides)
                except ValueError as error:
                    malformed[path] = f"is no submission: {error}"
                else:
                    submitted.append(Submitted(path, parsed, self.grants.for_submission(parsed)))
        people = self._reader.people(update, self._commits) if self._protect.lists_committers else People()
        if self.ref:
            signed, void = signed_changes.within(self._sources.refs, update, self.policy, self.auditor.verify, self.now)
            for approval in signed:
                self.grants.history.read(approval.signed.change.base, approval.signed.change.paths)
            people = people._replace(approvals=signed, void_changes=void)
        kinds = self._kinds_with(people)
        history, is_past = self.grants.history.since, self._sources.hindsight is not None
        return Change(update, kinds, submitted, malformed, people, history, self.ref is not None, is_past)
