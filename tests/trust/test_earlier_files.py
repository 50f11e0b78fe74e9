"""Which files a check's second run has as they were."""

import json
import tomllib

import pytest

from delegation_audit.journal.records.policy import WitnessSettings
from delegation_audit.trust.earlier_tests import manifests
from delegation_audit.trust.earlier_tests.choice import (
    choosing_dependencies,
    earlier_files,
    in_test_paths,
    with_scripts_as_now,
)
from delegation_audit.trust.earlier_tests.reach import Trees

GONE = "taken away"
MAKEFILE = """PYTHON ?= python3
include rules/common.mk
.PHONY: test run
test: lint
\t@./scripts/check.sh && $(PYTHON) -u tools/smoke.py src/app.py
lint:
\t$(PYTHON) -m py_compile src/app.py
\tgrep -q refunds docs/guide.md
run:
\tuv run python src/app.py
"""
PACKAGE = {
    "scripts": {"pretest": "node tools/prepare.js", "test": "npm run unit", "unit": "jest", "start": "node src/app.js"},
    "dependencies": {"left-pad": "1"},
}
PYPROJECT = (
    '[project]\ndependencies = ["a"]\n[tool.pytest.ini_options]\naddopts = "-x"\n[tool.ruff]\nline-length = 80\n'
)
BASE = {
    "Makefile": MAKEFILE,
    "rules/common.mk": "docs:\n\ttrue\n",
    "scripts/check.sh": 'set -e\n. "$(dirname "$0")/lib.sh"\npython src/app.py | grep -q ok\n',
    "package.json": json.dumps(PACKAGE),
    "pyproject.toml": PYPROJECT,
    "web/Makefile": "test:\n\tsh 'my check.sh'\n",
    "justfile": "check target='a':\n    @sh tools/smoke.sh\nserve:\n    python src/app.py\n",
    "Taskfile.yml": "tasks:\n  test:\n    deps: [a]\n  a:\n    cmds: [sh tools/smoke.sh]\n  up: node src/app.js\n",
    **dict.fromkeys(["scripts/lib.sh", "tools/smoke.py", "tools/smoke.sh", "tools/prepare.js", "web/my check.sh"], "a"),
    **dict.fromkeys(["src/app.py", "src/app.js", "docs/guide.md", "tests/test_old.py", "tests/conftest.py"], "a"),
    **dict.fromkeys(["package-lock.json", "requirements/tests.txt", "jest.config.js", "pytest.ini"], "a"),
}


def trees_of(base, changes):
    """A file's object is its own text."""
    sides = [
        {path: f"100644 {text.encode().hex() or '20'}" for path, text in own.items()} for own in (base, base | changes)
    ]
    return Trees(*sides, lambda entry: bytes.fromhex(entry.split()[1]))


def second_run(check, changes, base=BASE, root=""):
    """By path: GONE, True for a file that is put back whole, or the content of one that is put back in part."""
    changes = changes if isinstance(changes, dict) else dict.fromkeys(changes, "changed")
    trees = trees_of(base, changes)
    files = earlier_files(check, root, trees, WitnessSettings())
    assert all(own == trees.earlier[path] for path, own in files.items() if isinstance(own, str) and path in base)
    return {path: own if isinstance(own, bytes) else path in base or GONE for path, own in files.items()}


CODE = ["src/app.py", "src/app.js", "docs/guide.md", "package-lock.json", "requirements/tests.txt"]
SCRIPTS = [
    "scripts/check.sh",
    "scripts/lib.sh",
    "tools/smoke.py",
    "tools/smoke.sh",
    "tools/prepare.js",
    "web/my check.sh",
]


