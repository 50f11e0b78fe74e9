"""What is put back for a check's second run.

- Put back, or taken away if the change adds them: `test_paths`, the runners' settings, and the task files and scripts
  that the check runs.
- Put back in part: a manifest's scripts and test settings.
- Left: a new file or folder that the check names, a task that only the change defines, lists of dependencies, and
  whatever else the check only reads. Where the base has no tests at all, the change's own are left too.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise

from delegation_audit.journal.records.changes import ABSENT_MODE
from delegation_audit.journal.records.checks import EarlierFiles
from delegation_audit.journal.records.files import is_inside, join
from delegation_audit.journal.records.globs import is_glob
from delegation_audit.journal.records.policy import WitnessSettings
from delegation_audit.journal.records.surface import surface_of
from delegation_audit.trust.earlier_tests import manifests
from delegation_audit.trust.earlier_tests.reach import Command, Reach, Trees

USUAL_TEST_PATHS = (
    "**/{test,tests,Test,Tests,spec,__tests__,__snapshots__,__mocks__,testdata}/",
    "**/{test,tests,conftest}.*",
    "**/{test_,test-}*",
    "**/*{_test,_tests,-test,_spec,.test,.spec,Test,Tests}.*",
    "**/*.{bats,feature}",
    "t/",
)
_RUNNERS_SETTINGS = (
    "**/{conftest.py,pytest.ini,.pytest.ini,pytest.toml,.pytest.toml,.coveragerc,sitecustomize.py,usercustomize.py}",
    "**/{jest,vitest,vite,ava,playwright,cypress,karma}.{config,conf,setup,workspace}.*",
    "**/{.mocharc,.nycrc,.c8rc,.taprc,.rspec,phpunit.xml}*",
    "**/{.npmrc,.yarnrc,.yarnrc.yml,.pnpmfile.cjs,bunfig.toml}",
    "**/{.cargo/config,.cargo/config.toml,.config/nextest.toml,.mvn/maven.config,.mvn/jvm.config}",
)
_DEPENDENCY_LISTS = (
    "**/*{.lock,.lockb,-lock.json,-lock.yaml}",
    "**/{npm-shrinkwrap.json,go.mod,go.sum,Gemfile,Pipfile,pylock.toml}",
    "**/*{requirements,constraints}*.{txt,in}",
    "**/requirements/*.{txt,in}",
)
_BUILD_FILES = (*manifests.PARTS, "setup.py", "build.gradle", "build.gradle.kts")
_FILTERS = ("-k", "-m", "-t", "-g", "--grep", "-run")  # what follows one of these chooses tests by name, not by file
_NO_FILES_NAME = ("test", "tests", "spec", "conftest", "discover", "run", "unittest", "pytest")


def in_test_paths(settings: WitnessSettings, paths: Sequence[str]) -> list[str]:
    """Those of some sorted paths that are tests."""
    return surface_of(USUAL_TEST_PATHS if settings.test_paths is None else settings.test_paths).among(paths)


def choosing_dependencies(paths: Sequence[str]) -> list[str]:
    """Those of some sorted paths that say what is installed, and so which program runs the tests."""
    lists = set(surface_of(_DEPENDENCY_LISTS).among(paths))
    return [path for path in paths if path in lists or posixpath.basename(path) in _BUILD_FILES]


def changed_in(trees: Trees) -> list[str]:
    """The paths that differ between the two trees, sorted."""
    return sorted({path for path, _ in trees.earlier.items() ^ trees.new.items()})


def earlier_files(check: str, root: str, trees: Trees, settings: WitnessSettings) -> EarlierFiles:
    """What the second run of a check has in place of the change's files. If that is nothing, it is not run."""
    reach, changed = Reach(check, root, trees), changed_in(trees)
    earlier_tests = in_test_paths(settings, sorted(trees.earlier))
    has_tests = any(trees.read(trees.earlier[path]).strip() for path in earlier_tests)
    if not (has_tests or reach.earlier_tasks or reach.executed & trees.earlier.keys()):
        return {}
    named = _Named(reach, root, trees, changed)
    if named.only_new_tests(settings):
        return {}
    tests = set(in_test_paths(settings, changed))
    runs = {*reach.executed, *reach.loaded, *_task_files(reach, changed)}
    runners = set(surface_of(_RUNNERS_SETTINGS).among(changed))
    lists = set(surface_of(_DEPENDENCY_LISTS).among(changed))
    files: dict[str, str | bytes] = {}
    for path in changed:
        is_added, name = path not in trees.earlier, posixpath.basename(path)
        if path in lists or (is_added and (named.has_new(path) or (path in tests and not has_tests))):
            continue
        is_only_read = path in named.paths and path not in runs and path not in reach.task_files
        if name in manifests.PARTS and path not in tests and not is_only_read:
            if (part := _in_part(path, trees, reach)) is not None:
                files[path] = part
        elif path in tests or path in runs or (path in runners and not is_only_read):
            files[path] = _earlier_entry(path, trees)
    return files


