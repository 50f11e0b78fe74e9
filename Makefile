PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint bench fuzz

demo: .venv/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/demo.sh

test: .venv/installed-dev
	$(BIN)/python -m pytest -n auto -m "not slow"

test-slow: .venv/installed-dev
	$(BIN)/python -m pytest -n auto -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# In an environment of its own: an editable install would slow the `python -c pass` that hooks are compared with.
bench:
	$(PYTHON) -m venv build/bench
	build/bench/bin/pip install --quiet .
	build/bench/bin/python benchmarks/run.py $(ARGS)

fuzz: .venv/installed-dev
	$(BIN)/pip install --quiet atheris
	$(BIN)/python tests/fuzz.py $(ARGS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
