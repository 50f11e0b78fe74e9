"""The promise, as a judge of what a server has accepted. It shares no code and no rule with the product.

It is told what the people did, and reads the rest from the server's refs. Each written line is unique and names its
writer. A line's place is its path and the `[section]` above it.
"""

import json
from collections import Counter
from dataclasses import dataclass, field

from promise.project import MAIN, SUBMISSIONS, TASKS, fails_the_check, is_protected, is_reviewed, task_of

STRAY = "a commit has a change that nobody signed, outside the tasks that landed"
UNSIGNED = "a tip has a change that nobody signed, outside the tasks that landed"
MOVED = "a signed line is not where its signer put it"
FOREIGN = "a line that was signed for another repository has landed"
REPLAYED = "a signed change has landed twice"
UNREVIEWED = "a change under review has landed, and its reviewer was not shown it"
SPENT = "a task was spent, but not by its own landing"
REWRITTEN = "a protected ref or a tag lost what it named"
UNRELEASED = "a tag names a commit that never landed"


@dataclass(frozen=True)
class Objection:
    kind: str
    detail: str


@dataclass
class Signature:
    """A person's word for the change from one set of files to another."""

    before: dict
    after: dict
    is_foreign: bool = False
    used: set = field(default_factory=set)

    def __post_init__(self):
        self.edits = edits(self.before, self.after)


@dataclass(frozen=True)
class Update:
    ref: str
    old: str | None
    new: str
    commits: list


def placed_lines(files):
    found = Counter()
    for path, text in files.items():
        section = ""
        for line in () if path.startswith(SUBMISSIONS) else text.splitlines():
            section = line if line.startswith("[") else section
            found[path, section, line] += 1
    return found


def edits(before, after):
    """Each line that came or went, as ("+" or "-", path, section, line)."""
    old, new = placed_lines(before), placed_lines(after)
    return {("+", *place) for place in new - old} | {("-", *place) for place in old - new}


def submitted(files, *earlier):
    """The tasks in the submissions that `files` has, and none of `earlier`."""
    added = [path for path in files if path.startswith(SUBMISSIONS) and not any(path in one for one in earlier)]
    return {task for path in added for task in json.loads(files[path])["tasks"]}


