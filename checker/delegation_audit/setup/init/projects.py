"""The projects in a repository, at its top or one folder down: how each is installed, and how it is tested."""

import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from delegation_audit.setup.agent_files import field, listed, parse_loosely, read_text

# A project in one of these serves the one around it, and its tests are not the repository's.
_SIDE_FOLDER = re.compile(
    r"\..*|docs?|examples?|samples?|demos?|bench(es|marks?)?|fuzz|tests?|testdata|fixtures|templates?|"
    r"vendor|third[-_]party|node_modules|requirements",
    re.IGNORECASE,
)
_TEST_GROUPS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = re.compile(
    r"requirements([-_.](dev|tests?|testing))?\.txt|(dev|tests?)[-_]requirements\.txt|"
    r"requirements/(base|dev|tests?|testing)\.txt|tests?/requirements\.txt"
)
_PYTHON_TEST = re.compile(r"(.*/)?(tests?|test_[^/]*|[^/]*_test)\.py")
_DESCRIBES_A_PROJECT = re.compile(r"(?m)^\[(project|build-system|dependency-groups|tool\.poetry|tool\.uv)\b")
_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "Pipfile")
# Maven fetches the part that runs tests only when it runs some. This has it look for a method that no test has.
_MAVEN_FETCH = "test '-Dtest=*#noSuchTest' -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false"


class Folder(NamedTuple):
    """A folder that may hold a project, with the names of its files."""

    path: str  # on disk
    files: Collection[str]  # all that git has or would add below it

    def has(self, *names: str) -> bool:
        return any(name in self.files for name in names)

    def has_folder(self, name: str) -> bool:
        return any(path.startswith(f"{name}/") for path in self.files)

    def text(self, *names: str) -> str:
        """The text of all these files, joined. A file that is missing or is no text adds nothing."""
        texts = []
        for name in filter(self.has, names):
            with suppress(OSError, ValueError):
                texts.append(read_text(f"{self.path}/{name}"))
        return "\n".join(texts)

    def settings(self, name: str) -> Any:
        return parse_loosely(name, self.text(name))


class Commands(NamedTuple):
    """The shell commands that install one project's dependencies, and run its tests."""

    setup: str | None
    test: str | None


class Language(NamedTuple):
    """The files by which a language's project is known, and the function that gives its commands."""

    lock_files: tuple[str, ...]
    manifests: tuple[str, ...]
    commands: Callable[[Folder], Commands]


class Projects(NamedTuple):
    """What all of a repository's projects give the policy: shared paths, a set-up and checks."""

    lock_files: list[str]
    setup: str | None
    checks: list[str]


def projects_in(top: Folder) -> Projects:
    folders = {"": top} | _subfolders(top)
    lock_files = [
        posixpath.join(name, lock)
        for name, folder in folders.items()
        for language in _LANGUAGES
        for lock in language.lock_files
        if folder.has(lock) and not set(name) & set("*?[\\")
    ]
    found = {
        name: [language.commands(folder) for language in _languages_of(folder, top)]
        for name, folder in folders.items()
        if not _SIDE_FOLDER.fullmatch(name)
    }
    if not any(found.values()):
        found[""] = [_python(top)]  # it needs no manifest
    setups, checks = [], []
    for name, projects in found.items():
        enter = f"cd {shlex.quote(f'./{name}' if name.startswith('-') else name)} && " if name else ""
        if setup := " && ".join(project.setup for project in projects if project.setup):
            setups.append(f"({enter}{setup})" if name else setup)
        if projects:
            # Only the virtualenv at the top is on a check's PATH.
            activate = ". .venv/bin/activate && " if name and "-m venv .venv" in setup else ""
            targets = [activate + target for target in _test_target(folders[name])]
            tests = targets or [project.test for project in projects if project.test]
            checks += [enter + test for test in tests]
    return Projects(sorted(lock_files), " && ".join(setups) or None, _test_target(top) or checks)


def _subfolders(top: Folder) -> dict[str, Folder]:
    files: dict[str, set[str]] = {}
    for path in top.files:
        name, _, below = path.partition("/")
        if below and name.isprintable():
            files.setdefault(name, set()).add(below)
    return {name: Folder(f"{top.path}/{name}", files[name]) for name in sorted(files)}


