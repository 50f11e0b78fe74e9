"""Which folders of a checkout are plans, and which of those git tracks."""

import glob
import os
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from delegation_audit.journal.records import layout
from delegation_audit.journal.records.files import is_inside, join
from delegation_audit.journal.records.globs import Globs, State
from delegation_audit.system.git.repo import Repo

_LIST_IGNORED = "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
_NEVER_WALKED = (".git", "node_modules")


class PlanFolders(NamedTuple):
    """Plan folders, relative to the top of the checkout."""

    tracked: set[str]
    sparse: set[str]  # tracked, and left off the disk by a sparse checkout
    untracked: set[str]
    touched: set[str]  # git does not vouch that their records on disk are those in the index


def dwp_dir() -> str | None:
    """The absolute path that DWP_DIR names, if it is set. A link at its end is not followed."""
    named = os.environ.get("DWP_DIR")
    if not named:
        return None
    parent, name = os.path.split(os.path.abspath(named))
    return os.path.join(os.path.realpath(parent), name)


def patterns_in(top: str, patterns: tuple[str, ...]) -> tuple[str, ...]:
    """The policy's patterns, and DWP_DIR if it lies in this checkout."""
    named = dwp_dir()
    if named and is_inside(named, top):
        return (*patterns, join(glob.escape(os.path.relpath(named, top)), "plans/*"))
    return patterns


def _list_others(patterns: tuple[str, ...]) -> tuple[str, ...]:
    """The git command that lists the files at the top of each plan which are not ignored, each with a status tag."""
    specs = [f":(glob){join(pattern)}{below}" for pattern in patterns for below in ("", "/*", "/contracts/*")]
    specs += [":(glob)**/.dwp", ":(glob)**/.dwp/plans"]
    bulky = [f"--exclude=/{join(pattern)}/{name}/" for pattern in patterns for name in (layout.GATES, layout.RESULTS)]
    return "ls-files", "-z", "-v", "--cached", "--modified", "--others", "--exclude-standard", *bulky, "--", *specs


def start_listing_folders(repo: Repo) -> None:
    """Sets git to work for the next `list_plan_folders`, before the policy is known.

    If the policy has patterns of its own, git is asked again.
    """
    repo.start_early(*_LIST_IGNORED)
    repo.start_early(*_list_others(patterns_in(repo.top, layout.PLANS)))


def list_plan_folders(repo: Repo, patterns: tuple[str, ...]) -> PlanFolders:
    """Finds the folders of a checkout that the patterns match.

    Git does the walking, and stops at each ignored folder. We go on only where a pattern leads by name.
    """
    globs, folders = Globs(patterns), PlanFolders(set(), set(), set(), set())
    enclosing = cache(globs.enclosing)
    ignored, others = repo.later(*_LIST_IGNORED), repo.later(*_list_others(patterns))
    for line in others():
        parent, _, name = line[2:].rstrip("/").rpartition("/")
        folder = enclosing(parent) or join(parent, name)
        if not enclosing(folder):
            # Another repository, which git lists because a plan might be inside.
            folders.untracked.update(probe(repo.top, folder, globs.after(folder), globs))
            continue
        tracked = line[0] != "?" and (layout.is_core(name) or folder != parent)
        if tracked:
            folders.tracked.add(folder)
        else:
            folders.untracked.add(folder)
        if line[0] != "H":
            folders.touched.add(folder)
        if line[0] in "Ss":
            folders.sparse.add(folder)
    after = cache(globs.after)
    for path in ignored():
        parent, _, name = path.rstrip("/").rpartition("/")
        if inside := enclosing(parent):
            folders.untracked.add(inside)
            folders.touched.add(inside)
        elif name not in _NEVER_WALKED and (path.endswith("/") or name in (".dwp", "plans") or name[:5] == "PLAN_"):
            folders.untracked.update(probe(repo.top, join(parent, name), globs.step(after(parent), name), globs))
    folders.untracked.update(probe(repo.top, "", globs.start, globs))
    folders.untracked.difference_update(folders.tracked)
    return folders


def probe(top: str, folder: str, state: State, globs: Globs, deep: bool = False) -> Iterator[str]:
    """The plan folders on disk below a folder.

    Unless `deep`, `**` goes no further. Other repositories are not entered.
    """
    pending = [(folder, state)]
    while pending:
        folder, state = pending.pop()
        path, name = os.path.join(top, folder), folder.rpartition("/")[2]
        if globs.accepts(state) or (folder.endswith(".dwp/plans") and os.path.islink(path)):
            if os.path.lexists(path):
                yield folder
            continue
        if not state or not os.path.isdir(path) or (folder and name != ".dwp" and os.path.islink(path)):
            continue
        if folder and _is_anothers(path, folder, state, globs):
            continue
        state = state if deep else globs.shallow(state)
        names = globs.next_names(state)
        children = os.listdir(path) if names is None else names
        for child in children:
            if child not in _NEVER_WALKED:
                pending.append((join(folder, child), globs.step(state, child)))


def _is_anothers(path: str, folder: str, state: State, globs: Globs) -> bool:
    """Whether a folder is another repository or a virtual environment, whose plans are its own.

    A folder that is there only to hold our plans is ours all the same.
    """
    holds_plans = ".dwp" in folder.split("/") or globs.accepts(globs.step(state, "PLAN_001_any_name"))
    return not holds_plans and (os.path.lexists(f"{path}/.git") or os.path.exists(f"{path}/pyvenv.cfg"))
