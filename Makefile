# Every target does its own set-up, so any of them can be the first command in a fresh clone.
PYTHON ?= python$(file < .python-version)
GPU_PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: install tools demo test test-slow test-stack gpu-check bench lint format reference constraints

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[cluster,dev,openvino,tensorrt-rtx]'
	@# The default backbone's weights are fetched now, so that the tests need no network.
	-$(BIN)/python -c "from lightdet.models.pretrained import *; weights_file(ModelSpec())"
	touch $@

demo: $(READY)
	$(BIN)/lightdet-platform demo

test: $(READY)
	$(BIN)/pytest -m 'not slow and not stack'

# Real servers and the oldest Python that devices may have, from conda-forge. Tests that need them skip without.
tools: .tools/.ready

.tools/.ready:
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools -c conda-forge seaweedfs docker-compose python=3.10
	touch $@

test-slow: $(READY)
	$(BIN)/pytest -m slow -n 2 --dist worksteal

test-stack: $(READY) tools
	$(BIN)/pytest -m stack

# Its own small environment, which also sees the system's torch and TensorRT, as on a Jetson.
.venv-gpu/.ready: bench/gpu-check.txt
	$(GPU_PYTHON) -m venv --system-site-packages .venv-gpu
	.venv-gpu/bin/pip install --quiet --disable-pip-version-check -r bench/gpu-check.txt
	touch $@

gpu-check: .venv-gpu/.ready
	PYTHONPATH=platform:edge .venv-gpu/bin/python bench/gpu_check.py

.venv-peers/.ready: bench/peers/requirements.txt constraints.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --disable-pip-version-check -c constraints.txt -r $<
	touch $@

# It needs the machine to itself, and rewrites docs/benchmarks.md. PARTS names only some of its parts.
bench: $(READY) .venv-peers/.ready
	$(BIN)/python bench/side_by_side.py $(or $(DATASETS),$(error Give DATASETS=FOLDER, which holds bccd and aquarium)) $(PARTS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

reference: $(READY)
	$(BIN)/python docs/make_reference.py

# Pins what is installed now.
constraints: $(READY)
	$(BIN)/pip list --format=freeze --exclude-editable --exclude pip > constraints.txt
