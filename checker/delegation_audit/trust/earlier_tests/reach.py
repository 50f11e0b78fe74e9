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

_TEXT_TOOLS = (
    *("[", "[[", "test", "grep", "egrep", "fgrep", "rg", "cat", "head", "tail", "wc", "cmp", "diff", "sed", "jq"),
    *("echo", "printf", "ls", "cp", "mv", "rm", "mkdir", "touch", "git"),
)
_INTERPRETER = re.compile(r"(?:ba|da|z|k)?sh|python[\d.]*|pypy3?|node|tsx|ts-node|ruby|perl|php|lua|Rscript|pwsh")
_ONLY_PARSES = ("-n", "--check", "-c", "-l", "-e")
_PRELOADS = ("-r", "--require", "--import", "--loader")
TEST_RUNNERS = (
    *("pytest", "py.test", "unittest", "nose2", "jest", "vitest", "mocha", "ava", "tap", "jasmine", "playwright"),
    *("bats", "prove", "rspec", "phpunit"),
)
# A test runner's long options whose values it runs or obeys. Others may name the code, as to measure its coverage.
_RUNNERS_FILE_OPTION = re.compile(r"--(config|require|import|setup|global|file|opts|rcfile|bootstrap).*")
# These run the command that follows their own options.
_WRAPPERS = (
    *("uv", "uvx", "poetry", "pdm", "pipenv", "hatch", "rye", "pixi", "coverage", "bundle", "deno"),
    *("npm", "npx", "pnpm", "yarn", "bun", "bunx", "cross-env", "c8", "nyc", "dotenv"),
    *("env", "exec", "command", "time", "timeout", "nice", "xargs", "xvfb-run"),
)
_WRAPPERS_OWN_WORD = re.compile(r"-.*|\w+=.*|[\d.]+[smh]?|run|exec|dlx|x", re.DOTALL)
_WRAPPERS_VALUE_OPTION = re.compile(
    r"--(with|python|(only-)?group|extra|package|project|env-file|reporter|source).*|-[puIr]"
)
_FOLDER_OPTIONS = ("-C", "--directory", "--prefix", "--dir", "--cwd")
_FILE_OPTIONS = ("-f", "--file", "--makefile", "--justfile", "--taskfile")
_OWN_FOLDER = re.compile(r"""\$\(dirname +"?\$\{?(?:0|BASH_SOURCE(?:\[0\])?)\}?"?\)|\$\{0%/\*\}""")
_SHELL_SCRIPTS = (".sh", ".bash")
_EVERY_PACKAGE = ("-r", "--recursive", "-ws", "--workspaces")
_MOST_COMMANDS, _DEEPEST, _LONGEST_NAME = 20_000, 50, 1000


class Trees(NamedTuple):
    """The files of a change, each with its mode and object: as the second run could have them, and as they are now."""

    earlier: Mapping[str, str]
    new: Mapping[str, str]
    read: Callable[[str], bytes]  # the content of a mode and object. Empty for a submodule, or what is too large


class ReachedCommand(NamedTuple):
    """One simple command of a check, with the folder that it runs in."""

    folder: str
    words: list[str]
    runs_tests: bool  # as far as can be told. A linter or a text tool does not


