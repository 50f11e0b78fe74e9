"""The limits on paths and globs. A few bytes of them can stand for much, and each is compared with others."""

from collections.abc import Collection, Iterable, Sequence
from itertools import islice

from delegation_audit.journal.records import limits
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.globs import is_glob
from delegation_audit.journal.records.limits import LimitExceeded
from delegation_audit.journal.records.surface import PatternIndex, Surface, spellings


def check_lists(lists: Iterable[Iterable[str]]) -> int:
    """Checks all the lists of one document, and returns how many paths and globs they stand for.

    Raises LimitExceeded.
    """
    total = from_braces = size = 0
    for entries in lists:
        globs = 0
        for entry in dict.fromkeys(entries):
            _check_entry(entry)
            spelled = spellings(entry)
            total += len(spelled)
            globs += sum(map(is_glob, spelled))
            if len(spelled) > 1:
                total += 1  # it is also tried as it stands
                from_braces += len(spelled)
                size += sum(map(len, spelled))
            if from_braces > limits.FROM_BRACES or size > limits.DOCUMENT:
                raise LimitExceeded(f"has braces that stand for more than {limits.FROM_BRACES:,} paths, or 16 MiB")
            if globs > limits.GLOBS:
                raise LimitExceeded(f"has a list of more than {limits.GLOBS:,} globs")
    return total


def _check_entry(entry: str) -> None:
    if len(entry) > limits.PATTERN:
        raise LimitExceeded(f"has a path longer than {limits.PATTERN:,} characters, {clip(entry, 40)}")
    if len(entry) > limits.WILDCARDS and sum(map(entry.count, "*?[")) > limits.WILDCARDS:
        raise LimitExceeded(f"has a glob with more than {limits.WILDCARDS} wildcards, {clip(entry, 40)}")


def check_surfaces(surfaces: Sequence[Collection[str]], allowed_paths: Collection[str]) -> None:
    """Checks the surfaces and allowed paths of one contract. Raises LimitExceeded."""
    if check_lists([*surfaces, allowed_paths]) ** 2 <= limits.PAIRS:
        return
    patterns = [pattern for entries in surfaces for pattern in Surface(entries).patterns]
    index = PatternIndex((pattern, None) for pattern in patterns)
    pairs = (None for pattern in patterns for _ in index.near(pattern))
    for _ in islice(pairs, limits.PAIRS + len(patterns), None):  # each is also near itself
        raise LimitExceeded(f"has surfaces in which more than {limits.PAIRS:,} pairs of entries may overlap")
