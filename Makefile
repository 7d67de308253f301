# gymnax, Ray, orjson and OpenSpiel have no builds for Python 3.15 yet.
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint pins.txt
# In the default mode, any folder named analysis in the working directory would hide our package.
EDITABLE := --config-settings editable_mode=compat --editable
# Many containers set this, and every process would then compile its sources anew.
unexport PYTHONDONTWRITEBYTECODE
# Tests often wait for a server or a time-out, so even two cores keep three workers busy.
PYTEST := $(BIN)/pytest -n 3 --dist worksteal
HAS_BROWSER := command -v chromium >/dev/null || command -v google-chrome >/dev/null

.PHONY: run test pytest test-slow lint chromium bench docs pins

# Train PPO on CartPole. Pass settings as in: make run ARGS="with seeds=8"
run: .venv/core
	$(BIN)/python -m experiment $(ARGS)

# The tests of Omniboard use this machine's Chromium, or else Debian's, or else Playwright's.
test:
	@$(MAKE) --no-print-directory -j2 .venv/dev chromium
	@$(HAS_BROWSER) || $(BIN)/playwright install --only-shell chromium
	@$(MAKE) --no-print-directory -j2 lint pytest

pytest: .venv/dev
	$(PYTEST)

test-slow: .venv/dev
	$(PYTEST) -m slow

chromium:
	@$(HAS_BROWSER) || [ "$$(id -u)" != 0 ] || ! grep -qs '^ID=debian' /etc/os-release \
		|| { apt-get update -qq && apt-get install -qq -y --no-install-recommends chromium >/dev/null; }

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# No launch is to be timed while Python compiles a module. Some packages ship files that cannot be.
bench: .venv/dev
	@$(BIN)/python -m compileall -qq -j0 .venv/lib analysis experiment mongo observers || true
	$(BIN)/python benchmarks/speed.py $(ARGS)

docs: .venv/core
	$(BIN)/python docs/generate.py

# Needs uv. gymnax holds JAX below 0.12 and Gymnasium below 1.4.
pins:
	uv pip compile setup.cfg --upgrade --universal --python-version $$(cat .python-version) \
		--extra box2d --extra dev --extra mujoco --extra video --extra notebook --extra notify --extra parquet --extra ray --extra showdown --no-annotate --no-header --quiet -o pins.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] != (3, 14) and "Rollbook needs Python 3.14. Name one with: make run PYTHON=/path/to/python")'
	$(PYTHON) -m venv .venv

.venv/core: setup.cfg pins.txt | $(BIN)/python
	@echo "Installing Rollbook into .venv"
	$(INSTALL) $(EDITABLE) .
	@touch $@

# Compiling would be most of this install, and most of it is never imported.
.venv/dev: setup.cfg pins.txt | $(BIN)/python
	@echo "Installing Rollbook and its test tools into .venv"
	$(INSTALL) --no-compile $(EDITABLE) ".[box2d,dev,mujoco,notebook,notify,parquet,ray,showdown,video]"
	@touch .venv/core $@
