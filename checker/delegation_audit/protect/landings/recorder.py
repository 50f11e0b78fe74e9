"""Turning a server's notes into landings.

Git may turn down a push that was noted. So a note counts only once its new tip is known to have been the ref's: the
ref is there now, or a later push started there. Whichever step is cut off, the next run does the rest.
"""

import time
from collections.abc import Sequence

from delegation_audit.protect.landings import chain, notes
from delegation_audit.protect.landings.notes import Note
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.writing import folder_lock
from delegation_audit.trust.formats.landing import Landing

_GIVEN_UP_AFTER = 7 * 86400  # seconds, for a note that nothing has confirmed


def record_noted(repo: Repo) -> list[Landing]:
    """Adds to the chains each noted update that git carried out, and returns those landings."""
    if not notes.by_ref(repo):
        return []
    added = []
    with folder_lock(repo.common_dir):
        for ref, noted in notes.by_ref(repo).items():
            added += _record(repo, ref, noted)
    return added


def _record(repo: Repo, ref: str, noted: list[Note]) -> list[Landing]:
    """Adds one ref's landed notes to its chain, and removes the notes that are settled."""
    chain_tip = repo.resolve(chain.chain_ref(ref))
    recorded = _recorded_since(repo, ref, chain_tip, noted)
    landings = [_without_what_is_gone(repo, note.landing) for note in landed(repo, ref, noted, recorded)]
    if landings:
        chain.append(repo, ref, [chain.LandingDraft(landing) for landing in landings], chain_tip)
    # The ref has left these tips, so a note that starts at one is either recorded or has lost a race.
    current = repo.commit(ref)
    left = {landing.old for landing in (*recorded, *landings)} - {current.id if current else None}
    for note in noted:
        if note.landing.old in left or note.landing.seconds < time.time() - _GIVEN_UP_AFTER:
            notes.remove(note)
    return landings


def landed(repo: Repo, ref: str, noted: Sequence[Note], recorded: Sequence[Landing] = ()) -> list[Note]:
    """The notes of the updates that git carried out, oldest first, less those that are `recorded` since.

    A note's old tip is one that the ref really had. Of two notes with one new tip, the earlier lost a race.
    """
    current = repo.commit(ref)
    tips = {current.id if current else None, *(landing.old for landing in recorded)}
    confirmed = []
    for note in reversed(noted):
        landing = note.landing
        is_recorded = any(other.new == landing.new and other.time >= landing.time for other in recorded)
        if landing.new in tips and not is_recorded and (landing.new is None or repo.commit(landing.new)):
            confirmed.append(note)
            tips.remove(landing.new)
        tips.add(landing.old)
    return confirmed[::-1]


def _recorded_since(repo: Repo, ref: str, chain_tip: str | None, noted: Sequence[Note]) -> list[Landing]:
    """The landings that were added after some note was written."""
    unseen = {note.landing.previous for note in noted}
    landings = []
    for link in chain.links_from(repo, ref, chain_tip):
        unseen.discard(link.id)
        if not unseen:
            break
        if link.landing:
            landings.append(link.landing)
    return landings


def _without_what_is_gone(repo: Repo, landing: Landing) -> Landing:
    """A landing, less the evidence that git no longer has.

    While a note waits, nothing keeps its evidence from being pruned.
    """
    return landing._replace(
        records={ref: commit for ref, commit in landing.records.items() if repo.commit(commit)},
        squashed=tuple(commit for commit in landing.squashed if repo.commit(commit)),
    )
