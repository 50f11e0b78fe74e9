"""What the checks of one command share."""

from collections.abc import Callable
from functools import cache, cached_property

from delegation_audit.errors import CannotCheck
from delegation_audit.git.objects import Objects, Tree
from delegation_audit.git.repo import Commit, Repo
from delegation_audit.records.files import Entry, Found, Place
from delegation_audit.records.globs import Globs
from delegation_audit.records.policy import Policy
from delegation_audit.records.seal import Seal
from delegation_audit.rules.context import Context, Secret
from delegation_audit.rules.replay import Replay
from delegation_audit.rules.state import State

Progress = Callable[[str, int, int], None]

_globs = cache(Globs)


class Session:
    def __init__(self, repo: Repo | None, policy: Policy | None = None, progress: Progress | None = None) -> None:
        self.in_git = repo is not None
        self.policy = policy or Policy()
        self.progress = progress
        self._repo = repo
        self._secrets: dict[Entry, list[Secret]] = {}

    @property
    def repo(self) -> Repo:
        if self._repo is None:
            raise CannotCheck("this needs a git repository, and there is none here")
        return self._repo

    @cached_property
    def objects(self) -> Objects:
        return Objects(self.repo)

    @property
    def globs(self) -> Globs:
        return _globs(self.policy.plans)

    @property
    def context(self) -> Context:
        return Context(self.policy, self._signature_problem, self._find_secrets, self.progress)

    def tree(self, commit: Commit | None) -> Tree:
        return Tree(self.objects, commit.tree if commit else "")

    def state_of(self, place: Place) -> State:
        """What a plan's journal says, without a look at the files that it cites."""
        return Replay(place, self.context).state

    @staticmethod
    def _signature_problem(seal: Seal, signers: tuple[str, ...]) -> str | None:
        from delegation_audit.host import ssh

        return ssh.signature_problem(seal, signers)

    def _find_secrets(self, place: Place, found: Found) -> list[Secret]:
        from delegation_audit.host import secrets

        if self.policy.rules.get("secret-in-record") == "off":
            return []
        if place.files.location or found.entry not in self._secrets:
            self._secrets[found.entry] = list(secrets.scan(place.files.chunks(found.entry)))
        return self._secrets[found.entry]

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        if "objects" in vars(self):
            self.objects.close()
