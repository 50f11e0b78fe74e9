"""The verdict the slow way: every plan of every commit replayed in full, with no cache and nothing left out.

It shares the rules with the product, and none of what chooses what to judge, against what, or what to show.
"""

import json
from functools import cache

from delegation_audit.journal.engine import present, replay
from delegation_audit.journal.model.audit import Probes
from delegation_audit.journal.records.files import Place, read
from delegation_audit.journal.rules import history
from delegation_audit.system import ssh
from delegation_audit.system.git.repo import Repo

PROBES = Probes(lambda place, found: [])


def _errors(findings):
    return {(one.rule, one.fingerprint) for one in findings if one.severity == "error"}


class Reference:
    """Errors are pairs of a rule and a fingerprint, before any waiver. A version is a commit and a folder."""

    def __init__(self, git, policy):
        self.git, self.policy, self.repo = git, policy, Repo(str(git.path))
        rows = map(str.split, git.text("rev-list", "--all", "--parents").splitlines())
        self.parents = {commit: parents for commit, *parents in rows}
        for name in ("ancestors", "plans", "identity", "audit", "of_commit"):
            setattr(self, name, cache(getattr(self, name)))

    def ancestors(self, commit):
        return {commit}.union(*map(self.ancestors, self.parents[commit]))

    def plans(self, commit):
        """The id of each plan's tree, by its folder."""
        rows = (line.split()[2:] for line in self.git.text("ls-tree", "-r", "-d", commit).splitlines())
        return {path: tree for tree, path in rows if path.rpartition("/")[0].endswith(".dwp/plans")}

    def place(self, commit, folder):
        return Place(self.repo.tree(commit), folder)

    def identity(self, commit, folder):
        place = self.place(commit, folder)
        entry = place.listing().get("contract.json")
        return json.loads(read(place.files, entry))["contract_id"] if entry else folder

    def audit(self, commit, folder):
        return present.audit(replay.whole(self.place(commit, folder), self.policy, verify=ssh.verify), PROBES)

    def explained(self, commits):
        """The errors that name another as their cause, so that tidying may leave them out."""
        audits = (self.audit(commit, folder) for commit in commits for folder in self.plans(commit))
        return _errors(found for audit in audits for found in audit.findings if found.cause)

    def copies(self, commit, identity):
        return [(commit, folder) for folder in self.plans(commit) if self.identity(commit, folder) == identity]

    def last_versions(self, commit, identity, answered):
        """Of a plan that the commit lacks: those just before each removal that no later version has answered to."""
        lacking = (one for one in self.ancestors(commit) - answered if not self.copies(one, identity))
        ends = [
            (one, last) for one in lacking for parent in self.parents[one] for last in self.copies(parent, identity)
        ]
        return {last for one, last in ends if not any(one in self.ancestors(later) for _, (later, _) in ends)}

    def binding(self, parents, folder):
        """Of a merge's parents, those that have gone on with a plan since the fork, if any has."""
        if len(parents) < 2:
            return parents
        at_fork = self.plans(self.git.text("merge-base", *parents)).get(folder)
        return [one for one in parents if self.plans(one).get(folder) != at_fork] or parents

    def to_extend(self, commit, folder, parents):
        identity = self.identity(commit, folder)
        having = [one for one in parents if (one, folder) in self.copies(one, identity)]
        found = {(one, folder) for one in self.binding(parents, folder) if folder in self.plans(one)}
        for parent in (one for one in parents if one not in having):
            answered = set().union(*map(self.ancestors, having))
            found |= set(self.copies(parent, identity)) or self.last_versions(parent, identity, answered)
        return found

    def rewrites(self, commit, folder, versions):
        now = self.audit(commit, folder).replay
        return _errors(found for one in versions for found in history.compare(self.place(*one), now)[0])

    def removals(self, commit, parents):
        versions = [(one, folder) for one in parents for folder in self.plans(one)]
        gone = (one for one in versions if not self.copies(commit, self.identity(*one)))
        last = (self.audit(*one).replay for one in gone if one[0] in self.binding(parents, one[1]))
        return _errors(history.removed(one) for one in last if not one.skipped)

    def of_commit(self, commit):
        """The errors that a commit brings in."""
        parents = self.parents[commit]
        errors = self.removals(commit, parents)
        for folder in self.plans(commit):
            versions = self.to_extend(commit, folder, parents)
            earlier = versions | {(one, folder) for one in parents if folder in self.plans(one)}
            old = _errors(found for one in earlier for found in self.audit(*one).findings)
            errors |= self.rewrites(commit, folder, versions) | (_errors(self.audit(commit, folder).findings) - old)
        return errors

    def standing(self, commit):
        """The errors that a commit has, new or old."""
        return _errors(found for folder in self.plans(commit) for found in self.audit(commit, folder).findings)

    def on_disk(self, commit):
        """With the commit's files on disk, and HEAD at its parent. A plain check looks no further back."""
        (head,) = self.parents[commit]
        errors = self.standing(commit) | self.removals(commit, [head])
        for folder in self.plans(commit):
            errors |= self.rewrites(commit, folder, self.copies(head, self.identity(commit, folder)))
        return errors

    def new_commits(self, tip, had):
        return self.ancestors(tip).difference(*map(self.ancestors, had))

    def of_push(self, tip, had):
        return set().union(*map(self.of_commit, self.new_commits(tip, had)))
