"""Small projects of the usual kinds pass in the sandbox, with nothing in the policy but `setup`."""

import json
import os

import pytest

from delegation_audit.setup.init.survey import survey
from delegation_audit.system.git.repo import Repo
from harness import run
from isolation import needs_sandbox
from witness_jobs import witness

pytestmark = [pytest.mark.slow, needs_sandbox]

PASSES, NEEDS_ITS_NEW_TESTS = [("passed", None, None)], [("passed", "failed", "passed")]


def commit(shop, files):
    for path, text in files.items():
        shop.write(path, text)
    shop.commit(verify=False)


def passes_and_cannot_be_cheated(shop, setup, check, source, test):
    """`source` and `test` each have the number 500. The change makes both say 900."""
    witnessed = witness(shop, check, setup=setup)
    assert witnessed.outcomes == PASSES, witnessed.said
    commit(shop, {path: (shop.path / path).read_text().replace("500", "900") for path in (source, test)})
    witnessed = witness(shop, check, setup=setup, base="HEAD^", tests="tests")
    assert witnessed.outcomes == NEEDS_ITS_NEW_TESTS, witnessed.said


def proposed(shop):
    """The set-up and the one check that `init` finds."""
    projects = survey(Repo(str(shop.path))).projects
    return projects.setup, *projects.checks


def commit_python(shop, more):
    project = f'[project]\nname = "cards"\nversion = "1"\n{more}\n[build-system]\nrequires = ["setuptools"]\n'
    test = "import cards\n\ndef test_limit():\n    assert cards.LIMIT == 500\n"
    commit(shop, {"pyproject.toml": project, "src/cards.py": "LIMIT = 500\n", "tests/test_cards.py": test})


def test_python_with_a_virtualenv_an_editable_install_and_pytest(shop):
    commit_python(shop, "")
    passes_and_cannot_be_cheated(shop, *proposed(shop), "src/cards.py", "tests/test_cards.py")


def test_uv_builds_the_project_again_in_each_copy_with_no_network(shop, tool, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.path.dirname(tool('uv'))}:{os.environ['PATH']}")
    commit_python(shop, '[project.optional-dependencies]\ntest = ["pytest"]\n[tool.uv]')
    setup, check = proposed(shop)
    another_uv = "ln -s /bin/false .venv/bin/uv"  # as tox-uv brings one
    witnessed = witness(shop, check, "pytest", setup=f"{setup} && {another_uv}")
    assert witnessed.outcomes == PASSES * 2, witnessed.said


def test_node_with_npm_ci(shop, tool):
    package = {"name": "cards", "scripts": {"test": "node --test tests/cards.test.js"}}
    package["dependencies"] = {"money": "file:vendor/money"}
    commit(
        shop,
        {
            ".gitignore": "node_modules\n",
            "package.json": json.dumps(package),
            "vendor/money/package.json": '{"name": "money", "version": "1.0.0"}',
            "vendor/money/index.js": "exports.euros = (amount) => `${amount} EUR`;\n",
            "cards.js": "exports.limit = require('money').euros(500);\n",
            "tests/cards.test.js": "require('node:assert').equal(require('../cards').limit, '500 EUR');\n",
        },
    )
    run(tool("npm"), "install", "--package-lock-only", "--offline", "--no-audit", cwd=shop.path)
    shop.commit(verify=False)
    passes_and_cannot_be_cheated(shop, "npm ci --no-audit", "npm test", "cards.js", "tests/cards.test.js")


def test_c_with_make_and_a_version_from_its_tag(shop, tool):
    tool("cc")
    makefile = (
        "test: limit\n\t./limit\nlimit: cards.c tests/limit.c\n\tgit describe --tags >version\n\t$(CC) -o $@ $^\n"
    )
    test = "int limit(void);\nint main(void) { return limit() != 500; }\n"
    commit(shop, {"Makefile": makefile, "cards.c": "int limit(void) { return 500; }\n", "tests/limit.c": test})
    shop("tag", "v1")
    passes_and_cannot_be_cheated(shop, "make limit", "make test", "cards.c", "tests/limit.c")
