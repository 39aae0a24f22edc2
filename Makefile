PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PEERS = .venv-peers
OPENSTACK_TESTS ?= tests/openstack
RABBITMQ4 = .venv-rabbitmq4

.PHONY: demo test lint integration integration-rabbitmq4 chaos openstack deploy-test bench bench-peers sample

demo: $(VENV)/.run
	$(BIN)/billet demo

test: $(VENV)/.test
	$(BIN)/pytest -q -n 2

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# These start servers of their own on loopback. CONTRIBUTING.md says what each needs installed.
integration: $(VENV)/.test
	$(BIN)/pytest -q tests/integration $(PYTEST_ARGS)

integration-rabbitmq4: $(RABBITMQ4)/bin/rabbitmq-server
	BILLET_TEST_RABBITMQ=$< $(MAKE) integration

chaos: $(VENV)/.test
	$(BIN)/pytest -q tests/chaos $(PYTEST_ARGS)

openstack: $(VENV)/.dev $(PEERS)/.installed
	$(BIN)/pytest -q $(OPENSTACK_TESTS) $(PYTEST_ARGS)

deploy-test: $(VENV)/.dev
	$(BIN)/pytest -q -n 2 --dist loadgroup tests/deploy $(PYTEST_ARGS)

bench: $(VENV)/.test
	$(BIN)/python -m benchmarks $(BENCH_ARGS)

bench-peers: $(VENV)/.bench $(PEERS)/.installed
	$(BIN)/python -m benchmarks.peers $(BENCH_ARGS)

sample: $(VENV)/.run
	$(BIN)/oslo-config-generator --config-file etc/config-generator.conf

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each set of extras, so that a target installs only what it needs.
$(VENV)/.run: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.test $(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[$*]'
	touch $@

# Nova, Cinder, Ironic and Placement pin their own dependencies, so they live apart.
$(PEERS)/.installed: tests/openstack/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install -q -r $<
	touch $@

$(RABBITMQ4)/bin/rabbitmq-server:
	micromamba create -q -y -p $(abspath $(RABBITMQ4)) -c conda-forge 'rabbitmq-server>=4'