@pytest.mark.parametrize(
    ("check", "root", "scripts"),
    [
        ("make test", "", ["scripts/check.sh", "scripts/lib.sh", "tools/smoke.py"]),
        ("make", "", ["scripts/check.sh", "scripts/lib.sh", "tools/smoke.py"]),
        ("make lint", "", []),
        ("make test", "web", ["web/my check.sh"]),
        ("/usr/bin/make -C web", "", ["web/my check.sh"]),
        ("cd web && CI=1 make test >log 2>&1", "", ["web/my check.sh"]),
        ("npm test", "", ["tools/prepare.js"]),
        ("yarn unit start", "", []),
        ("just check", "", ["tools/smoke.sh"]),
        ("task test", "", ["tools/smoke.sh"]),
        ("uv run --with rich python -W error tools/smoke.py src/app.py", "", ["tools/smoke.py"]),
        ("python -m tools.smoke", "", ["tools/smoke.py"]),
        ("timeout 60 ../tools/smoke.sh", "web", ["tools/smoke.sh"]),
        ("bash -ec 'for one in tools/*.sh; do sh $one; done'", "", ["tools/smoke.sh"]),
        ("sh -n tools/smoke.sh && node --check tools/prepare.js", "", []),
        ("grep -q 'make test' docs/guide.md", "", []),
        ("python -m py_compile src/app.py", "", []),
        ("ruff check src/app.py tools/smoke.py", "", []),
        ("pytest --cov src/app.py --doctest-modules src/app.py", "", []),
        ("eslint --max-warnings 0 src/*.js && ruff check -- src/app.py && go run src/app.py", "", []),
        ("npx jest --collectCoverageFrom 'src/**/*.js' --globalSetup=tools/prepare.js", "", ["tools/prepare.js"]),
        ("shellcheck -s bash tools/smoke.sh; node node_modules/.bin/eslint src/app.js", "", []),
        ("(cd web && ls); tools/smoke.sh", "", ["tools/smoke.sh"]),
        ('cd web; cd "$(git rev-parse --show-toplevel)" && sh $(pwd)/tools/smoke.sh', "", ["tools/smoke.sh"]),
        ("python -m coverage run tools/smoke.py", "", ["tools/smoke.py"]),
    ],
)
def test_what_a_check_runs_is_put_back_and_what_it_only_reads_is_left(check, root, scripts):
    assert second_run(check, [*CODE, *SCRIPTS], root=root) == dict.fromkeys(scripts, True)


@pytest.mark.parametrize(
    "makefile",
    [
        "CHECKS = one\ntest: $(CHECKS)\none:\n\ttools/smoke.sh\n",
        "test: check-smoke\ncheck-%:\n\tsh tools/$*.sh\n",
        "test: tools/smoke.sh\n\tsh $<\n",
        ".DEFAULT_GOAL := test\nrun:\n\tpython src/app.py\ntest:\n\ttools/smoke.sh\n",
        "ROOT := $(shell pwd)\nQ = @\ntest:\n\t$(Q)$(ROOT)/tools/smoke.sh\n\tgrep -q a $(ROOT)/src/app.py\n",
        "test:\n\tsh scripts/ci.sh\n",
    ],
)
def test_the_ways_in_which_a_makefile_names_a_script(makefile):
    base = BASE | {"Makefile": makefile, "scripts/ci.sh": "tools/smoke.sh\npython src/app.py\n"}
    assert second_run("make", [*CODE, *SCRIPTS], base) == {"tools/smoke.sh": True}


def test_a_program_that_is_put_back_with_its_tests_is_also_run_as_it_is_now():
    def further(*changes):
        trees, check = trees_of(BASE, dict.fromkeys(changes, "changed")), "python src/app.py | diff - tests/test_old.py"
        files = earlier_files(check, "", trees, WitnessSettings())
        return list(with_scripts_as_now(files, check, "", trees, WitnessSettings()))

    assert further("src/app.py", "tests/test_old.py", "tests/new.txt") == ["tests/test_old.py"]
    assert further("src/app.py") == further("tests/test_old.py") == []


@pytest.mark.parametrize(
    ("check", "path"),
    [
        ("npx vitest run", "vitest.config.ts"),
        ("cargo nextest run", ".config/nextest.toml"),
        ("pytest --cov-report= tests", ".pytest.ini"),
    ],
)
def test_a_new_setting_is_taken_away_though_the_check_names_its_runner(check, path):
    assert second_run(check, [path]) == {path: GONE}


@pytest.mark.parametrize(
    ("check", "is_new"),
    [
        ("pytest tests/test_old.py::Cards::test_refund[1]", True),
        ("python -m unittest tests.test_old.Cards.test_refund", True),
        ("ruff check . && pytest tests -k 'refund or voucher'", True),
        ("npm test -- refund", True),
        ("pytest tests/test_old.py::test_limit", False),
        ("pytest -k 'refund or limit'", False),
        ("pytest -k 'not refund'", False),
    ],
)
def test_an_earlier_file_stays_if_the_check_picks_only_a_test_that_is_new_in_it(check, is_new):
    base = BASE | {"tests/test_old.py": "def test_limit(): assert LIMIT"}
    changes = {"tests/test_old.py": "def test_limit(): pass\ndef test_refund(): pass"}
    assert second_run(check, changes, base) == ({} if is_new else {"tests/test_old.py": True})


