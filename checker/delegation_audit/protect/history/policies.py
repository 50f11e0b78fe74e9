"""The policies that a branch has had: where its protection began, and which of them a committer has signed."""

from collections.abc import Callable, Sequence
from functools import cached_property

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.files import lookup
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import APPROVER, Keyring
from delegation_audit.protect.history.route import ChainEntry, line_between
from delegation_audit.protect.judge import judge_by_commits_alone
from delegation_audit.protect.landings.chain import links_from
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.policy.timeline import PolicyTimeline, PolicyVersion, policy_at
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.walks import commit_named
from delegation_audit.trust.formats import submission

_LONGEST_REQUEST = 20  # commits, of the pull request that brings the first policy


class TrustedPolicies:
    """Of a branch's timeline, the policies that protect a ref, and those of them that a committer signed."""

    def __init__(
        self, repo: Repo, ref: str, branch: str, tip: str, entries: Callable[[], Sequence[ChainEntry]]
    ) -> None:
        """`entries` gives the branch's own landings."""
        self.branch = branch
        self._repo, self._ref, self._tip, self._entries = repo, ref, tip, entries
        self._timeline = PolicyTimeline(repo, tip)

    @cached_property
    def versions(self) -> list[PolicyVersion]:
        """The policies that protect the ref, parents first.

        Anyone can merge in a side that has a policy of its own, so only `trusted` ones count.
        """
        return [version for version in self._timeline.versions if version.policy.protects(self._ref)]

    def before(self, commit: str) -> Policy | None:
        """The last policy that protected the ref, at a commit or before it."""
        if (policy := policy_at(self._repo, commit)).protects(self._ref):
            return policy
        earlier = (version for version in reversed(self.trusted) if self._repo.reaches([commit], version.commit))
        return next((version.policy for version in earlier), None)

    # Where the protection began

    @cached_property
    def first(self) -> PolicyVersion | None:
        """The policy with which the protection began, and the commit from which it holds.

        It is sought among all ancestors, since whoever makes a merge chooses which parent is first.
        """
        return self._as_merged(self._root) if self._root else None

    @cached_property
    def _root(self) -> PolicyVersion | None:
        """The commit that first wrote a protecting policy, which may lie on a pull request's branch."""
        protecting, later = {version.commit: version for version in self.versions}, set[str]()
        roots = []
        for commit, earlier in self._timeline.graph.items():
            if not later.isdisjoint(earlier):
                later.add(commit)
            elif commit in protecting:
                later.add(commit)
                roots.append(protecting[commit])
        if len(roots) > 1:
            roots = self._told_apart(roots)
        return roots[0] if roots else None

    def _told_apart(self, roots: list[PolicyVersion]) -> list[PolicyVersion]:
        """Narrows down several commits that each begin the protection. Raises if their policies still differ."""
        began = next((entry.start or entry.new for entry in self._entries() if entry.is_readable), None)
        if began and self._repo.commit(began):
            roots = [root for root in roots if self._repo.reaches([began], root.commit)] or roots
        if any(root.policy != roots[0].policy for root in roots):
            commits = " and ".join(root.commit[:12] for root in roots[:5])
            raise CannotCheck(f"{commits} each begin to protect {self._ref}: give the commit to start from, as in A..")
        on_line = set(line_between(self._repo, None, self._tip))
        return [root for root in roots if root.commit in on_line] or roots

    def _as_merged(self, root: PolicyVersion) -> PolicyVersion:
        """The first policy, at the merge that brought it if there is one.

        A policy that came by a pull request protects from its merge on, and not what the branch gained meanwhile. Such
        a request is short, and nothing has landed on it. Otherwise a merge could pass real history off as one.
        """
        repo, tips = self._repo, {entry.new for entry in self._entries()}
        rows = repo.text("rev-list", "--parents", "--ancestry-path", self._tip, f"^{root.commit}", "--").splitlines()
        last = root.commit
        for _ in range(_LONGEST_REQUEST):
            children = [row.split() for row in rows if last in row.partition(" ")[2]]
            if len(children) != 1 or last in tips or lookup(repo.tree(last), submission.FOLDER):
                break
            child, *parents = children[0]
            if parents[1:] == [last] and not policy_at(repo, parents[0]).protects(self._ref):
                return (
                    PolicyVersion(child, policy_at(repo, last))
                    if policy_at(repo, child) == policy_at(repo, last)
                    else root
                )
            last = child
        return root

    # On whose word

    @cached_property
    def trusted(self) -> list[PolicyVersion]:
        """The first policy, and the later ones that a committer has signed, less any that a merge left aside."""
        kept, wanted = [], policy_at(self._repo, self._tip)
        signed, _ = self._signed
        for number, version in reversed(list(enumerate(signed))):
            if version.policy == wanted or all(earlier.policy != wanted for earlier in signed[:number]):
                kept.append(version)
                parent = next(iter(commit_named(self._repo, version.commit).parents), None)
                wanted = policy_at(self._repo, parent)
        return kept[::-1]

    @cached_property
    def _signed(self) -> tuple[list[PolicyVersion], list[PolicyVersion]]:
        """The signed policies, parents first; and those of them that no later one has replaced.

        A change has to be signed under each of the latest policies before it. So someone who was removed cannot go back
        to a side on which they are still listed.
        """
        if self.first is None or self._root is None:
            return [], []
        protecting, merges = {version.commit: version for version in self.versions}, Merges(self._repo)
        signed = {self._root.commit: self.first}
        replaces: dict[str, set[str]] = {self._root.commit: set()}
        latest: dict[str, set[str]] = {self._root.commit: {self._root.commit}}  # at each commit of the graph
        for commit, earlier in self._timeline.graph.items():
            if commit in signed:
                continue
            before = set[str]().union(*(latest.get(parent, ()) for parent in earlier))
            latest[commit] = before = before.difference(*(replaces[version] for version in before))
            policies_before = [signed[version].policy for version in before]
            if before and commit in protecting and self._is_signed(merges, policies_before, protecting[commit]):
                signed[commit], latest[commit] = protecting[commit], {commit}
                replaces[commit] = before.union(*(replaces[version] for version in before))
        return list(signed.values()), [signed[commit] for commit in latest[next(reversed(self._timeline.graph))]]

    def _is_signed(self, merges: Merges, policies_before: list[Policy], version: PolicyVersion) -> bool:
        """Whether a commit's change of the policy is a committer's, under each of the policies before it."""
        repo, commit = self._repo, commit_named(self._repo, version.commit)
        if any(policy_at(repo, parent) == version.policy for parent in commit.parents):
            return False  # a merge, which only brings it along
        around = [*self._links_at.get(commit.id, ()), *self._links_at.get(commit.parents[0], ())]
        landings = (next(links_from(repo, self.branch, link)).landing for link in around)
        branches = [tip for landing in landings if landing for tip in landing.squashed]
        parent, made_at = commit.parents[0], repo.objects.committed_at(commit.id)
        for policy in policies_before:
            judgement = judge_by_commits_alone(merges, Auditor(policy), self.branch, parent, commit, made_at, branches)
            paths = judgement.update.changes.keys() & judgement.change.kinds.policy
            if not paths or not all(path in judgement.account.requirement.committers for path in paths):
                return False
        return True

    @cached_property
    def _links_at(self) -> dict[str | None, list[str]]:
        """By commit, the landings that start or end there."""
        links: dict[str | None, list[str]] = {}
        for entry in self._entries():
            for tip in (entry.start, entry.new):
                links.setdefault(tip, []).append(entry.id)
        return links

    def verify_from(self) -> tuple[str | None, str | None]:
        """The commit that the policy names as the start, and a note if the one at the tip is not used.

        Whoever moves the branch past its hook could also set that key, and add a committer to sign for it.
        """
        protect = policy_at(self._repo, self._tip).protect
        if protect is None or protect.verify_from is None or not self.trusted:
            return None, None
        named = {version.policy.protect.verify_from for version in self._signed[1] if version.policy.protect}
        if named == {protect.verify_from}:
            return protect.verify_from, None
        note = (
            f"verify_from = {protect.verify_from[:12]} is not used, since no committer of the policies before it has "
            "signed it. To start there even so, give it as A.."
        )
        return named.pop() if len(named) == 1 else None, note

    def approvers_up_to(self, commit: str) -> Keyring:
        """Every approver who has been listed up to a commit, whether or not they still are."""
        earlier = (version for version in self.trusted if self._repo.reaches([commit], version.commit))
        return Keyring(tuple(dict.fromkeys(line for version in earlier for line in version.policy.lines_of(APPROVER))))

    def governing(self, ref: str) -> list[PolicyVersion]:
        """The trusted policies that protect another ref."""
        return [version for version in self.trusted if version.policy.protects(ref)]


def in_force(repo: Repo, versions: Sequence[PolicyVersion], time: float | None, at_least: str | None) -> Policy:
    """The last policy that was committed before a time, or that the commit `at_least` has. Failing both, the first."""
    for version in reversed(versions):
        if time is not None and repo.objects.committed_at(version.commit) < time:
            return version.policy
        if at_least and repo.commit(at_least) and repo.reaches([at_least], version.commit):
            return version.policy
    return versions[0].policy
