PYTHON ?= python3
BIN = .venv/bin
IMAGES = build/images
PIP = pip install --quiet --disable-pip-version-check --prefer-binary
INSTALL = $(BIN)/$(PIP) --constraint constraints.txt --editable

.PHONY: demo test test-images test-batch benchmark paper

demo: .venv/installed
	$(BIN)/coffea-pu demo

test: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# The versions of coffea's images, with what only they have: dask-awkward, XRootD, Parsl and TaskVine. Needs micromamba.
test-images: $(IMAGES)/installed
	PATH="$(CURDIR)/$(IMAGES)/bin:$$PATH" pytest $(TESTS)

# Needs root on Debian 12: see tests/pools/common.sh.
test-batch: .venv/installed-test
	VIRTUAL_ENV= tests/pools/slurm.sh
	VIRTUAL_ENV= tests/pools/htcondor.sh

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

$(IMAGES)/bin/pip:
	micromamba create --quiet --yes --prefix $(CURDIR)/$(IMAGES) --channel conda-forge python=3.11 pip xrootd ndcctools

$(IMAGES)/installed: pyproject.toml tests/images.txt | $(IMAGES)/bin/pip
	$(IMAGES)/bin/$(PIP) --constraint tests/images.txt --editable '.[test]' dask-awkward dask-histogram parsl
	touch $@
