PYTHON ?= python3
# Quix Streams has no build for Python 3.15
PEER_PYTHON ?= python3.14
BIN := .venv/bin

.PHONY: demo test lint bench chaos

demo: .venv/.installed
	$(BIN)/priorflow demo
	$(BIN)/priorflow demo news

test: .venv/.installed-dev
	$(BIN)/pytest

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# ARGS: sections to run, and --reuters PATH
bench: .venv/.installed-dev .venv-peers/.installed
	$(BIN)/python -m benchmarks $(ARGS)

# The long form of the fault test; REUTERS=PATH uses that corpus for its text
chaos: .venv/.installed-dev
	LONG_FAULT_TEST=1 $(BIN)/pytest -s tests/worker/test_faults.py

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[dev]"
	touch $@

.venv-peers/.installed: benchmarks/peers/requirements.txt
	$(PEER_PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@
