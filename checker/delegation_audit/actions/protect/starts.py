"""Where a new protected ref is judged from.

Only the tip of a push is judged, so the commits before it may hold anything. Git does not remember which commits were
tips. A server therefore notes each, and for each commit that it passed over, the tip that the push started from.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.system.git.repo import Repo

TIPS_FILE = "delegation-audit.tips"
_VERSION, _NOTHING = "1", "-"


class _Noted(NamedTuple):
    starts: dict[str, str]  # by commit, the judged tip that stands for it. Once a tip, always a tip
    first_tips: list[str]  # where a ref stood when its first push was judged


def start_of(repo: Repo, tip: str, protected_tips: Sequence[str]) -> str | None:
    """`protected_tips` are the tips of the protected refs that exist."""
    tips = [commit.id for commit in map(repo.commit, protected_tips) if commit]
    noted = _noted(repo)
    starts = noted.starts | {commit: commit for commit in tips}
    shared = _last_shared(repo, tip, tips)
    start = starts.get(shared, shared) if shared else None
    if start == _NOTHING:
        start = None
    # A branch that merged the ref and then replaced it has pushed earlier tips off the first-parent line.
    for commit in _first_parents(repo, tip, start):
        if starts.get(commit) == commit:
            start = commit
            break
    # History from before a ref was protected is taken as it stands, the sides of its merges too.
    first_tips = [commit for commit in noted.first_tips if repo.commit(commit)]
    first_tips += [commit for commit in tips if commit not in noted.starts]
    earlier = repo.text("merge-base", tip, *first_tips, allow=(1,)) if first_tips else None
    if earlier and (start is None or repo.reaches([earlier], start)):
        return earlier
    return start


def note_update(repo: Repo, start: str | None, tip: str) -> None:
    """Of an update that was accepted."""
    rows = [f"{commit} {start or _NOTHING}" for commit in _first_parents(repo, tip, start)[1:]]
    rows += [f"{commit} {commit}" for commit in (start, tip) if commit]
    path = f"{repo.common_dir}/{TIPS_FILE}"
    try:
        with open(path, "ab", buffering=0) as file:
            with suppress(PermissionError):  # whoever may push has to write it
                os.fchmod(file.fileno(), os.stat(f"{repo.common_dir}/objects").st_mode & 0o666)
            # The first newline ends whatever a crash has left.
            data = "\n".join(["", f"version {_VERSION}", *rows, ""]).encode()
            if file.write(data) != len(data):
                raise CannotCheck(f"the push could not be noted in {path}: the disk is full")
    except OSError as error:
        raise CannotCheck(f"the push could not be noted in {path}: {error.strerror}") from None


def _noted(repo: Repo) -> _Noted:
    """A push's rows end with its start and its tip, each standing for itself. A start with no row before is first."""
    noted, new_tip = _Noted({}, []), None
    with suppress(FileNotFoundError), open(f"{repo.common_dir}/{TIPS_FILE}", errors="replace") as file:
        for line in file:
            commit, _, start = line.strip().partition(" ")
            if commit == "version" and start not in ("", _VERSION):
                raise CannotCheck(f"{file.name} was written by a later release of delegation-audit; upgrade this one")
            if commit and start == commit and new_tip:
                noted.first_tips.append(new_tip)
            new_tip = commit if commit and start == commit and commit not in noted.starts else None
            if commit and (start == _NOTHING or len(start) == len(commit)) and noted.starts.get(commit) != commit:
                noted.starts[commit] = start
    return noted


def _first_parents(repo: Repo, tip: str, start: str | None) -> list[str]:
    """Newest first. A commit that was only merged before, and is now on the line, is among them."""
    options = "--first-parent", "--exclude-first-parent-only"
    return repo.text("rev-list", *options, tip, *([f"^{start}"] if start else []), "--").split()


def _last_shared(repo: Repo, tip: str, protected_tips: Iterable[str]) -> str | None:
    """The last commit that a new ref shares with the first-parent line of an existing one."""
    best = None
    for protected_tip in dict.fromkeys(protected_tips):
        own = repo.commits([protected_tip, f"^{tip}"], "--first-parent")
        shared = next(iter(own[0].parents), None) if own else protected_tip
        if shared and (best is None or repo.reaches([shared], best)):
            best = shared
    return best
