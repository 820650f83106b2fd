PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: demo demo-live test lint bench services install extras

demo: install
	$(BIN)/abo demo

demo-live: install
	$(UV) sync --quiet --locked --inexact --extra live
	$(BIN)/abo demo --live

test: extras
	$(BIN)/pytest -n 2

lint: extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: extras
	$(UV) sync --quiet --locked --inexact --group bench
	$(BIN)/python -m benchmarks $(PARTS)

services: extras
	tests/services/install

extras: install
	$(UV) sync --quiet --locked --inexact --compile-bytecode --all-extras

install: $(UV)
	$(UV) sync --quiet --locked --inexact --compile-bytecode --python $(PYTHON)

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check uv
