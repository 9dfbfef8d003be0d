PYTHON ?= python3
BIN := .venv/bin

.PHONY: help demo test lint generated broker chaos bench bench-learning

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-15s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: .venv/installed ## Watch the model follow a fraud ring; needs no Docker or Java
	$(BIN)/pehra demo $(ARGS)

test: .venv/installed-dev ## Run the tests; ARGS="-m 'not broker'" leaves out those on Kafka
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/installed-dev ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

generated: .venv/installed-dev ## Rewrite the dashboards' JSON and the manual's reference tables
	$(BIN)/python config/grafana/generate.py
	$(BIN)/python docs/generate.py

chaos: .venv/installed-dev ## Put a million payments through 200 faults, on three brokers
	$(BIN)/python -m tests.support.chaos $(ARGS)

bench: .venv/installed-dev ## Measure speed beside River and Quix Streams; ARGS=--help lists the parts
	$(BIN)/python -m benchmarks.speed $(ARGS)

bench-learning: .venv/installed-dev ## Measure accuracy beside LightGBM, River and Vowpal Wabbit
	$(BIN)/python -m benchmarks.learning $(ARGS)

broker: .venv/installed-dev ## Run a throwaway Kafka broker on localhost:9092
	$(BIN)/python -m tests.support.broker $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Pehra needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12 demo")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch .venv/installed $@