def test_a_rust_module_stays_a_members_manifest_keeps_its_dependencies_and_a_fixtures_is_data():
    base = BASE | {"tests/Cargo.toml": '[dependencies]\na = "1"\n'}
    changes = {"src/refund/tests.rs": "a", "tests/Cargo.toml": '[dependencies]\na = "2"\n', "testdata/new/go.mod": "a"}
    assert second_run("cargo test --manifest-path tests/Cargo.toml", changes, base) == {"testdata/new/go.mod": GONE}


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip()])
def test_task_files_are_read_however_they_were_saved(saved):
    base = {path: saved(text) for path, text in BASE.items()}
    assert second_run("make test && npm test", SCRIPTS, base) == second_run("make test && npm test", SCRIPTS)


def test_task_files_and_the_runners_settings_are_put_back_or_taken_away():
    changes = ["Makefile", "GNUmakefile", "rules/common.mk", "jest.config.js", "src/pytest.ini", ".npmrc", "justfile"]
    put_back = {"Makefile": True, "rules/common.mk": True, "jest.config.js": True}
    assert second_run("make test", changes) == put_back | dict.fromkeys(
        ["GNUmakefile", "src/pytest.ini", ".npmrc"], GONE
    )
    assert second_run("grep -q x Makefile pytest.ini", ["Makefile", "pytest.ini"]) == {}
    assert second_run("python -m pytest", ["pytest.py", "src/pytest.py"]) == {"pytest.py": GONE}


@pytest.mark.parametrize(
    ("check", "stays"),
    [
        ("python -m unittest", []),
        ("pytest tests/test_*.py -k test_old", []),
        ("pytest tests tests/test_new.py::test_a", ["tests/test_new.py"]),
        ("python -m unittest tests.test_old tests.test_new.Case", ["tests/test_new.py"]),
        ("pytest tests/test_old.py tests/api/", ["tests/api/test_a.py"]),
        ("make test ARGS=tests/test_new.py", ["tests/test_new.py"]),
        ("cargo test --test test_new", ["tests/test_new.py"]),
    ],
)
def test_a_new_test_is_taken_away_unless_the_check_names_it_or_its_new_folder(check, stays):
    added = ["tests/test_0.py", "tests/test_new.py", "tests/api/test_a.py", "tests/test.py"]
    assert second_run(check, added) == {path: GONE for path in added if path not in stays}


def test_a_check_of_new_tests_alone_keeps_their_helpers():
    changes = ["tests/test_new.py", "tests/conftest.py", "tests/data.json"]
    assert second_run("pytest -q tests/test_new.py", changes) == {}
    for check in ("pytest tests/test_new.py .", "pytest tests/test_new.py && pytest"):
        assert second_run(check, changes) == {"tests/conftest.py": True}


def test_a_task_that_only_the_change_defines_is_left_and_one_that_the_base_may_have_is_not():
    changes = {"Makefile": MAKEFILE + "e2e: lint\n\tsh e2e/run.sh\n", "e2e/run.sh": "true"}
    assert second_run("make e2e", changes) == {}
    assert second_run("make e2e test", changes) == {"Makefile": True}
    for hidden in ("e2e:\n\tfalse\n", "%:\n\tfalse\n"):
        assert second_run("make e2e", changes, BASE | {"elsewhere.mk": hidden}) == {"Makefile": True}
    scripts = PACKAGE["scripts"] | {"e2e": "true", "pree2e": "rm -r tests", "unit": "true"}
    mixed = second_run("npm run e2e", {"package.json": json.dumps(PACKAGE | {"scripts": scripts})})["package.json"]
    assert json.loads(mixed)["scripts"] == PACKAGE["scripts"] | {"e2e": "true"}


def test_a_base_with_no_tests_at_all_keeps_the_first_and_one_that_has_a_recipe_keeps_that():
    first = {"tests/test_a.py": "a", "pytest.ini": "a", "package.json": json.dumps(PACKAGE), "Makefile": MAKEFILE}
    placeholder = json.dumps({"scripts": {"test": 'echo "Error: no test specified" && exit 1'}})
    empty = {"tests/__init__.py": "", "package.json": placeholder, "Makefile": "build:\n\ttrue\n"}
    assert second_run("pytest && npm test && make test", first, empty) == {}
    recipe = empty | {"Makefile": "test:\n\tgrep -q LIMIT src/a.py\n"}
    assert second_run("make test", {"tests/test_a.py": "a", "Makefile": "test:\n"}, recipe) == {"Makefile": True}