class Reach:
    """The files that one check runs, found by following its commands from a folder."""

    def __init__(self, check: str, root: str, trees: Trees) -> None:
        self.own: list[ReachedCommand] = []  # the simple commands of the check itself
        self.executed: set[str] = set()  # files that are run by name, as programs or as tests
        self.loaded: set[str] = set()  # files that are run if they are there: by a pattern, an include or a lookup
        self.only_read: set[str] = set()  # what tools such as grep are given
        self.task_files: set[str] = set()
        self.kin: set[str] = set()  # patterns of the names of other files that the task runners may read
        self.earlier_tasks: set[str] = set()  # the task files in which the check calls a task that the base has
        self.new_tasks: dict[str, set[str]] = {}  # by task file, the tasks that only the change defines
        self.runs_every_package = False
        self._root, self._trees = root, trees
        self._runs = 0  # counts the runners and the files that have been started
        self._seen: set[tuple[str, str]] = set()
        self._commands_left = _MOST_COMMANDS
        self._depth = 0
        self._scripts: list[str] = []  # those that are being followed, the innermost last
        self._follow(check, root, {})

    def _follow(self, text: str, folder: str, variables: Mapping[str, str]) -> None:
        """Follows each command of some shell text, and keeps track of the folder that it runs in."""
        self._depth += 1
        outside_subshells: list[str] = []
        for words in shell.commands_in(text, variables) if self._depth <= _DEEPEST else ():
            self._commands_left -= 1
            if self._commands_left < 0:
                break
            if words == ["("]:
                outside_subshells.append(folder)
            elif words == [")"]:
                folder = outside_subshells.pop() if outside_subshells else folder
            elif words[0] in ("cd", "pushd"):
                folder = self._root if "$" in "".join(words) else join(folder, *words[1:2])
            else:
                before = self._runs
                self._run_command(folder, [words[0].lstrip("@"), *words[1:]])
                if self._depth == 1:
                    self.own.append(ReachedCommand(folder, words, self._runs > before or "test" in words[1:]))
        self._depth -= 1

    def _run_command(self, folder: str, words: list[str]) -> None:
        """Notes what one simple command runs or reads, through any wrappers and interpreters."""
        if words[0] in (".", "source"):
            self._run_file(folder, "".join(words[1:2]), is_optional=True)
        elif words[0] in _TEXT_TOOLS:
            self.only_read.update(join(folder, word) for word in words[1:])
        is_wrapped = False
        while words:
            program, rest = posixpath.basename(words[0]), words[1:]
            if "/" in words[0] or (is_wrapped and "." in words[0]):
                self._run_file(folder, words[0])
            if program in TASK_RUNNERS:
                self._run_tasks(program, folder, rest)
            elif program in TEST_RUNNERS:
                self._run_tests(folder, rest)
            self.runs_every_package |= program in ("turbo", "lerna", "nx")
            if _INTERPRETER.fullmatch(program):
                words = self._interpret(program, folder, rest)
            else:
                words, is_wrapped = _wrapped(rest) if program in _WRAPPERS else [], True

    def _run_tests(self, folder: str, words: list[str]) -> None:
        """Notes the files that the words after a test runner's name give it to run or obey."""
        self._runs += 1
        for before, word in pairwise(["", *_with_values_apart(words)]):
            if not before.startswith("--") or before == "--" or _RUNNERS_FILE_OPTION.fullmatch(before):
                self._run_file(folder, word.partition("::")[0])

    def _interpret(self, program: str, folder: str, words: list[str]) -> list[str]:
        """Follows what an interpreter is given. If that is a module, returns it with its words, as a command."""
        for at, (before, word) in enumerate(pairwise(["", *words])):
            if before == "-m":
                module = join(folder, word.replace(".", "/"))
                # A module in the folder is found before the installed one.
                files = self.loaded if word in TEST_RUNNERS else self.executed
                files.update([f"{module}.py", f"{module}/__main__.py"])
                return words[at:]
            if program.endswith("sh") and re.fullmatch(r"-[a-z]*c", before):
                self._follow(word, folder, {})
                break
            if before in _ONLY_PARSES and not (before in ("-e", "-l") and program.endswith("sh")):
                break
            is_script = self._run_file(folder, word) or ("/" in word and not before.startswith("-"))
            if is_script and before not in _PRELOADS and "--test" not in words:
                break
        self._runs += "--test" in words
        return []

    def _run_file(self, folder: str, word: str, is_optional: bool = False) -> bool:
        """Notes the files that a word names, follows each that is a shell script, and returns whether there was one."""
        paths = list(self._files(folder, word))
        for path in filter(self._is_part_of_the_check, paths):
            (self.loaded if is_optional or path != join(folder, word) else self.executed).add(path)
            self._runs += 1
            text = self._content(path).decode(errors="replace")
            is_shell = path.endswith(_SHELL_SCRIPTS) or re.match(r"#!.*\b(?:ba|da|z|k)?sh\b", text)
            if is_shell and self._is_first(path, ""):
                self._scripts.append(path)
                own_folder = posixpath.relpath(f"/{posixpath.dirname(path)}", f"/{folder}")
                self._follow(own_folder.join(_OWN_FOLDER.split(text)), folder, {})
                self._scripts.pop()
        return bool(paths)

    def _is_part_of_the_check(self, path: str) -> bool:
        """Whether a file that is run counts as the check's own, and not as the code under test.

        A script also runs the program that it tests. So of what it runs, only shell scripts and neighbours count.
        """
        if not self._scripts:
            return True
        folder = posixpath.dirname(self._scripts[-1])
        return path.endswith(_SHELL_SCRIPTS) or (bool(folder) and is_inside(path, folder))

    def _files(self, folder: str, word: str) -> Iterator[str]:
        """The files that a word names. A folder that is worked out as the check runs is taken for any likely one."""
        folders = [folder]
        if "$" in word:
            word = word.rpartition("$")[2].partition("/")[2]
            folders += [self._root, *map(posixpath.dirname, self._scripts[-1:])]
        for path in dict.fromkeys(join(one, word) for one in folders):
            if path in self._trees.earlier or path in self._trees.new:
                yield path
            elif is_glob(word) and not word.startswith("-"):
                yield from filter(Globs([path]).matches, dict.fromkeys([*self._trees.earlier, *self._trees.new]))

    def _content(self, path: str) -> bytes:
        """A file's bytes as the base had them, or as the change has them if the file is new."""
        entry = self._trees.earlier.get(path) or self._trees.new.get(path)
        return self._trees.read(entry) if entry else b""

    def _is_first(self, path: str, task: str) -> bool:
        """Whether a script or a task has not been followed yet. From now on it counts as followed."""
        is_first = (path, task) not in self._seen
        self._seen.add((path, task))
        return is_first

    # Task files

    def _run_tasks(self, program: str, folder: str, words: list[str]) -> None:
        """Follows a call of a task runner, such as make or npm."""
        runner, given = TASK_RUNNERS[program], dict(pairwise(_with_values_apart(words)))
        folder = join(folder, *(given[option] for option in _FOLDER_OPTIONS if option in given))
        names = [given[option] for option in _FILE_OPTIONS if option in given] or runner.files
        self._runs += 1
        self.kin.update(runner.kin)
        self._run_tasks_of(program, folder, [join(folder, name) for name in names], words)
        if any(word in _EVERY_PACKAGE for word in words) and runner.files == ("package.json",):
            self.runs_every_package = True
            for path in (path for path in self._trees.earlier if path.endswith("/package.json")):
                self._run_tasks_of(program, posixpath.dirname(path), [path], words)
        for name in given.get("-e", "").split(",") if program == "tox" else ():
            if not name.startswith("py") and name.encode() not in self._content(join(folder, "tox.ini")):
                self.new_tasks.setdefault(join(folder, "tox.ini"), set()).add(f"testenv:{name}")

    def _run_tasks_of(self, program: str, folder: str, paths: list[str], words: list[str]) -> None:
        """Follows the tasks that some words call, in the first of the task files that is there."""
        runner, trees = TASK_RUNNERS[program], self._trees
        self.task_files.update(paths)
        earlier, new = (self._load(paths, files, folder, runner) for files in (trees.earlier, trees.new))
        path = next((path for files in (trees.earlier, trees.new) for path in paths if path in files), paths[0])
        called = _called(program, runner, words, [*earlier.tasks, *new.tasks])
        if path in trees.earlier and (not called or any(self._has(earlier, task, runner) for task in called)):
            self.earlier_tasks.add(path)
        pending = called or ([] if runner.tables else earlier.default or new.default)
        if runner.has_one_task:
            pending += [hook + task for task in called for hook in ("pre", "post") if hook + task in earlier.tasks]
        for name in pending:
            file = earlier if earlier.task(name) else new
            task = file.task(name)
            if task is None or not self._is_first(path, name) or self._commands_left < 0:
                continue
            if file is new:
                self.new_tasks.setdefault(path, set()).add(name)
            self._commands_left -= 1
            pending += task.needs if len(name) < _LONGEST_NAME else []
            for command in task.commands:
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


def _with_values_apart(words: Sequence[str]) -> list[str]:
    """The words, with each `--option=value` as two."""
    return [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]


def _wrapped(words: list[str]) -> list[str]:
    """The command among the words that follow a wrapper's name."""
    for at, (before, word) in enumerate(pairwise(["", *words])):
        is_value = _WRAPPERS_VALUE_OPTION.fullmatch(before) and "=" not in before
        if not is_value and not _WRAPPERS_OWN_WORD.fullmatch(word):
            return words[at:]
    return []
