PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: install test lint up down demo chaos simulate bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Hedgerow needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

test: install
	$(BIN)/pytest $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --explicit-package-bases --disable-error-code=import-untyped deploy/stack deploy/grafana deploy/image scripts
	$(BIN)/lint-imports

up down demo: install
	@$(BIN)/python -m deploy.stack $@

chaos: install
	$(BIN)/python -m tests.chaos $(ARGS)

simulate: install
	$(BIN)/python -m tests.simulation $(ARGS)

bench: install
	$(BIN)/python -m benchmarks $(ARGS)
