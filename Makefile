# SERIES=2025.1 gives any target the libraries of tests/pins/2025.1.txt, on the Python named here.
PYTHON_2024.1 = 3.10
PYTHON_2025.1 = 3.10
PYTHON_2025.2 = 3.11
PYTHON_2026.1 = 3.12
PYTHON_master = 3.13
python_for = $(if $1,$(shell .ci/find-python $(or $(PYTHON_$1),$(error Unknown series: $1))),python3)
DAEMON_SERIES = 2025.1 2025.2 2026.1 master
# The daemons do not run on 2024.1's libraries, so beside that series they have the newest.
PINNED = $(filter-out 2024.1,$(SERIES))
PINS = $(PINNED:%=tests/pins/%.txt)

PYTHON ?= $(call python_for,$(PINNED))
VENVS ?= .venv
VENV ?= $(VENVS)$(PINNED:%=-%)
BIN = $(VENV)/bin
PEERS = $(VENVS)-peers$(SERIES:%=-%)
TEMPEST = $(VENVS)-tempest
NOVA_SUITE = $(VENVS)-nova-suite
MYSQL8 = $(VENVS)-mysql8
OPENSTACK_TESTS ?= tests/openstack
RABBITMQ4 = .venv-rabbitmq4

.PHONY: demo test lint integration integration-rabbitmq4 chaos openstack deploy-test bench bench-peers sample
.PHONY: browser ledger ledger-mysql8 ledger-galera releases tempest nova-suite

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

browser: $(VENV)/.browser
	$(BIN)/pytest -q tests/browser $(PYTEST_ARGS)

chaos: $(VENV)/.test
	$(BIN)/pytest -q tests/chaos $(PYTEST_ARGS)

ledger: $(VENV)/.test
	$(BIN)/pytest -q tests/integration/test_ledger_*.py $(PYTEST_ARGS)

ledger-mysql8: export BILLET_TEST_DATABASES = mysql8
ledger-mysql8: export BILLET_TEST_MYSQL8 = $(abspath $(MYSQL8))
ledger-mysql8: $(MYSQL8)/bin/mysqld ledger chaos
	$(BIN)/pytest -q tests/deploy/test_devstack.py -k mysql8

ledger-galera: export BILLET_TEST_DATABASES = galera
ledger-galera: ledger chaos
	$(BIN)/pytest -q tests/galera $(PYTEST_ARGS)

openstack: $(VENV)/.$(if $(PINNED),test,dev) $(PEERS)/.installed
	BILLET_PEERS=$(or $(BILLET_PEERS),$(abspath $(PEERS))) \
		$(BIN)/pytest -q $(OPENSTACK_TESTS) $(PYTEST_ARGS)

# The daemons and the command on each series, then the client and Cinder's driver on the oldest.
releases:
	for series in $(DAEMON_SERIES); do \
		$(MAKE) test integration SERIES=$$series PYTEST_ARGS="-k 'walkthrough or readme'" || exit; \
	done
	$(MAKE) openstack SERIES=2024.1 \
		OPENSTACK_TESTS="tests/openstack/test_client_install.py tests/openstack/cinder"

tempest: $(VENV)/.dev $(PEERS)/.installed $(TEMPEST)/.installed
	BILLET_PEERS=$(or $(BILLET_PEERS),$(abspath $(PEERS))) BILLET_TEMPEST=$(abspath $(TEMPEST)) \
		$(BIN)/pytest -q tests/openstack/tempest $(PYTEST_ARGS)

# TESTS is a file of test ids, and SAMPLE a number of tests to draw with SEED.
nova-suite: $(NOVA_SUITE)/.installed
	@$(NOVA_SUITE)/bin/python -m tests.nova_suite $(if $(TESTS),--tests '$(TESTS)') \
		$(SAMPLE:%=--sample %) $(SEED:%=--seed %) $(NOVA_SUITE_ARGS)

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
$(VENV)/.run: pyproject.toml $(PINS) | $(BIN)/python
	$(BIN)/pip install -q $(PINS:%=-c %) -e .
	touch $@

STAMPS = $(addprefix $(VENV)/.,test dev bench browser)
$(STAMPS): $(VENV)/.%: pyproject.toml $(PINS) | $(BIN)/python
	$(BIN)/pip install -q $(PINS:%=-c %) -e '.[$*]'
	touch $@

# Nova, Cinder, Ironic and Placement pin their own dependencies, so they live apart.
$(PEERS)/.installed: tests/openstack/requirements$(SERIES:%=-%).txt $(SERIES:%=tests/pins/%.txt)
	$(if $(SERIES),$(call python_for,$(SERIES)),$(PYTHON)) -m venv $(PEERS)
	$(PEERS)/bin/pip install -q -r $<
	touch $@

$(TEMPEST)/.installed: tests/openstack/tempest/requirements.txt
	$(PYTHON) -m venv $(TEMPEST)
	$(TEMPEST)/bin/pip install -q -r $<
	touch $@

$(NOVA_SUITE)/.installed: tests/nova_suite/requirements.txt pyproject.toml
	$(PYTHON) -m venv $(NOVA_SUITE)
	$(NOVA_SUITE)/bin/pip install -q --no-compile -r $< -e '.[openstack]'
	touch $@

$(MYSQL8)/bin/mysqld:
	micromamba create -q -y -p $(abspath $(MYSQL8)) -c conda-forge 'mysql-server=8.*' 'mysql-client=8.*'

$(RABBITMQ4)/bin/rabbitmq-server:
	micromamba create -q -y -p $(abspath $(RABBITMQ4)) -c conda-forge 'rabbitmq-server>=4'
