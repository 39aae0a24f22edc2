"""Which alternates Nova gets, from a real manager. Placement accepts every allocation."""

import pytest

from tests.support.nova_builders import provider, spec, versioned
from tests.support.nova_rig import Rig

CELLS = {"c": "22222222-2222-4222-8222-222222222222", "*": "11111111-1111-4111-8111-111111111111"}


def hosts(request, policy="affinity", disabled="", **values):
    """The hosts in the answer. They weigh a, c, d, b, and the racks are a with b, c with d."""
    sizes = {"a": 4, "c": 3, "d": 2, "b": 1}
    providers = {
        name: provider(VCPU=8 * size, MEMORY_MB=8192 * size, DISK_GB=100 * size)
        for name, size in sizes.items()
    }
    with Rig(**values) as rig:
        rig.report(**providers)
        rig.placement.disabled = disabled
        for rack in ("ab", "cd"):
            rig.scheduler.call("set_aggregate", name=rack, hosts=list(rack), level="rack")
        rig.scheduler.call("set_group", name="db", policy=policy, projects=["blue"])
        return "".join(rig.place(request))


def test_a_host_that_has_just_been_disabled_is_none():
    assert hosts(spec(), disabled="c") == "adb"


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
