"""Clean merges: what `git merge-tree` gives with no attributes and no configuration.

They are made in a scratch repository that borrows the real one's objects, so that nothing is written to the real one.
"""

import hashlib
import os
import tempfile
import zlib
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from delegation_audit.journal.records.changes import ABSENT_MODE, PathChange
from delegation_audit.system import AT_EXIT
from delegation_audit.system.git.repo import Commit, GitFailed, Repo

_ALTERNATES = "GIT_ALTERNATE_OBJECT_DIRECTORIES"
_NOBODY = "delegation-audit <delegation-audit@localhost>"


class Merged(NamedTuple):
    """The result of a merge."""

    tree: str  # with conflict markers, if it is not clean
    is_clean: bool
    conflicts: list[str]


class Merges:
    """Merges of commits, trees and single files, which leave the repository as it is."""

    def __init__(self, repo: Repo) -> None:
        """Starts with `self.repo` as the real repository. Once a merge is made, `self.repo` also sees the merges.

        It is then only for reading: git would not store an object that it finds among the merges.
        """
        self.repo = self._real = repo
        self._of_two = lru_cache(maxsize=64)(self._merge_two)

    @cached_property
    def _folder(self) -> str:
        """The scratch repository's folder. It is made on first use, since most updates never need it."""
        folder = AT_EXIT.enter_context(tempfile.TemporaryDirectory(prefix="delegation-audit-merges-"))
        for name in ("objects", "refs"):
            os.mkdir(f"{folder}/{name}")
        settings = "[core]\nrepositoryFormatVersion = 1\nbare = true\n"
        settings += f"[extensions]\nobjectFormat = {self._real.hash_name}\n"
        for name, text in (("HEAD", "ref: refs/heads/none\n"), ("config", settings)):
            with open(f"{folder}/{name}", "w") as file:
                file.write(text)
        self.repo = self._real.with_env(self._real.env | _alternates(self._real, f"{folder}/objects"))
        return folder

    @cached_property
    def _scratch(self) -> Repo:
        """The scratch repository, with none of the user's or the system's settings."""
        repo = self._real
        own_objects = os.path.join(repo.top, repo.env.get("GIT_OBJECT_DIRECTORY") or f"{repo.common_dir}/objects")
        env = {name: value for name, value in repo.env.items() if not name.startswith(("GIT_", "XDG_"))}
        env |= {"GIT_DIR": self._folder, "HOME": self._folder, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
        return repo.with_env(env | _alternates(repo, own_objects))

    def of_commits(self, first: str, *others: str) -> Merged | None:
        """Git's own merge of each of the others, in turn, into the first. None if one of those merges has no base."""
        ours, merged = first, Merged(self.repo.tree(first).id, True, [])
        for number, theirs in enumerate(others, 1):
            step = self._of_two(ours, theirs)
            if step is None:
                return None
            merged = Merged(step.tree, merged.is_clean and step.is_clean, [*merged.conflicts, *step.conflicts])
            if number < len(others):
                ours = self._merge_commit(step.tree, (ours, theirs)).id
        return merged

    def _merge_two(self, ours: str, theirs: str) -> Merged | None:
        bases = self.repo.text("merge-base", "--all", ours, theirs, allow=(1,)).split()
        if not bases:
            return None
        sides = [self.repo.tree(commit).id for commit in (ours, theirs)]
        if len(bases) == 1:
            return self.of_trees(self.repo.tree(bases[0]).id, *sides)
        try:
            return self._merge(ours, theirs)
        except GitFailed:
            self._fetch_files("", *sides, *(self.repo.tree(base).id for base in bases))
            return self._merge(ours, theirs)

    def of_trees(self, base: str, ours: str, theirs: str) -> Merged:
        """The merge of two trees, over a base of the caller's choosing."""
        if base == ours or ours == theirs:
            return Merged(theirs, True, [])
        if base == theirs:
            return Merged(ours, True, [])
        # Git takes a merge base of our choosing only from 2.40 on, so the trees get a history of their own.
        fork = self._commit(base, [])
        sides = self._commit(ours, [fork]), self._commit(theirs, [fork])
        try:
            return self._merge(*sides)
        except GitFailed:
            self._fetch_files(base, ours, theirs)
            return self._merge(*sides)

    def into(self, target: Commit, branch: Commit) -> Commit | None:
        """What a merge queue would land: the branch itself if it is up to date, else its clean merge, if it has one."""
        if self.repo.reaches([branch.id], target.id):
            return branch
        merged = self.of_commits(target.id, branch.id)
        if merged is None or not merged.is_clean:
            return None
        return self._merge_commit(merged.tree, (target.id, branch.id))

    def store_tree(self, merge: Commit) -> None:
        """Copies the new objects of a merge's tree into the real repository."""
        revisions = "".join(f"{line}\n" for line in (merge.id, *(f"^{parent}" for parent in merge.parents)))
        pack = self.repo.run("pack-objects", "--quiet", "--revs", "--stdout", stdin=revisions.encode())
        self._real.run("unpack-objects", "-q", stdin=pack)

    def _merge_commit(self, tree: str, parents: tuple[str, str]) -> Commit:
        # As late as its parents, since git's walks trust the dates.
        date = max(self.repo.objects.committed_at(parent) for parent in parents)
        return Commit(self._commit(tree, parents, date), tree, parents, "Merge\n")

    def repeats(self, change: PathChange, original: PathChange) -> bool:
        """Whether a change of a file is what a clean cherry-pick of another gives."""
        base, ours, theirs, result = map(self._tree_of_file, (original.old, change.old, original.new, change.new))
        return self.of_trees(base, ours, theirs) == Merged(result, True, [])

    def holds(self, entry: str, old: str, new: str) -> bool:
        """Whether one version of a file already has the change between two others. Each is a mode and an object."""
        if entry in (old, new):
            return entry == new
        base, ours, theirs = (self._tree_of_file(version) for version in (old, entry, new))
        return self.of_trees(base, ours, theirs) == Merged(ours, True, [])

    def loses_part(self, change: PathChange, via: str, final: str) -> bool:
        """Whether merging two later versions of a file in turn takes back a part of a change that forked before them.

        Git does so where the first has made that part too and the second has not.
        """
        base, ours, first, second = map(self._tree_of_file, (change.old, change.new, via, final))
        with_first = self.of_trees(base, ours, first)
        if not with_first.is_clean or self.of_trees(first, with_first.tree, base).tree == ours:
            return False
        return self.of_trees(first, with_first.tree, second) != self.of_trees(base, ours, second)

    def _merge(self, ours: str, theirs: str) -> Merged:
        process = self._scratch.start("merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs)
        output, errors = process.communicate()
        if process.returncode not in (0, 1) or not output:
            raise GitFailed(f"git merge-tree failed: {' '.join(errors.decode(errors='replace').split())}")
        tree, *conflicts = filter(None, os.fsdecode(output).split("\0"))
        return Merged(tree, not process.returncode, conflicts)

    def _fetch_files(self, base: str, *sides: str) -> None:
        """Has a partial clone fetch the files in which the sides differ from the base.

        The scratch repository cannot.
        """
        for side in sides:
            changes = self.repo.path_changes(base, side).values()
            files = {entry.split()[1] for change in changes for entry in change if entry.startswith(("100", "120"))}
            self._real.text("cat-file", "--batch-check", stdin="".join(f"{oid}\n" for oid in files))

    def _commit(self, tree: str, parents: Sequence[str], date: int = 0) -> str:
        """Stores a commit in the scratch repository, and returns its id."""
        who = f"{_NOBODY} {date} +0000"
        lines = [f"tree {tree}", *(f"parent {parent}" for parent in parents), f"author {who}", f"committer {who}"]
        return self._store("commit", "\n".join([*lines, "", "Merge", ""]).encode())

    def _tree_of_file(self, entry: str) -> str:
        """Stores a tree that holds only this version of a file, and returns its id."""
        mode, oid = entry.split()
        return self._store("tree", b"" if mode == ABSENT_MODE else f"{mode} file\0".encode() + bytes.fromhex(oid))

    def _store(self, kind: str, body: bytes) -> str:
        data = f"{kind} {len(body)}\0".encode() + body
        oid = hashlib.new(self.repo.hash_name, data).hexdigest()
        path = f"objects/{oid[:2]}/{oid[2:]}"
        if not os.path.exists(f"{self._folder}/{path}"):
            os.makedirs(f"{self._folder}/objects/{oid[:2]}", exist_ok=True)
            with open(f"{self._folder}/{path}", "wb") as file:
                file.write(zlib.compress(data))
        return oid


def _alternates(repo: Repo, folder: str) -> dict[str, str]:
    """The variable that lends git one more folder of objects. The path is quoted as in C, since it may have a colon."""
    quoted = '"' + folder.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return {_ALTERNATES: os.pathsep.join(filter(None, [quoted, repo.env.get(_ALTERNATES)]))}
