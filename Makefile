PYTHON ?= python3
BIN := .venv/bin

LOWEST ?= .venv-lowest

# `make gpu` installs nothing, so that it needs no network. It takes .venv if that is set up, and else $(PYTHON).
GPU_PYTHON ?= $(if $(wildcard .venv/.installed),$(BIN)/python,$(PYTHON))
GPU_RESULTS ?= results/gpu

# Files are dealt out in their own order. By default those with the fewest tests, which are slow ones, would come last.
PYTEST_FLAGS := -q --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo docs gpu test test-lowest lint

demo: .venv/.installed
	$(BIN)/steadfit demo

# The manual as a site. To read and search it: python3 -m http.server --bind 127.0.0.1 --directory build/site
docs: .venv/.installed
	rm -rf build/pages && mkdir -p build/pages
	tar -cf - README.md CHANGELOG.md LICENSE benchmarks/README.md docs examples | tar -xf - -C build/pages
	$(BIN)/zensical build --clean --strict

# The recipe comes first, since it refuses a machine without a GPU, where the tests would merely be skipped.
gpu:
	$(GPU_PYTHON) -m steadfit bench digits --device cuda --jobs 4 --out $(GPU_RESULTS)
	$(GPU_PYTHON) -m pytest -q --numprocesses auto --maxprocesses 8 --junit-xml $(GPU_RESULTS)/tests.xml \
		tests/gpu tests/optim/test_cdr.py

test: .venv/.installed
	$(BIN)/pytest $(PYTEST_FLAGS)

# The same tests, with each dependency at exactly its lower bound.
test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest $(PYTEST_FLAGS)

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv $(LOWEST)
	sed -n '/^dependencies/,/^dev/s/>=/==/gp' pyproject.toml | grep -oE '[a-z0-9-]+==[0-9.]+' > $(LOWEST)/bounds.txt
	$(LOWEST)/bin/pip install --quiet --no-compile --constraint $(LOWEST)/bounds.txt --editable '.[dev]'
	touch $@
