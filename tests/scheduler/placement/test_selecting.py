"""``select_destinations``: claim, allocate, and pick again if Placement refuses."""

from uuid import uuid4

import pytest

from scheduler.model.errors import Conflict, NoValidHost, Unavailable
from scheduler.placement import (
    allocator,
    calls,
)
from scheduler.rest import names
from tests.support.fake_placement import CONCURRENT_UPDATE, answer
from tests.support.fleet import servers, volumes
from tests.support.placement_lab import GOLD, disk, on, with_disk
from tests.support.request_hooks import lose
from tests.support.trackers import node

ONE, TWO = "san@a#one", "san@a#two"


def test_a_selection_is_allocated_in_one_write_and_a_repeat_writes_nothing(lab, gate, scheduler):
    lab.add_nodes(3)
    item = servers(["a", "b"], project_id="tenant")

    hosts = scheduler.place(item)

    assert scheduler.place(item) == hosts
    assert gate.writes == [("POST", "/allocations")]
    assert [lab.held(name) for name in "ab"] == [{host: GOLD} for host in hosts]
    held = lab.placement.get(f"/allocations/{names.consumer('a')}")
    assert (held["project_id"], held["consumer_type"]) == ("tenant", "BILLET")


def test_after_a_refusal_the_whole_group_is_picked_again(lab, scheduler):
    racks = [lab.add_nodes(2), lab.add_nodes(2)]
    for number, nodes in enumerate(racks):
        scheduler.set_aggregate(name=f"r{number}", hosts=nodes, level="rack")
    scheduler.set_group(name="g", policy="aggregate-affinity", level="rack")
    taken = lab.take_chosen_node(scheduler, "b")

    hosts = scheduler.place(servers(["a", "b"]), group="g")

    assert [set(hosts)] == [set(rack) for rack in racks if taken[0] not in rack]
    assert [lab.held(name) for name in "ab"] == [{host: GOLD} for host in hosts]
    assert scheduler.audit() == []


def test_a_slot_goes_where_placement_has_room_and_is_allocated_once_it_is_used(
    lab, gate, scheduler
):
    taken, free = lab.add_nodes(2)
    lab.placement.take(taken, GOLD)

    made = scheduler.set_reservation(name="r", request={"items": [servers(["x"])]}, project_id="p")

    assert (made["slots"][0]["host"], gate.writes) == (free, [])
    with pytest.raises(NoValidHost):
        scheduler.place(servers(["a"]))
    scheduler.place(servers(["a"], project_id="p"))
    assert lab.held("a") == {free: GOLD}


def test_a_second_refusal_renews_the_candidates(lab, gate, scheduler):
    nodes = lab.add_nodes(12)
    ranking = scheduler.explain(request={"items": [servers(["a"])]})["items"][0]
    assert ranking["passed"] == 12
    for host in nodes:
        lab.placement.take(host, GOLD)

    with pytest.raises(NoValidHost, match="no_capacity"):
        scheduler.place(servers(["a"]))

    assert len(gate.writes) == 2


def test_a_refusal_with_no_other_host_takes_back_all_that_was_written(lab, scheduler, monkeypatch):
    monkeypatch.setattr(allocator, "BATCH", 1)
    lab.add_nodes(2)
    taken = lab.take_chosen_node(scheduler, "b")

    with pytest.raises(NoValidHost, match="no_capacity"):
        scheduler.place(servers(["a", "b"]))

    assert len(taken) == 1
    assert (scheduler.get_claims(), lab.held("a"), lab.held("b")) == ([], {}, {})


def test_a_take_back_spares_the_claims_that_a_caller_was_told_of(lab, scheduler):
    lab.add_nodes(2)
    (host,) = scheduler.place(servers(["a"]))
    lab.take_chosen_node(scheduler, "b")

    with pytest.raises(NoValidHost):
        scheduler.place(servers(["a", "b"]))

    assert [(c["consumer"], c["host"]) for c in scheduler.get_claims()] == [("a", host)]
    assert lab.held("a") == {host: GOLD}


