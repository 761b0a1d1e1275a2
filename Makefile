PYTHON ?= python3
BIN = .venv/bin
INSTALL = $(BIN)/pip install --quiet --disable-pip-version-check --prefer-binary --constraint constraints.txt --editable

.PHONY: demo test test-batch benchmark paper

demo: .venv/installed
	$(BIN)/coffea-pu demo

test: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/pytest

# Needs root on Debian 12: see tests/pools/common.sh.
test-batch: .venv/installed-test
	tests/pools/slurm.sh
	tests/pools/htcondor.sh

benchmark: .venv/installed-test
	$(BIN)/python -m workflows.benchmarks

paper: .venv/installed-test
	$(BIN)/python -m workflows.paper

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/installed-test: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[test]'
	touch .venv/installed $@
