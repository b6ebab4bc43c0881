# Every target does its own set-up. All it needs is Python 3.11 or later and a C compiler.

PYTHON ?= python3
BIN := .venv/bin
CYTHON_SOURCES := $(wildcard gpreg/_cython/*.pyx gpreg/_cython/*.pxd)
C_HEADERS := $(wildcard gpreg/_cython/*.h)

.PHONY: demo test lint calibration docs benchmark build clean

demo: build
	$(BIN)/python vignettes/getting_started.py

test: lint
	$(BIN)/pytest -n auto $(ARGS)

# cython-lint looks for pycodestyle on the PATH.
lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $(CYTHON_SOURCES)
	$(BIN)/mypy

calibration: build
	$(BIN)/pytest -n auto -m slow $(ARGS)

# Sphinx works on a copy, since the gallery writes beside its sources. To skip running the
# vignettes: make docs ARGS="-D plot_gallery=0"
docs: build .venv/docs
	mkdir -p build/docs-source
	cp -Rp docs vignettes CHANGELOG.md build/docs-source
	cp -p docs/GALLERY_HEADER.txt build/docs-source/vignettes
	$(BIN)/sphinx-build $(ARGS) build/docs-source/docs build/docs

.venv/docs: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[docs]'
	touch $@

# A second make, so that it sees the stamp that a fresh install leaves.
build: .venv/installed
	@$(MAKE) --silent .venv/compiled

# The editable install compiles everything; after it, only what has changed is compiled.
.venv/installed: pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/compiled

.venv/compiled: $(CYTHON_SOURCES) $(C_HEADERS)
	$(BIN)/python setup.py --quiet build_ext --inplace
	touch $@

clean:
	rm -rf .venv .venv-* build dist output *.egg-info gpreg/_cython/*.so

# The peers live in environments of their own; see benchmarks/README.md. One is created unless
# its variable already names an interpreter, or ARGS has --no-peers.

SAMPLING_BASE_PYTHON ?= python3.13
PEERS := $(if $(GPREG_PEER_PYTHON),,.venv-sampling/installed) \
         $(if $(GPREG_FITTING_PYTHON),,.venv-fitting/installed)

benchmark: build $(if $(filter --no-peers,$(ARGS)),,$(PEERS))
	$(BIN)/python -m benchmarks $(ARGS)

.venv-sampling/installed: PEER_BASE = $(SAMPLING_BASE_PYTHON)
.venv-fitting/installed: PEER_BASE = $(PYTHON)
.venv-%/installed: benchmarks/requirements-%.txt
	$(PEER_BASE) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --requirement $<
	touch $@

.venv-r: benchmarks/requirements-r.txt
	micromamba create --yes --prefix ./$@ --channel conda-forge --file $<
