"""A seeded story: people approve, amend, withdraw and leave, time passes, and agents try to land things, and ask.

It drives the reference and a world, which is either plain data for `trust` or real repositories.
"""

import random
from collections import Counter
from dataclasses import replace

from trusting.reference import (
    DAY,
    JUDGE,
    OPEN,
    POLICY,
    REVIEWED,
    SHARED,
    Attempt,
    Reference,
    Revision,
    Signature,
    inside,
)

MAIN, RELEASE = "refs/heads/main", "refs/heads/release/1"
PLANS, APPROVERS = ("PLAN_001_gift_cards", "PLAN_002_store_credit"), ("lead", "second")
SURFACES = {
    "T-api": [["api/", "tests/"], ["api/"], ["api/a"], ["api/", "web/", ".github/", POLICY]],
    "T-web": [["web/"], ["web/", "tests/"]],
    "T-docs": [["docs/"]],
    "T-bare": [["bare/"]],
}
FOLDERS = ["api/", "web/", "docs/", "bare/", "tests/", ".github/", POLICY]
ALLOWED = [[*FOLDERS, SHARED], [*FOLDERS, SHARED], FOLDERS, FOLDERS[1:]]
WORK = ["api/a", "api/b", "web/a", "docs/a", "bare/a", "tests/a", "tests/b"]
PATHS = [*WORK, SHARED, OPEN, JUDGE, POLICY, "deploy/run"]
FIRST_TREE = dict.fromkeys(["api/a", "tests/a", SHARED, JUDGE, POLICY], "0")


