"""Moves and resizes, which are allocated before they are committed."""

import pytest

from scheduler.model.errors import Conflict, NoValidHost, Unavailable
from scheduler.placement import calls
from scheduler.rest import names
from tests.support.fake_placement import answer
from tests.support.fleet import servers, volumes
from tests.support.placement_lab import GOLD, disk, on, with_disk
from tests.support.request_hooks import lose
from tests.support.trackers import pool

ONE, TWO = "san@a#one", "san@a#two"


def claim(scheduler):
    (only,) = scheduler.get_claims()
    return only


@pytest.fixture
def source(lab, scheduler):
    """The node of the held claim ``a``. There is no other node yet."""
    (host,) = lab.add_nodes(1)
    scheduler.place(servers(["a"]))
    return host


def take_the_first_target(lab, scheduler):
    """Have Placement's first refusal come from a node that another service has just taken."""
    real = lab.placement.send
    taken = []

    def send(method, path, body=None):
        if method == "POST" and not taken:
            (written,) = body.values()
            taken.extend(written["allocations"].keys() - {claim(scheduler)["host"]})
            lab.placement.take(taken[0], GOLD)
        return real(method, path, body)

    lab.placement.send = send
    return taken


@pytest.mark.parametrize("confirmed", [True, False], ids=["confirm", "abort"])
def test_a_confirmed_claim_holds_both_nodes_while_it_moves(lab, scheduler, source, confirmed):
    (target,) = lab.add_nodes(1)
    scheduler.confirm_claims(consumers=["a"])
    lab.edit_node(source, provision_state="active", instance_uuid="a")

    assert scheduler.move_claim(consumer="a")["host"] == target
    assert lab.held("a") == {source: GOLD, target: GOLD}

    if confirmed:
        scheduler.confirm_claims(consumers=["a"])
    else:
        scheduler.abort_move(consumer="a")
    assert lab.held("a") == {target if confirmed else source: GOLD}


def test_a_move_that_is_refused_picks_again_and_its_repeat_agrees(lab, scheduler, source):
    others = lab.add_nodes(2)
    taken = take_the_first_target(lab, scheduler)

    host = scheduler.move_claim(consumer="a", from_host=source)["host"]

    assert {host, *taken} == set(others)
    assert scheduler.move_claim(consumer="a", from_host=source)["host"] == host
    assert lab.held("a") == {host: GOLD}


def test_a_move_with_nowhere_to_go_changes_nothing(lab, scheduler, source):
    (taken,) = lab.add_nodes(1)
    lab.placement.take(taken, GOLD)
    with pytest.raises(NoValidHost):
        scheduler.move_claim(consumer="a", host=taken, force=True)
    assert (claim(scheduler)["host"], lab.held("a")) == (source, {source: GOLD})


def test_a_move_gives_up_after_its_attempts(lab, scheduler, source, monkeypatch):
    monkeypatch.setattr(calls, "ATTEMPTS", 1)
    lab.add_nodes(2)
    take_the_first_target(lab, scheduler)
    with pytest.raises(Unavailable, match="one choice after another"):
        scheduler.move_claim(consumer="a")
    assert (claim(scheduler)["host"], lab.held("a")) == (source, {source: GOLD})


def test_a_move_picks_again_if_its_target_is_claimed_before_the_commit(
    lab, gate, scheduler, source
):
    others = lab.add_nodes(2)

    def claim_the_target():
        (target,) = lab.held("a").keys() - {source}
        request = {"items": [servers(["b"], **on(target))]}
        scheduler.manager.call("select_destinations", {"request": request})

    gate.once("POST", "/allocations", claim_the_target, when="after")
    host = scheduler.move_claim(consumer="a")["host"]

    assert {host, scheduler.get_claims(consumers=["b"])[0]["host"]} == set(others)
    assert lab.held("a") == {host: GOLD}


def test_a_move_whose_write_lands_but_times_out_is_undone(lab, gate, scheduler, source):
    (target,) = lab.add_nodes(1)
    gate.once("POST", "/allocations", lose, when="after")

    with pytest.raises(Unavailable):
        scheduler.move_claim(consumer="a")
    assert (claim(scheduler)["host"], lab.held("a")) == (source, {source: GOLD, target: GOLD})

    scheduler.step.write_overdue()
    assert lab.held("a") == {source: GOLD}


def test_a_refusal_that_names_no_host_ends_a_move(lab, gate, scheduler, source):
    lab.add_nodes(2)
    gate.always("POST", "/allocations", answer(403))
    with pytest.raises(Unavailable, match="403"):
        scheduler.move_claim(consumer="a")
    assert claim(scheduler)["host"] == source


def test_a_move_whose_allocation_is_lost_before_the_commit_is_a_conflict(
    lab, gate, scheduler, source
):
    (target,) = lab.add_nodes(1)

    def delete_and_take():
        lab.placement.call("DELETE", f"/allocations/{names.consumer('a')}")
        lab.placement.take(target, GOLD)

    gate.once("POST", "/allocations", delete_and_take, when="after")

    with pytest.raises(Conflict, match="lost its allocation"):
        scheduler.move_claim(consumer="a")
    assert [(f["consumer"], f["host"]) for f in scheduler.audit()] == [("a", target)]


