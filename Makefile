# Each target makes the environment that it needs in .venv, at the versions in constraints.txt.
# ARGS reaches the target's command: make test ARGS="-k transcript"

VENV ?= .venv
BIN := $(abspath $(VENV))/bin
RECENT := 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c $(RECENT) 2>/dev/null && echo $$python && break; done)
INSTALL := "$(BIN)/python" -m pip install --quiet --disable-pip-version-check
export PATH := $(BIN):$(PATH)

.PHONY: run test lint faults bench constraints

run: $(VENV)/.installed-run
	@"$(BIN)/turnfold" dev --once $(ARGS)

test: $(VENV)/.installed-test
	"$(BIN)/pytest" $(ARGS)

lint: $(VENV)/.installed-lint
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-logo

faults: $(VENV)/.installed-test
	"$(BIN)/python" -m tests.faults.run $(ARGS)
	$(if $(ARGS),,"$(BIN)/pytest" -m long)

bench: $(VENV)/.installed-test
	"$(BIN)/python" -m tests.benchmarks.race $(ARGS)

# Keeps the pins that still fit pyproject.toml; ARGS=--upgrade moves them all.
constraints: $(VENV)/pyvenv.cfg
	$(INSTALL) uv
	"$(BIN)/uv" pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make constraints" --output-file constraints.txt $(ARGS)

$(VENV)/pyvenv.cfg:
	$(if $(PYTHON),,$(error Python 3.11 or later was not found; install it, or name it: make PYTHON=/path/to/python))
	@$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.installed-%: pyproject.toml constraints.txt $(VENV)/pyvenv.cfg
	@echo "Installing into $(VENV)" >&2
	@$(INSTALL) --constraint constraints.txt --editable ".$(if $(filter run,$*),,[$*])"
	@"$(BIN)/python" -m compileall -q schemas tables streams deploy/local
	@touch $@
