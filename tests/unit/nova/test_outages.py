"""What a boot leaves behind when Placement or the ledger fails halfway, from a real manager."""

import contextlib
from types import SimpleNamespace
from unittest import mock

import pytest

from scheduler.model.errors import Unavailable
from scheduler.nova import wire
from scheduler.nova.apis import Apis, Glance, Server
from scheduler.nova.cloud import Cloud
from scheduler.nova.core import Core
from scheduler.nova.fleet import reports
from scheduler.nova.placing import Placing
from scheduler.placement.client import PlacementDown, Refused
from scheduler.simulate import Simulation
from tests.unit.nova.builders import GOLD, fleet, provider, settings, spec

SERVER = "5e55e55e-0000-4000-8000-000000000001"


@pytest.fixture
def rig():
    """A cloud whose only free node is n1."""
    simulation = Simulation()
    core = Core(simulation.manager)
    nova, placement = mock.Mock(), mock.Mock()
    placement.providers.return_value = []
    apis = Apis(nova, placement, Glance(None), None)
    cloud = Cloud(settings(timeout=1), core, apis)
    request = spec(GOLD)
    request.servers = [SERVER]

    def report(allocations):
        n1, n2 = provider(allocations, CUSTOM_GOLD=1), provider(reserved=1, CUSTOM_GOLD=1)
        cloud.fleet = fleet(n1=n1, n2=n2)
        core.report("baremetal", reports(cloud.fleet, {})["baremetal"])

    def boot():
        ((choice,),) = Placing(request, settings(), core, apis, cloud).answer(False)
        return wire.plain(choice)["nodename"]

    def state():
        return core.claims([SERVER]).get(SERVER, {}).get("state")

    with contextlib.closing(simulation.ledger):
        report({})
        yield SimpleNamespace(
            core=core, apis=apis, cloud=cloud, report=report, boot=boot, state=state
        )


def test_a_retry_gets_the_node_that_placement_allocated_without_answering(rig):
    rig.apis.placement.allocate.side_effect = [PlacementDown("timed out"), None]
    with pytest.raises(Unavailable):
        rig.boot()
    rig.report({SERVER: {"CUSTOM_GOLD": 1}})

    assert rig.boot() == "n1"
    assert rig.state() == "confirmed"


def test_with_no_retry_the_claim_goes_when_nova_gives_up(rig):
    rig.apis.placement.allocate.side_effect = PlacementDown("away")
    with pytest.raises(Unavailable):
        rig.boot()
    assert rig.state() == "held"
    rig.apis.placement.request.return_value = {"allocations": {}}
    rig.apis.nova.server.return_value = Server(SERVER, None, False, "blue", None)

    rig.cloud.claims.settle(rig.cloud.fleet)

    assert rig.state() is None


def test_an_allocation_that_is_refused_leaves_no_claim(rig):
    rig.apis.placement.allocate.side_effect = Refused(403, "", "not allowed")
    with pytest.raises(Refused):
        rig.boot()
    assert rig.state() is None


def test_an_allocated_server_is_placed_even_if_the_ledger_then_fails(rig, monkeypatch):
    call = rig.core.call

    def failing(method, **arguments):
        if method == "confirm_claims":
            raise Unavailable("the ledger is down")
        return call(method, **arguments)

    monkeypatch.setattr(rig.core, "call", failing)
    assert rig.boot() == "n1"
    assert rig.state() == "held"

    rig.report({SERVER: {"CUSTOM_GOLD": 1}})
    assert rig.state() == "confirmed"