def test_a_move_never_writes_over_anothers_allocation(lab, scheduler):
    host, _ = lab.add_nodes(2)
    theirs = lab.placement.take(host, GOLD)
    scheduler.adopt_claims(claims=[{"consumer": theirs, "host": host, "resources": GOLD}])

    with pytest.raises(Conflict, match="another service"):
        scheduler.move_claim(consumer=theirs)

    assert (claim(scheduler)["moving_to"], lab.held(theirs)) == (None, {host: GOLD})


def test_a_move_stays_among_the_nodes_that_share_its_disk(lab, scheduler, racks):
    scheduler.place(with_disk(["db"], 600, **on(*racks[ONE])))
    with pytest.raises(NoValidHost):
        scheduler.move_claim(consumer="db", host=racks[TWO][0])

    selection = scheduler.move_claim(consumer="db")

    assert selection["host"] in racks[ONE]
    assert selection["shared_providers"] == {"DISK_GB": names.pool(ONE)}
    assert lab.held("db") == {selection["host"]: GOLD, **disk(ONE, 600)}


def test_a_move_cannot_outgrow_its_sharing_provider(lab, scheduler, racks):
    (host,) = scheduler.place(with_disk(["db"], 400, **on(*racks[ONE])))
    with pytest.raises(NoValidHost, match=f"{names.pool(ONE)} has no more DISK_GB"):
        scheduler.move_claim(consumer="db", item={"shared_resources": {"DISK_GB": 601}})
    assert lab.held("db") == {host: GOLD, **disk(ONE, 400)}


def test_a_move_that_gains_disk_goes_where_there_is_still_room(lab, scheduler, racks):
    scheduler.place(servers(["db"]))
    assert scheduler.explain(request={"items": [with_disk(["x"], 500)]})["feasible"]
    theirs = lab.placement.take(names.pool(TWO), {"DISK_GB": 600})
    gaining = {"shared_resources": {"DISK_GB": 500}}
    target = next(host for host in racks[TWO] if host != claim(scheduler)["host"])
    with pytest.raises(NoValidHost):
        scheduler.move_claim(consumer="db", host=target, item=gaining)

    host = scheduler.move_claim(consumer="db", item=gaining)["host"]

    assert lab.held("db") == {host: GOLD, **disk(ONE, 500)}
    assert lab.held(theirs) == disk(TWO, 600)


def test_a_move_that_stays_on_its_pool_allocates_only_the_growth(lab, scheduler):
    lab.set_pools(pool("one", 100))
    scheduler.place(volumes(["v"], 60))
    scheduler.confirm_claims(consumers=["v"])

    assert scheduler.move_claim(consumer="v", item={"resources": {"DISK_GB": 90}})["host"] == ONE
    assert lab.held("v") == disk(ONE, 90)
    scheduler.abort_move(consumer="v")
    assert lab.held("v") == disk(ONE, 60)


@pytest.fixture
def resize(lab, scheduler):
    """Resizes ``v``, which has 100 GB. Another service has 700 of the pool's 1000."""
    lab.set_pools(pool("one"))
    scheduler.place(volumes(["v"], 100))
    lab.placement.take(names.pool(ONE), {"DISK_GB": 700})
    return lambda size: scheduler.resize_claim(consumer="v", resources={"DISK_GB": size})


def test_a_resize_is_allocated_or_changes_nothing(lab, scheduler, resize):
    for size in (300, 200, 200):
        resize(size)
        assert lab.held("v") == disk(ONE, size)
    with pytest.raises(NoValidHost, match="Placement has no more room"):
        resize(301)
    assert (claim(scheduler)["resources"], lab.held("v")) == ({"DISK_GB": 200}, disk(ONE, 200))


def test_a_forbidden_resize_is_not_blamed_on_capacity(gate, resize):
    gate.always("POST", "/allocations", answer(403))
    with pytest.raises(Unavailable, match="403"):
        resize(200)


def test_in_an_outage_a_claim_can_shrink_but_not_grow(lab, gate, scheduler, resize):
    with gate.shut():
        with pytest.raises(Unavailable):
            resize(200)
        resize(50)
    assert (claim(scheduler)["resources"], lab.held("v")) == ({"DISK_GB": 50}, disk(ONE, 100))

    scheduler.step.write_overdue()
    assert lab.held("v") == disk(ONE, 50)


def test_a_claim_moves_off_a_node_that_is_reserved_because_it_is_in_use(lab, scheduler, source):
    scheduler.confirm_claims(consumers=["a"])
    lab.edit_node(source, provision_state="active", instance_uuid="a")
    (target,) = lab.add_nodes(1)

    assert scheduler.move_claim(consumer="a")["host"] == target
    assert lab.held("a") == {source: GOLD, target: GOLD}
    assert lab.placement.read(source, "inventories")["CUSTOM_GOLD"]["reserved"] == 1

    scheduler.abort_move(consumer="a")
    assert lab.held("a") == {source: GOLD}
