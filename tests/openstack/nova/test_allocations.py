"""Writing allocations, where Placement's answer is not a plain yes."""

import uuid

import pytest

from scheduler.nova import allocations, apis, options
from scheduler.nova.allocations import Outdated
from tests.unit.nova.builders import fleet, spec


@pytest.fixture
def write(cloud):
    """Allocates the provider of a name for a server, and frees it after the test."""
    conf = cloud.deployment.conf()
    options.register_opts(conf)
    placement = apis.connect(conf).placement
    providers = cloud.placement.providers() | {"deleted": str(uuid.uuid4())}
    server = str(uuid.uuid4())

    def write(name):
        node = fleet().nodes["a"]._replace(uuid=providers[name], name=name)
        allocations.write(placement, spec(), {server: node}, None)
        return list(cloud.allocations({"id": server}))

    yield write
    cloud.placement.call("DELETE", f"/allocations/{server}")


def test_a_repeat_replaces_what_the_first_try_wrote(write):
    assert write("near-1") == ["near-1"]
    assert write("near-2") == ["near-2"]


def test_a_deleted_provider_does_not_block_the_next_choice(write):
    with pytest.raises(Outdated) as raised:
        write("deleted")
    assert raised.value.hosts == {"deleted"}
    assert write("near-1") == ["near-1"]
