"""A server's notes of the updates that its pre-receive hook has let through.

Only that hook knows what an update drew on, and it can neither move a ref nor know whether git will take the push. So
it leaves a note, and refuses a push that it cannot note. A note goes only once its landing is in the chain.
"""

import os
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.writing import write_whole
from delegation_audit.trust.formats.landing import LARGEST, Landing, LaterFormat, parse_landing

FOLDER = "delegation-audit.pending"


class Note(NamedTuple):
    """A landing that waits in a file until its push is known to have gone through."""

    path: str
    landing: Landing  # its `previous` is the chain's tip at the time of the push


def add(repo: Repo, landing: Landing, nanoseconds: int) -> None:
    """Writes a note. `nanoseconds` is when the hook began, by which notes are put in order."""
    folder = f"{repo.common_dir}/{FOLDER}"
    try:
        mode = os.stat(f"{repo.common_dir}/objects").st_mode & 0o7777  # whoever may push has to write here
        with suppress(FileExistsError):
            os.mkdir(folder)
            os.chmod(folder, mode)
        write_whole(
            f"{folder}/{nanoseconds:020}-{os.urandom(8).hex()}.json", [landing.to_bytes()], folder, mode & 0o666
        )
    except OSError as error:
        raise CannotCheck(f"the push could not be noted in {folder}: {error.strerror}") from None


def by_ref(repo: Repo) -> dict[str, list[Note]]:
    """The notes that wait, by protected ref, oldest first."""
    folder = f"{repo.common_dir}/{FOLDER}"
    notes: dict[str, list[Note]] = {}
    if not os.path.isdir(folder):
        return notes
    for name in sorted(os.listdir(folder)):
        if name.endswith(".json"):
            with suppress(FileNotFoundError):  # another push has just recorded it
                note = _read(f"{folder}/{name}")
                notes.setdefault(note.landing.ref, []).append(note)
    return notes


def _read(path: str) -> Note:
    with open(path, "rb") as file:
        data = file.read(LARGEST)
    try:
        return Note(path, parse_landing(data))
    except LaterFormat:
        raise CannotCheck(f"{path} was written by a later release of delegation-audit; upgrade this one") from None
    except ValueError as error:
        raise CannotCheck(f"{path} is damaged ({error}): ask the server's administrator to move it away") from None


def remove(note: Note) -> None:
    with suppress(FileNotFoundError):
        os.unlink(note.path)
