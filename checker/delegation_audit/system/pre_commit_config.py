"""What a repository's .pre-commit-config.yaml or prek.toml asks pre-commit or prek to run."""

import os
import re
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.documents import Json

CONFIG = ".pre-commit-config.yaml"
_IN_PREKS_ORDER = ("prek.toml", CONFIG, ".pre-commit-config.yml")
_FIXERS = re.compile("end-of-file|trailing-whitespace|mixed-line-ending|pretty-format-json|prettier|mdformat|biome")
_SECONDS_TO_MATCH = 2  # of processor time
_OLD_STAGE_NAMES = {"commit": "pre-commit", "merge-commit": "pre-merge-commit", "push": "pre-push"}


class Framework(NamedTuple):
    """A configuration of pre-commit or prek: its hooks, its top-level settings, and the file's name."""

    hooks: list[Json]
    top: Json
    file: str = CONFIG

    def runs(self, hook_id: str, stage: str) -> bool:
        stages = (hook.get("stages") or [stage] for hook in self.hooks if hook["id"] == hook_id)
        return any(stage in (_OLD_STAGE_NAMES.get(name, name) for name in names) for names in stages)

    def fixers(self, paths: Sequence[str]) -> list[str]:
        """The ids of the hooks that are known to rewrite files, and would be given one of these paths."""

        def takes(settings: Json, path: str) -> bool:
            return _matches(settings.get("files", ""), path) and not _matches(settings.get("exclude", "^$"), path)

        fixers = (hook for hook in self.hooks if _FIXERS.search(hook["id"]))
        with _time_limit(f"a `files` or `exclude` pattern in {self.file} takes too long to match"):
            offered = [path for path in paths if takes(self.top, path)]
            return [hook["id"] for hook in fixers if any(takes(hook, path) for path in offered)]


@contextmanager
def _time_limit(refusal: str) -> Iterator[None]:
    """Raises CannotCheck with `refusal` if the block takes too much processor time.

    A regular expression's cost cannot be told from its size. Only the main thread can be interrupted.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def refuse(*_: object) -> None:
        raise CannotCheck(refusal)

    before = signal.signal(signal.SIGVTALRM, refuse)
    signal.setitimer(signal.ITIMER_VIRTUAL, _SECONDS_TO_MATCH)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def _matches(pattern: object, path: str) -> bool:
    """Whether a `files` or `exclude` pattern matches a path.

    It is a regular expression or, for prek, a table of globs.
    """
    if isinstance(pattern, dict):
        globs = pattern.get("glob", [])
        globs = globs if isinstance(globs, list) else [globs]
        return any(fnmatchcase(path, form) for glob in map(str, globs) for form in (glob, glob.removeprefix("**/")))
    try:
        return bool(re.search(str(pattern), path))
    except (re.error, RecursionError, OverflowError):  # prek's regular expressions are Rust's
        return False


def read_framework(top: str, file: str | None = None) -> Framework:
    file = file or next((name for name in _IN_PREKS_ORDER if os.path.isfile(f"{top}/{name}")), CONFIG)
    if not os.path.isfile(os.path.join(top, file)):
        return Framework([], {}, file)
    from delegation_audit.system.hook_manager_files import read_settings  # it loads yaml, which is slow

    document = read_settings(top, file)
    try:
        hooks = [hook | {"id": str(hook["id"])} for repo in document["repos"] for hook in repo["hooks"]]
    except (KeyError, TypeError) as error:
        raise CannotCheck(f"{file} cannot be read: {' '.join(str(error).split())}") from None
    return Framework(hooks, document, file)
