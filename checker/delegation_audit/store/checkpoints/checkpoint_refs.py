"""Checkpoint refs, and reading what they hold."""

import re
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.contract import plan_id
from delegation_audit.journal.records.files import FOLDER, Place, join
from delegation_audit.store.refs import FETCHED, MOST_NAMED, NAMESPACE, PLANS, RefView, from_ref_part, ref_part
from delegation_audit.system.git.objects import Tree
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.trees import drain

FORMAT = 1
LOCAL = PLANS.local
PURGED = "Purged-By: "  # starts a line of the checkpoint with which a purge begins the history anew
_REF = re.compile(rf"{NAMESPACE}(?:remotes/.+/)?plans/([^/]+)/([0-9a-f]{{12}})")
# Git reads the commit of every ref that it lists, and most refs in these folders hold statements.
_PLANS_IN = {NAMESPACE: [LOCAL, f"{FETCHED}**/{PLANS.folder}*/*"], FETCHED: [f"{FETCHED}**/{PLANS.folder}*/*"]}
_LIST = "for-each-ref", "--format=%(refname)%00%(objectname)%00%(tree)%00%(contents)%00"
_ACCEPTED = re.compile(r"^Accepted: ([0-9a-f]{16}) (error|warning) ", re.MULTILINE)


class Checkpoint(NamedTuple):
    """A checkpoint ref, with the commit that it names."""

    ref: str
    commit: str
    tree: str
    message: str = ""

    @property
    def plan(self) -> str:
        parsed = parse_ref(self.ref)
        return parsed[0] if parsed else ""

    @property
    def short_id(self) -> str:
        """The start of the plan's id, as the ref has it."""
        return self.ref.rpartition("/")[2]

    @property
    def tail(self) -> str:
        """The `<plan>/<id>` at the end of the ref, which a local ref and its fetched copies have in common."""
        return "/".join(self.ref.split("/")[-2:])

    @property
    def accepted(self) -> dict[str, str]:
        """The severity of each finding that the plan had, by fingerprint."""
        return dict(_ACCEPTED.findall(self.message))


def tail_of(place: Place) -> str:
    """The `Checkpoint.tail` of a plan's checkpoints."""
    return f"{ref_part(place.name)}/{plan_id(place)[:12]}"


def ref_for(place: Place) -> str:
    """The local checkpoint ref of a plan."""
    return LOCAL + tail_of(place)


def parse_ref(ref: str) -> tuple[str, str] | None:
    """The plan's name and the start of its id in a checkpoint ref, or None for any other ref."""
    match = _REF.fullmatch(ref)
    return (from_ref_part(match[1]), match[2]) if match else None


def remote_of(fetched: Checkpoint) -> str:
    return from_ref_part(fetched.ref.removeprefix(FETCHED).partition("/")[0])


def start_listing_checkpoints(repo: Repo) -> None:
    """Sets git to work for the next `list_checkpoints` of the local ones."""
    repo.start_early(*_LIST, LOCAL)


def list_checkpoints(repo: Repo, *patterns: str) -> list[Checkpoint]:
    """The checkpoints whose refs match the patterns. With no pattern, the local ones."""
    narrowed = [narrow for pattern in patterns or [LOCAL] for narrow in _PLANS_IN.get(pattern, [pattern])]
    fields = repo.fields(*_LIST, *narrowed)
    rows = (Checkpoint(fields[at].lstrip("\n"), *fields[at + 1 : at + 4]) for at in range(0, len(fields), 4))
    return [row for row in rows if parse_ref(row.ref) and row.tree]


def visible_checkpoints(view: RefView, plan: str | None = None) -> list[Checkpoint]:
    """The checkpoints in a view, of one plan or of all. Those that a push brings come last."""
    name = "" if plan is None else f"{ref_part(plan)}/"
    checkpoints = list_checkpoints(view.repo, *view.patterns(PLANS, name)) if view.roots else []
    held = (view.repo.kept(_checkpoint_reader)(ref, tip) for ref, tip in view.held_in(PLANS, name))
    return checkpoints + list(filter(None, held))


def _checkpoint_reader(repo: Repo) -> Callable[[str, str], Checkpoint | None]:
    """A function from a ref and its tip to the checkpoint, which remembers the latest few hundred."""

    @lru_cache(maxsize=512)
    def read_checkpoint(ref: str, tip: str) -> Checkpoint | None:
        commit = repo.commit(tip) if parse_ref(ref) else None
        return Checkpoint(ref, commit.id, commit.tree, commit.message) if commit else None

    return read_checkpoint


def checkpoints_of(view: RefView, plans: Collection[str]) -> list[Checkpoint]:
    """The stored checkpoints of the plans that have these names. If the plans are few, git reads no other's."""
    names = set(plans)
    folders = [f"{ref_part(plan)}/" for plan in names] if len(names) <= MOST_NAMED else [""]
    patterns = [pattern for folder in folders for pattern in view.patterns(PLANS, folder)]
    listed = list_checkpoints(view.repo, *patterns) if patterns else []
    return [checkpoint for checkpoint in listed if checkpoint.plan in names]


def has_checkpoint(view: RefView) -> bool:
    """Whether `visible_checkpoints` would give any. The first ref nearly always says."""
    if view.roots:
        first = view.repo.text("for-each-ref", "--count=1", "--format=%(refname)", *view.patterns(PLANS))
        if first and list_checkpoints(view.repo, first):
            return True
    return bool(visible_checkpoints(view))


def check_format(ref: str, message: str) -> None:
    """Raises CannotCheck if a checkpoint's message states a format that this release cannot read."""
    stated = re.search(r"^Checkpoint-Format: (.*)$", message, re.MULTILINE)
    if stated and stated[1] != str(FORMAT):
        raise CannotCheck(f"{ref} is in checkpoint format {stated[1][:20]}: upgrade delegation-audit to read it")


def is_purged_since(repo: Repo, ours: Checkpoint, theirs: Checkpoint) -> bool:
    """Whether one checkpoint's history has a purge that the other's lacks. Joining them would undo the purge."""
    options = "--max-count=1", "--basic-regexp", f"--grep=^{PURGED}"
    return bool(repo.text("rev-list", *options, f"{ours.commit}...{theirs.commit}", "--"))


def locate(tree: Tree, plan: str) -> Place | None:
    """The plan of that name in a tree. None unless exactly one folder of that name has records."""
    plan_folders: list[str] = []
    pending = [""]
    for parent in drain(pending):
        for name, entry in tree.listing(parent).items():
            if entry.kind == FOLDER:
                path = join(parent, name)
                inside = tree.listing(path) if name == plan else ()
                if any(layout.is_core(child) or child == layout.SNAPSHOT for child in inside):
                    plan_folders.append(path)
                else:
                    pending.append(path)
    return Place(tree, plan_folders[0]) if len(plan_folders) == 1 else None


def open_checkpoint(repo: Repo, checkpoint: Checkpoint) -> Place | None:
    """The plan that a checkpoint holds, or None if it holds no single plan of its name."""
    check_format(checkpoint.ref, checkpoint.message)
    return locate(Tree(repo.objects, checkpoint.tree), checkpoint.plan)
