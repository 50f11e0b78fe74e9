"""What may land, kept as a ledger that each step updates. It shares no code with the product.

The product keeps no such ledger: it derives everything again from signatures and history.
"""

from dataclasses import dataclass, field

DAY, APPROVAL_DAYS = 86400, 30
POLICY, JUDGE, OPEN, SHARED = ".delegation-audit.toml", ".github/ci.yml", "NOTES", "deps.lock"
REVIEWED, COMMITTER = "api/b", "dev"  # once the policy has a review, that path takes two people


@dataclass
class Revision:
    surfaces: dict  # by task, a list of files and folders
    allowed: list


@dataclass
class Licence:
    revision: Revision
    open: set
    signer: str
    at: float
    tests_may_change: bool
    spent: set
    withdraws: bool


@dataclass
class Signature:
    """On a change, or on the work of a task that is signed off."""

    ref: str
    edits: dict
    signer: str
    at: float
    fresh: bool = True
    submission: int | None = None  # the number of the one that its signer was shown
    despite_checks: bool = False


@dataclass
class Attempt:
    ref: str
    edits: dict  # by path, its old and new content; None is no file
    tasks: list = field(default_factory=list)  # each (plan, task) that its submission names
    signed: set = field(default_factory=set)  # the paths, and "submission", that only a person's commits change
    put_back: set = field(default_factory=set)  # changed by a person's commit, and put back by an unsigned one
    runs: dict | None = None  # by task: whether its check passes on the new tree, with the earlier tests, on the base
    is_squashed: bool = False  # so its own commits do not join the ref
    tests_before: set = field(default_factory=set)  # the tests that the ref has
    number: int = 0  # it names its submission

    @property
    def submission(self):
        return self.number if self.tasks else None


def inside(path, entries):
    return any(path == entry or (entry.endswith("/") and path.startswith(entry)) for entry in entries)


