"""The resource tracker against real Placement."""

import logging
from uuid import uuid4

import pytest

from scheduler.rest.placement_client import PlacementDown
from tests.support.request_hooks import lose
from tests.support.trackers import node, node_tracker, pool, pool_tracker

FREE = {
    "total": 1,
    "reserved": 0,
    "min_unit": 1,
    "max_unit": 1,
    "step_size": 1,
    "allocation_ratio": 1.0,
}
RESERVED = {**FREE, "reserved": 1}
# A node with no UUID gets no provider. A listing of nothing at all would remove none.
UNPUBLISHED = {"name": "other", "resource_class": "gold"}


@pytest.fixture
def agent(tmp_path, gate):
    """Starts a tracker, which knows nothing that an earlier one knew."""
    return lambda *host, **options: node_tracker(tmp_path, gate.auth, *host, **options)


def test_only_a_node_that_can_be_deployed_is_unreserved(placement, agent):
    free = node()
    busy = [node(maintenance=True), node(provision_state="cleaning"), node(instance_uuid="i")]
    agent()(free, *busy, {"name": "no-uuid", "resource_class": "gold"}, node(None))

    assert {u: placement.read(u, "inventories") for u in placement.providers().values()} == {
        free["uuid"]: {"CUSTOM_GOLD": FREE},
        **{one["uuid"]: {"CUSTOM_GOLD": RESERVED} for one in busy},
    }


def test_nothing_is_written_while_nothing_changes_even_by_a_restarted_agent(gate, agent):
    nodes = [node(traits=["CUSTOM_RAID"]), node("silver")]
    publish = agent()
    publish(*nodes)
    gate.requests.clear()

    publish(*nodes)
    assert len(gate.requests) == 1
    agent()(*nodes)
    assert gate.writes == []


def test_traits_follow_the_node_across_a_restart_and_others_traits_stay(placement, agent):
    one = node(traits=["CUSTOM_RAID", "HW_CPU_X86_AVX2", "not a trait"])
    agent()(one)
    placement.write(
        one["uuid"], "traits", [*placement.read(one["uuid"], "traits"), "CUSTOM_THEIRS"]
    )

    agent()({**one, "traits": ["HW_CPU_X86_AVX2", "CUSTOM_UEFI"]})

    traits = set(placement.read(one["uuid"], "traits"))
    assert traits == {"HW_CPU_X86_AVX2", "CUSTOM_UEFI", "CUSTOM_THEIRS"}


def test_a_class_changed_under_an_allocation_is_not_offered_until_that_ends(placement, agent):
    one, publish = node(), agent()
    publish(one)
    consumer = placement.take(one["uuid"], {"CUSTOM_GOLD": 1})
    changed = {**one, "resource_class": "bm.gold-2"}

    publish(changed)
    both = {"CUSTOM_GOLD": RESERVED, "CUSTOM_BM_GOLD_2": RESERVED}
    assert placement.read(one["uuid"], "inventories") == both

    placement.call("DELETE", f"/allocations/{consumer}")
    publish(changed)
    assert placement.read(one["uuid"], "inventories") == {"CUSTOM_BM_GOLD_2": FREE}


def test_edits_behind_its_back_are_repaired(placement, agent):
    nodes = [node(traits=["CUSTOM_RAID"]) for _ in range(4)]
    uuids = [one["uuid"] for one in nodes]
    publish = agent()
    publish(*nodes)
    placement.write(uuids[0], "inventories", {"CUSTOM_GOLD": {"total": 5}, "VCPU": {"total": 8}})
    placement.write(uuids[1], "traits", [])
    placement.write(uuids[2], "aggregates", [])
    placement.call("DELETE", f"/resource_providers/{uuids[3]}")

    publish(*nodes)
    for uuid in uuids:
        assert placement.read(uuid, "inventories") == {"CUSTOM_GOLD": FREE}
        assert placement.read(uuid, "traits") == ["CUSTOM_RAID"]
    publish(UNPUBLISHED)
    assert placement.providers() == {}


def test_a_generation_conflict_is_retried_and_the_other_write_kept(placement, gate, agent):
    one, publish = node(), agent()
    publish(one)
    gate.once("PUT", "/traits", lambda: placement.write(one["uuid"], "traits", ["CUSTOM_THEIRS"]))

    publish({**one, "traits": ["CUSTOM_RAID"]})

    assert set(placement.read(one["uuid"], "traits")) == {"CUSTOM_RAID", "CUSTOM_THEIRS"}


def test_a_provider_left_half_made_is_finished(placement, gate, agent):
    one = node()
    gate.once("POST", "/resource_providers", lose, when="after")
    with pytest.raises(PlacementDown):
        agent()(one)

    agent()(one)
    assert placement.read(one["uuid"], "inventories") == {"CUSTOM_GOLD": FREE}


