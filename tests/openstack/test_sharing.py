"""Nodes that take resources from sharing providers, and pools that are such providers."""

import pytest

from scheduler.model.errors import Conflict, NoValidHost, Unavailable
from scheduler.rest import names
from tests.support.fleet import servers, volumes
from tests.support.placement_lab import with_disk
from tests.support.processes import wait_until
from tests.support.trackers import node, pool

GOLD = {"CUSTOM_GOLD": 1}
ONE, TWO = "san@a#one", "san@a#two"


@pytest.fixture
def racks(lab):
    """A scheduler, and three nodes in each of two racks whose pools have 600 and 1000 GB."""
    nodes = {ONE: lab.add_nodes(3), TWO: lab.add_nodes(3)}
    lab.set_pools(pool("one", 600), pool("two", 1000))
    scheduler = lab.scheduler()
    for name, members in nodes.items():
        scheduler.set_aggregate(name=name[-3:], hosts=[name, *members], level="rack")
    return scheduler, nodes


def test_a_node_comes_with_disk_from_its_own_rack(lab, racks):
    scheduler, nodes = racks
    request = {"items": [with_disk(["db"], 800)], "alternates": 5}

    (selection,) = scheduler.select_destinations(request=request)

    assert {selection["host"], *selection["alternates"]} == set(nodes[TWO])
    assert selection["shared_providers"] == {"DISK_GB": names.pool(TWO)}
    assert lab.held("db") == {selection["host"]: GOLD, names.pool(TWO): {"DISK_GB": 800}}
    (repeat,) = scheduler.select_destinations(request=request)
    assert repeat["shared_providers"] == selection["shared_providers"]
    with pytest.raises(NoValidHost, match="no_capacity"):
        scheduler.place(with_disk(["db2"], 800))
    scheduler.release_claims(consumers=["db"])
    assert lab.held("db") == {}


def test_a_batch_is_split_among_the_providers_that_have_room_or_refused_whole(lab, racks):
    scheduler, nodes = racks
    for consumers, feasible in (("abc", True), ("abcd", False)):
        request = {"items": [with_disk(list(consumers), 500)]}
        assert scheduler.explain(request=request)["feasible"] is feasible
    with pytest.raises(NoValidHost):
        scheduler.place(with_disk(list("abcd"), 500))
    assert scheduler.get_claims() == []

    hosts = set(scheduler.place(with_disk(list("abc"), 500)))

    assert [len(hosts.intersection(nodes[name])) for name in (ONE, TWO)] == [1, 2]
    assert scheduler.audit() == []


def test_a_move_stays_within_reach_of_its_disk_even_when_that_is_full(lab, racks):
    scheduler, nodes = racks
    scheduler.place(with_disk(["db"], 600, hints={"force_hosts": nodes[ONE]}))
    with pytest.raises(NoValidHost):
        scheduler.move_claim(consumer="db", host=nodes[TWO][0])

    host = scheduler.move_claim(consumer="db")["host"]

    assert host in nodes[ONE]
    assert lab.held("db") == {host: GOLD, names.pool(ONE): {"DISK_GB": 600}}


def test_volumes_and_servers_never_take_the_same_space(lab, racks):
    scheduler, _ = racks
    scheduler.place(with_disk(["db"], 800))

    assert scheduler.place(volumes(["v"], 500)) == [ONE]  # The ledger alone would choose TWO.
    assert lab.held("v") == {names.pool(ONE): {"DISK_GB": 500}}
    for item in (volumes(["w"], 300), with_disk(["db2"], 300)):
        with pytest.raises(NoValidHost, match="no_capacity"):
            scheduler.place(item)


