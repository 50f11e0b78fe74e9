"""The new tests that a check's own words ask for. Without those it could not run at all, so a second run keeps them."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

from delegation_audit.journal.records.files import is_inside, join
from delegation_audit.journal.records.globs import is_glob
from delegation_audit.journal.records.surface import surface_of
from delegation_audit.trust.earlier_tests.reach import TEST_RUNNERS, Reach, ReachedCommand, Trees

# What follows one of these chooses tests by their names.
_FILTERS = ("-k", "-t", "-g", "--grep", "-run", "--filter", "--test-name-pattern", "--testNamePattern", "--")
_NO_TESTS_NAME = ("", "test", "tests", "spec", "conftest", "discover", "run", "unittest", "pytest")
_DOTTED_NAME = re.compile(r"\w+(\.\w+)*")


class Selection:
    """The changed files that one check names, by a path, a dotted module, or the name of a test."""

    def __init__(
        self,
        reach: Reach,
        root: str,
        trees: Trees,
        changed: Sequence[str],
        earlier_tests: Sequence[str],
        tests: set[str],
    ) -> None:
        """Works out `files`. `changed` are the sorted paths that differ, and `tests` the tests among them."""
        self._reach, self._trees, self._changed = reach, trees, changed
        self._earlier_tests, self._tests = earlier_tests, tests
        self._old_folders = {folder for path in trees.earlier for folder in _folders_above(path)}
        self.new_folders = {folder for path in changed for folder in _folders_above(path)} - self._old_folders
        named = {root, *(path for command in reach.own for path in (command.folder, *self._operands(command)))}
        folders = self.new_folders & {*named, *self._new_packages()}
        stems = {stem for command in reach.own if not reach.task_files for stem in _stems(command)}
        added = (path for path in changed if path not in trees.earlier)
        # The changed files that the check needs as they are now.
        self.files = {
            path
            for path in added
            if path in named
            or any(is_inside(path, folder) for folder in folders)
            or (path in tests and posixpath.basename(path).partition(".")[0] in stems)
        }
        for command in reach.own:
            self.files |= self._by_new_filter(command) | self._by_new_member(command)

    @property
    def runs_only_new_tests(self) -> bool:
        """Whether the check runs no earlier test. What a task file or a script adds to a command cannot be told."""
        scripts = self._reach.executed.intersection(self._trees.earlier).difference(self._earlier_tests)
        commands = [command for command in self._reach.own if command.runs_tests]
        return bool(commands) and not (self._reach.task_files or scripts) and all(map(self._is_only_new, commands))

    def _is_only_new(self, command: ReachedCommand) -> bool:
        """Whether a command picks only tests that the change adds."""
        if self._by_new_filter(command):
            return True
        with_new_member = self._by_new_member(command)
        named = set(self._operands(command)) - with_new_member
        if any(path in self._old_folders or path in self._trees.earlier for path in named):
            return False
        return bool(with_new_member) or any(is_inside(test, path) for test in self._tests for path in named)

    def _operands(self, command: ReachedCommand) -> Iterator[str]:
        """Each path that a command's words may name: as they stand, as a dotted module, or by a pattern."""
        for word in (word.rpartition("=")[2].partition("::")[0] for word in command.words[1:]):
            if not word or word.startswith("-"):
                continue
            yield (path := join(command.folder, word.removesuffix("...")))
            if is_glob(word):  # one that matches an earlier file says nothing of the new ones
                surface = surface_of((path,))
                yield from surface.among(sorted(self._trees.earlier)) or surface.among(self._changed)
            elif _DOTTED_NAME.fullmatch(word) and word not in _NO_TESTS_NAME:
                yield from _modules(command.folder, word)

    def _by_new_member(self, command: ReachedCommand) -> set[str]:
        """The earlier test files of which a command names a test that they lacked, as in `a.py::test_new`."""
        files = set()
        for word in command.words:
            path, _, members = word.partition("::")
            candidates = [join(command.folder, path)] if members else []
            if _DOTTED_NAME.fullmatch(word) and not word.endswith(".py"):
                candidates, members = list(_modules(command.folder, word))[:-1], word
            name = re.split(r"::|\.", members.partition("[")[0])[-1].encode()
            for file in self._tests.intersection(candidates, self._trees.earlier):
                if not re.search(rb"\b%s\b" % re.escape(name), self._trees.read(self._trees.earlier[file])):
                    files.add(file)
        return files

    def _by_new_filter(self, command: ReachedCommand) -> set[str]:
        """The changed tests that a command's filter picks, if it picks no earlier one, as in `-k refund`."""
        names = [name.strip("^$ ").lower() for given in _filters(command) for name in re.split(r"\|| or ", given)]
        picked = {path for path in self._tests if path in self._trees.new and self._has(path, self._trees.new, names)}
        if picked and not any(self._has(path, self._trees.earlier, names) for path in self._earlier_tests):
            return picked
        return set()

    def _has(self, path: str, files: Mapping[str, str], names: Collection[str]) -> bool:
        """Whether any of some lower-case names occurs in a file's path or text."""
        if not names:
            return False
        text = f"{path}\n{self._trees.read(files[path]).decode(errors='replace')}".lower()
        return any(name in text for name in names)

    def _new_packages(self) -> Iterator[str]:
        """The folders of the workspace's packages that changed, if the check runs each package's own tests."""
        for path in self._changed if self._reach.runs_every_package else ():
            if posixpath.basename(path) == "package.json":
                yield posixpath.dirname(path)


def _filters(command: ReachedCommand) -> Iterator[str]:
    """The words by which a command picks tests: an option's value, or a bare name after the runner's own."""
    words = [part for word in command.words for part in (word.split("=", 1) if word.startswith("-") else [word])]
    for before, word in pairwise(words if command.runs_tests else ()):
        is_bare = (before == "test" or posixpath.basename(before) in TEST_RUNNERS) and word.isidentifier()
        is_filter = (before in _FILTERS or is_bare) and not word.startswith(("-", "not "))
        if is_filter and word not in _NO_TESTS_NAME and "/" not in word:
            yield word


def _stems(command: ReachedCommand) -> Iterator[str]:
    """The words that may be a test file's name without its ending, as for cargo or Maven."""
    for before, word in pairwise(command.words):
        if before not in ("-k", "-m") and command.runs_tests:
            yield from (part for part in re.split("[=#,]", word) if part not in _NO_TESTS_NAME)


def _modules(folder: str, dotted: str) -> Iterator[str]:
    """The file that each leading part of a dotted name would be, as a Python module."""
    parts = dotted.split(".")
    return (join(folder, *parts[:depth]) + ".py" for depth in range(1, len(parts) + 1))


def _folders_above(path: str) -> Iterator[str]:
    while path:
        path = path.rpartition("/")[0]
        yield path
