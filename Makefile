PYTHON ?= python3
BIN := .venv/bin

LOWEST ?= .venv-lowest

.PHONY: demo test test-lowest lint

demo: .venv/.installed
	$(BIN)/steadfit demo

test: .venv/.installed
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile

# The same tests, with each dependency at exactly its lower bound.
test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest -q --numprocesses 2 --dist loadfile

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