def test_it_removes_only_its_own_unused_providers_though_restarted(placement, gate, agent):
    gone, used, elsewhere = node(), node(), node()
    agent()(gone, used)
    agent("other")(elsewhere)
    placement.call("POST", "/resource_providers", {"name": "hypervisor"})
    consumer = placement.take(used["uuid"], {"CUSTOM_GOLD": 1})

    publish = agent()
    publish(UNPUBLISHED)
    assert placement.providers().keys() == {used["uuid"], elsewhere["uuid"], "hypervisor"}
    assert placement.read(used["uuid"], "inventories") == {"CUSTOM_GOLD": RESERVED}
    gate.requests.clear()
    publish(UNPUBLISHED)
    assert gate.writes == []

    placement.call("DELETE", f"/allocations/{consumer}")
    publish(UNPUBLISHED)
    assert placement.providers().keys() == {elsewhere["uuid"], "hypervisor"}


@pytest.mark.parametrize("order", ["new old", "old new", "new overlap new old"])
def test_a_node_that_passes_to_another_agent_keeps_its_provider(placement, gate, agent, order):
    one = node(traits=["CUSTOM_RAID"])
    # Where the old agent drops the node first, only the delay protects the provider.
    old, new = agent("old", removal_delay=600 if order == "old new" else 0), agent("new")
    old(one)
    steps = {"old": old, "new": lambda: new(one), "overlap": lambda: old(one)}
    for step in order.split():
        steps[step]()
    agent("old")(UNPUBLISHED)

    assert [method for method, _ in gate.writes if method == "DELETE"] == []
    assert placement.read(one["uuid"], "inventories") == {"CUSTOM_GOLD": FREE}
    new(UNPUBLISHED)
    assert placement.providers() == {}


def test_two_agents_that_list_one_node_do_not_write_in_turn_for_ever(gate, agent):
    one, agents = node(), [agent("a"), agent("b")]
    for publish in agents * 2:
        publish(one)
    gate.requests.clear()
    for publish in agents * 2:
        publish(one)
    assert gate.writes == []


def test_a_provider_that_nova_takes_over_is_neither_written_nor_removed(placement, agent):
    one, publish = node(traits=["CUSTOM_RAID"]), agent()
    publish(one)
    placement.write(one["uuid"], "traits", ["COMPUTE_NODE", "CUSTOM_RAID"])
    placement.write(one["uuid"], "inventories", {"CUSTOM_GOLD": RESERVED})

    publish({**one, "traits": []})
    publish(UNPUBLISHED)

    assert placement.read(one["uuid"], "inventories") == {"CUSTOM_GOLD": RESERVED}
    assert set(placement.read(one["uuid"], "traits")) == {"COMPUTE_NODE", "CUSTOM_RAID"}
    assert placement.read(one["uuid"], "aggregates") == []


def test_one_refused_provider_is_logged_once_and_holds_up_no_other(placement, agent, caplog):
    blocked, other, publish = node(), node(), agent()
    placement.call("POST", "/resource_providers", {"name": blocked["uuid"], "uuid": str(uuid4())})

    publish(blocked, other)
    publish(blocked, other)

    assert placement.read(other["uuid"], "inventories") == {"CUSTOM_GOLD": FREE}
    (warning,) = [r.getMessage() for r in caplog.records if r.levelno == logging.WARNING]
    assert blocked["uuid"] in warning
    assert "Conflicting resource provider name" in warning


def test_a_shared_pool_offers_its_real_room_and_counts_nothing_twice(placement, tmp_path):
    publish = pool_tracker(tmp_path, placement.auth, shared="san@a#p")

    def room_after(used):
        publish(pool(used=used, reserved_percentage=10), pool("private"))
        disk = placement.read(uuid, "inventories")["DISK_GB"]
        return disk["total"] - disk["reserved"] - placement.read(uuid, "usages")["DISK_GB"]

    publish(pool(used=200))
    (uuid,) = placement.providers().values()
    assert placement.providers("required=MISC_SHARES_VIA_AGGREGATE") == {"san@a#p": uuid}
    assert room_after(used=200) == 700
    consumer = placement.take(uuid, {"DISK_GB": 300})
    assert room_after(used=200) == 400
    assert room_after(used=500) == 400  # The volume now exists.
    placement.call("DELETE", f"/allocations/{consumer}")
    assert room_after(used=500) == 400
    assert room_after(used=200) == 700

    pool_tracker(tmp_path, placement.auth, shared="")(pool())
    assert placement.providers() == {}
