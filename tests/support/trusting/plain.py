"""A world of plain data, in which `trust` is the judge. No process is started."""

import base64
import hashlib
import itertools
import random
import time
from collections import Counter
from typing import NamedTuple

from delegation_audit.journal.records.approval import Approval
from delegation_audit.journal.records.changes import BoundChange, PathChange
from delegation_audit.journal.records.contract import Contract, Task
from delegation_audit.journal.records.policy import Policy, Protect, ReviewRule
from delegation_audit.trust import refusal
from delegation_audit.trust.decide import decide
from delegation_audit.trust.earlier_tests.choice import earlier_files
from delegation_audit.trust.earlier_tests.reach import Trees
from delegation_audit.trust.evidence import (
    ApprovalFile,
    Carried,
    Change,
    ChangeApproval,
    CommitChange,
    NewCommit,
    NewCommits,
    PathKinds,
    People,
    Plan,
    Progress,
    SinceBase,
    Submitted,
    Update,
    Witnessed,
)
from delegation_audit.trust.formats.signed_change import SignedChange
from delegation_audit.trust.formats.statement import Conditions, PutBack, Run, Statement
from delegation_audit.trust.formats.submission import FOLDER, Submission, TaskKey
from delegation_audit.trust.grant import open_on
from delegation_audit.trust.questions import questions_of, waits_for_a_person, yes_to
from delegation_audit.trust.require import TO_RUN, require
from trusting.reference import APPROVAL_DAYS, JUDGE, OPEN, POLICY, REVIEWED, SHARED
from trusting.story import APPROVERS, FIRST_TREE, MAIN, RELEASE

START = 1_800_000_000
ABSENT = f"000000 {'0' * 40}"  # the entry of a path that a tree lacks
RULES = Policy(
    shared_paths=(SHARED,),
    approvers=(),
    witnesses=(),
    protect=Protect((MAIN, RELEASE), (), (OPEN, JUDGE, POLICY), APPROVAL_DAYS),
)


def digest(*parts):
    return hashlib.sha1(repr(parts).encode()).hexdigest()


def entry(content):
    return f"100644 {digest(content)}" if content is not None else ABSENT


def changes_of(edits):
    return {path: PathChange(entry(old), entry(new)) for path, (old, new) in edits.items()}


def stamp(seconds):
    return time.strftime("%Y%m%d%H%M%SZ", time.gmtime(seconds))


def signer_lines(names):
    keys = {name: b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + hashlib.sha256(name.encode()).digest() for name in sorted(names)}
    return tuple(f"{name} ssh-ed25519 {base64.b64encode(key).decode()}" for name, key in keys.items())


def run_of(passes):
    return Run("passed", 0, "0" * 64) if passes else Run("failed", 1, "0" * 64)


class Landing(NamedTuple):
    id: str
    touched: set
    tasks: list


