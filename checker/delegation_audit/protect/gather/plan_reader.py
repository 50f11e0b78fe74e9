"""The plans that one update draws on, each read from all its copies, with the ref's history since its approval."""

from contextlib import suppress

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.approval import Opening
from delegation_audit.journal.records.contract import plan_id
from delegation_audit.journal.records.files import Place, lookup
from delegation_audit.protect.gather import plans
from delegation_audit.protect.gather.history import SinceBases
from delegation_audit.protect.gather.plan_index import Copy, PlanIndex
from delegation_audit.protect.gather.plans import Replayed
from delegation_audit.protect.gather.sources import EvidenceSources
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.system.git.objects import Tree
from delegation_audit.system.git.repo import Repo
from delegation_audit.trust.evidence import Plan, Update
from delegation_audit.trust.formats.submission import Submission
from delegation_audit.trust.grant import bases_of, newest_approval
from delegation_audit.trust.people import is_within


class PlanReader:
    """Reads a plan when it is first asked for, so that an update costs nothing for the plans that it does not name."""

    def __init__(
        self, repo: Repo, auditor: Auditor, sources: EvidenceSources, update: Update, old: str | None, now: float
    ) -> None:
        """An update with no ref is of none that is protected."""
        self._repo = repo
        self._auditor = auditor
        self._update = update
        self._old = old
        self._default_tip = sources.default_tip
        self._hindsight = sources.hindsight
        self._now = now
        self._known: dict[tuple[str, str], tuple[Plan, list[Replayed]]] = {}  # by root and contract id
        trees = update.new_tree, update.old_tree, repo.tree(sources.default_tip).id
        self.index = PlanIndex(repo, auditor.policy, trees, sources)
        self.history = SinceBases(repo, old)
        self.broken: list[Replayed] = []  # of the plans that were asked for, those that cannot be replayed

    def named_by(self, submission: Submission) -> Plan | None:
        """The plan of a submission. None if the plan, or that contract of it, cannot be found at that root."""
        key = submission.root, submission.contract_id
        if key not in self._known:
            for copies in self.index.named(submission.plan):
                replayed = plans.replay_copies(self._auditor, copies)
                if plans.copy_with(replayed, *key):
                    self._read(replayed, submission.root)
                self._note_if_broken(replayed)
        if key in self._known and self._known[key][0].name == submission.plan:
            return self._known[key][0]
        return None

    def from_copies(self, copies: list[Copy]) -> list[Plan]:
        """The plan that some copies hold, once for each root at which it lies."""
        replayed = plans.replay_copies(self._auditor, copies)
        self._note_if_broken(replayed)
        read = (self._read(replayed, root) for root in dict.fromkeys(copy.place.root for copy in copies))
        return [plan for plan in read if plan]

    @property
    def read_so_far(self) -> list[Plan]:
        """Each plan that has been asked for."""
        return [plan for (_, contract_id), (plan, _) in self._known.items() if contract_id == plan.latest.id]

    def copies_of(self, plan: Plan) -> list[Replayed]:
        """The copies that a plan was read from."""
        return self._known[plan.root, plan.latest.id][1]

    def has_approved_root(self, place: Place) -> bool:
        """Whether a listed person has approved a plan where it now lies, for this repository.

        Release 0.3.0 let a tracked plan land before its approval, so for an update of the past a later one counts too.
        """
        if not self._update.ref or self._is_approved_in(place, place.root):
            return True
        others = [copy.place for copies in self.index.named(place.name) for copy in copies]
        others += self._hindsight.later_copies(place.name) if self._hindsight else ()
        return any(plan_id(other) == plan_id(place) and self._is_approved_in(other, place.root) for other in others)

    def _is_approved_in(self, copy: Place, root: str) -> bool:
        """Whether a copy has an approval of that root whose base this ref has, or for the past, this clone."""
        tips = [tip for tip in (self._old, self._default_tip) if tip]
        for approval, _, _ in self._auditor.replay(copy).signatures.revisions:
            bases = [opening.base for opening in approval.openings if self._repo.commit(opening.base)]
            if approval.root == root and any(self._hindsight or self._repo.reaches(tips, base) for base in bases):
                return True
        return False

    def _note_if_broken(self, copies: list[Replayed]) -> None:
        if any(plans.is_usable(copy.replay) for copy in copies):
            return
        if copies and not copies[0].replay.skipped:
            self.broken.append(copies[0])

    def _read(self, copies: list[Replayed], root: str) -> Plan | None:
        """Reads the plan at one root, with the copies and the history that its newest approval leads to."""
        later = self._later_copies(copies)
        plan = self._plan_of([*copies, *later], root)
        if plan is None:
            return None
        if self._update.ref:
            if earlier := self._copies_in_history(plan, copies):
                copies = sorted([*copies, *earlier], key=lambda copy: -copy.replay.lines)
                plan = self._plan_of([*copies, *later], root) or plan
            self._read_bases(plan)
        else:
            plan = plan._replace(approved=plans.approved_contract(copies, root))
        self._known |= {(root, contract_id): (plan, [*copies, *later]) for contract_id in plan.contracts}
        return plan

    def _later_copies(self, copies: list[Replayed]) -> list[Replayed]:
        """For an update of the past, the copies of the plan from after it.

        They come last, so that how far a task had come is what the copies of that time say.
        """
        if self._hindsight is None or not copies:
            return []
        known = copies[0].replay.place
        seen = {lookup(copy.replay.place.files, copy.replay.place.folder) for copy in copies}
        others = [
            Copy(place)
            for place in self._hindsight.later_copies(known.name)
            if lookup(place.files, place.folder) not in seen and plan_id(place) == plan_id(known)
        ]
        return plans.replay_copies(self._auditor, others)

    def _plan_of(self, copies: list[Replayed], root: str) -> Plan | None:
        """What some copies say of the plan at one root. For the past, later approvals are left out."""
        plan = plans.plan_of(copies, root, self._now)
        if plan is None:
            return None
        trees = (Tree(self._repo.objects, tree) for tree in (self._update.new_tree, self._update.old_tree))
        plan = plan._replace(is_tracked=any(Place(tree, plan.folder).has_records for tree in trees))
        if self._hindsight is None:
            return plan
        return plan._replace(approvals=list(filter(self._hindsight.was_there, plan.approvals)))

    def _opening(self, plan: Plan) -> Opening | None:
        """What the newest approval opens on this ref, if a listed person has signed it."""
        newest = newest_approval(plan.approvals, self._update.ref)
        return newest.approval.opening(self._update.ref) if newest and newest.by else None

    def _copies_in_history(self, plan: Plan, known: list[Replayed]) -> list[Replayed]:
        """The copies of a tracked plan that commits since its approval's base have, and the tip may lack."""
        opening = self._opening(plan)
        if opening is None:
            return []
        globs, own_id = self._auditor.policy.globs, plan_id(known[0].replay.place)
        places = self.history.approved_copies(opening.base, plan.name, self._default_tip)
        own = [Copy(place) for place in places if globs.matches(place.folder) and plan_id(place) == own_id]
        return plans.replay_copies(self._auditor, own)

    def _read_bases(self, plan: Plan) -> None:
        """Reads the ref's history since the newest approval, and since each sign-off whose work the update has."""
        if opening := self._opening(plan):
            self.history.read(opening.base)
            with suppress(CannotCheck):  # the earlier ones only show which tasks were reopened
                for base in bases_of(plan, self._update.ref):
                    self.history.read(base)
        for approval, by in plan.approvals:
            for bound in approval.changes:
                if by and is_within(bound, self._update):
                    self.history.read(bound.base, bound.paths)
