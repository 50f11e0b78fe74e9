"""Fuzzes each reader with atheris: `make fuzz ARGS="READER SECONDS"`. Not part of the tests.

A reader must give findings or CannotCheck. An input that does anything else belongs in test_fuzzed.py.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["delegation_audit"]):
    import readers


def main(name=None, seconds="60"):
    if name not in readers.NAMES:
        sys.exit(f"name one of: histories {' '.join(readers.NAMES)}")
    scratch = Path(tempfile.mkdtemp(prefix="fuzz-"))
    seed, read = readers.prepare(name, scratch)
    (scratch / "corpus").mkdir()
    (scratch / "corpus/seed").write_bytes(seed)
    options = [f"-max_total_time={seconds}", "-timeout=10", f"-artifact_prefix={scratch}/", str(scratch / "corpus")]
    atheris.Setup(
        [sys.argv[0], *options],
        read,
        custom_mutator=lambda data, size, seed: readers.mutate(data, seed, atheris.Mutate, size),
    )
    atheris.Fuzz()
