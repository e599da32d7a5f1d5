PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The other environments that are tested, which uv fills.
ENVS ?= $(VENV)/environments
WITH_UV := PATH="$(abspath $(BIN)):$$PATH"

.PHONY: demo test lint lowest newest windows docs picture

demo: $(VENV)/.base
	$(BIN)/tomolens demo --overwrite

test: $(VENV)/.dev
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes @biomejs/biome@2.2.4 ci --error-on-warnings

lowest newest: $(VENV)/.dev
	$(WITH_UV) .ci/versions $@ $(ENVS)/$@

windows: $(VENV)/.dev
	$(WITH_UV) .ci/windows $(ENVS)/$@

docs: $(VENV)/.base
	(printf '# Methods and model cards\n\n'; $(BIN)/tomolens models) > docs/cards.md
	$(BIN)/python -m tools.references

picture: demo
	cp tomolens-demo/demo.png docs/demo.png

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]" uv
	touch $@ $(VENV)/.base
