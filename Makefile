PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: install demo test lint digits

install: $(VENV)/.installed

# What the demo needs, and no extra.
$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed: $(VENV)/.base
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: $(VENV)/.base
	$(BIN)/anympe demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

digits: install
	$(BIN)/python scripts/make_digits.py
