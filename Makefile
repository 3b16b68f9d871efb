PYTHON ?= python3
# Test processes. Tests on real services mostly wait, so more than one for each core pays.
JOBS ?= 6
BIN := .venv/bin
INSTALLED := .venv/.installed

export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: install check test test-all lint up down demo chaos simulate bench test-image test-others

# These need no service.
QUICK_TESTS := tests/api tests/engine tests/rules tests/storage tests/test_config.py

# The stamp says whether the compiled engine is that of the source. If it is not, Hedgerow interprets the source.
install: $(INSTALLED)
	@$(BIN)/python -c 'from hedgerow.native import why_interpreted as why; exit(bool(why()))' \
		|| { echo Compiling the engine...; $(BIN)/python setup.py --quiet build_ext --inplace; }

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Hedgerow needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	HEDGEROW_INTERPRETED=1 $(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

check: lint
	$(BIN)/pytest -q -n auto -m 'not long' $(QUICK_TESTS) $(ARGS)

test: install
	$(BIN)/pytest -n $(JOBS) -m 'not long' $(ARGS)

test-all: install
	$(BIN)/pytest -n $(JOBS) $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --explicit-package-bases --disable-error-code=import-untyped deploy/stack deploy/grafana scripts
	$(BIN)/lint-imports

up down demo: install
	@$(BIN)/python -m deploy.stack $@

chaos: install
	$(BIN)/python -m tests.chaos $(ARGS)

simulate: install
	$(BIN)/python -m tests.simulation $(ARGS)

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

# As root on Debian.
test-image: install
	$(BIN)/pytest deploy/checks/container.py $(ARGS)

test-others: install
	KAFKA_VERSION=3.9.1 REDIS_SERVER=valkey-server $(BIN)/pytest -n $(JOBS) tests/adapters tests/faults/test_redis.py $(ARGS)
