"""What events claim about files, and when each claim is looked into."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from delegation_audit.records.files import is_inside
from delegation_audit.rules.finding import Finding
from delegation_audit.rules.inspection import Inspection
from delegation_audit.rules.state import State


class Claims:
    """Looks into each claim once, and again only when a path that it consulted has changed."""

    def __init__(self, state: State, resumable: bool) -> None:
        self.state = state
        self.cited: set[str] = set()
        self.verified: Counter[str] = Counter()
        self._deferred: dict[str, int] = {}  # by the folder or the log that they are about
        self._asleep: dict[int, Any] = {}
        self._resumable = resumable
        self._findings: dict[int, list[Finding]] = {}
        self._done: dict[int, tuple[Any, list[str]]] = {}
        self._by_path: dict[str, list[int]] = {}  # under "" are those that looked outside the plan folder

    def defer(self) -> None:
        """For a baseline: a closed delegation or a gate log is looked into only once `wake` says that it may differ."""
        state, folder = self.state, self.state.place.folder
        about = list(state.logs.items())
        for one in state.delegations.values():
            if one.end and (one.result_path is None or one.result_path.rpartition("/")[0] == one.folder):
                about.append((one.folder, one.launch.ordinal))
        for path, ordinal in about:
            self._deferred[f"{folder}/{path}"] = ordinal
            if ordinal in state.claims:
                self._asleep[ordinal] = state.claims.pop(ordinal)

    def wake(self, added: Iterable[str] | None = None) -> bool:
        """Takes up the deferred claims that new paths bear on, or all of them. True if there were any."""
        woken = set(self._asleep) if added is None else self._asleep.keys() & map(self._deferred.get, added)
        self.state.claims |= {ordinal: self._asleep.pop(ordinal) for ordinal in sorted(filter(None, woken))}
        return bool(woken)

    def reopen(self, changed: Iterable[str]) -> None:
        for path in ("", *changed):
            for ordinal in self._by_path.pop(path, ()):
                self.state.claims.setdefault(ordinal, self._done[ordinal][0])

    def settle(self) -> list[Finding]:
        state, place, verified = self.state, self.state.place, list[str]()
        for ordinal, claim in state.claims.items():
            look = Inspection(state)
            place.consulted.clear()
            claim[0](look, claim[1])
            if ordinal in self._done:
                self._forget(ordinal)
            if look.findings:
                self._findings[ordinal] = look.findings
            self.cited.update(look.cited)
            verified += look.verified
            if self._resumable:
                self._done[ordinal] = claim, look.verified
                for path in place.consulted:
                    self._by_path.setdefault(path if is_inside(path, place.folder) else "", []).append(ordinal)
        self.verified.update(verified)
        state.claims.clear()
        return [found for _, findings in sorted(self._findings.items()) for found in findings]

    def _forget(self, ordinal: int) -> None:
        self._findings.pop(ordinal, None)
        for path in self._done[ordinal][1]:
            self.verified[path] -= 1
            if not self.verified[path]:
                del self.verified[path]
