# Every target sets up what it needs in .venv. Pass flags with ARGS="...".
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile -c constraints.txt
SETUP := pyproject.toml constraints.txt
# Python compiles only the modules that get imported, and must keep the result.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: train test lint docs bench test-lowest check-install

train: .venv/has-train
	$(BIN)/cascade train $(ARGS)

test: .venv/has-all
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: .venv/has-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/has-all
	$(BIN)/mkdocs build --strict

bench: .venv/has-peers
	$(BIN)/python benchmarks/compare.py $(ARGS)

test-lowest: .venv/has-all
	$(BIN)/python tools/check_lowest.py

check-install: .venv/has-all
	$(BIN)/python tools/check_install.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-train: $(SETUP) | $(BIN)/python
	$(INSTALL) -e ".[train]"
	touch $@

.venv/has-all: $(SETUP) | $(BIN)/python
	$(INSTALL) -e ".[train,render,openspiel,torchrl,tianshou,test,dev,docs]"
	touch $@

.venv/has-peers: $(SETUP) benchmarks/requirements.txt | $(BIN)/python
	$(INSTALL) -e ".[train,openspiel]" -r benchmarks/requirements.txt
	touch $@
