# Every target sets up what it needs in .venv. Pass flags with ARGS="...".
# TORCH=cpu takes torch's small CPU build, from PyTorch's own index.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --no-compile -c constraints.txt
SUPPORTED := -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))'
SETUP := pyproject.toml constraints.txt
# Python compiles only the modules that get imported, and must keep the result.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: train test test-slow lint docs bench test-lowest check-install venv

train: .venv/has-train
	$(BIN)/cascade train $(ARGS)

test: .venv/has-all
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -m "not slow" $(ARGS)

test-slow: .venv/has-all
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -m slow $(ARGS)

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
	$(BIN)/python tools/check_lowest.py $(ARGS)

check-install: .venv/has-all
	$(BIN)/python tools/check_install.py

# A .venv whose Python is unsupported, gone or without pip is made afresh.
venv:
	@$(BIN)/python $(SUPPORTED) 2>/dev/null && test -e $(BIN)/pip || { \
	  $(PYTHON) $(SUPPORTED) 2>/dev/null || { \
	    echo "cascade-env needs Python 3.11 to 3.14, and $(PYTHON) is: $$($(PYTHON) -V 2>&1)" >&2; \
	    echo "Install one, and name it, as in: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; \
	    exit 1; }; \
	  $(PYTHON) -m venv --clear .venv; }

.venv/has-train: WANTED = -e ".[train]"
.venv/has-all: WANTED = -e ".[train,render,openspiel,jax,torchrl,tianshou,dask,test,dev,docs]"
.venv/has-all: UNRESOLVED = tests/requirements-jaxmarl.txt
.venv/has-all: tests/requirements-jaxmarl.txt
.venv/has-peers: WANTED = -e ".[train,openspiel,jax]" -r benchmarks/requirements.txt
.venv/has-peers: benchmarks/requirements.txt

.venv/has-train .venv/has-all .venv/has-peers: $(SETUP) | venv
	@$(BIN)/python -m pip show --quiet torch 2>/dev/null || if [ "$(TORCH)" = cpu ]; then \
	  $(INSTALL) --no-deps --index-url https://download.pytorch.org/whl/cpu torch; \
	elif [ -n "$(TORCH)" ]; then \
	  echo "TORCH=$(TORCH) is unknown. Give TORCH=cpu, or leave it out." >&2; exit 1; \
	elif [ "$$(uname)" = Linux ]; then \
	  echo "Installing torch. PyPI's build for Linux brings CUDA, a download of about 3 GB."; \
	  echo "For the small CPU build, press Ctrl-C and run: make $(MAKECMDGOALS) TORCH=cpu"; \
	fi
	$(INSTALL) $(WANTED)
	$(if $(UNRESOLVED),$(INSTALL) --no-deps -r $(UNRESOLVED))
	touch $@