def test_a_resize_is_an_allocation_too(lab, racks):
    scheduler, _ = racks
    assert scheduler.place(volumes(["v"], 100)) == [TWO]
    scheduler.place(with_disk(["db"], 700))

    for size in (300, 200):
        scheduler.resize_claim(consumer="v", resources={"DISK_GB": size})
        assert lab.held("v") == {names.pool(TWO): {"DISK_GB": size}}
    with pytest.raises(NoValidHost, match="no_capacity"):
        scheduler.resize_claim(consumer="v", resources={"DISK_GB": 301})
    assert scheduler.get_claims(consumers=["v"])[0]["resources"] == {"DISK_GB": 200}
    assert lab.held("v") == {names.pool(TWO): {"DISK_GB": 200}}


def test_a_move_that_stays_on_its_pool_allocates_only_the_growth(lab):
    lab.set_pools(pool("one", 100))
    scheduler = lab.scheduler()
    scheduler.place(volumes(["v"], 60))
    scheduler.confirm_claims(consumers=["v"])

    assert scheduler.move_claim(consumer="v", item={"resources": {"DISK_GB": 90}})["host"] == ONE
    assert lab.held("v") == {names.pool(ONE): {"DISK_GB": 90}}
    scheduler.abort_move(consumer="v")
    assert lab.held("v") == {names.pool(ONE): {"DISK_GB": 60}}


def test_a_pool_that_is_published_no_longer_goes_back_to_the_ledger_alone(lab):
    lab.set_pools(pool("one"))
    scheduler = lab.scheduler(sync_interval=0.2)
    scheduler.place(volumes(["v"], 100))

    lab.withdraw_pools()
    wait_until(lambda: not lab.held("v"), "the allocation to be dropped")
    lab.withdraw_pools()

    assert lab.placement.providers() == {}
    assert scheduler.place(volumes(["w"], 900)) == [ONE]


def test_any_class_can_come_from_another_services_provider(lab):
    near, _ = lab.add_nodes(2)
    scheduler = lab.scheduler()
    subnet = lab.placement.call("POST", "/resource_providers", {"name": "subnet-7"})["uuid"]
    lab.placement.write(subnet, "inventories", {"IPV4_ADDRESS": {"total": 4}})
    lab.placement.write(subnet, "traits", ["MISC_SHARES_VIA_AGGREGATE"])
    scheduler.set_aggregate(name="segment", hosts=[near, "subnet-7"])

    assert scheduler.place(servers(["a"], shared_resources={"IPV4_ADDRESS": 2})) == [near]
    assert lab.held("a") == {near: GOLD, subnet: {"IPV4_ADDRESS": 2}}


def test_shared_resources_that_would_not_be_allocated_are_refused(lab):
    scheduler = lab.scheduler()
    with pytest.raises(NoValidHost, match="unsupported: only bare metal"):
        scheduler.place(volumes(["v"], 1, shared_resources={"DISK_GB": 1}))
    with pytest.raises(NoValidHost, match="unsupported: Nova's claims"):
        scheduler.place(with_disk(["a"], 1), owner="nova")


def test_a_new_node_that_has_no_provider_is_not_given_out_without_its_disk(lab):
    (host,) = lab.add_nodes(1)
    lab.set_pools(pool("one"))
    scheduler = lab.scheduler()
    scheduler.set_aggregate(name="r1", hosts=[ONE, host])
    assert scheduler.place(with_disk(["a"], 10)) == [host]
    lab.add(node(uuid=None, name="untracked"))

    with pytest.raises(NoValidHost):
        scheduler.place(with_disk(["b"], 10))
    assert scheduler.get_claims(consumers=["b"]) == []


def test_a_call_that_comes_before_the_background_has_started_is_allocated(lab):
    lab.set_pools(pool("one"))
    assert lab.scheduler(started=False).place(volumes(["v"], 100)) == [ONE]
    assert lab.held("v") == {names.pool(ONE): {"DISK_GB": 100}}


def test_a_scheduler_that_starts_in_an_outage_knows_which_pools_have_allocations(lab, gate, racks):
    scheduler, _ = racks
    scheduler.place(with_disk(["db"], 800))
    assert scheduler.place(volumes(["v"], 300)) == [ONE]

    with gate.shut():
        restarted = lab.scheduler(started=False)
        with pytest.raises(Unavailable, match="Placement is unavailable"):
            restarted.place(volumes(["w"], 250))


