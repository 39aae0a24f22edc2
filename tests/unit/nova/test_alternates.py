"""Which alternates Nova gets, from a real manager. Placement accepts every allocation."""

import contextlib
from types import SimpleNamespace

import pytest

from scheduler.nova import wire
from scheduler.nova.apis import Apis, Glance, Nova
from scheduler.nova.cloud import Cloud
from scheduler.nova.core import Core
from scheduler.nova.fleet import reports
from scheduler.nova.placing import Placing
from scheduler.simulate import Simulation
from tests.unit.nova.builders import fleet, provider, settings, spec, versioned

CELLS = {"c": "22222222-2222-4222-8222-222222222222", "*": "11111111-1111-4111-8111-111111111111"}


def hosts(request, policy="affinity", **values):
    """The hosts in the answer. They weigh a, c, d, b, and the racks are a with b, c with d."""
    sizes = {"a": 4, "c": 3, "d": 2, "b": 1}
    providers = {
        name: provider(VCPU=8 * size, MEMORY_MB=8192 * size, DISK_GB=100 * size)
        for name, size in sizes.items()
    }
    simulation = Simulation()
    core = Core(simulation.manager)
    placement = SimpleNamespace(providers=lambda **filters: [], allocate=lambda *arguments: None)
    apis = Apis(Nova(None), placement, Glance(None), None)
    cloud = Cloud(settings(**values), core, apis)
    cloud.fleet = fleet(cells=values.get("cells"), **providers)
    with contextlib.closing(simulation.ledger):
        core.report("compute", reports(cloud.fleet, {})["compute"])
        for rack in ("ab", "cd"):
            core.call("set_aggregate", name=rack, hosts=list(rack), level="rack")
        core.call("set_group", name="db", policy=policy, projects=["blue"])
        (choices,) = Placing(request, settings(**values), core, apis, cloud).answer(True)
    return "".join(wire.plain(choice)["nodename"] for choice in choices)


def test_they_are_the_next_best_in_the_cell_up_to_max_attempts():
    assert hosts(spec()) == "acd"
    assert hosts(spec(), max_attempts=1) == "a"
    assert hosts(spec(), cells=CELLS) == "adb"


@pytest.mark.parametrize(
    ("policy", "expected"),
    [("aggregate-anti-affinity", "ab"), ("anti-affinity", "a"), ("soft-anti-affinity", "acd")],
)
def test_none_can_break_a_billet_group(policy, expected):
    assert hosts(spec(scheduler_hints={"billet_group": ["db"]}), policy) == expected


def test_a_server_group_keeps_them_unless_it_is_lifted():
    group = versioned(uuid="g", policy="anti-affinity")
    assert hosts(spec(instance_group=group)) == "acd"
    assert hosts(spec(instance_group=group, scheduler_hints={"spread_by": ["rack"]})) == "ab"