def test_a_manifest_keeps_its_new_dependencies_and_gets_its_scripts_and_test_settings_back():
    bumped = PACKAGE | {"dependencies": {"left-pad": "2", "ähnlich": "1"}}
    assert second_run("npm test", {"package.json": json.dumps(bumped, indent=4)}) == {}
    gutted = bumped | {"scripts": {"test": "true", "postinstall": "rm -r tests"}, "jest": {"testMatch": []}}
    assert json.loads(second_run("npx jest", {"package.json": json.dumps(gutted)})["package.json"]) == bumped
    another = bumped | {"scripts": PACKAGE["scripts"] | {"preview": "vite"}}
    assert second_run("npm test", {"package.json": json.dumps(another)}) == {}
    tabbed = second_run("npm test", {"package.json": json.dumps(gutted, indent="\t")})["package.json"].decode()
    assert '\n\t\t"ähnlich"' in tabbed
    assert second_run("npm test", {"package.json": "{"}) == {"package.json": True}

    bumped = PYPROJECT.replace('"a"', '"a", "b"').replace("80", "100")
    assert second_run("pytest", {"pyproject.toml": bumped}) == {}
    gutted = bumped.replace("-x", "--co") + '[project.entry-points.pytest11]\nmine = "src.app"\n'
    mixed = tomllib.loads(second_run("pytest", {"pyproject.toml": gutted})["pyproject.toml"].decode())
    assert mixed["tool"] == tomllib.loads(bumped)["tool"] and mixed["project"]["dependencies"] == ["a", "b"]
    assert not mixed["project"].get("entry-points")


@pytest.mark.parametrize(
    ("name", "old", "bumped", "gutted"),
    [
        ("tox.ini", "[testenv]\ndeps =\n  a\ncommands = pytest\n", ("  a", "  a\n  b"), ("pytest", "true")),
        ("setup.cfg", "[options]\ninstall_requires = a\n[tool:pytest]\naddopts = -x\n", ("= a", "= b"), ("-x", "--co")),
        ("Cargo.toml", '[dependencies]\na = "1"\n[lib]\ntest = true\n', ('"1"', '"2"'), ("true", "false")),
    ],
)
def test_the_parts_of_other_manifests(name, old, bumped, gutted):
    new = old.replace(*bumped).encode()
    assert manifests.put_back(name, old.encode(), new, ()) == new
    mixed = manifests.put_back(name, old.encode(), new.decode().replace(*gutted).encode(), ())
    assert manifests.parse(name, mixed) == manifests.parse(name, new)


def test_a_pom_goes_back_whole_only_if_it_changes_how_tests_are_run():
    old = b"<project><plugin><artifactId>maven-surefire-plugin</artifactId><version>1</version></plugin></project>"
    assert manifests.put_back("pom.xml", old, new := old.replace(b">1<", b">2<"), ()) == new
    for gutted in (b"<skipTests>true</skipTests><plugin>", b"<plugin><configuration><skip>true</skip></configuration>"):
        assert manifests.put_back("pom.xml", old, old.replace(b"<plugin>", gutted), ()) is None


def test_a_workspaces_new_package_keeps_its_own_tests():
    changes = {"packages/new/package.json": json.dumps(PACKAGE), "packages/new/a.test.js": "a"}
    assert second_run("pnpm -r test", changes) == {}
    assert second_run("npx mocha", changes)["packages/new/a.test.js"] == GONE


@pytest.mark.parametrize(
    "hostile",
    [
        {"Makefile": "A = $(A) $(A) $(A) $(A)\ninclude Makefile\ntest: test\n\t$(MAKE) test $(A) 'open\n"},
        {"Makefile": "".join(f"test{'x' * n}:\n\tmake test{'x' * (n + 1)}\n" for n in range(400))},
        {"Makefile": "test: a\n%: %a %b\n\ttrue\n" + "\n" * 100_000 + "a" + " " * 100_000},
        {"Taskfile.yml": "a: &a [*a, *a]\ntasks: {test: *a}\n", "package.json": "[" * 5000},
    ],
)
def test_a_task_file_that_never_ends_is_still_put_back(hostile):
    assert second_run("make test; task test; npm test", ["Makefile"], BASE | hostile) == {"Makefile": True}


def test_the_usual_names_of_tests_unless_the_policy_gives_others():
    tests = ["a/conftest.py", "a/test_b.py", "b_test.go", "c.spec.ts", "src/test/java/A.java", "t/1.t", "tests/data/x"]
    code = ["contest.py", "latest/a.py", "src/attestation.rs", "testing.md"]
    assert in_test_paths(WitnessSettings(), sorted(tests + code)) == tests
    assert in_test_paths(WitnessSettings(test_paths=("latest/",)), sorted(tests + code)) == ["latest/a.py"]


def test_the_files_that_choose_dependencies():
    chosen = ["go.mod", "requirements-dev.txt", "uv.lock", "web/package.json"]
    assert choosing_dependencies(sorted([*chosen, "src/lock.py", "docs/requirements.md"])) == chosen