def _languages_of(folder: Folder, top: Folder) -> Iterator[Language]:
    """The languages in which a folder is a project of its own.

    A manifest with no lock file, under a top of the same language, is only a member of the top's workspace.
    """
    for language in _LANGUAGES:
        is_member = folder is not top and _has_manifest(top, language)
        if folder.has(*language.lock_files) or (_has_manifest(folder, language) and not is_member):
            yield language


def _has_manifest(folder: Folder, language: Language) -> bool:
    """Whether a folder has a manifest of this language. A pyproject.toml with only tools' settings does not count."""
    names = filter(folder.has, language.manifests)
    return any(name != "pyproject.toml" or _DESCRIBES_A_PROJECT.search(folder.text(name)) for name in names)


def _test_target(folder: Folder) -> list[str]:
    """The command of a task runner's `test` target, if there is one. It stands for all the tests in its folder."""
    for runner, names in (("make", ("GNUmakefile", "makefile", "Makefile")), ("just", ("justfile", "Justfile"))):
        if re.search(r"(?m)^(?:[\w./-]+ +)*test(?: +[\w./-]+)* *:(?!:?=)", folder.text(*names)):
            return [f"{runner} test"]
    return []


def _node(folder: Folder) -> Commands:
    package = folder.settings("package.json")
    if folder.has("pnpm-lock.yaml"):
        setup = "pnpm install --frozen-lockfile"
    elif folder.has("yarn.lock"):
        is_classic = not folder.has(".yarnrc.yml") and "\n__metadata:" not in folder.text("yarn.lock")
        setup = "yarn install --frozen-lockfile" if is_classic else "yarn install --immutable"
    elif folder.has("bun.lock", "bun.lockb"):
        setup = "bun install --frozen-lockfile"
    elif folder.has("package-lock.json", "npm-shrinkwrap.json"):
        setup = "npm ci"
    else:
        named = str(field(package, "packageManager")).partition("@")[0]
        setup = f"{named if named in ('pnpm', 'yarn', 'bun') else 'npm'} install"
    manager, script = setup.split()[0], field(package, "scripts", "test")
    if isinstance(script, str) and script.strip() and "no test specified" not in script:
        return Commands(setup, "bun run test" if manager == "bun" else f"{manager} test")
    has_bun_tests = manager == "bun" and any(re.search(r"[._](test|spec)\.[jt]sx?$", path) for path in folder.files)
    return Commands(setup, "bun test" if has_bun_tests else None)


def _python(folder: Folder) -> Commands:
    project = folder.settings("pyproject.toml")
    requirements = sorted(filter(_REQUIREMENTS.fullmatch, folder.files))
    test = _python_test(folder, folder.text(*_PYTHON_SETTINGS, *requirements))
    extra = _test_group(project, "project", "optional-dependencies") or _test_group(project, "tool", "poetry", "extras")
    group = _test_group(project, "dependency-groups")
    if folder.has("uv.lock") or (field(project, "tool", "uv") is not None and not _has_python_lock(folder)):
        if group in (listed(project, "tool", "uv", "default-groups") or ["dev"]):
            group = None
        options = _option("--extra", extra) + _option("--group", group)
        setup = "uv sync --locked" if folder.has("uv.lock") else "uv sync"
        return Commands(setup + options, test and f"uv run{options} {test}")
    if folder.has("poetry.lock") or (field(project, "tool", "poetry") and not _has_python_lock(folder)):
        own = _test_group(project, "tool", "poetry", "group") or group
        optional = own if own and field(project, "tool", "poetry", "group", own, "optional") else None
        options = _option("--extras", extra) + _option("--with", optional)
        return Commands(f"poetry install{options}", test and f"poetry run {test}")
    if folder.has("pdm.lock"):
        return Commands("pdm sync", test and f"pdm run {test}")
    if folder.has("Pipfile.lock", "Pipfile"):
        setup = "pipenv sync --dev" if folder.has("Pipfile.lock") else "pipenv install --dev"
        return Commands(setup, test and f"pipenv run {test}")

    installs = [" ".join(f"-r {name}" for name in requirements)] if requirements else []
    if folder.has("setup.py") or field(project, "project") or field(project, "build-system"):
        extra = extra or _setuptools_extra(folder)
        installs.append(f"-e '.[{extra}]'" if extra else "-e .")
    if group:
        installs += ["'pip>=25.1'", f"--group {group}"]
    if test == "pytest":
        installs.append("pytest")  # a project may leave it to tox or to its CI; one that pins it keeps its own
    if not installs:
        return Commands(None, test and test.replace("python", "python3", 1))
    setup = " && ".join(["python3 -m venv .venv", *(f".venv/bin/pip install {what}" for what in installs)])
    return Commands(setup, test and f".venv/bin/{'python -m pytest' if test == 'pytest' else test}")