class Story:
    def __init__(self, seed, world):
        self.chance, self.world = random.Random(seed), world
        self.reference = Reference((MAIN, RELEASE), APPROVERS)
        self.trees = {MAIN: dict(FIRST_TREE), RELEASE: dict(FIRST_TREE)}
        self.revisions, self.landings, self.signed_work = {}, [], []
        self.counts, self.log = Counter(), []
        self.versions = iter(range(1, 10**9))
        if seed % 2:
            self.change_policy("add_review")
            self.reference.reviewed = {REVIEWED, POLICY}
        for plan in PLANS:
            self.amend(plan)
            self.approve(plan, MAIN)
            self.finish(plan, "T-api")

    def run(self, attempts):
        steps = {self.approve: 5, self.amend: 2, self.withdraw: 1, self.finish: 4, self.change_keys: 1.5, self.wait: 2}
        for _ in range(attempts):
            for step in self.chance.choices(list(steps), list(steps.values()), k=self.chance.choice([0, 1, 1, 2])):
                step()
            self.attempt()
        return self.counts

    def maybe(self, odds):
        return self.chance.random() < odds

    def any_ref(self):
        return MAIN if self.maybe(0.8) else RELEASE

    def any_signer(self):
        return self.chance.choice(sorted(self.reference.listed))

    def do(self, step, *arguments, **options):
        self.log.append((step, *arguments, *options.items()))
        return getattr(self.world, step)(*arguments, **options)

    # People and time

    def amend(self, plan=None):
        plan = plan or self.chance.choice(PLANS)
        surfaces = {task: self.chance.choice(options) for task, options in SURFACES.items()}
        if self.maybe(0.1):
            del surfaces["T-web"]
        self.revisions[plan] = Revision(surfaces, self.chance.choice(ALLOWED))
        self.do("amend", plan, self.revisions[plan])

    def approve(self, plan=None, ref=None, *, withdraw=False):
        plan, ref, signer = plan or self.chance.choice(PLANS), ref or self.any_ref(), self.any_signer()
        reopen = [task for task in self.revisions[plan].surfaces if not withdraw and self.maybe(0.5)]
        tests_may_change = not withdraw and self.maybe(0.2)
        options = {"reopen": reopen, "tests_may_change": tests_may_change, "withdraw": withdraw}
        self.reference.approve(plan, self.revisions[plan], ref, signer, **options)
        self.do("approve", plan, ref, signer, **options)

    def withdraw(self):
        self.approve(withdraw=True)

    def finish(self, plan=None, task=None):
        plan = plan or self.chance.choice(PLANS)
        task = task or self.chance.choice(list(self.revisions[plan].surfaces))
        if task in self.revisions[plan].surfaces and (plan, task) not in self.reference.complete:
            self.reference.complete.add((plan, task))
            self.do("finish", plan, task)

    def change_keys(self):
        listed = set(self.chance.choice([APPROVERS, APPROVERS, APPROVERS[:1], APPROVERS[1:]]))
        if listed != self.reference.listed:
            self.change_policy("list_approvers", sorted(listed), self.any_signer())
            self.reference.listed = listed

    def change_policy(self, step, *arguments):
        """That is a commit of its own to main's policy."""
        self.reference.land(Attempt(MAIN, {POLICY: None}))
        self.do(step, *arguments)

    def wait(self):
        # Never a whole number of weeks and days that comes to the limit itself, where clocks would decide.
        self.reference.now += (seconds := self.chance.choice([0.37, 3.7, 18.5]) * DAY)
        self.do("wait", seconds)

    # Changes

    def attempt(self):
        kinds = {self.task_work: 12, self.own_work: 3, self.revert: 3, self.again: 2}
        attempt = self.chance.choices(list(kinds), list(kinds.values()))[0]()
        attempt.edits = {path: sides for path, sides in attempt.edits.items() if sides[0] != sides[1]}
        attempt.signed &= {*attempt.edits, *(["submission"] if attempt.tasks else [])}
        attempt.put_back = attempt.put_back - attempt.edits.keys() if attempt.signed - {"submission"} else set()
        if not attempt.edits:
            return
        attempt.number = next(self.versions)
        self.let_people_sign(attempt)
        if self.maybe(0.9):
            attempt.runs = self.any_runs()
        how = self.chance.choice(["fast-forward", "merge", "squash"])
        attempt.is_squashed = how == "squash"
        attempt.tests_before = {
            path for path, own in self.trees[attempt.ref].items() if own and path.startswith("tests/")
        }
        if not self.push(attempt, how) and attempt.runs:
            self.chance.choices([self.ask, self.overrule], [10, 1])[0](attempt, how)

    def any_runs(self):
        return {task: (self.maybe(0.9), self.maybe(0.5), self.maybe(0.5)) for task in ("T-api", "T-web")}

    def push(self, attempt, how):
        expected = self.reference.lands(attempt)
        if attempt.runs and not self.reference.puts_back:  # so the tests from before a plan's earlier tasks pass
            attempt.runs = {task: (new, True, base) for task, (new, _, base) in attempt.runs.items()}
        assert self.do("attempt", attempt, how=how) == expected, self.told()
        self.counts["landed" if expected else "refused"] += 1
        if expected:
            self.reference.land(attempt)
            self.trees[attempt.ref] |= {path: new for path, (_, new) in attempt.edits.items()}
            self.landings.append(attempt)
        return expected

    def ask(self, attempt, how):
        """The agent makes a request for the commit that was refused, and people say yes while they are asked."""
        reference, answers = self.reference, []
        for signer in self.chance.sample(sorted(reference.listed), len(reference.listed)):
            if (asked := self.do("ask", attempt)) is None:
                break
            edits = {path: attempt.edits[path] for path in asked}
            answers.append(Signature(attempt.ref, edits, signer, reference.now, submission=attempt.submission))
            reference.changes.append(answers[-1])
            self.do("say_yes", attempt, signer)
        if not answers:
            return
        self.counts["asked"] += 1
        self.check_the_question(attempt, answers[0])
        if self.maybe(0.4):  # the agent goes on after the yes, so the checks have their say again
            more = self.edits(attempt.ref, [self.chance.choice(WORK)])
            edits = attempt.edits | {path: sides for path, sides in more.items() if sides[0] != sides[1]}
            if edits != attempt.edits:
                attempt = replace(attempt, edits=edits, runs=self.any_runs(), put_back=attempt.put_back - more.keys())
        self.counts["landed after a yes" if self.push(attempt, how) else "refused after a yes"] += 1

    def check_the_question(self, attempt, answer):
        """A person is asked only if their answers can land the change, and reads no path that could land without."""
        reference, whole = self.reference, answer.edits
        passing = replace(attempt, runs=dict.fromkeys(attempt.runs, (True, True, True)))
        waits_for_more = reference.unreviewed(attempt) or any(task == "T-docs" for _, task in attempt.tasks)
        assert waits_for_more or reference.lands(passing), self.told()
        new_tests = {
            path for path in whole if path.startswith("tests/")
        } - attempt.tests_before  # they go with the rest
        for path in whole.keys() - reference.reviewed - new_tests:
            answer.edits = {other: sides for other, sides in whole.items() if other != path}
            assert not reference.lands(attempt), f"{path} need not have been read\n{self.told()}"
        answer.edits = whole

    def overrule(self, attempt, how):
        """An approver signs all of a refused change, despite its checks. Now and then the agent adds to it."""
        signer, now = self.any_signer(), self.reference.now
        self.reference.changes.append(
            Signature(attempt.ref, attempt.edits, signer, now, submission=attempt.submission, despite_checks=True)
        )
        self.do("say_yes", attempt, signer, despite_checks=True)
        if self.maybe(0.3) and OPEN not in attempt.edits.keys() | attempt.put_back:
            more = {OPEN: (self.trees[attempt.ref].get(OPEN), str(next(self.versions)))}
            attempt = replace(attempt, edits=attempt.edits | more)
        self.counts["overruled"] += self.push(attempt, how)

    def told(self):
        return "\n".join(map(repr, self.log))

    def edits(self, ref, paths):
        tree = self.trees[ref]
        gone = {path for path in paths if path != POLICY and self.maybe(0.15)}
        return {path: (tree.get(path), None if path in gone else str(next(self.versions))) for path in paths}

    def task_work(self):
        ref, plan = self.any_ref(), self.chance.choice(PLANS)
        licence = self.reference.licences.get((plan, ref))
        revision = licence.revision if licence and self.maybe(0.8) else self.revisions[plan]
        weights = [4 if (plan, task) in self.reference.complete else 1 for task in revision.surfaces]
        tasks = sorted(set(self.chance.choices(list(revision.surfaces), weights, k=self.chance.choice([1, 1, 1, 2]))))
        paths = [path for path in WORK for task in tasks if inside(path, revision.surfaces[task]) and self.maybe(0.7)]
        paths += [path for path in PATHS if self.maybe({SHARED: 0.25, OPEN: 0.2}.get(path, 0.03))]
        attempt = Attempt(ref, self.edits(ref, paths), [(plan, task) for task in tasks if self.maybe(0.93)])
        if self.maybe(0.3):
            attempt.signed = {path for path in [*paths, "submission"] if self.maybe(0.4)}
            attempt.put_back = {path for path in PATHS if self.maybe(0.1)}
        return attempt

    def own_work(self):
        ref, paths = self.any_ref(), self.chance.sample(PATHS, self.chance.choice([1, 2, 3]))
        attempt = Attempt(ref, self.edits(ref, paths))
        if self.maybe(0.6):
            attempt.signed = {path for path in paths if self.maybe(0.9)}
            attempt.put_back = {path for path in PATHS if self.maybe(0.05)}
        return attempt

    def revert(self):
        """Of an earlier landing, which may itself be a revert."""
        if not self.landings:
            return self.own_work()
        earlier = self.chance.choice(self.landings[-3:])
        tree = self.trees[earlier.ref]
        edits = {path: (tree.get(path), old) for path, (old, _) in earlier.edits.items()}
        return Attempt(earlier.ref, edits, signed=set(edits) if self.maybe(0.8) else set())

    def again(self):
        """An agent tries what a person has signed, or what has landed before, perhaps on another ref."""
        if not self.landings + self.signed_work:
            return self.task_work()
        earlier = self.chance.choice(self.landings[-4:] + self.signed_work[-3:])
        ref = earlier.ref if self.maybe(0.8) else self.any_ref()
        edits = {path: (self.trees[ref].get(path), new) for path, (_, new) in earlier.edits.items()}
        return Attempt(ref, edits, list(earlier.tasks))

    def let_people_sign(self, attempt):
        """Mostly the work as it is. Now and then the agent alters it afterwards."""
        reference, shown = self.reference, dict(attempt.edits)
        if self.maybe(0.25):
            shown |= self.edits(attempt.ref, [self.chance.choice([*shown, "docs/b"])])
            shown = {path: sides for path, sides in shown.items() if sides[0] != sides[1]}
        for plan, task in attempt.tasks:
            if task == "T-docs" and (plan, task) in reference.complete and self.maybe(0.8):
                signer, work = self.any_signer(), {path: shown[path] for path in shown if path.startswith("docs/")}
                reference.signoffs.setdefault(plan, []).append(Signature(attempt.ref, work, signer, reference.now))
                self.do("sign_off", plan, attempt.ref, work, signer)
        if attempt.ref != MAIN:  # a change of keys rewrites that file, and would not show in this ref's history
            shown.pop(POLICY, None)
        asked = reference.in_question(Attempt(attempt.ref, shown))
        if asked and self.maybe(0.2 if not attempt.tasks else 0.05):
            signer = self.any_signer()
            reference.changes.append(
                Signature(attempt.ref, {path: shown[path] for path in asked}, signer, reference.now)
            )
            self.signed_work.append(Attempt(attempt.ref, shown))
            self.do("approve_change", attempt.ref, shown, signer, only=asked)
            if self.maybe(0.3):
                self.chance.choice([self.wait, self.change_keys])()
