"""The one store for our records: refs below refs/delegation-audit/ that only move forward.

Each kind of record has a folder of refs. What is fetched from a remote is kept apart, under remotes/<name>/.
"""

import os
import re
import time
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.errors import Moved
from delegation_audit.journal.records.files import is_inside
from delegation_audit.system.git.repo import GitFailed, Repo

NAMESPACE = "refs/delegation-audit/"
FETCHED = NAMESPACE + "remotes/"
MOST_NAMED = 50  # git compares each name that it is given with each ref, so past this it is given their folder
MOST_LOOSE = 200  # a listing opens the file of each loose ref, and packing writes all refs again
_AUTHOR = "delegation-audit <delegation-audit@localhost>"


class RefStore(NamedTuple):
    """The refs of one kind of record."""

    folder: str

    @property
    def local(self) -> str:
        return NAMESPACE + self.folder

    def fetched_from(self, remote: str) -> str:
        return copy_of(self.local, remote)

    def note_published(self, repo: Repo, remote: str, tips: Mapping[str, str]) -> None:
        """Moves the fetched copies of local refs that the remote has just taken, so that they need no fetch.

        As in a fetch, a copy only moves forward: it may hold what the remote has since lost.
        """
        if not tips:
            return
        seen, moves = fetched_copies(repo, remote, tips), []
        for ref, tip in tips.items():
            copy = copy_of(ref, remote)
            if copy not in seen or repo.reaches([tip], seen[copy]):
                moves.append((copy, tip, seen.get(copy)))
        with suppress(Moved):  # a fetch has just done it
            move_refs(repo, moves, "Publish")
        pack_if_many_loose(repo)


PLANS = RefStore("plans/")
STATEMENTS = RefStore("witness/")
CHANGES = RefStore("changes/")
LANDINGS = RefStore("landings/")
STORES = PLANS, STATEMENTS, CHANGES, LANDINGS
FOLDERS = tuple(store.local for store in STORES)
# A reflog is a file that packing leaves. These refs are many, and nothing reads theirs.
_UNLOGGED = FETCHED, STATEMENTS.local, CHANGES.local


def is_record_ref(ref: str) -> bool:
    return ref.startswith(FOLDERS)


def copy_of(ref: str, remote: str) -> str:
    """Where a remote's ref, or folder of refs, is kept once it is fetched."""
    return f"{FETCHED}{ref_part(remote)}/{ref.removeprefix(NAMESPACE)}"


def _local_name(ref: str) -> str:
    """The name that a fetched ref has on the remote."""
    return NAMESPACE + ref.removeprefix(FETCHED).partition("/")[2] if ref.startswith(FETCHED) else ref


def fetched_copies(repo: Repo, remote: str, refs: Collection[str]) -> dict[str, str]:
    """The fetched copies of these refs, and maybe of others."""
    return repo.refs(*(copy_of(start, remote) for start in covering(refs))) if refs else {}


def covering(refs: Collection[str]) -> list[str]:
    """A few refs themselves, or the folders of many."""
    if len(refs) <= MOST_NAMED:
        return list(refs)
    return [folder for folder in FOLDERS if any(ref.startswith(folder) for ref in refs)]


def pack_if_many_loose(repo: Repo) -> None:
    """Packs the repository's refs as `git gc` does, once many of ours are files of their own. Until then no git runs.

    No ref changes its value, so a failure, as when another process is packing, is left to the next call.
    """
    loose = 0
    for _, _, files in os.walk(f"{repo.common_dir}/{NAMESPACE}"):
        loose += len(files)
        if loose > MOST_LOOSE:
            with suppress(GitFailed):
                repo.run("pack-refs", "--all", detached=True)
            return


