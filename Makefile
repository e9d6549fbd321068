PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install demo test lint wheel bench

install: .venv/.installed

demo: install
	$(BIN)/pcbench train experiment=demo logger.mode=offline

test: .venv/.installed-dev
	$(BIN)/pytest -q

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

wheel: .venv/.installed-dev
	scripts/check_wheel.sh $(BIN)/python

bench: .venv/.installed-bench
	$(BIN)/python -m scripts.bench_training
	$(BIN)/python -m scripts.bench_models
	$(BIN)/python -m scripts.bench_sweep
	$(BIN)/python -m scripts.bench_compare
	$(BIN)/python -m scripts.bench_scenes
	$(BIN)/python -m scripts.bench_readers
	$(BIN)/python -m scripts.bench_everything

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[images]'
	touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[$*]'
	touch $@ .venv/.installed
