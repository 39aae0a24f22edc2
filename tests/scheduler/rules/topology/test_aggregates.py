"""Aggregates, whole topologies and group definitions."""

import pytest

from scheduler.model import limits
from scheduler.model.errors import Conflict, InvalidRequest
from tests.support.simulated import Simulated, node, volume


def racks_of(cloud):
    return {host["name"]: host["aggregates"] for host in cloud.get_hosts()}


@pytest.mark.parametrize("reported_first", [True, False])
def test_a_renamed_node_keeps_its_rack_and_its_old_name_does_not(cloud, reported_first):
    if reported_first:
        cloud.nodes({"uuid": "u0", "name": "n0"})
    cloud.racks(r1="n0")
    cloud.nodes({"uuid": "u0", "name": "n0"})
    cloud.nodes({"uuid": "u1", "name": "n0"}, {"uuid": "u0", "name": "n9"})
    assert racks_of(cloud) == {"u0": ["r1"], "u1": []}
    assert cloud.get_aggregates()[0]["hosts"] == ["n9"]


def test_a_node_renamed_while_the_scheduler_was_away_keeps_its_rack(cloud):
    cloud.nodes({"uuid": "u0", "name": "n0"})
    cloud.racks(r1="n0")
    restarted = Simulated(cloud.ledger)
    restarted.manager.start()
    restarted.nodes({"uuid": "u0", "name": "n9"})
    assert racks_of(restarted) == {"u0": ["r1"]}


def test_new_hardware_under_a_retired_nodes_name_takes_its_place(cloud):
    cloud.nodes({"uuid": "u0", "name": "n0"})
    cloud.racks(r1="n0")
    cloud.nodes({"uuid": "u1", "name": "n0"})
    assert racks_of(cloud)["u1"] == ["r1"]


def test_either_spelling_removes_a_node(cloud):
    cloud.nodes({"uuid": "u0", "name": "n0"}, {"uuid": "u1", "name": "n1"})
    cloud.racks(r1="n0 u1")
    edited = cloud.update_aggregate(name="r1", remove_hosts=["u0", "n1", "typo"])
    assert (edited["hosts"], edited["warnings"]) == ([], ["'typo' was not a member"])


@pytest.mark.parametrize(
    ("first", "second"), [("a", "a@x#p"), ("a@x#q", "a"), ("a@x", "a@x#p"), ("n0", "u0")]
)
@pytest.mark.parametrize("place", ["level", "zone"])
def test_members_that_overlap_cannot_be_in_two_racks_or_zones(cloud, first, second, place):
    def fields(name):
        return {"level": "rack"} if place == "level" else {"metadata": {"availability_zone": name}}

    cloud.nodes({"uuid": "u0", "name": "n0"})
    cloud.set_aggregate(name="one", hosts=[first], **fields("one"))
    with pytest.raises(Conflict, match="it is in 'one'"):
        cloud.set_aggregate(name="two", hosts=[second], **fields("two"))
    cloud.set_aggregate(name="two", hosts=["b@x"], **fields("two"))


def test_an_aggregates_zone_overrides_the_reported_one(cloud):
    cloud.nodes("n0", "n1", availability_zone="east")
    cloud.nodes("nowhere", agent="other")
    cloud.set_aggregate(name="a", hosts=["n1"], metadata={"availability_zone": "west"})
    assert cloud.passing(node(availability_zone="east")) == ["n0"]
    assert cloud.passing(node(availability_zone=["east", "west"])) == ["n0", "n1"]
    cloud.update_aggregate(name="a", metadata={"availability_zone": None})
    assert cloud.passing(node(availability_zone="west")) == []


def test_replacing_a_disabled_aggregate_leaves_it_disabled(cloud):
    cloud.pool()
    cloud.racks(r1="a")
    cloud.update_aggregate(name="r1", enabled=False, reason="power work")
    cloud.racks(r1="a b")
    assert cloud.refusal(volume(1)).endswith("is in disabled aggregate r1 (power work)")


