"""Remembering which ignored plans are exactly as a hook last left them, so that a finished plan costs a few stats.

Like git's index, this trusts a file's change time, which an edit cannot keep. Deleting the cache only costs a replay.
"""

import hashlib
import json
import os
import time
from contextlib import suppress

from delegation_audit.audit.baselines import Judged
from delegation_audit.audit.checkout import path_of
from delegation_audit.audit.outcome import Outcome
from delegation_audit.audit.site import Site
from delegation_audit.git.checkpoints import Checkpoint
from delegation_audit.host.lock import write_whole
from delegation_audit.records import layout
from delegation_audit.records.files import Place, is_inside
from delegation_audit.rules.finding import ERROR

_SECOND = 10**9


class Settled:
    def __init__(self, site: Site, places: list[Place], known: list[Checkpoint]) -> None:
        """Looks at the files before anything reads them, so a change in between cannot be taken as seen."""
        self._path = f"{site.session.repo.git_dir}/delegation-audit/settled.json"
        self._stored: dict[str, list[object]] = {}
        with suppress(OSError, ValueError, TypeError), open(self._path, "rb") as file:
            self._stored = dict(json.load(file))
        terms = repr((site.session.policy, os.stat(__file__).st_ctime_ns))
        tips: dict[str, list[str]] = {}
        for checkpoint in known:
            tips.setdefault(checkpoint.plan, []).append(checkpoint.commit)
        # A copy in another worktree has to be weighed against the plan's own replay.
        elsewhere = {place.name for place in site.places_elsewhere}
        own = (place for place in places if place.name in tips and place.name not in elsewhere)
        self._marks = {place.label: _mark(path_of(place), f"{terms} {tips[place.name]}") for place in own}
        self._kept = {label: entry for label, entry in self._stored.items() if label not in self._marks}

    def recall(self, place: Place, outcome: Outcome) -> bool:
        match self._stored.get(place.label):
            case [str(mark), int(events), int(digests), list(old), list(waived)] if mark == self._marks.get(
                place.label
            ):
                self._kept[place.label] = self._stored[place.label]
                outcome.count_as(place.label, events, digests)
                outcome.old.update(map(str, old))
                outcome.waived.update(map(str, waived))
                return True
        return False

    def remember(self, judged: Judged) -> None:
        """For a plan that equals its checkpoint. Not while it owns paths, or depends on files outside its folder."""
        audit, mark = judged.audit, self._marks.get(judged.audit.place.label)
        inside = all(is_inside(path, audit.place.folder) for path in audit.cited) and not any(
            found.rule in ("result-digest", "result-missing", "evidence-unavailable") for found in audit.findings
        )
        if mark and audit.state and inside and not audit.open and not judged.sifted.new:
            old = [found.fingerprint for found in judged.sifted.old if found.severity == ERROR]
            waived = [found.fingerprint for found in judged.sifted.waived]
            self._kept[audit.place.label] = [mark, audit.events, audit.digests, old, waived]

    def store(self) -> None:
        if self._kept != self._stored:
            with suppress(OSError):
                os.makedirs(os.path.dirname(self._path), exist_ok=True)
                write_whole(self._path, [json.dumps(self._kept).encode()], os.path.dirname(self._path))


def _mark(plan: str, terms: str) -> str | None:
    """None while the plan is being written, or changed so lately that a second edit could leave the same times."""
    now, facts, pending = time.time_ns(), [], [plan]
    try:
        while pending:
            with os.scandir(pending.pop()) as items:
                for item in items:
                    stat = item.stat(follow_symlinks=False)
                    tick = _SECOND // 20 if stat.st_ctime_ns % _SECOND else 2 * _SECOND
                    if stat.st_ctime_ns > now - tick or item.name == layout.LOCK or item.is_symlink():
                        return None
                    facts.append((item.path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
                    pending += [item.path] * item.is_dir()
    except OSError:
        return None
    return hashlib.sha256(ascii((terms, sorted(facts))).encode()).hexdigest()
