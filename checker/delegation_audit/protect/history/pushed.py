"""Landings that arrive in a push, as where a server can run no hook after one and CI records.

An agent could send them too, and a chain never shrinks. So a server takes only those that it would record itself.
"""

from collections.abc import Iterator
from contextlib import suppress

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.finding import Finding, at_file, finding
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.rules.history import rewritten
from delegation_audit.journal.rules.protection import LANDING_INVALID
from delegation_audit.protect.history.past import Past
from delegation_audit.protect.history.record import RecordOptions, missing_landings
from delegation_audit.protect.landings import chain, notes, recorder
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy.timeline import policy_at
from delegation_audit.store.pushes import RefUpdate
from delegation_audit.system.git.repo import Repo
from delegation_audit.trust.formats.landing import LATE, PASSED, Landing

_HINT = "push without that ref: `delegation-audit record` makes and sends landings"


def check_move(repo: Repo, update: RefUpdate, policy: Policy) -> Iterator[Finding]:
    """The findings for a push to a chain of landings. `policy` says which refs the server protects."""
    name, _, new = update
    ref, old = chain.protected_ref(name), repo.resolve(name)
    if new is None or (old and not repo.reaches([new], old)):
        message = "a chain of landings only moves forward, and cannot be deleted"
        yield rewritten(None, name, f"{name} {old} {new}", message, "leave the ref")
        return
    problem = _problem(repo, name, ref, old, new) if policy.protects(ref) else f"the server does not protect {ref}"
    if problem:
        yield finding(LANDING_INVALID, None, at_file(name, f"{name} {new}"), problem, hint=_HINT)


def _problem(repo: Repo, name: str, ref: str, old: str | None, new: str) -> str | None:
    """Why the server does not take the landings between two tips of a chain, or None if it does."""
    if name != chain.chain_ref(ref) or repo.resolve(new + "^{commit}") != new:
        return f"{name} is not a commit under the name of a protected ref"
    brought: list[Landing] = []
    for link in chain.links_from(repo, ref, new):
        if link.id == old:
            break
        if link.problem or link.landing is None:
            return f"the landing {link.id[:12]} {link.problem}"
        brought.append(link.landing)
    if brought and brought[-1].previous != old:
        return "these landings do not go on from the server's"
    due = _due(repo, ref, brought)
    for landing in brought:
        own = due.pop((landing.old, landing.new), None)
        if landing.verdict != LATE or own is None or not _is_like(repo, landing, own):
            return f"the landing of {(landing.new or 'nothing')[:12]} is none that the server would record"
    return None


def _is_like(repo: Repo, pushed: Landing, own: Landing) -> bool:
    """Whether a pushed landing is as the server's own, in all that `verify` could not find again if it were wrong."""
    if (pushed.start, set(pushed.squashed)) != (own.start, set(own.squashed)):
        return False
    if pushed.default_tip is None or own.default_tip is None:
        return pushed.default_tip == own.default_tip
    is_known = repo.commit(pushed.default_tip) is not None
    return is_known and policy_at(repo, pushed.default_tip) == policy_at(repo, own.default_tip)


def _due(repo: Repo, ref: str, brought: list[Landing]) -> dict[tuple[str | None, str | None], Landing]:
    """The landings that this server would write, by old and new tip.

    It searches history only if the hook's notes lack one.
    """
    past, noted = Past(repo, None, None), notes.by_ref(repo).get(ref, [])
    recorded = {(entry.start, entry.new) for entry in past.entries(ref)}
    landings = [note.landing for note in recorder.landed(repo, ref, noted) if note.landing.verdict == PASSED]
    due = {(landing.old, landing.new): landing for landing in landings if (landing.start, landing.new) not in recorded}
    if all((landing.old, landing.new) in due for landing in brought):
        return due
    with suppress(CannotCheck):  # the ref is not here, or is not protected
        drafts = missing_landings(past, ref, RecordOptions(None, ref), Outcome(Policy()))
        return {(draft.landing.old, draft.landing.new): draft.landing for draft in drafts}
    return {}