def running_the_check(check: str, root: str, files: Iterable[str], trees: Trees) -> list[str]:
    """Those of some files that a check runs, as its task file, its manifest or a script."""
    reach = Reach(check, root, trees)
    return sorted({*reach.executed, *reach.loaded, *reach.task_files}.intersection(files))


def _task_files(reach: Reach, changed: Sequence[str]) -> Iterator[str]:
    """The changed files that define the check's tasks. There are none if the change itself has to define them all."""
    if not reach.earlier_tasks:
        return
    for path in changed:
        name = posixpath.basename(path)
        is_only_new = path in reach.new_tasks and path not in reach.earlier_tasks
        if not is_only_new and (path in reach.task_files or any(fnmatchcase(name, kin) for kin in reach.kin)):
            yield path


def _earlier_entry(path: str, trees: Trees) -> str:
    if path in trees.earlier:
        return trees.earlier[path]
    return f"{ABSENT_MODE} {'0' * len(trees.new[path].split()[1])}"


def _in_part(path: str, trees: Trees, reach: Reach) -> str | bytes | None:
    """What takes a changed manifest's place, or None if only its dependencies and the like have changed."""
    earlier, new = trees.earlier.get(path), trees.new.get(path)
    if new is None:
        return earlier if path in reach.task_files or not path.endswith((".json", "Cargo.toml", ".xml")) else None
    if not all(entry.startswith("100") for entry in (earlier, new) if entry):
        return _earlier_entry(path, trees)
    data, name = trees.read(new), posixpath.basename(path)
    mixed = manifests.put_back(name, trees.read(earlier) if earlier else None, data, reach.new_tasks.get(path, ()))
    if mixed is None:
        return _earlier_entry(path, trees)
    return None if mixed == data else mixed


class _Named:
    """The files and folders that a check's own words name."""

    def __init__(self, reach: Reach, root: str, trees: Trees, changed: Sequence[str]) -> None:
        self._reach, self._trees, self._changed = reach, trees, changed
        self._old_folders = {folder for path in trees.earlier for folder in _folders_above(path)}
        self._new_folders = {folder for path in changed for folder in _folders_above(path)} - self._old_folders
        self.paths = {root, *(command.folder for command in reach.own)}
        self.paths.update(path for command in reach.own for path in self._operands(command))
        self._stems = {
            part
            for _, words in reach.own
            for before, word in pairwise(words)
            if before not in _FILTERS and not reach.task_files
            for part in re.split("[=#,]", word)
            if part not in _NO_FILES_NAME
        }
        self._folders = self._new_folders & {*self.paths, *self._new_packages()}

    def _operands(self, command: Command) -> Iterator[str]:
        """Each path that a command's words may name: as they stand, as a dotted module, or by a pattern."""
        for word in (word.rpartition("=")[2].partition("::")[0] for word in command.words):
            if not word or word.startswith("-"):
                continue
            yield (path := join(command.folder, word.removesuffix("...")))
            if is_glob(word):  # one that matches an earlier file says nothing of the new ones
                surface = surface_of((path,))
                yield from surface.among(sorted(self._trees.earlier)) or surface.among(self._changed)
            elif re.fullmatch(r"\w+(\.\w+)*", word) and word not in _NO_FILES_NAME:
                parts = word.split(".")
                yield from (join(command.folder, *parts[:depth]) + ".py" for depth in range(1, len(parts) + 1))

    def _new_packages(self) -> Iterator[str]:
        """The folders of the workspace's new packages, if the check runs each package's own tests."""
        for path in self._changed if self._reach.runs_every_package else ():
            if posixpath.basename(path) == "package.json":
                yield posixpath.dirname(path)

    def has_new(self, path: str) -> bool:
        """Whether the check names a file that the change adds, or a new folder that holds it."""
        if path in self.paths or path in self._reach.executed or any(is_inside(path, one) for one in self._folders):
            return True
        folder, name = posixpath.split(path)
        if folder in self._new_folders and any(fnmatchcase(name, kin) for kin in self._reach.kin):
            return True
        return name.partition(".")[0] in self._stems

    def only_new_tests(self, settings: WitnessSettings) -> bool:
        """Whether the check runs no earlier test: each of its commands names new ones, and nothing that was there."""
        if self._reach.task_files or self._reach.executed & self._trees.earlier.keys():
            return False
        tests = [path for path in in_test_paths(settings, self._changed) if path not in self._trees.earlier]
        new = {*tests, *(folder for path in tests for folder in _folders_above(path) if folder in self._new_folders)}
        for command in self._reach.own:
            named = set(self._operands(command))
            if new.isdisjoint(named) or any(path in self._old_folders or path in self._trees.earlier for path in named):
                return False
        return True


def _folders_above(path: str) -> Iterator[str]:
    while path:
        path = path.rpartition("/")[0]
        yield path
