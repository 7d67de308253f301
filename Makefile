PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint pins.txt

.PHONY: run test lint bench pins

# Train PPO on CartPole. Pass settings as in: make run ARGS="with seeds=8"
run: .venv/core
	$(BIN)/python -m experiment $(ARGS)

test: lint
	$(BIN)/pytest -n auto --maxprocesses 4

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev
	$(BIN)/python benchmarks/speed.py $(ARGS)

# Needs uv. Newer versions of ml_dtypes add 0.75 s to every launch.
pins:
	echo "ml_dtypes<=0.5.4" | uv pip compile setup.cfg --constraints - --universal --python-version 3.11 \
		--extra dev --extra notebook --extra notify --extra parquet --no-annotate --no-header --quiet -o pins.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Rollbook needs Python 3.11 or later. Name one with: make run PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/core: setup.cfg pins.txt | $(BIN)/python
	@echo "Installing Rollbook into .venv"
	$(INSTALL) --editable .
	@touch $@

.venv/dev: setup.cfg pins.txt | $(BIN)/python
	@echo "Installing Rollbook and its test tools into .venv"
	$(INSTALL) --editable ".[dev,notebook,notify,parquet]"
	@touch .venv/core $@
