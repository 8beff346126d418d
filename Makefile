# Every target does its own set-up, so any of them can be the first command in a fresh clone.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: install demo test test-slow lint format constraints

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev,openvino,tensorrt-rtx]'
	@# The default backbone's weights are fetched now, so that the tests need no network.
	-$(BIN)/python -c "from lightdet.models.pretrained import *; weights_file(ModelSpec())"
	touch $@

demo: $(READY)
	$(BIN)/lightdet-platform demo

test: $(READY)
	$(BIN)/pytest -m 'not slow'

test-slow: $(READY)
	$(BIN)/pytest -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# Pins what is installed now.
constraints: $(READY)
	$(BIN)/pip list --format=freeze --exclude-editable --exclude pip > constraints.txt
