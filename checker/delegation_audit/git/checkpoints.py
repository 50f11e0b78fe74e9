"""Checkpoints: a ref for each plan that git ignores, holding its records byte for byte."""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import IO, NamedTuple, cast

from delegation_audit.errors import CannotCheck
from delegation_audit.git.objects import Objects, Tree
from delegation_audit.git.repo import GitFailed, Repo
from delegation_audit.git.trees import drain
from delegation_audit.records import layout
from delegation_audit.records.files import FOLDER, Entry, Files, Place, join

FORMAT = 1
NAMESPACE = "refs/delegation-audit/"
LOCAL = NAMESPACE + "plans/"
FETCHED = NAMESPACE + "remotes/"
_SCRATCH_REF = NAMESPACE + "scratch"
_REF = re.compile(rf"{NAMESPACE}(?:remotes/.+/)?plans/([^/]+)/([0-9a-f]{{12}})")
_ACCEPTED = re.compile(r"^Accepted: ([0-9a-f]{16}) (error|warning) ", re.MULTILINE)


class Moved(Exception):
    """The plan or its ref changed while we were at work. Looking again will do."""


class Checkpoint(NamedTuple):
    ref: str
    commit: str
    tree: str
    message: str = ""

    @property
    def plan(self) -> str:
        return (parse_ref(self.ref) or ("", ""))[0]

    @property
    def short_id(self) -> str:
        return self.ref.rpartition("/")[2]

    @property
    def accepted(self) -> dict[str, str]:
        """The severity of each finding that the plan had, by fingerprint."""
        return dict(_ACCEPTED.findall(self.message))


def ref_part(text: str) -> str:
    """Any text as one part of a ref's name."""
    return os.fsdecode(re.sub(rb"[^A-Za-z0-9_-]", lambda byte: b"%%%02X" % ord(byte[0]), os.fsencode(text)))


def ref_for(plan: str, plan_id: str) -> str:
    return f"{LOCAL}{ref_part(plan)}/{plan_id[:12]}"


def parse_ref(ref: str) -> tuple[str, str] | None:
    """The plan's name and the start of its id."""
    match = _REF.fullmatch(ref)
    if match is None:
        return None
    name = re.sub(rb"%([0-9A-F]{2})", lambda code: bytes([int(code[1], 16)]), os.fsencode(match[1]))
    return os.fsdecode(name), match[2]


def list_checkpoints(repo: Repo, prefix: str = LOCAL) -> list[Checkpoint]:
    form = "--format=%(refname)%00%(objectname)%00%(tree)%00%(contents)%00"
    fields = repo.fields("for-each-ref", form, prefix)
    rows = (Checkpoint(fields[at].lstrip("\n"), *fields[at + 1 : at + 4]) for at in range(0, len(fields), 4))
    return [row for row in rows if parse_ref(row.ref) and row.tree]


def check_format(ref: str, message: str) -> None:
    stated = re.search(r"^Checkpoint-Format: (.*)$", message, re.MULTILINE)
    if stated and stated[1] != str(FORMAT):
        raise CannotCheck(f"{ref} is in checkpoint format {stated[1][:20]}: upgrade delegation-audit to read it")


def locate(tree: Tree, plan: str) -> Place | None:
    """The one folder of that name that has records."""
    found, pending = list[str](), [""]
    for parent in drain(pending):
        for name, entry in tree.listing(parent).items():
            if entry.kind == FOLDER:
                path = join(parent, name)
                inside = tree.listing(path) if name == plan else ()
                is_plan = any(layout.is_core(each) or each == layout.SNAPSHOT for each in inside)
                (found if is_plan else pending).append(path)
    return Place(tree, found[0]) if len(found) == 1 else None


def open_checkpoint(objects: Objects, checkpoint: Checkpoint) -> Place | None:
    check_format(checkpoint.ref, checkpoint.message)
    return locate(Tree(objects, checkpoint.tree), checkpoint.plan)


