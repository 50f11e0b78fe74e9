"""What a check runs: its task files and scripts, followed as the base had them. Nothing is run to find out."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import NamedTuple

from delegation_audit.journal.records.files import is_inside, join
from delegation_audit.journal.records.globs import Globs, is_glob
from delegation_audit.trust.earlier_tests import shell
from delegation_audit.trust.earlier_tests.task_files import TASK_RUNNERS, TaskFile, TaskRunner, read_tasks

# What these are given is text to them, even if it names a program.
_TEXT_TOOLS = (
    *("[", "[[", "test", "grep", "egrep", "fgrep", "rg", "cat", "head", "tail", "wc", "cmp", "diff", "sed", "jq"),
    *("echo", "printf", "ls", "cp", "mv", "rm", "mkdir", "touch", "git"),
)
_INTERPRETER = re.compile(r"(?:ba|da|z|k)?sh|python[\d.]*|pypy3?|node|tsx|ts-node|ruby|perl|php|lua|Rscript|pwsh")
_ONLY_PARSES = ("-n", "--check", "-c", "-l", "-e")
_PRELOADS = ("-r", "--require", "--import", "--loader")
_TEST_RUNNERS = (
    *("pytest", "py.test", "unittest", "nose2", "jest", "vitest", "mocha", "ava", "tap", "jasmine", "playwright"),
    *("bats", "prove", "rspec", "phpunit"),
)
_BEFORE_A_PROGRAM = ("run", "exec", "env", "time", "nice", "xargs", "npx", "command", "--", "cross-env", "c8", "nyc")
_FOLDER_OPTIONS = ("-C", "--directory", "--prefix", "--dir", "--cwd")
_FILE_OPTIONS = ("-f", "--file", "--makefile", "--justfile", "--taskfile")
_OWN_FOLDER = re.compile(r"""\$\(dirname +"?\$\{?(?:0|BASH_SOURCE(?:\[0\])?)\}?"?\)|\$\{0%/\*\}""")
_SHELL_SCRIPTS = (".sh", ".bash")
_MOST_COMMANDS, _DEEPEST = 20_000, 50


class Trees(NamedTuple):
    """The files of a change, each with its mode and object: as the second run could have them, and as they are now."""

    earlier: Mapping[str, str]
    new: Mapping[str, str]
    read: Callable[[str], bytes]  # the content of a mode and object. Empty for a submodule, or what is too large


class Command(NamedTuple):
    folder: str
    words: list[str]


class Reach:
    """The files that one check runs, from a folder."""

    def __init__(self, check: str, root: str, trees: Trees) -> None:
        self.own: list[Command] = []  # the simple commands of the check itself
        self.executed: set[str] = set()  # files that are run by name, as programs or as tests
        self.loaded: set[str] = set()  # files that are run if they are there: by a pattern, an include or a lookup
        self.task_files: set[str] = set()
        self.kin: set[str] = set()  # patterns of the names of other files that the task runners may read
        self.earlier_tasks: set[str] = set()  # the task files in which the check calls a task that the base has
        self.new_tasks: dict[str, set[str]] = {}  # by task file, the tasks that only the change defines
        self.runs_every_package = False
        self._trees = trees
        self._seen: set[tuple[str, str]] = set()
        self._commands_left = _MOST_COMMANDS
        self._depth = 0
        self._scripts: list[str] = []  # those that are being followed, the innermost last
        self._follow(check, root, {})

    def _follow(self, text: str, folder: str, variables: Mapping[str, str]) -> None:
        self._depth += 1
        for words in shell.commands_in(text, variables) if self._depth <= _DEEPEST else ():
            self._commands_left -= 1
            if self._commands_left < 0:
                break
            if words[0] in ("cd", "pushd"):
                folder = join(folder, *words[1:2])
                continue
            if self._depth == 1:
                self.own.append(Command(folder, words))
            if words[0] in (".", "source"):
                self._run_file(folder, "".join(words[1:2]), is_optional=True)
            elif words[0] not in _TEXT_TOOLS:
                self._run_command(folder, words)
        self._depth -= 1

    def _run_command(self, folder: str, words: list[str]) -> None:
        """A wrapper such as `uv run` has options of its own, so a program is looked for in every word."""
        for at, word in enumerate(words):
            program, rest = posixpath.basename(word), words[at + 1 :]
            is_program = at == 0 or words[at - 1] in _BEFORE_A_PROGRAM or words[at - 1].isdigit()
            if is_program and ("/" in word or (at and "." in word)):
                self._run_file(folder, word)
            if program in TASK_RUNNERS:
                self._run_tasks(program, folder, rest)
            elif program in _TEST_RUNNERS:
                for before, operand in zip(["", *rest], rest, strict=False):
                    if not before.startswith("--cov") and not operand.startswith("--cov"):
                        self._run_file(folder, operand.rpartition("=")[2].partition("::")[0])
            elif _INTERPRETER.fullmatch(program):
                self._interpret(program, folder, rest)

    def _interpret(self, program: str, folder: str, words: list[str]) -> None:
        for before, word in zip(["", *words], words, strict=False):
            if before == "-m":
                module = join(folder, word.replace(".", "/"))
                # A module in the folder is found before the installed one.
                files = self.loaded if word in _TEST_RUNNERS else self.executed
                files.update([f"{module}.py", f"{module}/__main__.py"])
                return
            if program.endswith("sh") and re.fullmatch(r"-[a-z]*c", before):
                self._follow(word, folder, {})
                return
            if before in _ONLY_PARSES and not (before in ("-e", "-l") and program.endswith("sh")):
                return
            if self._run_file(folder, word) and before not in _PRELOADS and "--test" not in words:
                return

    def _run_file(self, folder: str, word: str, is_optional: bool = False) -> bool:
        """Notes the files that a word names, follows each that is a shell script, and returns whether there was one."""
        paths = list(self._files(folder, word))
        for path in filter(self._is_part_of_the_check, paths):
            (self.loaded if is_optional or path != join(folder, word) else self.executed).add(path)
            text = self._content(path).decode(errors="replace")
            is_shell = path.endswith(_SHELL_SCRIPTS) or re.match(r"#!.*\b(?:ba|da|z|k)?sh\b", text)
            if is_shell and self._is_first(path, ""):
                self._scripts.append(path)
                own_folder = posixpath.relpath(f"/{posixpath.dirname(path)}", f"/{folder}")
                self._follow(own_folder.join(_OWN_FOLDER.split(text)), folder, {})
                self._scripts.pop()
        return bool(paths)

    def _is_part_of_the_check(self, path: str) -> bool:
        """A script also runs the program that it tests. So of what a script runs, only its neighbours count."""
        if not self._scripts:
            return True
        folder = posixpath.dirname(self._scripts[-1])
        return is_inside(path, folder) and (bool(folder) or path.endswith(_SHELL_SCRIPTS))

    def _files(self, folder: str, word: str) -> Iterator[str]:
        if "$" in word and self._scripts:  # a folder that the script has worked out, which is likely its own
            folder, word = posixpath.dirname(self._scripts[-1]), posixpath.basename(word)
        path = join(folder, word)
        if path in self._trees.earlier or path in self._trees.new:
            yield path
        elif is_glob(word) and not word.startswith("-"):
            globs = Globs([path])
            yield from filter(globs.matches, dict.fromkeys([*self._trees.earlier, *self._trees.new]))

    def _content(self, path: str) -> bytes:
        entry = self._trees.earlier.get(path) or self._trees.new.get(path)
        return self._trees.read(entry) if entry else b""

    def _is_first(self, path: str, task: str) -> bool:
        is_first = (path, task) not in self._seen
        self._seen.add((path, task))
        return is_first

    # Task files

    def _run_tasks(self, program: str, folder: str, words: list[str]) -> None:
        runner = TASK_RUNNERS[program]
        options = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
        given = dict(pairwise(options))
        folder = join(folder, *(given[option] for option in _FOLDER_OPTIONS if option in given))
        names = [given[option] for option in _FILE_OPTIONS if option in given] or runner.files
        paths = [join(folder, name) for name in names]
        self.task_files.update(paths)
        self.kin.update(runner.kin)
        self.runs_every_package |= any(word in ("-r", "--recursive", "-ws", "--workspaces") for word in words)
        earlier, new = (self._load(paths, files, folder, runner) for files in (self._trees.earlier, self._trees.new))
        path = next((path for path in paths if path in self._trees.earlier), None) or next(
            (path for path in paths if path in self._trees.new), paths[0]
        )
        called = _called(program, runner, words, [*earlier.tasks, *new.tasks])
        if path in self._trees.earlier and (
            not called or any(self._has(earlier, task, runner) for task in called) or not new.tasks
        ):
            self.earlier_tasks.add(path)
        pending = called or ([] if runner.tables else list(earlier.tasks or new.tasks)[:1])
        if runner.has_one_task:
            pending += [hook + task for task in called for hook in ("pre", "post") if hook + task in earlier.tasks]
        for name in pending:
            file = earlier if name in earlier.tasks else new
            if name not in file.tasks or not self._is_first(path, name):
                continue
            if file is new:
                self.new_tasks.setdefault(path, set()).add(name)
            pending += file.tasks[name].needs
            for command in file.tasks[name].commands:
                self._follow(command, folder, file.variables)

    def _load(self, paths: Sequence[str], files: Mapping[str, str], folder: str, runner: TaskRunner) -> TaskFile:
        """The first of the task files that a tree has, with those that it includes."""
        whole = TaskFile({}, {}, [path for path in paths if path in files][:1])
        for path in whole.includes:
            own = read_tasks(posixpath.basename(path), self._trees.read(files[path]), runner)
            whole.tasks.update(own.tasks)
            whole.variables.update(own.variables)
            included = [found for word in own.includes for found in self._files(folder, word)]
            self.task_files.update(included)
            whole.includes.extend(one for one in dict.fromkeys(included) if one in files and one not in whole.includes)
        return whole

    def _has(self, earlier: TaskFile, task: str, runner: TaskRunner) -> bool:
        """Whether the base may define a task: by name, by a pattern, or in a file that it may include."""
        files = [earlier]
        for path, entry in self._trees.earlier.items() if runner.kin and task not in earlier.tasks else ():
            name = posixpath.basename(path)
            if name not in runner.files and any(fnmatchcase(name, pattern) for pattern in runner.kin):
                files.append(read_tasks(name, self._trees.read(entry), runner))
        patterns = (re.sub(r"%|\$[({].*", "*", name) for file in files for name in file.tasks)
        return any(fnmatchcase(task, pattern) for pattern in patterns)


def _called(program: str, runner: TaskRunner, words: Sequence[str], tasks: Sequence[str]) -> list[str]:
    """The tasks that the words after a task runner's name call."""
    if program == "tox":
        return [task for task in tasks if task.startswith("commands")]
    words = ["test" if word in ("t", "tst") and program == "npm" else word for word in words]
    called = [task for word in words for task in dict.fromkeys(tasks) if fnmatchcase(task, word)]
    return called[:1] if runner.has_one_task else called
