PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: demo demo-live test test-quick test-long test-slow lint bench drill proto services install extras

demo: install
	$(BIN)/abo demo

demo-live: install
	$(UV) sync --quiet --locked --inexact --extra live
	$(BIN)/abo demo --live

test: extras
	$(BIN)/pytest -n 2

test-quick: extras
	$(BIN)/pytest -n 2 -m quick

test-long: extras
	$(BIN)/pytest -n 2 -m 'long and not slow'

# As root. The tests get a network of their own, which has only loopback.
test-slow: services
	tests/services/install-linters --slow
	PYTHON=$(BIN)/python tests/services/build-images serving streaming training
	unshare --net sh -c 'ip link set lo up && CI=true $(BIN)/pytest -m slow'

lint: extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: extras
	$(UV) sync --quiet --locked --inexact --group bench
	$(BIN)/python -m benchmarks $(PARTS)

drill: services
	$(BIN)/python -m benchmarks.drill

# These versions write code that loads on protobuf 5.29 to 7.
proto: $(UV)
	$(UV) tool run --from grpcio-tools==1.71.0 --with mypy-protobuf==3.6.0 python -m grpc_tools.protoc \
	    -Iproto --python_out=core --mypy_out=core proto/abo_core/store.proto

services: extras
	tests/services/install
	tests/services/install-linters
	tests/services/install-storefront

extras: install
	$(UV) sync --quiet --locked --inexact --compile-bytecode --all-extras

install: $(UV)
	$(UV) sync --quiet --locked --inexact --compile-bytecode --python $(PYTHON)

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check uv
