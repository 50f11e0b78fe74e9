"""Asking the remote how things stand now, before a person signs or an agent submits."""

from collections.abc import Iterable
from contextlib import suppress

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.globs import is_glob
from delegation_audit.journal.records.policy import Policy
from delegation_audit.store.fetching import fetch_listed
from delegation_audit.store.policy import choice
from delegation_audit.store.policy.default_branch import DefaultBranch, default_branch_seen_from
from delegation_audit.store.refs import CHANGES, NAMESPACE, PLANS, STATEMENTS
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.transfer import Rewound, ask_remote, default_remote, fetch_refs

_HEADS = "refs/heads/"


class Remote:
    """The repository's default remote. If there is none, or it does not answer, what is here has to do."""

    def __init__(self, repo: Repo, local_policy: Policy) -> None:
        self._repo = repo
        self._local_policy = local_policy
        self._tips: dict[str, str] | None = None
        self._fetched: dict[str, Commit | None] = {}  # the branches that were asked for
        self._head: str | None = None
        self.name = default_remote(repo)
        self.warnings: list[str] = []
        self.is_unreachable = False
        self.records: dict[str, str] = {}  # the tips of its refs in our namespace
        if self.name:
            try:
                self._ask(self.name)
            except Rewound as error:  # every other record has arrived
                self.warnings.append(str(error))
            except CannotCheck as error:
                self.is_unreachable = True
                self.warnings.append(
                    f"what {self.name} has now could not be fetched, so this may be out of date: {error}"
                )
        self.default = self._default()

    @property
    def default_ref(self) -> str:
        """The default branch's name, even if it does not exist yet."""
        return self.default.ref if self.default else self._head or self._repo.branch or f"{_HEADS}main"

    @property
    def default_tip(self) -> Commit | None:
        return self._repo.commit(self.default.tip) if self.default and self.default.tip else None

    def tip(self, ref: str) -> Commit | None:
        """Where a ref stands: on the remote if there is one."""
        repo = self._repo
        if self.name is None:
            return repo.commit(ref)
        tracking = f"refs/remotes/{self.name}/{ref.removeprefix(_HEADS)}" if ref.startswith(_HEADS) else None
        if self._tips is None:
            return repo.commit(tracking or ref)
        if ref not in self._tips:
            return None
        if tracking is None:
            fetch_refs(repo, self.name, [ref])
            return repo.commit(self._tips[ref])
        if ref not in self._fetched:
            if repo.resolve(tracking) != self._tips[ref]:
                fetch_refs(repo, self.name, [f"+{ref}:{tracking}"])
            self._fetched[ref] = repo.commit(tracking)
        return self._fetched[ref]

    def protected_refs(self) -> list[str]:
        policy = self.policy_for(self.default_ref, self.default_tip)
        refs = self._repo.refs(_HEADS) if self._tips is None else self._tips
        return [ref for ref in refs if policy.protects(ref)]

    def refresh(self, revision: str) -> list[str]:
        """Fetches the branch that a revision names, and says so if the remote has more of it than that revision."""
        repo, before = self._repo, self._repo.commit(revision)
        name = revision.removeprefix("refs/remotes/").removeprefix(f"{self.name}/").removeprefix(_HEADS)
        tip = self.tip(_HEADS + name) if self._tips and _HEADS + name in self._tips else None
        now = repo.commit(revision)
        if tip and now and not repo.reaches([now.id], tip.id):
            return [f"{self.name} has {name} at {tip.id[:12]}, with commits that are not in what you sign"]
        return [f"{revision} had moved on {self.name}, and was fetched"] if before and before != now else []

    def fetch_statements(self, trees: Iterable[str]) -> None:
        """Fetches the statements that the remote had for some trees when it was asked."""
        refs = (STATEMENTS.local + tree for tree in trees)
        if self.name and (listed := {ref: self.records[ref] for ref in refs if ref in self.records}):
            with suppress(Rewound):  # the copy that was fetched before stays
                fetch_listed(self._repo, self.name, listed)

    def policy_for(self, ref: str, tip: Commit | None) -> Policy:
        """The policy that will judge a change to a ref. If that protects nothing yet, the one here, which soon may."""
        own = choice.or_defaults(lambda: choice.at_commit(self._repo, tip.id if tip else None))
        governing = choice.governing(self._repo, ref, own, self.default)
        return governing if governing.protects(ref) else self._local_policy

    def _ask(self, name: str) -> None:
        """Lists the remote's refs once, for its branches and tags, and fetches its plans and signed changes."""
        listed = ask_remote(self._repo, "ls-remote", "--symref", "--", name)
        rows = [line.partition("\t") for line in listed.split("\n") if line]
        tips = {ref: tip for tip, _, ref in rows if not tip.startswith("ref: ") and not ref.endswith("^{}")}
        self._tips = {ref: tip for ref, tip in tips.items() if ref == "HEAD" or ref.startswith((_HEADS, "refs/tags/"))}
        for tip, _, ref in rows:
            if tip.startswith("ref: ") and ref == "HEAD":
                self._head = tip.removeprefix("ref: ")
                break
        self.records = {ref: tip for ref, tip in tips.items() if ref.startswith(NAMESPACE)}
        folders = PLANS.local, CHANGES.local
        fetch_listed(self._repo, name, {ref: tip for ref, tip in tips.items() if ref.startswith(folders)})

    def _default(self) -> DefaultBranch | None:
        """The default branch: as the remote names it, or else as this clone or its policy suggests."""
        if self._head and (tip := self.tip(self._head)):
            return DefaultBranch(self._head, tip.id)
        guessed = default_branch_seen_from(self._repo)
        protect = self._local_policy.protect
        if guessed:
            candidates = [guessed.ref]
        elif protect:
            candidates = [ref for ref in protect.refs if not is_glob(ref)]
        else:
            candidates = []
        for ref in candidates:
            if tip := self.tip(ref):
                return DefaultBranch(ref, tip.id, guessed is not None and guessed.is_certain)
        return None
