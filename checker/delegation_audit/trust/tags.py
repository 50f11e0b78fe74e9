"""Whether a tag may be set.

A tag that `open_tags` does not open never moves or goes. A new one names a commit that has landed, or is a tag object
of that name that a committer signed.
"""

from enum import Enum, auto
from typing import NamedTuple

from delegation_audit.journal.model.finding import Finding, at_file, finding
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.rules.protection import TAG_UNACCOUNTED
from delegation_audit.trust.shadows import TAGS, RefNames


class TagPosition(Enum):
    """Where the object that a tag names lies, once every tag object is peeled."""

    LANDED = auto()  # a tip that a protected ref has had, an older commit than its protection, or a committer's on it
    PASSED_OVER = auto()  # a protected ref has it, as a step on the way to a tip
    OUTSIDE = auto()
    NO_COMMIT = auto()


class TagSignature(NamedTuple):
    """The signature on a tag object."""

    name: str  # of the tag, as it was signed
    signer: str | None  # the committer, if the signature counts
    problem: str | None = None


class NewTag(NamedTuple):
    """A tag that is to be set, and where its commit lies."""

    ref: str  # or the id of a commit, where `verify` is given no tag
    object_id: str
    commit: str | None
    standing: TagPosition
    signature: TagSignature | None = None  # of the outermost tag object

    @property
    def signer(self) -> str | None:
        """The committer who signed it under this very name."""
        return self.signature.signer if self.signature and TAGS + self.signature.name == self.ref else None


def judge_new(tag: NewTag) -> Finding | None:
    """The finding for a new tag that may not be set, or None if it may."""
    if tag.standing is TagPosition.LANDED or tag.signer:
        return None
    what = {
        TagPosition.PASSED_OVER: "was never the tip of a protected ref, and no committer's commit on its line",
        TagPosition.OUTSIDE: "has not landed on a protected ref",
        TagPosition.NO_COMMIT: "is not a commit",
    }[tag.standing]
    named = (tag.commit or tag.object_id)[:12]
    message = f"{tag.ref} names {named}, which {what}" if tag.ref.startswith(TAGS) else f"{named} {what}"
    if tag.signature and tag.signature.signer:
        message += f". {tag.signature.signer} signed it under another name, {clip(tag.signature.name)}"
    elif tag.signature:
        message += f". Its signature is no committer's: the tag {tag.signature.problem or 'has an unlisted key'}"
    return finding(TAG_UNACCOUNTED, None, at_file(None, f"{tag.ref} None {tag.object_id}"), message)


def judge_change(ref: str, old: str | None, new: str | None, names: RefNames) -> Finding | None:
    """The finding for a tag that would move or go.

    One that shadows anything but another tag may go. `names` are from before the push.
    """
    if new is None and (shadowed := names.shadowed_by(ref)) and not shadowed.startswith(TAGS):
        return None
    what = f"move from {(old or '')[:12]} to {new[:12]}" if new else "be deleted"
    message = f"{ref} would {what}, and a tag stays as it was published"
    hint = f"leave the tag, and give a new release a new name. If it has to change, {TAG_UNACCOUNTED.ask}"
    return finding(TAG_UNACCOUNTED, None, at_file(None, f"{ref} {old} {new}"), message, hint=hint)
