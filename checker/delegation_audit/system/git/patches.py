"""What changes in one path, for a person to read.

The two versions are read as objects and compared as plain files, so no attribute, driver or filter has a say. Whatever
is left out is named in a note.
"""

import codecs
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from delegation_audit.journal.records.changes import ABSENT_MODE, PathChange
from delegation_audit.system.git.repo import GitFailed, Repo

LARGEST = 4 << 20  # bytes of one version
_SUBMODULE_MODE = "160000"
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r\f\x1b"))
_FEW_CONTROLS = 256
_LFS_POINTER = b"version https://git-lfs."
_PLAIN_DIFF = (
    *("-c", "diff.suppressBlankEmpty=false", "-c", "core.autocrlf=false", "-c", "core.attributesFile=/dev/null"),
    *("diff", "--no-index", "--text", "--no-ext-diff", "--no-textconv", "--no-color", "--unified=3"),
)


class Patch(NamedTuple):
    """The change of one path, ready to show."""

    lines: list[str]  # as in a unified diff, with no file names. A byte that is no UTF-8 is a lone surrogate
    notes: list[str]
    hidden: str = ""  # why the new content is not among the lines


class _Side(NamedTuple):
    """One version of a file, as far as it can be shown."""

    text: bytes = b""
    kind: str = ""  # what it is, if it is no plain text
    is_readable: bool = True


def patch_of(repo: Repo, change: PathChange) -> Patch:
    """The patch between a path's two entries. A change of mode alone has no lines."""
    if change.old.split()[1] == change.new.split()[1]:
        return Patch([], [])
    old = _read(repo, change.old)
    # Text does not become binary by having control bytes put into it.
    new = _read(repo, change.new, as_text=old.is_readable and bool(old.text))
    notes = [f"it was {old.kind}"] if old.kind else []
    if not new.is_readable:
        return Patch([], notes, new.kind)
    notes += [f"it is now {new.kind}"] if new.kind else []
    return Patch(_hunks(repo, old.text, new.text), notes)


def _read(repo: Repo, entry: str, as_text: bool = False) -> _Side:
    mode, oid = entry.split()
    if mode == ABSENT_MODE:
        return _Side()
    if mode == _SUBMODULE_MODE:
        return _Side(b"", f"a submodule at commit {oid}, whose files are in another repository", False)
    size = repo.objects.size(oid)
    if size > LARGEST:
        return _Side(b"", f"a file of {size:,} bytes, too large to show", False)
    data = b"".join(repo.objects.chunks(oid))
    if wide := _from_utf16(data):
        return wide
    controls = size - len(data.translate(None, _CONTROLS))
    if not as_text and controls > max(_FEW_CONTROLS, size // 20) and not data.startswith(b"#!"):
        return _Side(b"", f"a binary file of {size:,} bytes", False)
    if data.startswith(_LFS_POINTER):
        return _Side(data, "a Git LFS pointer, and the file that it stands for is NOT SHOWN")
    return _Side(data, "" if data else "empty")


def _from_utf16(data: bytes) -> _Side | None:
    """A file in UTF-16, as UTF-8.

    None unless the bytes are UTF-16 and nothing else: a run of ASCII in them would be shown as other letters.
    """
    for mark, encoding in ((codecs.BOM_UTF16_LE, "UTF-16LE"), (codecs.BOM_UTF16_BE, "UTF-16BE")):
        if data.startswith(mark) and not re.search(rb"[\t\n -~]{4}", data):
            with suppress(UnicodeDecodeError):
                return _Side(data[len(mark) :].decode(encoding).encode(), f"text in {encoding}")
    return None


def _hunks(repo: Repo, old: bytes, new: bytes) -> list[str]:
    if old == new:
        return []
    if not old or not new:  # most files of a large change, so git is not started
        sign, lines = "+" if new else "-", _lines(old or new)
        ending = [] if (old or new).endswith(b"\n") else ["\\ No newline at end of file"]
        return [*(sign + line for line in lines), *ending]
    with tempfile.TemporaryDirectory(prefix="delegation-audit-patch-") as folder:
        for name, text in (("old", old), ("new", new)):
            Path(folder, name).write_bytes(text)
        # Outside any repository, git reads none of its attributes.
        env = {name: value for name, value in repo.env.items() if not name.startswith("GIT_")}
        outside = repo.with_env(env | {"GIT_DIR": f"{folder}/none", "GIT_ATTR_NOSYSTEM": "1"})
        output = outside.run(*_PLAIN_DIFF, "--", f"{folder}/old", f"{folder}/new", allow=(1,))
    start = output.find(b"\n@@ ") + 1
    if not start:
        raise GitFailed("git diff showed no difference between two versions that differ")
    return _lines(output[start:])


def _lines(text: bytes) -> list[str]:
    return text.decode(errors="surrogateescape").removesuffix("\n").split("\n")
