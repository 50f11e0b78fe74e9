"""One hook file: putting our script there, and taking it away.

A single rename changes what git runs. Until that rename the old hook is untouched, and by then it has a second name.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.setup import copies
from delegation_audit.setup.script import KEPT, Script, make_script, read_script
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.writing import rename, write_whole


class HookFile(NamedTuple):
    """A path at which our script for a hook goes, whatever is there now."""

    path: str
    hook: str

    @property
    def kept(self) -> str:
        """Where the user's earlier hook is kept."""
        return f"{os.path.dirname(self.path)}/{self.hook}{KEPT}"

    @property
    def script(self) -> Script | None:
        return read_script(self.path, self.hook)

    @property
    def is_foreign(self) -> bool:
        return os.path.lexists(self.path) and not self.script

    @property
    def is_in_drop_in_folder(self) -> bool:
        """Whether the server runs every file in its folder, as in pre-receive.d."""
        return not os.path.basename(self.path).startswith(self.hook)


def require_replaceable(hook_file: HookFile) -> None:
    """Raises CannotCheck if the file is the user's, and cannot be kept under another name."""
    if not hook_file.is_foreign:
        return
    if hook_file.is_in_drop_in_folder or not (os.path.isfile(hook_file.path) or os.path.islink(hook_file.path)):
        raise CannotCheck(f"{hook_file.path} is not ours: give it another name, then install again")
    if os.path.lexists(hook_file.kept) and not copies.is_same(hook_file.path, hook_file.kept):
        raise CannotCheck(
            f"{hook_file.path} is not ours, and {hook_file.kept} is already kept: "
            "join them into one, then install again"
        )


def put_script(repo: Repo, hook_file: HookFile) -> str:
    """Installs our script, unless the user has changed it and it still runs. Returns the line to print."""
    script, saved = hook_file.script, ""
    if script and script.edited:
        if script.can_run:
            return f"left {hook_file.path} as you changed it; for a new one, uninstall first"
        saved = f"; your changed one could not run, and is now {copies.save(repo, hook_file.path)}"
    _replace(hook_file)
    if os.path.lexists(hook_file.kept):
        order = "then" if hook_file.hook == "post-receive" else "first"
        return f"installed {hook_file.path}, which {order} runs {hook_file.hook}{KEPT}{saved}"
    return f"installed {hook_file.path}{saved}"


def _replace(hook_file: HookFile) -> None:
    require_replaceable(hook_file)
    folder = os.path.dirname(hook_file.path)
    os.makedirs(folder, exist_ok=True)
    scratch = os.path.dirname(folder) if hook_file.is_in_drop_in_folder else folder
    try:
        if hook_file.is_foreign and not os.path.lexists(hook_file.kept):
            copies.duplicate(hook_file.path, hook_file.kept)
        write_whole(hook_file.path, [make_script(hook_file.hook)], scratch, 0o755)
    except OSError as error:
        _drop_duplicate(hook_file)
        raise CannotCheck(f"{hook_file.path} could not be written: {error.strerror}") from None


def remove_script(repo: Repo, hook_file: HookFile) -> Iterator[str]:
    """Removes our script, and puts back the hook that was kept. A changed script is copied first."""
    script = hook_file.script
    if script is None:
        return
    if script.edited:
        yield f"you had changed {hook_file.path}, so a copy is at {copies.save(repo, hook_file.path)}"
    if os.path.lexists(hook_file.kept):
        rename(hook_file.kept, hook_file.path)
        yield f"put back the earlier {hook_file.path}"
    else:
        os.unlink(hook_file.path)
        yield f"removed {hook_file.path}"


def report_orphan(hook_file: HookFile) -> Iterator[str]:
    """Names a kept hook that nothing runs, as after an install that was cut off. A mere duplicate is removed."""
    _drop_duplicate(hook_file)
    if os.path.lexists(hook_file.kept):
        yield f"left {hook_file.kept}, an earlier hook that nothing runs now"


def _drop_duplicate(hook_file: HookFile) -> None:
    if copies.is_same(hook_file.path, hook_file.kept):
        os.unlink(hook_file.kept)
