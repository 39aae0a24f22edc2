"""Writing allocations, where Placement's answer is not a plain yes."""

import uuid

import pytest

from scheduler.nova import apis, options
from scheduler.nova.allocations import ServerAllocations
from scheduler.nova.fleet import ServerDestination, StaleHosts
from tests.openstack.gate import Gate
from tests.support.nova_builders import fleet, spec
from tests.support.request_hooks import lose


@pytest.fixture
def write(cloud):
    """Allocates the provider of a name for a server, and frees it after the test."""
    conf = cloud.deployment.conf()
    options.register_opts(conf)
    allocations = ServerAllocations(apis.connect(conf).placement)
    providers = cloud.placement.providers() | {"deleted": str(uuid.uuid4())}
    server = str(uuid.uuid4())

    def write(name):
        node = fleet().nodes["a"]._replace(uuid=providers[name], name=name)
        request = spec()
        destination = ServerDestination(node, {node.uuid: request.resources}, {})
        allocations.write(request, {server: destination}, None)
        return list(cloud.allocations({"id": server}))

    yield write
    cloud.placement.call("DELETE", f"/allocations/{server}")


def test_a_repeat_replaces_what_the_first_try_wrote(write):
    assert write("near-1") == ["near-1"]
    assert write("near-2") == ["near-2"]


def test_a_deleted_provider_does_not_block_the_next_choice(write):
    with pytest.raises(StaleHosts) as raised:
        write("deleted")
    assert raised.value.hosts == {"deleted"}
    assert write("near-1") == ["near-1"]


def test_what_placement_wrote_without_answering_is_freed(cloud):
    running = cloud.boot_on("near-1")
    written = []

    def lose_answer(method, path):
        if method == "POST":
            written.append(path)
            lose()

    with Gate(cloud.placement) as gate:
        gate.after = lose_answer
        with cloud.configured(placement_endpoint_override=gate.url, retry_timeout=0):
            failed = cloud.boot()
            assert failed["message"].endswith("Try again later.")
            cloud.wait(lambda: not cloud.allocations(failed), "the boot's allocation to be freed")

            cloud.set_service("near-1", forced_down=True)
            try:
                cloud.act(running, "evacuate", {}, "ERROR")
            finally:
                cloud.set_service("near-1", forced_down=False)
            cloud.wait(lambda: [*cloud.allocations(running)] == ["near-1"], "the source alone")
            cloud.wait(lambda: len(written) == 4, "each write to be undone")
            cloud.wait(lambda: not cloud.claim(failed), "the boot's claim to be released")