def test_a_topology_moves_hosts_between_racks_in_one_commit(cloud):
    cloud.nodes("n0", "n1")
    cloud.racks(r1="n0 n1")
    wanted = [{"name": "r2", "level": "rack", "hosts": ["n1", "typo"]}]
    entry = cloud.manager.position[1]
    preview = cloud.apply_topology(aggregates=wanted, dry_run=True)
    assert cloud.manager.position[1] == entry
    assert cloud.apply_topology(aggregates=wanted) == preview
    assert cloud.manager.position[1] == entry + 1
    assert racks_of(cloud) == {"n0": ["r1"], "n1": ["r2"]}
    assert preview["unmatched"] == [{"aggregate": "r2", "host": "typo"}]
    assert cloud.apply_topology(aggregates=wanted)["changes"] == []
    assert cloud.apply_topology(aggregates=wanted, prune=True)["changes"][0]["action"] == "delete"


def test_an_agent_can_put_its_nodes_in_racks(cloud):
    for rack in ("r1", "r2"):
        cloud.nodes({"uuid": "u0", "name": "n0", "aggregates": {"rack": rack}})
        assert racks_of(cloud) == {"u0": [rack]}
    assert [aggregate["level"] for aggregate in cloud.get_aggregates()] == ["rack", "rack"]


def test_a_report_creates_no_aggregate_past_the_limit(cloud, monkeypatch):
    monkeypatch.setattr(limits, "AGGREGATES", 1)
    for rack in ("r1", "r2"):
        cloud.nodes({"uuid": "u0", "name": "n0", "aggregates": {"rack": rack}})
        assert racks_of(cloud) == {"u0": ["r1"]}
    assert [aggregate["name"] for aggregate in cloud.get_aggregates()] == ["r1"]


def test_a_key_that_would_fence_a_rack_is_warned_of():
    cloud = Simulated(aggregate_image_filter_strict_isolation=True)
    cloud.nodes("n0", "n1")
    harmless = {"availability_zone": "z", "note:owner": "me", "ram_weight_multiplier": 2}
    assert cloud.set_aggregate(name="r", hosts=["n0", "n1"], metadata=harmless)["warnings"] == []
    [warning] = cloud.update_aggregate(name="r", metadata={"owner": "me"})["warnings"]
    assert "2 hosts in r will take only images whose 'owner'" in warning


@pytest.mark.parametrize(
    "metadata",
    [
        {"ram_weight_multiplier": "lots"},
        {"max_instances_per_host": "1.5"},
        {"aggregate_image_filter_strict_isolation": "ture"},
    ],
)
def test_metadata_that_the_scheduler_reads_is_checked(cloud, metadata):
    with pytest.raises(InvalidRequest, match=next(iter(metadata))):
        cloud.set_aggregate(name="a", hosts=[], metadata=metadata)


def test_a_group_with_members_can_be_repeated_but_not_changed(cloud):
    cloud.nodes("n0")
    cloud.set_group(name="g", policy="anti-affinity")
    cloud.select(node(), group="g")
    assert cloud.set_group(name="g", policy="anti-affinity")["members"] == 1
    with pytest.raises(Conflict):
        cloud.set_group(name="g", policy="affinity")
    with pytest.raises(Conflict):
        cloud.delete_group(name="g")
    cloud.release_claims(consumers=["i"])
    cloud.delete_group(name="g")
    assert cloud.get_groups() == []


def test_a_tenant_joins_only_a_group_that_names_it(cloud):
    cloud.nodes("n0")
    cloud.set_group(name="g", policy="anti-affinity", projects=["p"])
    for group, project in (("g", "q"), ("g", None), ("unknown", "p")):
        assert "is not open" in cloud.refusal(node(tenant_groups=[group], project_id=project))
    cloud.select(node(tenant_groups=["g"], project_id="p"))
    assert cloud.claim("i")["groups"] == ["g"]


def test_an_aggregate_of_hypervisors_can_leave_their_pools_out(cloud):
    cloud.hypervisors(a={})
    cloud.pool("a@x")
    cloud.set_aggregate(name="disks", hosts=["a@x"], metadata={"availability_zone": "east"})
    metadata = {"availability_zone": "west", "covers:pools": "false"}
    cloud.set_aggregate(name="servers", hosts=["a"], metadata=metadata)
    assert racks_of(cloud) == {"a": ["servers"], "a@x#p": ["disks"]}
    with pytest.raises(Conflict):
        cloud.update_aggregate(name="servers", metadata={"covers:pools": None})


def test_new_hardware_also_takes_the_place_of_a_node_that_was_deleted(cloud):
    cloud.nodes({"uuid": "u0", "name": "n0"})
    cloud.racks(r1="n0")
    cloud.delete_host(name="n0")
    cloud.nodes({"uuid": "u1", "name": "n0"})
    assert racks_of(cloud) == {"u1": ["r1"]}
