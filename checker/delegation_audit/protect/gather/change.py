"""Gathering all that is known of one update into a `Change`."""

from collections.abc import Collection, Sequence
from functools import cached_property

from delegation_audit.journal.records.changes import Changes, PathChange
from delegation_audit.journal.records.policy import Policy, Protect
from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.protect.gather import squashes
from delegation_audit.protect.gather.committers import CommitReader
from delegation_audit.protect.gather.history import read_submission
from delegation_audit.protect.gather.new_commits import among_other_refs, describe_commits
from delegation_audit.protect.gather.paths import kinds_of
from delegation_audit.protect.gather.plan_reader import PlanReader
from delegation_audit.protect.gather.sources import EvidenceSources
from delegation_audit.protect.gather.squashes import Unsquashed
from delegation_audit.protect.landings.chain import chain_name, squashed_before
from delegation_audit.protect.records import signed_changes, statements
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.policy.timeline import policy_at
from delegation_audit.store.refs import LANDINGS
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Commit
from delegation_audit.system.git.walks import new_commits
from delegation_audit.trust.decide import paths_lacking_account
from delegation_audit.trust.evidence import (
    Change,
    NewCommits,
    PathKinds,
    People,
    Submitted,
    Update,
    VoidChange,
    Witnessed,
)
from delegation_audit.trust.require import is_among_submissions

_OF_FORMAT_1 = "is of format 1, which accounts for nothing new: its signer upgrades delegation-audit, and signs again"


