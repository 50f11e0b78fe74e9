"""What an approver is told of a contract that forbids what `land` and `submit` do: publishing, pushing and merging.

`forbidden_operations` is free text. An entry counts if one of its clauses has such a verb, and no word that narrows it
to something else, as "force", "npm" or "directly" do.
"""

import re
from collections.abc import Iterator

from delegation_audit.actions.approve.view import in_full
from delegation_audit.journal.records.documents import Json

_SENDING = re.compile(r"push(es|ing)?|publish(es|ing)?|publication")
_LANDING = re.compile(r"land(s|ing)?|merg(e|es|ing)|submit(s|ting)?")
_NARROWS_NOTHING = re.compile(
    r"no|not|never|do|don|t|a|an|the|any|all|anything|to|into|on|onto|of|run|running|git|delegation|audit"
    r"|remotes?|origin|upstream|server|feature|branch(es)?|changes?|commits?|code|work|plans?|tasks?"
)
_BETWEEN_CLAUSES = re.compile(r"[,;]|\.\s|\b(?:and|or|nor)\b")
_NEEDED = ("git_operations", "network_access")


def about_forbidden(document: Json, ref: str) -> Iterator[str]:
    """A caution if the contract keeps its agent from landing on a protected ref."""
    entries = [entry for entry in document["scope"]["forbidden_operations"] if _forbids_landing(entry, ref)]
    reasons = [f"forbids {', '.join(map(in_full, entries))}"] if entries else []
    if withheld := [name for name in _NEEDED if name in document["permissions"]["not_granted"]]:
        reasons.append(f"withholds {', '.join(withheld)}")
    if reasons:
        yield (
            f"landing has to publish the plan, push and merge, but the contract {' and '.join(reasons)}. "
            "A person then has to run `land` or `submit`, unless the agent amends the contract"
        )


def _forbids_landing(entry: str, ref: str) -> bool:
    """Whether an entry forbids a step of landing. Landing merges into the ref, but the agent's push is of a branch."""
    of_the_ref = {"protected", "default", *_words(ref)}
    for clause in _BETWEEN_CLAUSES.split(entry.casefold().replace("_", " ")):
        words = [word for word in _words(clause) if not _NARROWS_NOTHING.fullmatch(word)]
        others = {word for word in words if not _SENDING.fullmatch(word) and not _LANDING.fullmatch(word)}
        if words and (not others or (others <= of_the_ref and any(map(_LANDING.fullmatch, words)))):
            return True
    return False


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())
