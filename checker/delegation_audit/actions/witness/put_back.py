"""Gathering from git what each check's further runs have in place of the change's tests."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial

from delegation_audit.actions.witness.earlier_tasks import EarlierWork, earlier_work
from delegation_audit.journal.records import limits
from delegation_audit.journal.records.changes import ABSENT_MODE
from delegation_audit.journal.records.files import FILE, Entry, read
from delegation_audit.journal.records.policy import WitnessSettings
from delegation_audit.protect.judge import Judgement
from delegation_audit.system.git.repo import Repo
from delegation_audit.trust.earlier_tests.choice import (
    earlier_files,
    in_test_paths,
    runners_settings,
    with_scripts_as_now,
)
from delegation_audit.trust.earlier_tests.reach import Trees
from delegation_audit.trust.formats.checks import Check, EarlierFiles
from delegation_audit.trust.require import Requirement


def trees_of(repo: Repo, tree: str) -> Trees:
    """A tree's files, as a change that alters nothing yet."""

    @cache
    def content(entry: str) -> bytes:
        mode, oid = entry.split()
        with suppress(limits.LimitExceeded):
            return read(repo.tree(None), Entry(FILE, oid)) if mode.startswith(("100", "120")) else b""
        return b""

    files = repo.tree_changes("", tree)
    return Trees(files, files, content)


def with_earlier(trees: Trees, entries: Mapping[str, str]) -> Trees:
    """The same change, whose earlier side has these modes and objects."""
    files = {**trees.earlier, **entries}
    return trees._replace(earlier={path: entry for path, entry in files.items() if not entry.startswith(ABSENT_MODE)})


def checks_with_earlier_tests(
    judgement: Judgement, requirement: Requirement, commands: Iterable[tuple[str, str]]
) -> tuple[list[Check], list[str]]:
    """Each check with the files of its further runs; and the paths that only a person's leave keeps out of those.

    `commands` has the root and the command of each check.
    """
    checks = [Check(root, command) for root, command in commands]
    changes, settings = judgement.update.changes, judgement.policy.witness
    if not checks or not changes:
        return checks, []
    without_leave, unchanged = requirement.without_leave, trees_of(judgement.repo, judgement.update.new_tree)
    with_leave = set(requirement.work) - without_leave
    trees = with_earlier(unchanged, {path: changes[path].old for path in without_leave})
    as_base = with_earlier(trees, {path: changes[path].old for path in with_leave})
    earlier_tasks = earlier_work(judgement, requirement)

    before_tasks = [
        (work, with_earlier(trees, {path: entry for path, entry in work.before.items() if path not in with_leave}))
        for work in earlier_tasks
    ]
    left = {
        path
        for check in (checks if with_leave else ())
        for path in with_leave.intersection(earlier_files(check.command, check.root, as_base, settings))
    }
    return [_with_further_runs(check, trees, before_tasks, settings) for check in checks], sorted(left)


def _with_further_runs(
    check: Check, trees: Trees, before_tasks: Sequence[tuple[EarlierWork, Trees]], settings: WitnessSettings
) -> Check:
    """`before_tasks` has, for each earlier landing, the change as it is from before that one."""
    put_back = partial(earlier_files, check.command, check.root, settings=settings)
    files = put_back(trees)
    further = [files, with_scripts_as_now(files, check.command, check.root, trees, settings)] if files else []

    # One run is from before the first task that altered a file. If a task before that added a setting, which could
    # disarm the tests, another is from before that one. It alone would not do: it lacks the tests that came in between.
    runs: list[EarlierFiles] = []
    by_others = False
    for work, own in before_tasks:
        before = put_back(own)
        differing = sorted(path for path in work.landed if before.get(path) != files.get(path))
        added = [path for path in differing if work.landed[path].is_added]
        alters = len(added) < len(differing)
        adds_settings = bool(runners_settings(added)) or len(in_test_paths(settings, added)) < len(added)
        if before and (alters or (adds_settings and not runs)):
            runs.append(before)
            by_others |= bool(put_back(with_earlier(trees._replace(earlier=trees.new), work.by_others)))
        if alters:
            break
    return check._replace(earlier_tests=list(filter(None, further)), before_tasks=runs, others_changed_tests=by_others)
