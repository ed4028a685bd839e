PYTHON ?= python3
BIN := .venv/bin

.PHONY: install dev demo test lint docs

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

dev: .venv/.installed-dev

.venv/.installed-dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.installed

demo: install
	$(BIN)/lb demo

# The allocator keeps freed memory: to map it anew for each array is about a twentieth of the tests' time.
test: export MALLOC_MMAP_THRESHOLD_ = 33554432
test: export MALLOC_TRIM_THRESHOLD_ = 134217728
test: dev
	$(BIN)/python -m compileall -q lb_assets lb_agent
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup

docs: install
	$(BIN)/python docs/generate.py

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
