VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run ui test lint
.DELETE_ON_ERROR:

run: $(VENV)/.installed  ## The demo campaign to out/report.html, or your own: make run ARGS=events.csv
	$(BIN)/attribution-dag run $(ARGS)

ui: $(VENV)/.installed  ## Dagster and MLflow
	$(BIN)/attribution-dag ui $(ARGS)

# Files run in their own order, since the slowest have few tests and would otherwise come last.
test: $(VENV)/.installed-test
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python$(VERSION):
	@$(PYTHON) --version 2>&1 | grep -qF 'Python $(VERSION).' || { echo 'Needs Python $(VERSION): install it, or give its path with make PYTHON=...' >&2; exit 1; }
	@test ! -e $(VENV)/pyvenv.cfg || { echo '$(VENV) is not a Python $(VERSION) environment: remove it, or choose another with make VENV=...' >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml $(BIN)/python$(VERSION)
	$(BIN)/pip install --disable-pip-version-check --editable .
	touch $@

$(VENV)/.installed-test: pyproject.toml $(BIN)/python$(VERSION)
	$(BIN)/pip install --disable-pip-version-check --editable '.[test]'
	touch $@ $(VENV)/.installed
