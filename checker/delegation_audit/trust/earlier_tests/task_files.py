"""The tasks that a make file, a manifest or the like defines, and the programs that run them."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from delegation_audit.trust.earlier_tests import manifests
from delegation_audit.trust.earlier_tests.shell import expanded

_MAKE = ("GNUmakefile", "makefile", "Makefile")
_NODE = ("package.json",)
_RULE = re.compile(r"@?([^\s:#=][^:#=]*+)::?(?!=)([^#]*)")
_RECIPE_WITH_PARAMETERS = re.compile(r"@?([\w-]+)\s[^:#]*:(?!=)([^#]*)")
_VARIABLE = re.compile(r"(?:(?:export|override)\s+)?([\w.-]+)\s*(?:[:?+!]|::)?=\s*(.*)")
_INCLUDE = re.compile(r"(?:-?include|sinclude|import\??)\s+(.*)")
_AUTOMATIC = re.compile(r"\$[<^@*]")
_NO_TEST_YET = "no test specified"  # in the script that `npm init` writes


class TaskRunner(NamedTuple):
    """A program that runs the tasks of a file in its folder."""

    files: tuple[str, ...]  # in the order in which it looks for them
    tables: tuple[str, ...] = ()  # the dotted keys under which a structured file has its tasks
    kin: tuple[str, ...] = ()  # patterns of the other files that it may read, in any folder
    has_one_task: bool = False  # what follows the task's name is handed to it


_NPM = TaskRunner(_NODE, ("scripts",), has_one_task=True)
TASK_RUNNERS = {
    **dict.fromkeys(("make", "gmake"), TaskRunner(_MAKE, kin=(*_MAKE, "*.mk", "Makefile.*"))),
    "just": TaskRunner(("justfile", "Justfile", ".justfile", "JUSTFILE"), kin=("*.just",)),
    "task": TaskRunner(("Taskfile.yml", "taskfile.yml", "Taskfile.yaml", "taskfile.yaml"), ("tasks",)),
    **dict.fromkeys(("npm", "yarn", "pnpm", "bun"), _NPM),
    **dict.fromkeys(("run-s", "run-p", "npm-run-all"), TaskRunner(_NODE, ("scripts",))),
    "composer": TaskRunner(("composer.json",), ("scripts",), has_one_task=True),
    "deno": TaskRunner(("deno.json",), ("tasks",), has_one_task=True),
    "poe": TaskRunner(("pyproject.toml",), ("tool.poe.tasks",), has_one_task=True),
    "pdm": TaskRunner(("pyproject.toml",), ("tool.pdm.scripts",), has_one_task=True),
    "hatch": TaskRunner(("pyproject.toml",), ("tool.hatch.envs.default.scripts",), has_one_task=True),
    "tox": TaskRunner(("tox.ini", "tox.toml", "pyproject.toml"), ("testenv", "env_run_base", "tool.tox.env_run_base")),
    "nox": TaskRunner(("noxfile.py",)),
    "rake": TaskRunner(("Rakefile", "rakefile"), kin=("*.rake",)),
}


class Recipe(NamedTuple):
    """What one task needs and runs."""

    needs: list[str]  # other tasks, or files
    commands: list[str]  # each is shell text


class TaskFile(NamedTuple):
    """What a make file or the like defines, and the files that it includes."""

    tasks: dict[str, Recipe]
    variables: dict[str, str]
    includes: list[str]

    def task(self, name: str) -> Recipe | None:
        """The task of that name, or what make's pattern rule for the name gives."""
        patterns = (
            pattern for pattern in self.tasks if "%" in pattern and fnmatchcase(name, pattern.replace("%", "*"))
        )
        rule = name if name in self.tasks else next(patterns, None)
        if rule is None:
            return None
        before, _, after = rule.partition("%")
        stem, task = name.removeprefix(before).removesuffix(after), self.tasks[rule]
        needs = [need.replace("%", stem) for need in expanded(" ".join(task.needs), self.variables).split()]
        automatic = {"$<": "".join(needs[:1]), "$^": " ".join(needs), "$@": name, "$*": stem}
        return Recipe(needs, [_AUTOMATIC.sub(lambda mark: automatic[mark[0]], text) for text in task.commands])

    @property
    def default(self) -> list[str]:
        """The task that is run when none is named, if there is one."""
        goal = self.variables.get(".DEFAULT_GOAL")
        return [goal] if goal else list(self.tasks)[:1]


def read_tasks(name: str, data: bytes, runner: TaskRunner) -> TaskFile:
    """The tasks in a file of that name. A file that cannot be read has none, nor has one that is a program."""
    if not runner.tables:
        is_program = name.endswith(".py") or name.lower() == "rakefile"
        return _make_like("" if is_program else data.decode("utf-8-sig", errors="replace"), name)
    document = manifests.parse(name, data)
    tables = (manifests.value_at(document, key) for key in runner.tables)
    tasks = {str(task): body for table in tables if isinstance(table, Mapping) for task, body in table.items()}
    texts = {task: list(_texts(body)) for task, body in tasks.items()}
    return TaskFile(
        {
            task: Recipe([text for text in own if text in tasks and text != task], own)
            for task, own in texts.items()
            if not any(_NO_TEST_YET in text for text in own)
        },
        {},
        [],
    )


def _texts(value: Any) -> Iterator[str]:
    """The strings in a task's definition, at any depth. A list of single words is one command."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            if key not in ("desc", "description", "help", "sources", "generates"):
                yield from _texts(inner)
    elif isinstance(value, list):
        if all(isinstance(word, str) and " " not in word for word in value):
            yield " ".join(value)
        for inner in value:
            yield from _texts(inner)


def _make_like(text: str, name: str) -> TaskFile:
    """Reads make's rules, and just's recipes, which look the same."""
    file = TaskFile({}, {"MAKE": "make", "CURDIR": ".", "PWD": "."}, [])
    is_just = "just" in name.lower()
    current: list[Recipe] = []
    for line in text.replace("\r\n", "\n").replace("\\\n", " ").split("\n"):
        if current and line.startswith(("\t", " ") if is_just else "\t"):
            for task in current:
                task.commands.append(line.strip().lstrip("@-+"))
        elif include := _INCLUDE.fullmatch(line.strip()):
            file.includes.extend(word.strip("'\"") for word in include[1].split())
        elif variable := _VARIABLE.fullmatch(line.strip()):
            file.variables[variable[1]] = variable[2].strip("'\"")
        elif rule := (is_just and _RECIPE_WITH_PARAMETERS.match(line)) or _RULE.match(line):
            needs, _, command = rule[2].partition(";")
            current = [file.tasks.setdefault(target, Recipe([], [])) for target in rule[1].split() if target[0] != "."]
            for task in current:
                task.needs.extend(needs.split())
                task.commands.append(command)
    return file
