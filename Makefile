VERSION := $(shell cat .python-version)
BIN = .venv/bin
IMAGES = build/images
UV = $(CURDIR)/build/uv
PIP = pip install --quiet --disable-pip-version-check --prefer-binary
INSTALL = $(BIN)/$(PIP) --constraint constraints.txt --editable
version_in = $(shell $(1)/bin/python -c 'import sys; print(*sys.version_info[:2], sep=".")' 2> /dev/null)

.PHONY: demo docs test test-images test-batch benchmark paper

demo: .venv/installed
	$(BIN)/coffea-pu demo

test: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# A warning, such as that of a broken link, fails the build. Open build/docs/index.html.
docs: .venv/installed-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . build/docs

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

# An environment of another Python is made anew.
ifneq ($(call version_in,.venv),$(VERSION))
.PHONY: .venv/pyvenv.cfg
endif
ifneq ($(call version_in,$(IMAGES)),$(VERSION))
.PHONY: $(IMAGES)/created
endif

# Where the machine lacks this Python, uv downloads it. Inside the clone, pyenv's python3 would ask for the missing one.
.venv/pyvenv.cfg:
	if python$(VERSION) -c 'import ensurepip' 2> /dev/null; then \
	    python$(VERSION) -m venv --clear .venv; \
	else \
	    (cd / && python3 -m venv --clear "$(UV)") && "$(UV)/bin/pip" install --quiet --disable-pip-version-check uv \
	    && rm -rf .venv && "$(UV)/bin/uv" venv --quiet --seed --no-project --python $(VERSION) .venv; \
	fi

.venv/installed: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(INSTALL) .
	touch $@

.venv/installed-test: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(INSTALL) '.[test]'
	touch .venv/installed $@

.venv/installed-docs: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(INSTALL) '.[docs]'
	touch .venv/installed $@

$(IMAGES)/created:
	rm -rf $(IMAGES)
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(IMAGES)" --channel conda-forge python=$(VERSION) pip xrootd
	@# TaskVine comes in an environment of its own, since it would hold Python back. Its module loads in a newer one.
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(IMAGES)/taskvine" --channel conda-forge python=3.11 ndcctools
	ln -s "$(CURDIR)/$(IMAGES)"/taskvine/lib/python3.11/site-packages/ndcctools $(IMAGES)/lib/python$(VERSION)/site-packages
	ln -s "$(CURDIR)/$(IMAGES)"/taskvine/bin/vine_worker $(IMAGES)/bin
	touch $@

$(IMAGES)/installed: pyproject.toml tests/images.txt $(IMAGES)/created
	$(IMAGES)/bin/$(PIP) --constraint tests/images.txt --editable '.[test]' dask-awkward dask-histogram parsl
	touch $@
