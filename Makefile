PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: install demo test lint digits gpu-check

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

# It installs nothing: it takes .venv if there is one, and else $(PYTHON).
DEVICE ?= cuda
CHECKER := $(firstword $(wildcard $(BIN)/python) $(PYTHON))
MINIATURE := $(if $(filter cpu,$(DEVICE)),--speed.rows 16 --speed.seconds 0 --models.grid.grid 6)

gpu-check:
	$(CHECKER) -c "import torch; torch.zeros(1, device='$(DEVICE)')"
	ANYMPE_TEST_DEVICE=$(DEVICE) $(CHECKER) -m pytest tests/test_cuda.py
	rm -rf runs/gpu-check
	$(CHECKER) -m anympe_lightning benchmark --config configs/benchmarks/device.yaml \
		--speed.device $(DEVICE) $(MINIATURE) --output runs/gpu-check
	cat runs/gpu-check/tables/speed.csv
	test ! -e runs/gpu-check/tables/failed_cells.csv

digits: install
	$(BIN)/python scripts/make_digits.py