class Reference:
    def __init__(self, refs, approvers):
        self.now, self.listed = 0.0, set(approvers)
        self.licences, self.landed = {}, {ref: set() for ref in refs}
        self.complete, self.changes, self.signoffs = set(), [], {}
        self.reviewed = set()

    def approve(self, plan, revision, ref, signer, *, reopen=(), tests_may_change=False, withdraw=False):
        spent = {task for own, task in self.landed[ref] if own == plan} - set(reopen)
        tasks = set() if withdraw else set(revision.surfaces) - spent
        self.licences[plan, ref] = Licence(revision, tasks, signer, self.now, tests_may_change, spent, withdraw)

    def land(self, attempt):
        for plan, task in attempt.tasks:
            self.landed[attempt.ref].add((plan, task))
            if licence := self.licences.get((plan, attempt.ref)):
                licence.spent.add(task)
        for signature in [*self.changes, *(each for own in self.signoffs.values() for each in own)]:
            if signature.ref == attempt.ref and signature.edits.keys() & (attempt.edits.keys() | attempt.put_back):
                signature.fresh = False

    def is_current(self, signed):
        return signed.signer in self.listed and self.now - signed.at <= APPROVAL_DAYS * DAY

    def holds(self, signature, attempt):
        same = signature.ref == attempt.ref and signature.edits.items() <= attempt.edits.items()
        if signature.despite_checks:
            same &= (signature.edits, signature.submission) == (attempt.edits, attempt.submission)
        same &= signature.submission in (None, attempt.submission)
        return same and signature.fresh and signature.signer in self.listed

    def signed_changes(self, attempt):
        return [each for each in self.changes if self.holds(each, attempt) and self.is_current(each)]

    def unreviewed(self, attempt):
        def people(path):
            approvers = {each.signer for each in self.signed_changes(attempt) if path in each.edits}
            return approvers | ({COMMITTER} if path in attempt.signed else set())

        return {path for path in self.reviewed & attempt.edits.keys() if len(people(path)) < 2}

    def in_question(self, attempt):
        """What an approver is asked about an attempt that has no task and no signed commit."""
        approved = {path for each in self.signed_changes(attempt) for path in each.edits}
        return attempt.edits.keys() - approved - {OPEN, POLICY} | self.unreviewed(attempt)

    def lands(self, attempt):
        commits_hold = attempt.is_squashed or attempt.put_back <= self.may_come_and_go(attempt)
        return self.ends_hold(attempt) and commits_hold and not self.unreviewed(attempt)

    def may_come_and_go(self, attempt):
        """What an unsigned commit may change, though the update does not."""
        paths, allowed = (attempt.edits.keys() | attempt.put_back) - {POLICY, JUDGE}, {OPEN}
        for plan, task in attempt.tasks:
            licence = self.licences.get((plan, attempt.ref))
            if not licence or licence.signer not in self.listed or licence.withdraws:
                continue
            if task in licence.revision.surfaces and (task in licence.spent or self.is_current(licence)):
                allowed |= self.paths_of(task, licence, paths)
        return allowed - self.reviewed

    def is_complete(self, plan, licence):
        return all(task in licence.spent or (plan, task) in self.complete for task in licence.revision.surfaces)

    def ends_hold(self, attempt):
        paths = attempt.edits.keys() | attempt.put_back
        signed_changes = self.signed_changes(attempt)
        approved = {path for each in signed_changes for path in each.edits} - {POLICY}
        ready, spent = {}, set()
        for plan, task in attempt.tasks:
            licence = self.licences.get((plan, attempt.ref))
            if licence and licence.signer in self.listed and task in licence.spent:
                spent.add((plan, task))
            elif licence and self.is_current(licence) and task in licence.open and (plan, task) in self.complete:
                ready[plan, task] = self.work_of(plan, task, licence, attempt, paths - {POLICY, JUDGE})
        ready = {key: own for key, own in ready.items() if own is not None}
        may_change = [own for key, own in ready.items() if self.licences[key[0], attempt.ref].tests_may_change]
        tests = {path for path in attempt.edits if path.startswith("tests/")}
        tests = tests.difference(approved, attempt.signed, *may_change)
        if not attempt.tests_before & tests and not any(self.tests_kept(attempt, tests)):
            tests = set()
        self.puts_back = bool(tests)
        was_shown = any(each.submission for each in signed_changes)
        idle = {
            (plan, task)
            for plan, task in ready
            if task == "T-bare" and (was_shown or self.is_complete(plan, self.licences[plan, attempt.ref]))
        }
        passing = {key: own for key, own in ready.items() if self.passes(key[1], attempt, tests)}
        accounted = approved.union({OPEN}, *passing.values())
        if set(attempt.tasks) <= passing.keys() | spent | idle or any(each.despite_checks for each in signed_changes):
            accounted.add("submission")
        needed = {*attempt.edits, "submission"}
        if attempt.signed - accounted:
            needed |= attempt.put_back
        return needed <= accounted | attempt.signed

    def tests_kept(self, attempt, put_back):
        """The tests that a second run would have, besides those that it puts back."""
        edited = {path: new for path, (_, new) in attempt.edits.items() if path.startswith("tests/")}
        return [path for path in {*attempt.tests_before, *edited} - put_back if edited.get(path, "kept")]

    def paths_of(self, task, licence, paths):
        allowed = {path for path in paths if inside(path, licence.revision.allowed)}
        own = {path for path in allowed if inside(path, licence.revision.surfaces[task])}
        return own | ({SHARED} & allowed if own else set())

    def work_of(self, plan, task, licence, attempt, paths):
        """What a task accounts for if its check passes. None if it waits for a sign-off."""
        if task != "T-docs":
            return self.paths_of(task, licence, paths)
        own = self.paths_of(task, licence, paths) - {SHARED}
        seen = [each for each in self.signoffs.get(plan, ()) if self.holds(each, attempt) and self.is_current(each)]
        return own if any(own & attempt.edits.keys() <= each.edits.keys() for each in seen) else None

    def passes(self, task, attempt, tests):
        if task in ("T-docs", "T-bare"):  # one is signed off, and the other has no check
            return task == "T-docs"
        new, earlier, _ = (attempt.runs or {}).get(task, (False, False, False))
        return new and (not tests or earlier)
