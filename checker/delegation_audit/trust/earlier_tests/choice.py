"""What is put back for a check's second run.

- Put back, or taken away if the change adds them: `test_paths`, the runners' settings, and the task files and scripts
  that the check runs.
- Put back in part: a manifest's scripts and test settings.
- Left: a new file, folder or test that the check names, a task that only the change defines, lists of dependencies,
  and whatever else the check only reads. Where the base has no tests at all, the change's own are left too.
"""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from delegation_audit.journal.records.changes import ABSENT_MODE
from delegation_audit.journal.records.files import join
from delegation_audit.journal.records.policy import WitnessSettings
from delegation_audit.journal.records.surface import surface_of
from delegation_audit.trust.earlier_tests import manifests
from delegation_audit.trust.earlier_tests.reach import Reach, Trees
from delegation_audit.trust.earlier_tests.selection import Selection
from delegation_audit.trust.formats.checks import EarlierFiles

_TEST_NAMES = (
    "**/{test,tests,conftest}.*",
    "**/{test_,test-}*",
    "**/*{_test,_tests,-test,_spec,.test,.spec,Test,Tests}.*",
    "**/*.{bats,feature}",
)
USUAL_TEST_PATHS = ("**/{test,tests,Test,Tests,spec,__tests__,__snapshots__,__mocks__,testdata}/", "t/", *_TEST_NAMES)
_FIXTURES = ("**/{testdata,fixtures,__fixtures__,__snapshots__}/",)  # a manifest or a lock file there is only data
_COMPILED_WITH_THE_CODE = ("**/src/**/*.rs",)  # the code that declares such a module does not build without it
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


def in_test_paths(settings: WitnessSettings, paths: Sequence[str]) -> list[str]:
    """The tests among some sorted paths."""
    return surface_of(USUAL_TEST_PATHS if settings.test_paths is None else settings.test_paths).among(paths)


def choosing_dependencies(paths: Sequence[str]) -> list[str]:
    """The files, among some sorted paths, that say what is installed, and so which program runs the tests."""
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
    tests = set(in_test_paths(settings, changed))
    selection = Selection(reach, root, trees, changed, earlier_tests, tests)
    if selection.runs_only_new_tests:
        return {}
    runs = {*reach.executed, *reach.loaded, *_task_files(reach, changed)}
    runners, fixtures = runners_settings(changed), tests.intersection(surface_of(_FIXTURES).among(changed))
    left = selection.files | (set(surface_of(_DEPENDENCY_LISTS).among(changed)) - fixtures)
    left |= reach.only_read - tests - runs - reach.task_files
    added = [path for path in changed if path not in trees.earlier]
    left.update(reach.executed.intersection(added), _new_folders_task_files(added, reach, selection))
    left.update(surface_of(_COMPILED_WITH_THE_CODE).among(added))
    if not has_tests:
        left.update(tests.intersection(added))
    elif selection.files & tests:  # a new test may need new helpers and data, which no runner loads by itself
        left.update(tests.intersection(added).difference(surface_of(_TEST_NAMES).among(added), runners))
    files: dict[str, str | bytes] = {}
    for path in (path for path in changed if path not in left):
        if posixpath.basename(path) in manifests.PARTS and path not in fixtures:
            if (part := _in_part(path, trees, reach)) is not None:
                files[path] = part
        elif path in tests or path in runs or path in runners:
            files[path] = _earlier_entry(path, trees)
    return files


def with_scripts_as_now(
    files: EarlierFiles, check: str, root: str, trees: Trees, settings: WitnessSettings
) -> EarlierFiles:
    """The files for one more run, if a second run puts back both tests and programs that the check executes.

    Such a program may be the very code under test, which would then be tested as it was. So only the tests go back.
    """
    reach, tests = Reach(check, root, trees), in_test_paths(settings, sorted(files))
    if {*reach.executed, *reach.loaded}.intersection(files, trees.earlier).issubset(tests):
        return {}
    return {path: files[path] for path in tests if path in trees.earlier}


def runners_settings(paths: Sequence[str]) -> set[str]:
    """The files, among some sorted paths, that a test runner obeys just because they are there."""
    return set(surface_of(_RUNNERS_SETTINGS).among(paths))


def _new_folders_task_files(added: Sequence[str], reach: Reach, selection: Selection) -> Iterator[str]:
    """The make files and the like of new folders, without which a build that goes into every folder would fail."""
    for folder, name in map(posixpath.split, added):
        if folder in selection.new_folders and any(fnmatchcase(name, kin) for kin in reach.kin):
            yield join(folder, name)


def running_the_check(check: str, root: str, files: Iterable[str], trees: Trees) -> list[str]:
    """The files, among those given, that a check runs as its task file, its manifest or a script."""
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
    """The mode and the object that a path had before the change, or zeros if it had no file."""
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