class ChangeReader:
    """Reads one update of a ref from `old` to `new`. `ref` is None where no protected ref is concerned."""

    def __init__(
        self,
        merges: Merges,
        auditor: Auditor,
        sources: EvidenceSources,
        ref: str | None,
        old: str | None,
        new: Commit,
        now: float,
    ) -> None:
        self._merges, self._auditor, self._sources = merges, auditor, sources
        self._ref, self._old, self._new, self._now = ref, old, new, now
        self._repo = repo = merges.repo
        self._policy = auditor.policy
        self._protect = auditor.policy.protect or Protect(())
        old_tree = repo.tree(old).id or repo.empty_tree
        self._update = Update(ref or "", old_tree, new.tree, repo.path_changes(old_tree, new.tree))
        self._signers = CommitReader(merges, old, self._protect, auditor.verify, now, self._squashed_before)
        self.plans = PlanReader(repo, auditor, sources, self._update, old, now)
        self.stored: list[statements.StoredStatement] = []
        if self._policy.witnesses is not None:
            self.stored = statements.for_tree(
                sources.refs, new.tree, self._policy.keyring(WITNESS), auditor.verify, now
            )

    def read(self) -> tuple[Change, tuple[str, ...]]:
        """The change, and the tips of the signed branches that it is a squash or a rebase of."""
        submitted, malformed = self._submissions()
        people = self._people()
        change = Change(
            update=self._update,
            kinds=self._kinds_with(people),
            submitted=submitted,
            malformed=malformed,
            people=people,
            history=self.plans.history.since,
            is_protected=self._ref is not None,
            is_past=self._sources.hindsight is not None,
            statements=self._witnessed(),
            policies=self._policies() if self._ref and self._kinds.policy else None,
        )
        unsquashed = self._behind_squashes(change)
        if unsquashed:
            people = people._replace(commits=unsquashed.people.commits, unchanged=unsquashed.people.unchanged)
            change = change._replace(people=people, kinds=self._kinds_with(people))
        if self._ref:
            change = change._replace(commits=self._new_commits(unsquashed))
        return change, tuple(unsquashed.tips.values()) if unsquashed else ()

    def _submissions(self) -> tuple[list[Submitted], dict[str, str]]:
        """The submissions that the update adds, and why each other file that it adds among them is none."""
        submitted, malformed = [], {}
        for path, sides in self._update.changes.items():
            if is_among_submissions(path) and sides.is_added:
                try:
                    parsed = read_submission(self._repo, path, sides)
                except ValueError as error:
                    malformed[path] = f"is no submission: {error}"
                else:
                    submitted.append(Submitted(path, parsed, self.plans.named_by(parsed)))
        return submitted, malformed

    def _people(self) -> People:
        """What people have signed: commits of the update, and signed changes that it makes."""
        people = self._signers.people(self._update, self._commits) if self._protect.lists_committers else People()
        if self._ref is None:
            return people
        refs, verify = self._sources.refs, self._auditor.verify
        signed, void = signed_changes.within(refs, self._update, self._policy, verify, self._now)
        if self._sources.hindsight is None:
            void += [VoidChange(one.signed, _OF_FORMAT_1) for one in signed if one.signed.version == 1]
        for approval in signed:
            bound = approval.signed.change
            self.plans.history.read(bound.base, [*bound.paths, *approval.signed.earlier_tests])
        return people._replace(approvals=signed, void_changes=void)

    def _witnessed(self) -> list[Witnessed] | None:
        """The statements about the new tree that a listed witness signed or the caller vouches for."""
        if self._policy.witnesses is None and self._sources.vouched is None:
            return None
        signed = [Witnessed(stored.statement, stored.by) for stored in self.stored if stored.statement and stored.by]
        return signed + [Witnessed(statement, None) for statement in self._sources.vouched or ()]

    def _policies(self) -> tuple[Policy, Policy]:
        return policy_at(self._repo, self._old), policy_at(self._repo, self._new.id)

    # The commits

    @cached_property
    def _commits(self) -> list[Commit]:
        return new_commits(self._repo, [self._new.id], [self._old] if self._old else [])

    def _new_commits(self, unsquashed: Unsquashed | None) -> NewCommits:
        repo, signers, commits = self._repo, self._signers, self._commits
        repeated = squashes.repeated_paths(self._merges, signers, commits, unsquashed) if unsquashed else {}
        new = describe_commits(repo, signers, self.plans, self._update, commits, repeated, self._kinds_in_commits)
        return among_other_refs(new, repo, self._sources, self._update, is_new=self._old is None)

    def _behind_squashes(self, change: Change) -> Unsquashed | None:
        """The update's commits with the signed branch behind each squash, or None where that is not looked for.

        The search goes through every branch, so it is made only for paths that nothing else could account for.
        """
        hindsight, old = self._sources.hindsight, self._old
        has_branches = hindsight is None or hindsight.branches is None or bool(hindsight.branches)
        if old is None or not self._protect.lists_committers or not has_branches:
            return None
        wanted = paths_lacking_account(change, self._policy, self._now)
        if not wanted:
            return None
        branches = self._branches(old)
        return squashes.with_branches(self._merges, self._signers, self._update, old, self._commits, wanted, branches)

    def _branches(self, old: str) -> Sequence[str]:
        """The tips of the branches that the update may be a squash of."""
        hindsight = self._sources.hindsight
        if hindsight is None:
            arriving = [tip for ref, tip in self._sources.refs.arriving.items() if ref.startswith("refs/heads/")]
            return [*arriving, *squashes.unmerged_branches(self._repo, old)]
        if hindsight.branches is None:
            return squashes.unmerged_branches(self._repo, old, self._new.id)
        return hindsight.branches

    def _squashed_before(self, commits: Collection[str]) -> dict[str, set[str]]:
        """For each of some commits that has landed in a squash, the tips of the branches that had it."""
        if self._ref is None or self._old is None:
            return {}
        if hindsight := self._sources.hindsight:
            chain_tips = {hindsight.chain_tip} if hindsight.chain_tip else set()
        else:
            chain_tips = {tip for _, tip in self._sources.refs.tips(LANDINGS, chain_name(self._ref))}
        branches: dict[str, set[str]] = {}
        for tip in chain_tips:
            branches |= squashed_before(self._repo, self._ref, tip, self._old, commits)
        return branches

    # The kinds of paths

    @cached_property
    def _kinds(self) -> PathKinds:
        return self._kinds_of(self._update.changes)

    def _kinds_with(self, people: People) -> PathKinds:
        """The kinds of the changed paths, and of those that a signed commit changes and a later one puts back."""
        if not people.unchanged:
            return self._kinds
        put_back = {path: PathChange(entry, entry) for path, entry in people.unchanged.items()}
        return self._kinds_of({**self._update.changes, **put_back})

    def _kinds_in_commits(self, changes: Changes) -> PathKinds:
        """The kinds of what commits change. Most change no more than the update does, whose own kinds then serve."""
        own = self._update.changes
        if all(path in own and sides.new_mode == own[path].new_mode for path, sides in changes.items()):
            return self._kinds
        return self._kinds_of(changes)

    def _kinds_of(self, changes: Changes) -> PathKinds:
        old, new = self._repo.tree(self._old), self._repo.tree(self._new)
        kinds = kinds_of(self._policy, old, new, changes, self.plans.has_approved_root)
        return kinds if self._ref else kinds._replace(control=())
