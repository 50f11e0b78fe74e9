"""Tags, and the refs that git could read in place of a protected one."""

from delegation_audit.journal.model.finding import Rule

TAG_UNACCOUNTED = Rule(
    "tag-unaccounted",
    "A tag moves or goes, or a new one neither names a commit that has landed nor is signed by a committer.",
    "Release tooling publishes whatever a tag names.",
    "The tag v1.0.0, on a branch that never landed.",
    "land the work first, then tag the protected branch's tip",
    or_ask="For any other tag",
    exception="Sign a new tag with a committer's key: `git tag -s`. "
    "List a tag that anyone may set, move and delete under protect.open_tags.",
)
REF_SHADOWS = Rule(
    "ref-shadows",
    "A ref replaces an object, or has a name that git could read in place of a protected ref's.",
    "Whoever asks for the protected branch would get another tree.",
    "A tag named origin/main.",
    "push without that ref, or give it another name",
    exception="Delete a ref that shadows a protected branch. That takes no waiver, even for a tag.",
)
