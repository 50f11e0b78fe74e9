"""One hook file: putting our script there, and taking it away.

One rename changes what git runs. Until then the old hook is untouched, and by then it has a second name.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.setup import copies
from delegation_audit.setup.script import KEPT, Script, make_script, read_script
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.writing import rename, write_whole


class Slot(NamedTuple):
    path: str
    hook: str

    @property
    def kept(self) -> str:
        return f"{os.path.dirname(self.path)}/{self.hook}{KEPT}"

    @property
    def script(self) -> Script | None:
        return read_script(self.path, self.hook)

    @property
    def is_taken(self) -> bool:
        return os.path.lexists(self.path) and not self.script

    @property
    def is_among_many(self) -> bool:
        """In a folder whose every file the server runs."""
        return not os.path.basename(self.path).startswith(self.hook)


def require_room(slot: Slot) -> None:
    if not slot.is_taken:
        return
    if slot.is_among_many or not (os.path.isfile(slot.path) or os.path.islink(slot.path)):
        raise CannotCheck(f"{slot.path} is not ours: give it another name, then install again")
    if os.path.lexists(slot.kept) and not copies.is_same(slot.path, slot.kept):
        raise CannotCheck(
            f"{slot.path} is not ours, and {slot.kept} is already kept: join them into one, then install again"
        )


def put(repo: Repo, slot: Slot) -> str:
    script, saved = slot.script, ""
    if script and script.edited:
        if script.can_run:
            return f"left {slot.path} as you changed it; for a new one, uninstall first"
        saved = f"; your changed one could not run, and is now {copies.save(repo, slot.path)}"
    _replace(slot)
    return f"installed {slot.path}" + f", which first runs {slot.hook}{KEPT}" * os.path.lexists(slot.kept) + saved


def _replace(slot: Slot) -> None:
    require_room(slot)
    folder = os.path.dirname(slot.path)
    os.makedirs(folder, exist_ok=True)
    scratch = os.path.dirname(folder) if slot.is_among_many else folder
    try:
        if slot.is_taken and not os.path.lexists(slot.kept):
            copies.duplicate(slot.path, slot.kept)
        write_whole(slot.path, [make_script(slot.hook)], scratch, 0o755)
    except OSError as error:
        _drop_second_name(slot)
        raise CannotCheck(f"{slot.path} could not be written: {error.strerror}") from None


def remove(repo: Repo, slot: Slot) -> Iterator[str]:
    script = slot.script
    if script is None:
        return
    if script.edited:
        yield f"you had changed {slot.path}, so a copy is at {copies.save(repo, slot.path)}"
    if os.path.lexists(slot.kept):
        rename(slot.kept, slot.path)
        yield f"put back the earlier {slot.path}"
    else:
        os.unlink(slot.path)
        yield f"removed {slot.path}"


def left_over(slot: Slot) -> Iterator[str]:
    """A kept hook with no script of ours: an install was cut off, or something else has replaced the script."""
    _drop_second_name(slot)
    if os.path.lexists(slot.kept):
        yield f"left {slot.kept}, an earlier hook that nothing runs now"


def _drop_second_name(slot: Slot) -> None:
    if copies.is_same(slot.path, slot.kept):
        os.unlink(slot.kept)
