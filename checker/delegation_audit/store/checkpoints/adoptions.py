"""The adoptions in a checkpoint's history. Each stays on view for as long as the plan does."""

import re
from collections.abc import Iterator, Sequence

from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.plans.outcome import GrantedException
from delegation_audit.system.clock import utc
from delegation_audit.system.git.repo import Repo

_SUBJECT = re.compile(r"Adopt (.*) at seq ([0-9]{1,18})\n")
_RULE = re.compile(r"^(?:Adopted: [0-9a-f]{16}|Accepted: [0-9a-f]{16} error) ([a-z-]+)", re.MULTILINE)


def adoptions(repo: Repo, checkpoints: Sequence[Checkpoint]) -> Iterator[GrantedException]:
    """The adoptions that the histories of these checkpoints record, oldest first.

    A checkpoint with no `Adopted:` line, as format 1 allows, says only what the plan then had, and not by whom.
    """
    if not checkpoints:
        return
    options = "--no-commit-header", "--reverse", "--format=%x00%ct %B", "--basic-regexp", "--grep=^Adopt ", "--stdin"
    listed = repo.text("rev-list", *options, stdin="".join(checkpoint.commit + "\n" for checkpoint in checkpoints))
    for record in listed.split("\0")[1:]:
        time, _, message = record.partition(" ")
        if subject := _SUBJECT.match(message):
            by = re.search(r"^Adopted-By: (.*)", message, re.MULTILINE)
            rules = tuple(dict.fromkeys(_RULE.findall(message[message.find("\nAdopted: ") + 1 :])))
            when = utc(int(time)) if time.isdigit() and len(time) < 12 else None
            yield GrantedException("adoption", subject[1], rules, by[1] if by else None, when, seq=int(subject[2]))
