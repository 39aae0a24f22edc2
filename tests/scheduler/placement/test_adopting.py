"""Claims for consumers that are already on their hosts."""

import pytest

from scheduler.model.errors import Conflict, InvalidRequest, NoValidHost, Unavailable
from scheduler.placement import dirty_consumers
from scheduler.rest import names
from tests.support.fake_placement import answer
from tests.support.placement_lab import GOLD, disk
from tests.support.request_hooks import lose

ONE, TWO = "san@a#one", "san@a#two"


def existing(consumer, host, size=None, **fields):
    entry = {"consumer": consumer, "host": host, "resources": GOLD, **fields}
    return {**entry, "shared_resources": {"DISK_GB": size}} if size else entry


def test_a_running_node_is_allocated_out_of_its_reservation(lab, scheduler):
    (host,) = lab.add_nodes(1, provision_state="active", instance_uuid="a")

    scheduler.adopt_claims(claims=[existing("a", host)])

    assert lab.held("a") == {host: GOLD}
    assert lab.placement.read(host, "inventories")["CUSTOM_GOLD"]["reserved"] == 1
    assert scheduler.audit() == []


def test_anothers_allocation_survives_adoption_and_release(lab, gate, scheduler):
    (host,) = lab.add_nodes(1)
    theirs = lab.placement.take(host, GOLD)

    scheduler.adopt_claims(claims=[existing(theirs, host)])
    assert scheduler.audit() == []
    scheduler.release_claims(consumers=[theirs])

    assert (gate.writes, lab.held(theirs)) == ([], {host: GOLD})


def test_an_adoption_in_an_outage_is_recorded_and_allocated_later(lab, gate, scheduler):
    (host,) = lab.add_nodes(1)
    with gate.shut(), pytest.raises(Unavailable):
        scheduler.adopt_claims(claims=[existing("a", host)])
    assert (len(scheduler.get_claims()), lab.held("a")) == (1, {})

    scheduler.step.write_overdue()
    assert lab.held("a") == {host: GOLD}


def test_an_amended_claim_takes_its_allocation_along(lab, scheduler):
    first, second = lab.add_nodes(2)
    scheduler.adopt_claims(claims=[existing("a", first)])
    scheduler.amend_claims(claims=[{"consumer": "a", "host": second}])
    assert lab.held("a") == {second: GOLD}


def test_shared_resources_are_allocated_for_all_or_nothing_is_recorded(lab, scheduler, racks):
    first, second, _ = racks[ONE]
    with pytest.raises(NoValidHost, match="'b' has no sharing provider with room for DISK_GB:400"):
        scheduler.adopt_claims(claims=[existing("a", first, 400), existing("b", second, 400)])
    assert (scheduler.get_claims(), lab.held("a"), lab.held("b")) == ([], {}, {})

    for size in (400, 400, 600):
        scheduler.adopt_claims(claims=[existing("a", first, size, owner="me")])
        assert lab.held("a") == {first: GOLD, **disk(ONE, size)}

    with pytest.raises(NoValidHost, match="no sharing provider with room for DISK_GB:601"):
        scheduler.adopt_claims(claims=[existing("a", first, 601, owner="me")])
    assert scheduler.get_claims()[0]["shared_resources"] == {"DISK_GB": 600}
    assert lab.held("a") == {first: GOLD, **disk(ONE, 600)}


@pytest.mark.parametrize(("fault", "message"), [(lose, "timed out"), (answer(403), "403")])
def test_nothing_is_recorded_if_shared_resources_cannot_be_written(
    gate, scheduler, racks, fault, message
):
    gate.always("POST", "/allocations", fault)
    with pytest.raises(Unavailable, match=message):
        scheduler.adopt_claims(claims=[existing("a", racks[ONE][0], 1)])
    assert scheduler.get_claims() == []


def test_an_adoption_that_takes_too_long_records_nothing(scheduler, racks, monkeypatch):
    monkeypatch.setattr(dirty_consumers, "SECONDS", -1)
    with pytest.raises(Unavailable, match="adopt fewer at a time"):
        scheduler.adopt_claims(claims=[existing("a", racks[ONE][0], 1)])
    assert scheduler.get_claims() == []


def test_anothers_allocation_must_already_have_the_shared_resources(lab, scheduler, racks):
    host, other = racks[ONE][0], lab.scheduler("other", started=False)
    scheduler.adopt_claims(claims=[existing("a", host, 100)])
    before = lab.placement.get(f"/allocations/{names.consumer('a')}")

    with pytest.raises(Conflict, match="lacks its shared_resources"):
        other.adopt_claims(claims=[existing("a", host, 101)])
    other.adopt_claims(claims=[existing("a", host, 100)])

    after = lab.placement.get(f"/allocations/{names.consumer('a')}")
    assert after["consumer_generation"] == before["consumer_generation"]
    assert len(other.get_claims()) == 1


@pytest.mark.parametrize("claims", ["text", ["text"]])
def test_malformed_claims_get_the_managers_error(scheduler, claims):
    with pytest.raises(InvalidRequest, match="claims"):
        scheduler.adopt_claims(claims=claims)
