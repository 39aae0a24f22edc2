"""One Placement and one Ironic for the tests in this folder, emptied after each test."""

import pytest

from tests.openstack.gate import Gate
from tests.support.openstack.peers import Ironic, Placement
from tests.support.placement_lab import Lab

PAGE_SIZE = 2

collect_ignore = ["tempest"]  # `make tempest` names that folder, and installs what it needs.


@pytest.fixture(scope="session")
def placement_server(tmp_path_factory):
    with Placement(tmp_path_factory.mktemp("placement")) as server:
        yield server


@pytest.fixture(scope="session")
def ironic_server(tmp_path_factory):
    with Ironic(tmp_path_factory.mktemp("ironic"), page_size=PAGE_SIZE) as server:
        yield server


@pytest.fixture
def placement(placement_server):
    yield placement_server
    placement_server.clear()


@pytest.fixture
def ironic(ironic_server):
    yield ironic_server
    ironic_server.clear()


@pytest.fixture
def gate(placement):
    with Gate(placement) as gate:
        yield gate


@pytest.fixture
def lab(tmp_path, placement, gate):
    with Lab(tmp_path, placement, gate) as lab:
        yield lab
