"""What a repository holds of its protected refs' past: their tips, their landings, and the records at hand."""

from contextlib import suppress
from functools import cache, cached_property, partial

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.files import Place
from delegation_audit.journal.records.policy import Policy
from delegation_audit.protect import targets
from delegation_audit.protect.gather.plan_index import PlanIndex
from delegation_audit.protect.gather.sources import EvidenceSources
from delegation_audit.protect.history.policies import TrustedPolicies
from delegation_audit.protect.history.route import ChainEntry, entries_of
from delegation_audit.protect.landings import chain
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.policy.default_branch import (
    DefaultBranch,
    default_branch_of_server,
    default_branch_seen_from,
)
from delegation_audit.store.refs import FETCHED, FOLDERS, NAMESPACE, PLANS, RefView, ref_part
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import default_remote

_HEADS = "refs/heads/"


def remote_of_records(repo: Repo) -> str | None:
    """The remote whose records a repository goes by.

    A bare one with records of its own is a server or a mirror, and goes by those, though `git clone` gave it a remote.
    """
    if not repo.has_work_tree and repo.text("for-each-ref", "--count=1", *FOLDERS):
        return None
    return default_remote(repo)


def _asked_for_default(repo: Repo, remote: str, guessed: DefaultBranch | None) -> DefaultBranch | None:
    """The default branch, as the remote names it.

    Anyone may push a branch that has a usual name. With no answer, a guess stands only if there is one such.
    """
    tracking = f"refs/remotes/{remote}/"
    with suppress(CannotCheck):
        for line in repo.text("ls-remote", "--symref", "--", remote, "HEAD").splitlines():
            if line.startswith(f"ref: {_HEADS}") and line.endswith("\tHEAD"):
                ref = line.removeprefix("ref: ").removesuffix("\tHEAD")
                return DefaultBranch(ref, repo.refs(tracking).get(tracking + ref.removeprefix(_HEADS)))
    return guessed if len(repo.refs(tracking + "main", tracking + "master")) < 2 else None


class Past:
    """The past of a repository's protected refs. Each part is read when it is first asked for."""

    def __init__(
        self, repo: Repo, given: Policy | None, remote: str | None, published: bool = False, may_ask: bool = True
    ) -> None:
        """`given` takes the place of every policy. With `published`, only the remote's records are at hand.

        A server has no `remote`. Where a clone does not know the default branch, it `may_ask` the remote.
        """
        self.repo, self.given, self.remote = repo, given, remote
        self.merges = Merges(repo)
        self.default = default_branch_seen_from(repo) if repo.has_work_tree else default_branch_of_server(repo)
        if may_ask and self.remote and not (self.default and self.default.is_certain):
            self.default = _asked_for_default(repo, self.remote, self.default)
        self.chain_tips = chain.chain_tips(repo, self.remote)
        if self.remote and published:
            self.refs = RefView.of_remote(repo, self.remote)
        elif not self.remote and not repo.has_work_tree:
            self.refs = RefView.of_server(repo)
        else:
            fetched = [f"{FETCHED}{ref_part(name)}/" for name in repo.text("remote").split()]
            self.refs = RefView(repo, (NAMESPACE, *fetched))
        self.entries = cache(self._entries)
        self._histories: dict[tuple[str, str, str], TrustedPolicies] = {}
        self._tracked = cache(self._index_of_tracked_plans)

    def ref_named(self, ref: str | None, revision: str | None = None) -> str:
        """The ref that was asked for; else the one that a revision names, if it has landings; else the default."""
        if ref:
            return targets.full_name(self.repo, ref)
        revision = revision and targets.unambiguous(self.repo, revision)
        commit = self.repo.commit(revision) if revision else None
        if revision and commit:
            for branch in targets.refs_at(self.repo, revision, commit, self.default):
                if branch in self.chain_tips or self.governed_by_default(branch):
                    return branch
        if self.default:
            return self.default.ref
        if self.remote is None and self.repo.branch:
            return self.repo.branch
        raise CannotCheck("the default branch is not known here: name the ref with --ref")

    def tip(self, ref: str) -> str:
        """A ref's tip: as the remote had it at the last fetch, if there is a remote."""
        names = [ref]
        if self.remote and ref.startswith(_HEADS):
            names.insert(0, f"refs/remotes/{self.remote}/{ref.removeprefix(_HEADS)}")
        tips = self.repo.refs(*names)  # for a full name that is missing, git would go on to a tag of that name
        for name in names:
            if name in tips and (commit := self.repo.commit(tips[name])):
                return commit.id
        raise CannotCheck(f"{ref} is not in this repository: fetch it, or name another with --ref")

    def _entries(self, ref: str) -> list[ChainEntry]:
        return entries_of(self.repo, ref, self.chain_tips.get(ref))

    def governed_by_default(self, ref: str) -> bool:
        """Whether a policy of the default branch protects a ref other than that branch."""
        if self.default is None or self.default.tip is None or self.default.ref == ref:
            return False
        return self.given.protects(ref) if self.given else bool(self._of_default(ref).governing(ref))

    def protects(self, ref: str) -> bool:
        """Whether any policy has protected a ref."""
        if self.given:
            return self.given.protects(ref)
        return self.governed_by_default(ref) or bool(self.policies(ref, self.tip(ref)).versions)

    def policies(self, ref: str, end: str) -> TrustedPolicies:
        """The policies that have governed a ref up to a commit."""
        return self._of_default(ref) if self.governed_by_default(ref) else self._history(ref, ref, end)

    def _of_default(self, ref: str) -> TrustedPolicies:
        """The default branch's policies that protect that branch or, if none does, those that protect the ref."""
        assert self.default is not None and self.default.tip is not None
        own = self._history(self.default.ref, self.default.ref, self.default.tip)
        return own if own.versions else self._history(ref, self.default.ref, self.default.tip)

    def _history(self, ref: str, branch: str, tip: str) -> TrustedPolicies:
        if (ref, branch, tip) not in self._histories:
            self._histories[ref, branch, tip] = TrustedPolicies(
                self.repo, ref, branch, tip, partial(self.entries, branch)
            )
        return self._histories[ref, branch, tip]

    @cached_property
    def at_hand(self) -> RefView:
        """A view of every record that this repository has.

        An honest history that has its landings never asks for it.
        """
        return self.refs.listed_once()

    def copies_of_plan(self, name: str, policy: Policy, tip: str) -> list[Place]:
        """A plan as its checkpoints have it now, and as it is tracked at a tip."""
        places = [copy.place for copies in self._tracked(policy.plans, tip).named(name) for copy in copies]
        for ref, commit_id in self._checkpoints.get(name, ()):
            if commit := self.repo.commit(commit_id):
                checkpoint = Checkpoint(ref, commit.id, commit.tree, commit.message)
                if place := checkpoint_refs.open_checkpoint(self.repo, checkpoint):
                    places.append(place)
        return places

    def _index_of_tracked_plans(self, globs: tuple[str, ...], tip: str) -> PlanIndex:
        sources = EvidenceSources(RefView(self.repo, ()))
        return PlanIndex(self.repo, Policy(plans=globs), [self.repo.tree(tip).id], sources)

    @cached_property
    def _checkpoints(self) -> dict[str, list[tuple[str, str]]]:
        """Each checkpoint's ref with its tip, by the plan's name."""
        by_plan: dict[str, list[tuple[str, str]]] = {}
        for ref, tip in self.refs.tips(PLANS):
            if parsed := checkpoint_refs.parse_ref(ref):
                by_plan.setdefault(parsed[0], []).append((ref, tip))
        return by_plan
