"""Gathering from git what each check's further runs have in place of the change's tests."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache

from delegation_audit.actions.protect.judge import Judge
from delegation_audit.actions.witness.earlier_tasks import earlier_work
from delegation_audit.journal.records import limits
from delegation_audit.journal.records.changes import ABSENT_MODE
from delegation_audit.journal.records.checks import Check, EarlierFiles
from delegation_audit.journal.records.files import FILE, Entry, read
from delegation_audit.system.git.repo import Repo
from delegation_audit.trust.earlier_tests.choice import earlier_files
from delegation_audit.trust.earlier_tests.reach import Trees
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
    judge: Judge, requirement: Requirement, commands: Iterable[tuple[str, str]]
) -> tuple[list[Check], list[str]]:
    """Each check with the files of its further runs; and the paths that only a person's leave keeps out of those.

    `commands` has the root and the command of each check.
    """
    checks = [Check(root, command) for root, command in commands]
    changes, settings = judge.update.changes, judge.policy.witness
    if not checks or not changes:
        return checks, []
    without_leave, unchanged = requirement.without_leave, trees_of(judge.repo, judge.update.new_tree)
    with_leave = set(requirement.work) - without_leave
    trees = with_earlier(unchanged, {path: changes[path].old for path in without_leave})
    as_base = with_earlier(trees, {path: changes[path].old for path in with_leave})
    earlier_tasks = earlier_work(judge, requirement)

    def put_back(check: Check, own: Trees) -> EarlierFiles:
        return earlier_files(check.command, check.root, own, settings)

    left: set[str] = set()
    for number, check in enumerate(checks):
        check = check._replace(earlier_tests=put_back(check, trees))
        left |= with_leave & put_back(check, as_base).keys() if with_leave else set()
        for work in earlier_tasks:
            before = with_earlier(trees, {path: entry for path, entry in work.before.items() if path not in with_leave})
            files = put_back(check, before)
            if any(files.get(path) != check.earlier_tests.get(path) for path in work.altered):
                mixed = bool(put_back(check, with_earlier(unchanged, work.by_others)))
                check = check._replace(before_tasks=files, others_changed_tests=mixed)
                break
        checks[number] = check
    return checks, sorted(left)