def existing(consumer, host, size, **fields):
    entry = {"consumer": consumer, "host": host, "resources": GOLD}
    return {**entry, "shared_resources": {"DISK_GB": size}, **fields}


def test_an_adoption_allocates_shared_resources_or_records_nothing(lab, racks):
    scheduler, nodes = racks
    first, second, _ = nodes[ONE]
    lab.edit_node(first, provision_state="active")
    with pytest.raises(NoValidHost, match="'b' has no sharing provider with room for DISK_GB:400"):
        scheduler.adopt_claims(claims=[existing("a", first, 400), existing("b", second, 400)])
    assert (scheduler.get_claims(), lab.held("a"), lab.held("b")) == ([], {}, {})

    for size in (400, 400, 600):
        scheduler.adopt_claims(claims=[existing("a", first, size, owner="me")])
        assert lab.held("a") == {first: GOLD, names.pool(ONE): {"DISK_GB": size}}

    with pytest.raises(NoValidHost, match="no sharing provider with room for DISK_GB:601"):
        scheduler.adopt_claims(claims=[existing("a", first, 601, owner="me")])
    assert scheduler.get_claims()[0]["shared_resources"] == {"DISK_GB": 600}
    assert lab.held("a") == {first: GOLD, names.pool(ONE): {"DISK_GB": 600}}


def test_no_claim_gains_shared_resources_that_nothing_would_allocate(lab, racks):
    scheduler, nodes = racks
    lab.add(node(uuid=None, name="untracked"))
    for entry, why in [
        (existing("a", "untracked", 1), "no sharing provider"),
        (existing("a", nodes[ONE][0], 1, owner="nova"), "Nova's claims"),
        (existing("a", ONE, 1, resources={"DISK_GB": 1}), "only bare metal"),
        (existing("a", "kvm-1", 1, resources={"VCPU": 1}, kind="compute"), "only bare metal"),
    ]:
        with pytest.raises(NoValidHost, match=why):
            scheduler.adopt_claims(claims=[entry])
        assert scheduler.get_claims() == []

        item = {"shared_resources": entry.pop("shared_resources")}
        scheduler.adopt_claims(claims=[entry])
        before = scheduler.get_claims()
        with pytest.raises(NoValidHost, match=why):
            scheduler.move_claim(consumer="a", host=entry["host"], force=True, item=item)
        assert scheduler.get_claims() == before
        scheduler.release_claims(consumers=["a"])


def test_an_adoption_with_shared_resources_records_nothing_in_an_outage(lab, gate, racks):
    scheduler, nodes = racks
    with gate.shut(), pytest.raises(Unavailable):
        scheduler.adopt_claims(claims=[existing("a", nodes[ONE][0], 1)])
    assert scheduler.get_claims() == []


def test_another_services_allocation_must_have_the_shared_resources(lab, racks):
    scheduler, nodes = racks
    host = nodes[ONE][0]
    other = lab.scheduler(ledger="other")
    scheduler.adopt_claims(claims=[existing("a", host, 100)])

    with pytest.raises(Conflict, match="lacks its shared_resources"):
        other.adopt_claims(claims=[existing("a", host, 101)])
    other.adopt_claims(claims=[existing("a", host, 100)])
    assert lab.held("a") == {host: GOLD, names.pool(ONE): {"DISK_GB": 100}}


def test_a_claim_found_on_an_untracked_node_keeps_its_disk_until_it_is_released(lab, racks):
    scheduler, _ = racks
    scheduler.place(with_disk(["db"], 800))
    lab.add(node(uuid=None, name="untracked"))

    scheduler.amend_claims(claims=[{"consumer": "db", "host": "untracked"}])
    restarted = lab.scheduler()

    assert lab.held("db") == {names.pool(TWO): {"DISK_GB": 800}}
    assert restarted.audit() == []
    restarted.release_claims(consumers=["db"])
    assert lab.held("db") == {}
