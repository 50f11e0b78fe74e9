"""The ref updates that git describes to a hook."""

import os
import re

from delegation_audit.actions.check.moves import Update
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.documents import clip

_ID = "[0-9a-f]{40}|[0-9a-f]{64}"
RECEIVE = re.compile(rf"(?P<old>{_ID}) (?P<new>{_ID}) (?P<ref>[^ \0]+)")
# The local ref comes first, as the user typed it, and may have spaces.
PUSH = re.compile(rf".+ (?P<new>{_ID}) (?P<ref>[^ \0]+) (?P<old>{_ID})")


def parse_updates(data: bytes, form: re.Pattern[str]) -> list[Update]:
    updates = []
    for line in filter(None, (os.fsdecode(line.strip()) for line in data.split(b"\n"))):
        match = form.fullmatch(line)
        if match is None:
            raise CannotCheck(f"the hook was given a line that is not a ref update: {clip(line)}")
        old, new = (match[side] if match[side].strip("0") else None for side in ("old", "new"))
        updates.append(Update(match["ref"], old, new))
    return updates
