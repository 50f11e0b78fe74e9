"""The set-up and the checks that `init` finds. tests/actions/test_witness_projects.py runs some in the sandbox."""

import pytest

from delegation_audit.setup.init.projects import Folder, projects_in
from plans import write

NODE = {"package.json": '{"scripts": {"test": "mocha"}}'}
PYTEST = {"tests/test_cards.py": "def test_limit(): pass\n"}
UNITTEST = {"tests/test_cards.py": "import unittest\n"}
PROJECT = '[project]\nname = "cards"\n'
VENV, PIP, IN_VENV = "python3 -m venv .venv", " && .venv/bin/pip install ", ".venv/bin/python -m "
CASES = {
    "nothing": ({"README.md": ""}, None, []),
    "npm": (NODE | {"package-lock.json": ""}, "npm ci", ["npm test"]),
    "no lock file": (NODE, "npm install", ["npm test"]),
    "a mark and CRLF": ({"package.json": "\ufeff" + NODE["package.json"] + "\r\n"}, "npm install", ["npm test"]),
    "a broken manifest": ({"package.json": "[", "pyproject.toml": b"\xff"}, "npm install", []),
    "npm's placeholder": (
        {"package.json": '{"packageManager": "pnpm@9", "scripts": {"test": "echo Error: no test specified"}}'},
        "pnpm install",
        [],
    ),
    "yarn 4": (NODE | {"yarn.lock": "#\n__metadata:\n"}, "yarn install --immutable", ["yarn test"]),
    "bun": (NODE | {"bun.lock": ""}, "bun install --frozen-lockfile", ["bun run test"]),
    "a workspace": (NODE | {"web/package.json": "{}", "docs/package-lock.json": ""}, "npm install", ["npm test"]),
    "one folder down": (
        {"my web/package.json": NODE["package.json"], "my web/package-lock.json": ""}
        | {"api/go.mod": "", "api/a_test.go": ""},
        "(cd api && go mod download) && (cd 'my web' && npm ci)",
        ["cd api && go test ./...", "cd 'my web' && npm test"],
    ),
    "make": (NODE | {"Makefile": "lint test: all\r\n\tnpm test\r\n"}, "npm install", ["make test"]),
    "no such target": ({"Makefile": ".PHONY: test\ntest := 1\nunit-test:\ntest-all:\n"}, None, []),
    "uv": (
        PYTEST | {"uv.lock": "", "pyproject.toml": PROJECT + "[dependency-groups]\ndev = []"},
        "uv sync --locked",
        ["uv run pytest"],
    ),
    "uv with a group that is no default": (
        PYTEST | {"pyproject.toml": PROJECT + "[dependency-groups]\ntests = []\n[tool.uv]"},
        "uv sync --group tests",
        ["uv run --group tests pytest"],
    ),
    "poetry": (
        PYTEST | {"pyproject.toml": "[tool.poetry.group.test]\noptional = true"},
        "poetry install --with test",
        ["poetry run pytest"],
    ),
    "requirements": (
        UNITTEST | {"requirements.txt": "", "requirements-dev.txt": "", "docs/requirements.txt": ""},
        f"{VENV}{PIP}-r requirements-dev.txt -r requirements.txt",
        [f"{IN_VENV}unittest discover -s tests"],
    ),
    "an extra": (
        PYTEST | {"pyproject.toml": PROJECT + "[project.optional-dependencies]\ndocs = []\ntest = []"},
        f"{VENV}{PIP}-e '.[test]'{PIP}pytest",
        [f"{IN_VENV}pytest"],
    ),
    "only tools' settings at the top": (
        {"pyproject.toml": "[tool.ruff]", "api/requirements.txt": ""},
        f"(cd api && {VENV}{PIP}-r requirements.txt)",
        [],
    ),
    "only Python's own library": (UNITTEST | {"tests/__init__.py": ""}, None, ["python3 -m unittest discover"]),
    "cargo": ({"Cargo.toml": "[workspace]", "Cargo.lock": ""}, "cargo fetch --locked", ["cargo test --workspace"]),
    "maven": (
        {"pom.xml": "", "mvnw": "", "core/pom.xml": ""},
        "./mvnw -B test '-Dtest=*#noSuchTest' -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false",
        ["./mvnw -B test"],
    ),
}


@pytest.mark.parametrize(("files", "setup", "checks"), CASES.values(), ids=CASES)
def test_what_is_proposed(tmp_path, files, setup, checks):
    for path, text in files.items():
        write(tmp_path / "shop" / path, text)
    projects = projects_in(Folder(str(tmp_path / "shop"), files))
    assert (projects.setup, projects.checks) == (setup, checks)