def _has_python_lock(folder: Folder) -> bool:
    return folder.has(*_PYTHON.lock_files)


def _python_test(folder: Folder, settings: str) -> str | None:
    tests = sorted(filter(_PYTHON_TEST.fullmatch, folder.files))
    if not tests:
        return None
    sample = folder.text(*tests[:20])
    if "pytest" in settings or "pytest" in sample or folder.has("pytest.ini", "conftest.py", "tests/conftest.py"):
        return "pytest"
    if folder.has("manage.py"):
        return "python manage.py test"
    if "unittest" not in sample:
        return "pytest"
    # Discovery does not go into a folder that is no package.
    start = next((name for name in ("tests", "test") if folder.has_folder(name)), None)
    return f"python -m unittest discover{_option('-s', None if folder.has(f'{start}/__init__.py') else start)}"


def _test_group(project: Any, *table: str) -> str | None:
    groups = field(project, *table)
    return next((name for name in _TEST_GROUPS if isinstance(groups, dict) and name in groups), None)


def _setuptools_extra(folder: Folder) -> str | None:
    extras = folder.text("setup.cfg", "setup.py").partition("extras_require")[2]
    return next((name for name in _TEST_GROUPS if re.search(rf"""(?m)^{name} *=|["']{name}["'] *:""", extras)), None)


def _option(flag: str, value: str | None) -> str:
    return f" {flag} {value}" if value else ""


def _rust(folder: Folder) -> Commands:
    is_workspace = field(folder.settings("Cargo.toml"), "workspace") is not None
    setup = "cargo fetch --locked" if folder.has("Cargo.lock") else "cargo fetch"
    return Commands(setup, "cargo test --workspace" if is_workspace else "cargo test")


def _go(folder: Folder) -> Commands:
    has_tests = any(path.endswith("_test.go") for path in folder.files)  # a module may only pin some tools
    setup = None if folder.has("vendor/modules.txt") else "go mod download"
    return Commands(setup, "go test ./..." if has_tests else None)


def _maven(folder: Folder) -> Commands:
    maven = "./mvnw" if folder.has("mvnw") else "mvn"
    return Commands(f"{maven} -B {_MAVEN_FETCH}", f"{maven} -B test")


def _ruby(folder: Folder) -> Commands:
    test = None
    if folder.has_folder("spec"):
        test = "bundle exec rspec"
    elif folder.has("Rakefile") and folder.has_folder("test"):
        test = "bundle exec rake test"
    return Commands("bundle config set --local path vendor/bundle && bundle install", test)


def _php(folder: Folder) -> Commands:
    test = None
    if field(folder.settings("composer.json"), "scripts", "test"):
        test = "composer test"
    elif folder.has("phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml"):
        test = "vendor/bin/phpunit"
    return Commands("composer install", test)


def _elixir(_: Folder) -> Commands:
    """The commands for Mix.

    They install Hex and rebar, which Mix keeps in the home, since the witness's starts empty.
    """
    return Commands("mix local.hex --force && mix local.rebar --force && mix deps.get", "mix test")


_PYTHON = Language(
    ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock"),
    ("pyproject.toml", "setup.py", "Pipfile", "requirements.txt", "requirements-dev.txt", "requirements/base.txt"),
    _python,
)
_LANGUAGES = (
    Language(
        ("pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb", "package-lock.json", "npm-shrinkwrap.json"),
        ("package.json",),
        _node,
    ),
    _PYTHON,
    Language(("Cargo.lock",), ("Cargo.toml",), _rust),
    Language(("go.sum",), ("go.mod",), _go),
    Language((), ("pom.xml",), _maven),
    Language(("Gemfile.lock",), ("Gemfile",), _ruby),
    Language(("composer.lock",), ("composer.json",), _php),
    Language(("mix.lock",), ("mix.exs",), _elixir),
)