class PlainWorld:
    def __init__(self, seed):
        self.chance, self.now, self.listed = random.Random(seed), START, set(APPROVERS)
        self.lines = {ref: [Landing(digest("start"), set(), [])] for ref in (MAIN, RELEASE)}
        self.trees = {ref: dict(FIRST_TREE) for ref in self.lines}
        self.contracts, self.approvals, self.complete, self.changes = {}, {}, set(), []
        self.numbers, self.gaps, self.rules = itertools.count(), Counter(), Counter()
        self.policy, self.last = RULES, None  # the last is the change that was tried

    def amend(self, plan, revision):
        def task(name, surface):
            criteria, checks = ((), ()) if name == "T-bare" else ((f"AC-{name}",), (f"run {name}",))
            return Task(name, "", tuple(surface), criteria, False, checks)

        tasks = {name: task(name, surface) for name, surface in revision.surfaces.items()}
        own = self.contracts.setdefault(plan, [])
        own.append(Contract(digest(plan, len(own)), len(own) + 1, 7, tasks, {}, {}, False, ["run"], revision.allowed))

    def finish(self, plan, task):
        self.complete.add((plan, task))

    def add_review(self):
        protect = RULES.protect._replace(reviews=(ReviewRule((REVIEWED,), people=2),))
        self.policy = RULES._replace(protect=protect, approvers=signer_lines(self.listed))

    def list_approvers(self, names, reviewer=None):
        self.listed, self.policy = set(names), self.policy._replace(approvers=signer_lines(names))
        self.lines[MAIN].append(Landing(digest(next(self.numbers)), {POLICY}, []))

    def wait(self, seconds):
        self.now += seconds

    def signed_at(self):
        """People's clocks differ, so the times of signing are not in order."""
        return stamp(self.now + self.chance.choice([0, 0, -1800, 1800]))

    def approve(self, plan, ref, signer, *, reopen=(), tests_may_change=False, withdraw=False):
        contract, line = self.contracts[plan][-1], self.lines[ref]
        opening = open_on(self.plan(plan), contract, ref, line[-1].id, self.since(line).landed, (), reopen)
        approval = Approval(plan, "", contract.id, self.signed_at(), openings=(opening,))
        approval = approval._replace(tests_may_change=tests_may_change, withdraws=withdraw)
        self.approvals.setdefault(plan, []).append((approval, signer))

    def bound(self, ref, edits):
        return BoundChange(ref, self.lines[ref][-1].id, changes_of(edits))

    def sign_off(self, plan, ref, edits, signer):
        approval = Approval(plan, "", self.contracts[plan][-1].id, self.signed_at(), (1, "line"))
        self.approvals[plan].append((approval._replace(changes=(self.bound(ref, edits),)), signer))

    def approve_change(self, ref, edits, signer, *, only=None):
        signed = self.bound(ref, {path: edits[path] for path in only or edits})
        self.changes.append((SignedChange(signed, self.signed_at()), signer))

    def signed_changes(self):
        return [ChangeApproval(said, by, f"the key of {by}") for said, by in self.changes if by in self.listed]

    def ask(self, attempt):
        """The paths that a person is asked about the last attempt, or None if it does not wait for one."""
        change = self.last._replace(people=self.last.people._replace(approvals=self.signed_changes()))
        account = decide(change, self.policy, self.now)
        self.questions = questions_of(account)
        if self.questions and waits_for_a_person(account, self.questions, self.policy, self.now):
            return {path for question in self.questions for path in question.paths}
        return None

    def say_yes(self, attempt, signer, *, despite_checks=False):
        base = self.lines[attempt.ref][-1].id
        if despite_checks:
            signed = SignedChange(BoundChange(attempt.ref, base, self.last.update.changes), "", despite_checks=True)
        else:
            signed = yes_to(self.questions, self.last, base)
        self.changes.append((signed._replace(signed_at=self.signed_at()), signer))

    def plan(self, name):
        def progress(task):
            by_hand = {"AC-T-docs": ["line"]} if task == "T-docs" else {}
            return Progress((name, task) in self.complete, by_hand, list(by_hand))

        files = [ApprovalFile(said, by if by in self.listed else None) for said, by in self.approvals.get(name, ())]
        self.chance.shuffle(files)
        contracts = {contract.id: contract for contract in self.contracts[name]}
        tasks = {(contract.id, task): progress(task) for contract in contracts.values() for task in contract.tasks}
        return Plan(name, "", contracts, files, tasks, folder=f".dwp/plans/{name}")

    def since(self, landings):
        landed = {TaskKey("", *task): landing.id for landing in landings for task in landing.tasks}
        return SinceBase(landed, {path for landing in landings for path in landing.touched})

    def change(self, attempt):
        line, tree, changes = self.lines[attempt.ref], self.trees[attempt.ref], changes_of(attempt.edits)
        history = {landing.id: self.since(line[at + 1 :]) for at, landing in enumerate(line)}
        submitted, signed = [], set(attempt.signed)
        if attempt.tasks:
            path, name, tasks = (
                f"{FOLDER}/{attempt.number or next(self.numbers)}.json",
                attempt.tasks[0][0],
                [t for _, t in attempt.tasks],
            )
            named = [contract for contract in self.contracts[name] if contract.tasks.keys() >= set(tasks)]
            plan = self.plan(name)
            submitted = [Submitted(path, Submission(name, "", self.chance.choice(named).id, tuple(tasks)), plan)]
            changes[path] = PathChange(ABSENT, entry(path))
            signed |= {path} if "submission" in signed else set()
        unchanged = {path: entry(tree.get(path)) for path in attempt.put_back}
        own = {path: sides.new for path, sides in changes.items() if path in signed}
        rest = {path: sides.new for path, sides in changes.items() if path not in signed}
        # What is no person's word comes in any of the ways in which a commit can fail to be one.
        void = self.chance.choice([{}, {"signer": "dev", "is_delegates": True}, {"signer": "dev", "was_undone": True}])
        commits = [
            CommitChange("1" * 40, own | dict.fromkeys(unchanged, entry("for a while")), "dev", has_signature=True),
            CommitChange("2" * 40, rest | unchanged, has_signature=bool(void), **void),
        ]
        approvals = self.signed_changes()
        update = Update(attempt.ref, digest(tree), digest(tree, attempt), changes)
        return Change(
            update, PathKinds({POLICY}, {JUDGE}), submitted, {}, People(commits, approvals, unchanged), history
        )

    def put_back(self, requirement):
        """What the witness would choose."""
        changes = requirement.change.update.changes
        now = {path: entry(own) for path, own in self.trees[requirement.change.update.ref].items()}
        now |= {path: sides.new for path, sides in changes.items()}
        earlier = now | {path: changes[path].old for path in requirement.without_leave}
        files = [{path: own for path, own in tree.items() if own != ABSENT} for tree in (earlier, now)]
        return tuple(earlier_files("run", "", Trees(*files, str.encode), RULES.witness))

    def new_commits(self, attempt, change):
        """A person's commit and then an agent's, unless they are squashed."""
        persons, agents = change.people.commits
        commits = [
            NewCommit(
                own.id, [parent], {path: PathChange("", new) for path, new in own.entries.items()}, own is persons
            )
            for own, parent in ((persons, "0" * 40), (agents, persons.id))
        ]
        carried = {
            change.update.changes[path].new: Carried([TaskKey("", said.plan, task) for task in said.tasks], True, plan)
            for path, said, plan in change.submitted
        }
        return NewCommits([] if attempt.is_squashed else commits, change.kinds, carried, change.people.unchanged)

    def statements(self, requirement, runs):
        """An honest witness's. With no runs, a passing one that is spoilt in some way."""
        update, results, put_back = requirement.change.update, [], self.put_back(requirement)
        for result in (result for delivery in requirement.due for result in delivery.criteria):
            if result.outcome == TO_RUN:
                new, earlier, base = map(run_of, runs[result.task] if runs else (True, True, True))
                again = new.outcome == "passed" and put_back
                failed = new.outcome != "passed" or (again and earlier.outcome != "passed")
                result = result._replace(outcome=new.outcome, exit_code=new.exit_code, log=new.log)
                results.append(result._replace(earlier_tests=earlier if again else None, base=base if failed else None))
        conditions = Conditions(None, update.old_tree, RULES.witness, None, self.chance.choice(["sandbox", "runner"]))
        again = tuple(("", result.check) for result in results if result.earlier_tests)
        honest = Statement(update.new_tree, "", "", True, results, conditions, put_back=[PutBack(put_back, again)])
        spoilt = [
            honest._replace(tree=update.old_tree),
            honest._replace(conditions=None),
            honest._replace(version=2),
            honest._replace(conditions=conditions._replace(base_tree=None)),
            honest._replace(conditions=conditions._replace(isolation="none")),
            honest._replace(conditions=conditions._replace(settings=RULES.witness._replace(network=True))),
            honest._replace(results=[result._replace(check="run other") for result in results]),
            honest._replace(results=[result._replace(task="T-other") for result in results]),
            honest._replace(results=[result._replace(criterion="AC-other") for result in results]),
            honest._replace(results=[result._replace(outcome="signed-off") for result in results]),
            honest._replace(results=[own._replace(contract=own.contract._replace(contract_id="0")) for own in results]),
        ]
        return [Witnessed(honest if runs else self.chance.choice(spoilt), "ci")]

    def attempt(self, attempt, *, how="fast-forward"):
        requirement = require(self.change(attempt), self.policy, self.now)
        statements, commits = self.statements(requirement, attempt.runs), self.new_commits(attempt, requirement.change)
        self.last = requirement.change._replace(statements=statements, commits=commits)
        account = decide(self.last, self.policy, self.now)
        findings = list(refusal.findings(account, self.policy))
        assert account.lands == (not findings)
        self.gaps.update(standing.gap for standing in account.standings)
        self.rules.update(found.rule for found in findings)
        if account.lands:
            touched = attempt.edits.keys() | attempt.put_back
            self.lines[attempt.ref].append(Landing(digest(next(self.numbers)), touched, attempt.tasks))
            self.trees[attempt.ref] |= {path: new for path, (_, new) in attempt.edits.items()}
        return account.lands