def test_a_deleted_provider_does_not_block_the_consumer(lab, gate, scheduler):
    lab.add_nodes(2)

    def delete():
        lab.placement.call("DELETE", f"/resource_providers/{scheduler.get_claims()[0]['host']}")

    gate.once("POST", "/allocations", delete)
    (host,) = scheduler.place(servers(["a"]))

    assert list(lab.placement.providers()) == [host]
    assert lab.held("a") == {host: GOLD}


def test_a_generation_conflict_is_retried_on_the_same_host(lab, gate, scheduler):
    (host,) = lab.add_nodes(1)
    conflicted = gate.once("POST", "/allocations", answer(409, host, CONCURRENT_UPDATE))

    assert scheduler.place(servers(["a"])) == [host]

    assert conflicted.is_set()
    assert lab.held("a") == {host: GOLD}


def test_endless_generation_conflicts_end_the_call_with_no_claim(lab, gate, scheduler):
    lab.add_nodes(1)
    gate.always("POST", "/allocations", answer(409, code=CONCURRENT_UPDATE))
    with pytest.raises(Unavailable, match="kept changing"):
        scheduler.place(servers(["a"]))
    assert scheduler.get_claims() == []


def test_a_refusal_that_names_no_host_is_not_retried(lab, gate, scheduler):
    lab.add_nodes(2)
    gate.always("POST", "/allocations", answer(403, "policy forbids it"))

    with pytest.raises(Unavailable, match="403: policy forbids it"):
        scheduler.place(servers(["a"]))

    assert (len(gate.writes), scheduler.get_claims()) == (1, [])


def test_a_call_gives_up_if_every_pick_is_refused(lab, gate, scheduler, monkeypatch):
    monkeypatch.setattr(calls, "ATTEMPTS", 4)
    lab.add_nodes(6)
    gate.always(
        "POST", "/allocations", lambda: lab.placement.take(scheduler.get_claims()[0]["host"], GOLD)
    )

    with pytest.raises(Unavailable, match="one choice after another"):
        scheduler.place(servers(["a"]))

    assert (len(gate.writes), scheduler.get_claims()) == (4, [])


def test_no_attempt_starts_once_the_time_is_up(lab, gate, scheduler, monkeypatch):
    monkeypatch.setattr(calls, "SECONDS", 0)
    lab.add_nodes(1)
    with pytest.raises(Unavailable, match="one choice after another"):
        scheduler.place(servers(["a"]))
    assert (gate.writes, scheduler.get_claims()) == ([], [])


def test_a_write_that_lands_but_times_out_is_undone_when_placement_is_back(lab, gate, scheduler):
    (host,) = lab.add_nodes(1)
    gate.once("POST", "/allocations", lose, when="after")

    with pytest.raises(Unavailable, match="timed out"):
        scheduler.place(servers(["a"]))
    assert (scheduler.get_claims(), lab.held("a")) == ([], {host: GOLD})

    scheduler.step.write_overdue()
    assert lab.held("a") == {}


def test_a_write_that_times_out_falls_back_on_an_untracked_host(lab, gate, scheduler):
    lab.add_nodes(1)

    def add_untracked_and_time_out():
        lab.add(node(uuid=None, name="untracked"))
        lose()

    gate.once("POST", "/allocations", add_untracked_and_time_out, when="after")

    assert scheduler.place(servers(["a"])) == ["untracked"]
    scheduler.step.write_overdue()
    assert lab.held("a") == {}


def test_a_repeat_of_a_call_that_died_allocates_or_picks_again(lab, scheduler):
    nodes, item = lab.add_nodes(3), servers(["a", "b"])
    _, lost = scheduler.manager.call("select_destinations", {"request": {"items": [item]}})
    lab.placement.take(lost["host"], GOLD)

    hosts = scheduler.place(item)

    assert set(hosts) == set(nodes) - {lost["host"]}
    assert [lab.held(name) for name in "ab"] == [{host: GOLD} for host in hosts]


