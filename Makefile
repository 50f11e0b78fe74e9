PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-git3 lowest lock lint bench fuzz mutate

demo: .venv/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/demo.sh

test: .venv/installed-dev
	$(BIN)/python -m pytest -n auto -m "not slow"

test-slow: .venv/installed-dev
	$(BIN)/python -m pytest -n auto -m slow

# Every test, under the defaults that git has announced for 3.0. It takes the newer git that .ci/run installs.
test-git3: .venv/installed-dev
	PATH="$(CURDIR)/.tools/bin:$$PATH" DELEGATION_AUDIT_TEST_GIT3=1 $(BIN)/python -m pytest -n auto

# Prints each dependency pinned to its floor, and fails on one that has none.
define FLOORS
import re, tomllib
for line in tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"]:
    floor = re.match(r"([\w.-]+)>=([\w.]+)", line) or exit(f"{line} must start with NAME>=VERSION")
    print(f"{floor[1]}=={floor[2]}")
endef
export FLOORS

# The main job, on the oldest version of each dependency that pyproject.toml allows.
lowest:
	$(PYTHON) -m venv --clear build/lowest
	$(PYTHON) -c "$$FLOORS" >build/lowest/floors.txt
	build/lowest/bin/pip install --quiet --constraint build/lowest/floors.txt --editable . hypothesis pytest
	PATH="$(CURDIR)/build/lowest/bin:$$PATH" sh examples/demo.sh
	build/lowest/bin/python -m pytest tests/project/test_dependencies.py tests/journal/test_schemas.py

# The versions and hashes that action.yml installs. ARGS=--upgrade takes the newest.
lock:
	$(PYTHON) -m venv build/lock
	build/lock/bin/pip install --quiet uv
	build/lock/bin/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header $(ARGS) \
		pyproject.toml action/build-requirements.in --output-file action/requirements.txt

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

# In an environment of its own: an editable install would slow the `python -c pass` that hooks are compared with.
bench:
	$(PYTHON) -m venv build/bench
	build/bench/bin/pip install --quiet .
	build/bench/bin/python benchmarks/run.py $(ARGS)

fuzz: .venv/installed-dev
	$(if $(filter histories promise,$(ARGS)),,$(BIN)/pip install --quiet atheris)
	$(BIN)/python tests/support/fuzz.py $(ARGS)

mutate: .venv/installed-dev
	$(BIN)/python tests/support/mutate.py $(ARGS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
