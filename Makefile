# Every target does its own set-up. All it needs is Python 3.11 or later and a C compiler.

PYTHON ?= python3
BIN := .venv/bin
UV := .venv-release/bin/uv
CYTHON_SOURCES := $(wildcard gpreg/_cython/*.pxd gpreg/_cython/*/*.pyx gpreg/_cython/*/*.pxd)
MANUAL := README.md CHANGELOG.md LICENSE docs vignettes

.PHONY: demo test test-memory test-oldest test-install dist lint calibration docs benchmark build clean

demo: .venv/demo
	@$(MAKE) --silent .venv/compiled
	$(BIN)/python vignettes/getting_started.py

test: lint
	$(BIN)/pytest -n auto $(ARGS)

# cython-lint looks for pycodestyle on the PATH.
lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $(CYTHON_SOURCES)
	$(BIN)/mypy

# The quick tests on a copy with bounds checks and AddressSanitizer (gcc on Linux). Python is not
# instrumented, so the sanitiser is preloaded, with the C++ runtime whose exceptions it intercepts.
# A function that cannot raise reports a bad index as an unraisable exception.
test-memory: .venv/dev
	mkdir -p build/checked
	rm -rf build/checked/gpreg build/checked/tests
	cp -Rp gpreg tests benchmarks setup.py pyproject.toml $(MANUAL) build/checked
	find build/checked/gpreg -name '*.so' -delete
	cd build/checked && $(abspath $(BIN))/python tests/checked_build.py -q build_ext --inplace
	cd build/checked && PYTHONPATH=$$PWD PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 \
	    LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	    $(abspath $(BIN))/pytest --capture=sys -W error::pytest.PytestUnraisableExceptionWarning \
	    -n auto $(ARGS)

# The quick tests on the wheel, with the lowest versions that pyproject.toml allows. They run on a
# copy, so that the checkout's gpreg is not found. Use the oldest supported PYTHON.
test-oldest: dist
	rm -rf build/oldest
	$(UV) venv --quiet --python $(PYTHON) build/oldest/venv
	$(UV) pip compile --quiet --python build/oldest/venv --resolution lowest-direct \
	    --extra arviz --extra sklearn --output-file build/oldest/versions.txt pyproject.toml
	$(UV) pip install --python build/oldest/venv --constraints build/oldest/versions.txt \
	    "$$(echo dist/*.whl)[test]"
	cp -Rp tests benchmarks pyproject.toml $(MANUAL) build/oldest
	cd build/oldest && venv/bin/pytest -n auto $(ARGS)

test-install: dist
	sh tests/install.sh $(PYTHON) dist/*.whl dist/*.tar.gz "git+file://$(CURDIR)"

# An sdist, and from it a manylinux wheel for PYTHON.
dist: .venv-release/installed
	rm -rf dist build/dist
	$(UV) build --quiet --python $(PYTHON) --out-dir build/dist
	PATH="$(abspath .venv-release/bin):$$PATH" auditwheel repair --wheel-dir dist build/dist/*.whl
	mv build/dist/*.tar.gz dist

.venv-release/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet auditwheel patchelf uv
	touch $@

calibration: build
	$(BIN)/pytest -n auto -m slow $(ARGS)

# Sphinx works on a copy, since the gallery writes beside its sources. To skip running the
# vignettes: make docs ARGS="-D plot_gallery=0"
docs: build .venv/docs
	mkdir -p build/docs-source
	cp -Rp docs vignettes CHANGELOG.md build/docs-source
	cp -p docs/GALLERY_HEADER.txt build/docs-source/vignettes
	$(BIN)/sphinx-build $(ARGS) build/docs-source/docs build/docs

# A second make, so that it sees the stamp that a fresh install leaves.
build: .venv/dev
	@$(MAKE) --silent .venv/compiled

# The editable install compiles everything; after it, only what has changed is compiled.
.venv/installed: pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --editable .
	touch $@ .venv/compiled

.venv/demo: .venv/installed
	$(BIN)/python -m pip install --quiet vega_datasets
	touch $@

# pip finds gpreg installed, and adds only what the extra needs.
.venv/dev .venv/docs: .venv/installed
	$(BIN)/python -m pip install --quiet --no-compile 'gpreg[$(@F)]'
	touch $@

.venv/compiled: $(CYTHON_SOURCES)
	@$(MAKE) --silent .venv/dev
	$(BIN)/python setup.py --quiet build_ext --inplace
	touch $@

clean:
	rm -rf .venv .venv-* build dist output *.egg-info
	find gpreg -name '*.so' -delete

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
