PYTHON ?= python3
PYTHON_VERSION := $(shell cat .python-version)
BIN := .venv/bin
# What `source .venv/bin/activate` does, so that Spark finds this environment's Python.
ACTIVE := PATH="$(CURDIR)/$(BIN):$$PATH"
IS_RECENT := -c 'import sys; sys.exit(sys.version_info < tuple(map(int, "$(PYTHON_VERSION)".split("."))))'
# Named by the version, so that an environment made for an older one is never taken as done.
INSTALLED := .venv/installed-$(PYTHON_VERSION)

.PHONY: setup demo test test-bounds lint gpu-check

# To use a Maven mirror: make setup MAVEN_MIRROR=URL
setup: $(INSTALLED)
	$(BIN)/trajlib setup $(if $(MAVEN_MIRROR),--maven-mirror "$(MAVEN_MIRROR)")

$(INSTALLED): pyproject.toml
	@$(BIN)/python $(IS_RECENT) 2>/dev/null || $(PYTHON) $(IS_RECENT) 2>/dev/null || { \
	  echo "trajlib needs Python $(PYTHON_VERSION). Install it, then: make PYTHON=python$(PYTHON_VERSION) $(MAKECMDGOALS)" >&2; exit 1; }
	@$(BIN)/python $(IS_RECENT) 2>/dev/null || $(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	mkdir -p .venv/typed && ln -sfn ../../models .venv/typed/trajlib_models
	touch $@

demo: setup
	$(ACTIVE) trajlib demo

test: setup
	$(ACTIVE) pytest --numprocesses 2 --dist loadgroup

# The kernels' own tests again, with every index checked. It compiles them into a cache of its own.
test-bounds: $(INSTALLED)
	$(ACTIVE) NUMBA_BOUNDSCHECK=1 pytest --ignore tests/spark --ignore tests/test_demo.py

# Needs no Java, and no network once the packages are installed.
gpu-check: $(INSTALLED)
	$(BIN)/python benchmarks/gpu_check.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.venv/typed $(BIN)/lint-imports --no-cache
