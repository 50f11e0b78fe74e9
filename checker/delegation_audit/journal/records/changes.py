"""What a change does to each path, and the ref and the base that a signature binds it to."""

from collections.abc import Mapping
from typing import NamedTuple

from delegation_audit.journal.records.documents import Json

PLAIN_MODE, LINK_MODE, ABSENT_MODE = "100644", "120000", "000000"


class PathChange(NamedTuple):
    """What one path had before a change, and has after it.

    Each side is a mode and an object, as git's raw diff spells them. Zeros stand for no file.
    """

    old: str
    new: str

    @property
    def is_added(self) -> bool:
        return self.old.startswith(ABSENT_MODE)

    @property
    def is_deleted(self) -> bool:
        return self.new.startswith(ABSENT_MODE)

    @property
    def is_plain(self) -> bool:
        """Whether the change leaves a file that is neither executable, a link nor a submodule."""
        return self.new.startswith(PLAIN_MODE)

    @property
    def new_mode(self) -> str:
        return self.new.partition(" ")[0]

    @property
    def new_object(self) -> str:
        return self.new.partition(" ")[2]


Changes = Mapping[str, PathChange]


class BoundChange(NamedTuple):
    """A change as a person saw it: to one ref, at one tip."""

    ref: str
    base: str
    paths: Changes

    def to_json(self) -> Json:
        paths = {path: change._asdict() for path, change in self.paths.items()}
        return {"ref": self.ref, "base": self.base, "paths": paths}

    @staticmethod
    def from_json(document: Json) -> "BoundChange":
        paths = {path: PathChange(sides["old"], sides["new"]) for path, sides in document["paths"].items()}
        return BoundChange(document["ref"], document["base"], paths)
