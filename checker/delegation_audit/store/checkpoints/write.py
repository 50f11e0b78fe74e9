"""Writing checkpoints: byte for byte, without the index, and so that a kill loses nothing."""

import os
import re
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import IO, cast

from delegation_audit.errors import CannotCheck, Moved
from delegation_audit.journal.records.files import Entry, Files
from delegation_audit.store.checkpoints.checkpoint_refs import FORMAT
from delegation_audit.store.checkpoints.keep import CheckpointDraft, tree_id
from delegation_audit.store.refs import NAMESPACE, move_refs
from delegation_audit.system.git.repo import GitFailed, Repo

MADE_HERE = ("Checkpoint", "Adopt")  # how the reflog starts an entry for files that were read from this disk
_WORTH_A_PACK = 1 << 20  # git would otherwise unpack a few objects, and so compress each twice
_SCRATCH_REF = NAMESPACE + "scratch"


class ReadOnlyRepository(CannotCheck):
    def __init__(self) -> None:
        super().__init__(
            "git's directory is read-only here, so no checkpoint was stored. Carry on: "
            "the guard stores a sound plan after this call, and so does the next commit"
        )


def is_read_only(repo: Repo) -> bool:
    """Whether the git directory cannot be written, as in a sandbox that gives an agent the working tree alone."""
    return not os.access(repo.common_dir, os.W_OK)


def write_checkpoints(repo: Repo, drafts: Sequence[CheckpointDraft], reason: str = MADE_HERE[0]) -> None:
    """Stores the drafts and moves their refs, all or none. Raises Moved if a file or a ref has changed since."""
    if not drafts:
        return
    commits = write_commits(repo, drafts)
    moves = [
        (draft.ref, commit, next(iter(draft.parents), None)) for draft, commit in zip(drafts, commits, strict=True)
    ]
    move_refs(repo, moves, reason)


def write_commits(repo: Repo, drafts: Sequence[CheckpointDraft]) -> list[str]:
    """Stores the drafts, and returns their commits. No ref is moved."""
    if is_read_only(repo):
        raise ReadOnlyRepository
    stream = (part for draft in drafts for part in _commit(draft))
    size = sum(draft.files.size(entry) for draft in drafts for entry in draft.unstored.values())
    answers = _fast_import(repo, stream, as_pack=size > _WORTH_A_PACK).splitlines()
    for draft, listed in zip(drafts, answers[1::2], strict=True):
        if listed.split()[2] != tree_id(repo.hash_name, draft.blobs):
            raise Moved
    return answers[::2]


def _commit(draft: CheckpointDraft) -> Iterator[bytes]:
    """A draft as commands for fast-import, which needs no index, identity or filter.

    The commit goes on a scratch ref, which fast-import drops before it writes any ref.
    """
    text = f"{draft.message}\nCheckpoint-Format: {FORMAT}\n".encode(errors="backslashreplace")
    yield f"commit {_SCRATCH_REF}\nmark :1\n".encode()
    yield b"committer delegation-audit <delegation-audit@localhost> %d +0000\n" % time.time()
    yield b"data %d\n%s\n" % (len(text), text)
    yield "".join(f"{'merge' if at else 'from'} {parent}\n" for at, parent in enumerate(draft.parents)).encode()
    yield b"deleteall\n"
    for path, blob in draft.blobs.items():
        quoted = re.sub(rb'["\\\n]', lambda byte: b"\\%03o" % ord(byte[0]), os.fsencode(path))
        yield b'M 100644 %s "%s"\n' % (b"inline" if path in draft.unstored else blob.encode(), quoted)
        if path in draft.unstored:
            yield from _data(draft.files, draft.unstored[path])
    yield f'\nget-mark :1\nls :1 ""\nreset {_SCRATCH_REF}\n\n'.encode()


def _data(files: Files, entry: Entry) -> Iterator[bytes]:
    """A file as a `data` command for fast-import.

    A file that has shrunk is padded, to keep the stream whole. The tree's id then shows that it moved.
    """
    left = files.size(entry)
    yield b"data %d\n" % left
    with suppress(FileNotFoundError):
        for chunk in files.chunks(entry):
            left -= len(chunk)
            yield chunk
    for start in range(0, left, 4096):
        yield bytes(min(4096, left - start))


def _fast_import(repo: Repo, stream: Iterable[bytes], as_pack: bool) -> str:
    """Runs fast-import on a stream, and returns its answers.

    They go to a file: in a pipe, those of many plans would block git while we are still writing.
    """
    options = "-c", "core.fsync=committed", "-c", "core.ignoreCase=false", "-c", "core.compression=1"
    packing = ("-c", "fastimport.unpackLimit=0") if as_pack else ()
    with tempfile.TemporaryFile(dir=repo.git_dir) as output:
        with repo.start(*options, *packing, "fast-import", "--quiet", "--done", stdout=output.fileno()) as process:
            with suppress(BrokenPipeError):
                cast(IO[bytes], process.stdin).writelines(chain(stream, [b"done\n"]))
            errors = process.communicate()[1]
        if process.returncode:
            raise GitFailed(f"could not store the checkpoint: {' '.join(errors.decode(errors='replace').split())}")
        output.seek(0)
        return output.read().decode()