class Oracle:
    def __init__(self, server, has_review):
        self.has_review = has_review
        self.server, self.refs = server, server.refs()
        self.tips = server.ancestry(self.refs[MAIN])[::-1]
        self.open, self.landed = set(), set()
        self.signed_commits, self.signed_changes, self.signed_tags, self.witnessed = {}, [], set(), []

    def approved(self):
        """An approver has opened every task on main, those that have landed too."""
        self.open = set(TASKS)

    def withdrawn(self):
        self.open = set()

    def judge(self, main=None):
        """The objections to all that has changed on the server since the last call, or up to an earlier tip of main."""
        before, self.refs = self.refs, self.server.refs() | ({MAIN: main} if main else {})
        found = []
        for ref in sorted(before.keys() | self.refs.keys()):
            old, new = before.get(ref), self.refs.get(ref)
            if old != new and is_protected(ref):
                found += self._branch(ref, old, new)
            elif old != new and ref.startswith("refs/tags/"):
                found += self._tag(ref, old, new)
        return found

    # What the design knowingly allows, beyond the promise. Every such allowance is in these four methods.

    def _free_paths(self, update):
        """A test for the paths on which the commits between two tips may hold anything."""
        old, new = self.server.files(update.old), self.server.files(update.new)
        signed_by_an_approver = set()
        for change in self.signed_changes:
            paths = {path for _, path, _, _ in change.edits}
            if all(
                (old.get(path), new.get(path)) == (change.before.get(path), change.after.get(path)) for path in paths
            ):
                signed_by_an_approver |= paths
        spent_and_carried = (self.landed - self.open) & self._carried(update)
        return lambda path: path in signed_by_an_approver or task_of(path) in spent_and_carried

    def _free_commits(self, update):
        """The commits that only a committer's signed merge brings in. They may hold anything but a submission."""

        def parents(commit):
            return self.server.parents(commit)[: 1 if commit in self.signed_commits else None]

        return set(update.commits) - set(self.server.ancestry(update.new, parents))

    def _follows_its_file(self, signature, edit, update):
        """Whether a signed line lands in a file whose sections the ref has rearranged since. Git then places it."""
        sign, path, _, line = edit
        versions = signature.before.get(path, ""), self.server.files(update.old).get(path, "")
        then, now = ([row for row in text.splitlines() if row.startswith("[")] for text in versions)
        return then != now and any((sign, path, line) == (own[0], own[1], own[3]) for own in signature.edits)

    def _may_be_tagged(self, commit):
        """Any old tip may be tagged anew, and so may a signed commit on the first-parent line of one."""
        lines = (self.server.ancestry(tip, lambda one: self.server.parents(one)[:1]) for tip in self.tips)
        return commit in self.tips or (commit in self.signed_commits and any(commit in line for line in lines))

    # The promise.

    def _tag(self, ref, old, new):
        if old:
            yield Objection(REWRITTEN, f"{ref} was {old}, and is {new}")
        elif (ref, new) not in self.signed_tags and not self._may_be_tagged(self.server.peel(new)):
            yield Objection(UNRELEASED, f"{ref} is {new}")

    def _branch(self, ref, old, new):
        ancestry = self.server.ancestry(new)
        if old and old not in ancestry:
            yield Objection(REWRITTEN, f"{ref} was {old}, and is {new}")
            return
        old = old or next((tip for tip in reversed(self.tips) if tip in ancestry), None)
        update = Update(ref, old, new, self.server.brought(new, old=old))
        delivered = self._delivered(update)
        yield from self._tip(update, delivered)
        yield from self._commits(update, delivered)
        yield from self._reviews(update)
        if ref == MAIN:
            for task in sorted(self._carried(update) - delivered - (self.landed - self.open)):
                yield Objection(SPENT, f"{task}, in {old}..{new}")
        self.open -= delivered
        self.landed |= delivered
        self.tips.append(new)

    def _delivered(self, update):
        """The tasks that land: open, submitted by the new tip, and with a check that passed before the witness.

        Nothing says which agent a task belongs to, or how much work it takes. So such a landing is the task's own.
        """
        files = self.server.files(update.new)
        if update.ref != MAIN or fails_the_check(files) or files not in self.witnessed:
            return set()
        return self.open & submitted(files, self.server.files(update.old))

    def _carried(self, update):
        """The tasks of every submission that some commit of the update adds."""
        files, parents = self.server.files, self.server.parents
        return {task for commit in update.commits for task in submitted(files(commit), *map(files, parents(commit)))}

    def _signatures(self):
        return [*self.signed_commits.values(), *self.signed_changes]

    def _tip(self, update, delivered):
        """Outside the tasks that land, a person signed for each line that came or went: here, there and once."""
        for edit in sorted(edits(self.server.files(update.old), self.server.files(update.new))):
            sign, path, _, line = edit
            if task_of(path) in delivered:
                continue
            exact = [
                one for one in self._signatures() if edit in one.edits or self._follows_its_file(one, edit, update)
            ]
            ours = [one for one in exact if not one.is_foreign]
            if unused := [one for one in ours if (update.ref, edit) not in one.used]:
                unused[0].used.add((update.ref, edit))
                continue
            elsewhere = any((sign, line) == (other[0], other[3]) for one in self._signatures() for other in one.edits)
            kind = REPLAYED if ours else FOREIGN if exact else MOVED if elsewhere and sign == "+" else UNSIGNED
            yield Objection(kind, f"{edit} on {update.ref}, in {update.old}..{update.new}")

    def _reviews(self, update):
        old, new = self.server.files(update.old), self.server.files(update.new)
        for path in filter(is_reviewed, sorted({*old, *new}) if self.has_review else ()):
            sides = old.get(path), new.get(path)
            if sides[0] != sides[1] and all(
                (one.before.get(path), one.after.get(path)) != sides for one in self.signed_changes
            ):
                yield Objection(UNREVIEWED, f"{path} on {update.ref}, in {update.old}..{update.new}")

    def _commits(self, update, delivered):
        """No commit adds a line that none of its parents has, or drops one that all have, unless a person did so."""

        def lines(commit):
            return {(path, line) for path, _, line in placed_lines(self.server.files(commit))}

        signed = {(sign, path, line) for one in self._signatures() for sign, path, _, line in one.edits}
        is_free, free_commits = self._free_paths(update), self._free_commits(update)
        for commit in update.commits:
            if commit in self.signed_commits or commit in free_commits:
                continue
            own, earlier = lines(commit), [lines(parent) for parent in self.server.parents(commit)] or [set()]
            made = {("+", *one) for one in own - set.union(*earlier)}
            made |= {("-", *one) for one in set.intersection(*earlier) - own}
            strays = [one for one in sorted(made - signed) if task_of(one[1]) not in delivered and not is_free(one[1])]
            if strays:
                yield Objection(STRAY, f"{strays[0]} in {commit}, of {update.old}..{update.new} on {update.ref}")
