"""What a tracked plan's own folder accounts for: records and prose, and no code that is put among them."""

from collections.abc import Callable, Mapping
from functools import cache

from delegation_audit.git.objects import Tree
from delegation_audit.model.replay import Replay
from delegation_audit.records import layout
from delegation_audit.records.files import Place, is_inside
from delegation_audit.records.policy import Policy
from delegation_audit.scope.terms import taken_back

_DATA = (
    *(".json", ".ndjson", ".jsonl", ".seal", ".pending", ".log", ".out", ".md", ".txt", ".rst", ".csv", ".tsv"),
    *(".diff", ".patch", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf", "/.gitkeep", "/.gitignore"),
)
_VIEWS = (".html", ".svg", ".css", ".mmd")
_PLAIN, _GONE = "100644", "000000"


def in_plan_folders(
    policy: Policy, old: Tree, new: Tree, changes: Mapping[str, str], replay: Callable[[Place], Replay]
) -> dict[str, str | None]:
    """Each changed path in a tracked plan's folder, with why the folder does not account for it, if it does not."""
    revived = cache(lambda folder: not Place(new, folder).has_records and taken_back(replay(Place(old, folder))))
    found: dict[str, str | None] = {}
    for path, change in changes.items():
        folder = policy.globs.enclosing(path.rpartition("/")[0])
        if folder is None or not any(Place(tree, folder).has_records for tree in (old, new)):
            continue
        found[path] = None
        if not change.startswith(_GONE):
            if not (change.startswith(_PLAIN) and _is_data(path, folder)):
                found[path] = "it is in a plan's folder, but is not a plain file of records, prose or data"
        elif is_inside(path, f"{folder}/{layout.APPROVALS}") and (earlier := revived(folder)):
            found[path] = (
                f"without this plan, a copy of its wider revision {earlier.contract.revision} would count again, "
                f"until the approval of {earlier.approval.when} expires"
            )
    return found


def _is_data(path: str, folder: str) -> bool:
    """By name, since that is how a test runner or a build finds code. An event can cite any file."""
    return path.lower().endswith(_DATA + _VIEWS * is_inside(path, f"{folder}/views"))
