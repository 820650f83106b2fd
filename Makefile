PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: demo test lint bench install

demo: install
	$(BIN)/abo demo

test: install
	$(BIN)/pytest -n 2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(UV) sync --quiet --locked --inexact --group bench
	$(BIN)/python -m benchmarks $(PARTS)

install: $(UV)
	$(UV) sync --quiet --locked --inexact --compile-bytecode --python $(PYTHON)

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check uv