class RefView(NamedTuple):
    """Our refs, as one reader sees them."""

    repo: Repo
    roots: tuple[str, ...]  # each stands before a store's folder
    arriving: Mapping[str, str] = {}  # the new tip of each ref of a push
    listed: Sequence[tuple[str, str]] = ()  # see `listed_once`

    @staticmethod
    def of_clone(repo: Repo) -> "RefView":
        return RefView(repo, (NAMESPACE, f"{FETCHED}*/"))

    @staticmethod
    def of_server(repo: Repo) -> "RefView":
        """A server's view: its own refs. No hook has judged what a server has fetched, so that does not count."""
        return RefView(repo, (NAMESPACE,))

    @staticmethod
    def of_remote(repo: Repo, remote: str) -> "RefView":
        """A remote's refs, as they were last fetched."""
        return RefView(repo, (f"{FETCHED}{ref_part(remote)}/",))

    def patterns(self, store: RefStore, name: str = "") -> list[str]:
        """The patterns under which git lists a store's refs in this view.

        `name` is one ref's, or a folder's with its slash.
        """
        patterns = (root + store.folder + name for root in self.roots)
        return [pattern + "**" if pattern.endswith("/") and "*" in pattern else pattern for pattern in patterns]

    def listed_once(self) -> "RefView":
        """The same refs as they are now, each under its local name, for a reader that will ask thousands of times."""
        rows = {(_local_name(ref), tip) for store in STORES for ref, tip in self.tips(store)}
        return RefView(self.repo, (), listed=sorted(rows))

    def held_in(self, store: RefStore, name: str = "") -> list[tuple[str, str]]:
        """The refs that the view holds itself, so that git is not asked."""
        wanted = (store.local + name).removesuffix("/")
        nearby = self.listed[bisect_left(self.listed, (wanted,)) : bisect_left(self.listed, (wanted + "0",))]
        return [(ref, tip) for ref, tip in (*self.arriving.items(), *nearby) if is_inside(ref, wanted)]

    def tips(self, store: RefStore, name: str = "") -> list[tuple[str, str]]:
        """Each ref of a store with its tip.

        Git may yet turn down one that arrives, so that never hides the one that is here.
        """
        here = self.repo.refs(*self.patterns(store, name)) if self.roots else {}
        return [*self.held_in(store, name), *here.items()]


def ref_part(text: str) -> str:
    """Any text as one part of a ref's name."""
    return os.fsdecode(re.sub(rb"[^A-Za-z0-9_-]", lambda byte: b"%%%02X" % ord(byte[0]), os.fsencode(text)))


def from_ref_part(part: str) -> str:
    return os.fsdecode(re.sub(rb"%([0-9A-F]{2})", lambda code: bytes([int(code[1], 16)]), os.fsencode(part)))


def write_blob(repo: Repo, data: bytes) -> str:
    return repo.run("hash-object", "-w", "--no-filters", "--stdin", stdin=data).decode().strip()


def write_commit(repo: Repo, blobs: Mapping[str, str], parents: Sequence[str], message: str) -> str:
    """A commit of a few files, given by name. No ref is moved."""
    tree = repo.text("mktree", "-z", stdin="".join(f"100644 blob {blob}\t{name}\0" for name, blob in blobs.items()))
    return write_commit_of_tree(repo, tree, parents, message)


def write_commit_of_tree(repo: Repo, tree: str, parents: Sequence[str], message: str) -> str:
    who = f"{_AUTHOR} {int(time.time())} +0000"
    lines = [f"tree {tree}", *(f"parent {parent}" for parent in parents), f"author {who}", f"committer {who}"]
    return repo.text("hash-object", "-t", "commit", "-w", "--stdin", stdin="\n".join([*lines, "", message, ""]))


def move_refs(repo: Repo, moves: Sequence[tuple[str, str | None, str | None]], reason: str) -> None:
    """Moves each ref to a new commit from an old one, all or none, and raises Moved if one is not where it was.

    None is no ref. Git is detached from us, so that killing a hook leaves no lock file behind.
    """
    options = "-c", "core.filesRefLockTimeout=2000", "-c", "user.name=delegation-audit", "-c", "user.email=none"
    zero = "0" * (40 if repo.hash_name == "sha1" else 64)
    lines = "".join(f"update {ref} {new or zero} {old or zero}\n" for ref, new, old in moves)
    logging = () if all(ref.startswith(_UNLOGGED) for ref, _, _ in moves) else ("--create-reflog",)
    try:
        command = "update-ref", *logging, "-m", reason, "--stdin"
        repo.run(*options, *command, stdin=f"start\n{lines}commit\n".encode(), detached=True)
    except GitFailed:
        now = repo.refs(NAMESPACE)
        if any(now.get(ref) != old for ref, _, old in moves):
            raise Moved from None
        raise