def tree_id(hash_name: str, blobs: Mapping[str, str]) -> str:
    """The id that git would give to a tree of these files, so that an unchanged plan costs no git call."""
    folders: dict[str, list[tuple[bytes, bytes]]] = {"": []}

    def add(path: str, mode: bytes, oid: str) -> None:
        folder, _, text = path.rpartition("/")
        name = os.fsencode(text)
        folders[folder].append((name + b"/" * (mode == b"40000"), b"%s %s\0%s" % (mode, name, bytes.fromhex(oid))))

    for path, blob in blobs.items():
        folder = path
        while (folder := folder.rpartition("/")[0]) not in folders:
            folders[folder] = []
        add(path, b"100644", blob)
    oid = ""
    for folder in sorted(folders, key=len, reverse=True):
        body = b"".join(row for _, row in sorted(folders[folder]))
        oid = hashlib.new(hash_name, b"tree %d\0%s" % (len(body), body)).hexdigest()
        if folder:
            add(folder, b"40000", oid)
    return oid


def write_checkpoint(
    repo: Repo,
    ref: str,
    parent: str | None,
    message: str,
    blobs: Mapping[str, str],
    files: Files,
    unstored: Mapping[str, Entry],
) -> None:
    """Commits `blobs`, reading those that are `unstored` from `files`, and moves the ref on from `parent`.

    fast-import needs no index, identity or filter. It is given a scratch ref, which it drops before it writes any.
    """
    text = f"{message}\nCheckpoint-Format: {FORMAT}\n".encode(errors="backslashreplace")

    def stream() -> Iterator[bytes]:
        yield f"commit {_SCRATCH_REF}\nmark :1\n".encode()
        yield b"committer delegation-audit <delegation-audit@localhost> %d +0000\n" % time.time()
        yield b"data %d\n%s\n%sdeleteall\n" % (len(text), text, f"from {parent}\n".encode() if parent else b"")
        for path, blob in blobs.items():
            quoted = re.sub(rb'["\\\n]', lambda byte: b"\\%03o" % ord(byte[0]), os.fsencode(path))
            yield b'M 100644 %s "%s"\n' % (b"inline" if path in unstored else blob.encode(), quoted)
            if path in unstored:
                yield from _data(files, unstored[path])
        yield f'\nget-mark :1\nls :1 ""\nreset {_SCRATCH_REF}\n\ndone\n'.encode()

    commit, _, _, tree = _fast_import(repo, stream()).split()[:4]
    if tree != tree_id(repo.hash_name, blobs):
        raise Moved
    move_ref(repo, ref, commit, parent, message.partition("\n")[0])


def _data(files: Files, entry: Entry) -> Iterator[bytes]:
    """A file that has shrunk is padded, to keep the stream whole. The tree's id then shows that it moved."""
    left = files.size(entry)
    yield b"data %d\n" % left
    with suppress(FileNotFoundError):
        for chunk in files.chunks(entry):
            left -= len(chunk)
            yield chunk
    for start in range(0, left, 4096):
        yield bytes(min(4096, left - start))


def _fast_import(repo: Repo, stream: Iterable[bytes]) -> str:
    options = "-c", "core.fsync=committed", "-c", "core.ignoreCase=false"
    with repo.start(*options, "fast-import", "--quiet", "--done") as process:
        with suppress(BrokenPipeError):
            cast(IO[bytes], process.stdin).writelines(stream)
        output, errors = process.communicate()
    if process.returncode:
        raise GitFailed(f"could not store the checkpoint: {' '.join(errors.decode(errors='replace').split())}")
    return output.decode()


def move_ref(repo: Repo, ref: str, new: str, old: str | None, reason: str) -> None:
    """By compare-and-swap. Git is detached from us, so that killing a hook leaves no lock file behind."""
    options = "-c", "core.filesRefLockTimeout=2000", "-c", "user.name=delegation-audit", "-c", "user.email=none"
    try:
        repo.run(*options, "update-ref", "--create-reflog", "-m", reason, ref, new, old or "", detached=True)
    except GitFailed:
        if repo.resolve(ref) != old:
            raise Moved from None
        raise
