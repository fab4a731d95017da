PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
OLDEST := build/oldest

.PHONY: benchmark demo sweep test test-oldest

demo: .venv/.product
	$(BIN)/python examples/diabetes.py build/diabetes.csv
	$(BIN)/shrinkage fit build/diabetes.csv --target progression

test: .venv/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2

# The oldest releases have no wheels for the newest Pythons, so give it PYTHON=python3.11.
test-oldest: $(OLDEST)/.tests
	$(OLDEST)/bin/pytest -q $(or $(TESTS),-n 2)

sweep: .venv/.tests
	$(BIN)/python tests/sweep.py 100000

benchmark: .venv/.tests
	$(BIN)/python -m benchmarks $(ROWS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.tests: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[test]"
	touch $@

# Each "name>=version" in pyproject.toml becomes the pin name==version.
$(OLDEST)/.tests: pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)
	sed -nE 's/.*"([a-z][a-z0-9-]*)(\[.*\])?>=([0-9.]+)".*/\1==\3/p' pyproject.toml > $(OLDEST)/floors.txt
	$(OLDEST)/bin/python -m pip install --quiet --constraint $(OLDEST)/floors.txt --editable ".[test]"
	touch $@