def test_a_call_that_was_overtaken_leaves_the_newer_claim_its_allocation(lab, gate, scheduler):
    first, second = lab.add_nodes(2)
    other = lab.scheduler(started=False)

    def overtake():
        other.release_claims(consumers=["a"])
        other.place(servers(["a"], **on(second)))

    gate.once("POST", "/allocations", overtake)

    assert scheduler.place(servers(["a"], **on(first))) == [second]
    assert lab.held("a") == {second: GOLD}


def test_a_claim_that_a_repeat_took_back_is_never_the_answer(lab, scheduler, monkeypatch):
    (host,) = lab.add_nodes(1)
    call = scheduler.manager.call

    def call_then_lose_the_claim(*arguments, **options):
        monkeypatch.setattr(scheduler.manager, "call", call)
        result = call(*arguments, **options)
        call("release_claims", {"consumers": ["a"]})
        return result

    monkeypatch.setattr(scheduler.manager, "call", call_then_lose_the_claim)

    assert scheduler.place(servers(["a"])) == [host]
    assert (len(scheduler.get_claims()), lab.held("a")) == (1, {host: GOLD})


@pytest.mark.parametrize("writer", ["another service", "another ledger"])
def test_a_consumer_with_anothers_allocation_is_a_conflict(lab, scheduler, writer):
    host, _ = lab.add_nodes(2)
    consumer = str(uuid4())
    if writer == "another service":
        lab.placement.take(host, GOLD, consumer)
    else:
        lab.scheduler("other", started=False).place(servers([consumer], **on(host)))
    before = lab.placement.get(f"/allocations/{consumer}")

    with pytest.raises(Conflict, match="another service"):
        scheduler.place(servers([consumer]))
    scheduler.step.write_overdue()

    assert scheduler.get_claims() == []
    assert lab.placement.get(f"/allocations/{consumer}") == before


def test_a_node_comes_with_disk_from_its_own_rack(lab, scheduler, racks):
    request = {"items": [with_disk(["db"], 800)], "alternates": 5}

    (selection,) = scheduler.select_destinations(request=request)

    assert {selection["host"], *selection["alternates"]} == set(racks[TWO])
    assert selection["shared_providers"] == {"DISK_GB": names.pool(TWO)}
    assert lab.held("db") == {selection["host"]: GOLD, **disk(TWO, 800)}
    (repeat,) = scheduler.select_destinations(request=request)
    assert repeat["shared_providers"] == selection["shared_providers"]


def test_a_batch_is_split_among_sharing_providers_or_refused_whole(lab, scheduler, racks):
    for consumers, feasible in (("abc", True), ("abcd", False)):
        request = {"items": [with_disk(list(consumers), 500)]}
        assert scheduler.explain(request=request)["feasible"] is feasible
    with pytest.raises(NoValidHost, match="needs 4 gold nodes; there is room for 3"):
        scheduler.place(with_disk(list("abcd"), 500))
    assert scheduler.get_claims() == []

    hosts = set(scheduler.place(with_disk(list("abc"), 500)))

    assert [len(hosts.intersection(racks[name])) for name in (ONE, TWO)] == [1, 2]
    assert scheduler.audit() == []


def test_the_sharing_provider_with_the_most_room_is_chosen(lab, scheduler, racks):
    scheduler.set_aggregate(name="both", hosts=[ONE, TWO, *racks[ONE]])
    scheduler.step.compare()
    hosts = scheduler.place(with_disk(["a", "b"], 450, **on(*racks[ONE])))
    assert lab.held("a") == {hosts[0]: GOLD, **disk(TWO, 450)}
    assert lab.held("b") == {hosts[1]: GOLD, **disk(ONE, 450)}


def test_volumes_and_servers_never_take_the_same_space(lab, scheduler, racks):
    scheduler.place(with_disk(["db"], 800))

    assert scheduler.place(volumes(["v"], 500)) == [ONE]  # The ledger alone would choose TWO.

    assert lab.held("v") == disk(ONE, 500)
    for item in (volumes(["w"], 300), with_disk(["db2"], 300)):
        with pytest.raises(NoValidHost, match="no_capacity"):
            scheduler.place(item)
