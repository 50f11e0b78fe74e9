"""The names of a plan's files."""

import re
from collections.abc import Iterable

PLANS = ("**/.dwp/plans/*",)  # unless the policy says otherwise
MANIFEST = "manifest.json"
CONTRACT = "contract.json"
REVISIONS = "contracts"
JOURNAL = "journal.ndjson"
SNAPSHOT = "state.json"
CONFIG = "../../config.json"  # DWP's, as seen from a plan
GATES = "gates"
RESULTS = "analysis_results"
DELEGATIONS = RESULTS + "/delegations"
GATE_CACHE = "evidence.jsonl"
SCRATCH = ".writing-"  # starts the name of a file that is not yet in its place
APPROVALS = "approvals"
LOCK = ".ledger.lock"
SEAL = "journal.seal"
PENDING_SEAL = ".journal.seal.pending"
PROMPTS = ("prompt.md", "prompt.txt")
REQUEST = "request.json"
RECEIPT = "receipt.json"

ARCHIVE = re.compile(r"journal-archive-[0-9]{6,18}-([0-9]{6,18})\.ndjson")
REVISION = re.compile(r"contract\.r([1-9][0-9]{0,8})\.json")
PENDING_REVISION = re.compile(r"\.contract\.r([1-9][0-9]{0,8})\.json\.pending")


def journal_files(names: Iterable[str]) -> list[tuple[str, int | None]]:
    """The archives with the last seq of each, oldest first, then the live journal."""
    names = list(names)
    archives = sorted((int(match[1]), name) for name in names if (match := ARCHIVE.fullmatch(name)))
    files: list[tuple[str, int | None]] = [(name, last) for last, name in archives]
    if JOURNAL in names:
        files.append((JOURNAL, None))
    return files


def is_core(name: str) -> bool:
    """Whether a name in a plan folder is a manifest, a contract or a journal."""
    return name in (MANIFEST, CONTRACT, REVISIONS, JOURNAL) or bool(ARCHIVE.fullmatch(name))
