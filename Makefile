PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --constraint constraints.txt
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal
# Each worker takes a core, and half a gigabyte.
WORKERS ?= $(shell $(BIN)/python -c "import loky; print(min(loky.cpu_count(True), 4))")

.PHONY: quickstart test test-slow test-all lint docs

quickstart: $(VENV)/.train
	@run=$$($(BIN)/canfield train --workers $(WORKERS)) && $(BIN)/canfield evaluate random:actions=cards greedy "$$run"

test: $(VENV)/.dev
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/.dev
	$(PYTEST) -m slow

test-all: $(VENV)/.dev
	$(PYTEST)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

docs: $(VENV)/.dev
	$(BIN)/sphinx-build -q -W --keep-going docs docs/_build

# Each of these files marks that the extra of its name is installed.
$(VENV)/.train $(VENV)/.dev: $(VENV)/.%: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
ifdef TORCH_INDEX
	$(INSTALL) --index-url "$(TORCH_INDEX)" --no-deps torch
else
	@echo "On Linux, torch comes with about 3 GB of CUDA, which the defaults do not use. For the CPU"
	@echo "build, press Ctrl-C and add TORCH_INDEX=URL, with the CPU index from PyTorch's install page."
endif
	$(INSTALL) --editable ".[$*]"
	@touch $@
