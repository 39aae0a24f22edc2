"""Verdicts on Nova's requests."""

import datetime

import pytest

from scheduler.nova.shadow.activity import NovaActivity
from scheduler.nova.shadow.missed import MissedRequests
from tests.support.nova_builders import versioned

GROUP = "9709b000-0000-4000-8000-000000000001"


def test_neither_its_own_allocation_nor_a_later_one_counts_against_a_request(cloud):
    first, second = cloud.hear_boot(), cloud.hear_boot()
    assert cloud.outcomes() == []
    cloud.place(first, "b")
    cloud.place(second, "a")
    cloud.poll()

    assert cloud.outcomes() == ["other_host", "same_host"]
    cloud.poll()
    claims = {
        claim["consumer"]: (claim["host"], claim["state"]) for claim in cloud.billet.get_claims()
    }
    assert claims == {first: ("b", "confirmed"), second: ("a", "confirmed")}


def test_nor_does_an_allocation_that_was_read_before_its_request_was_heard(cloud):
    server = cloud.add_server("a", vcpus=8)
    cloud.poll()
    cloud.sync.adopt([server])
    cloud.hear(server)
    assert cloud.outcomes() == ["same_host"]


def test_room_that_was_freed_and_a_host_that_came_just_before_the_request(cloud):
    gone, _ = cloud.add_server("a", vcpus=8), cloud.add_server("b", vcpus=8)
    cloud.poll()
    cloud.delete(gone)
    cloud.add_host("c")
    cloud.place(cloud.hear_boot(), "a")
    cloud.place(cloud.hear_boot(), "c")
    assert cloud.outcomes() == ["same_host", "same_host"]


def test_room_that_was_freed_and_a_host_that_went_just_after_the_request(cloud):
    gone = cloud.add_server("a", vcpus=8)
    cloud.poll()
    cloud.place(cloud.hear_boot(), "b")
    cloud.refuse(cloud.hear_boot())
    cloud.delete(gone)
    cloud.disabled.add("b")
    assert cloud.outcomes() == ["same_host", "both_refused"]


def test_a_refusal_waits_for_the_request_that_may_have_taken_its_room(cloud):
    cloud.add_server("a", vcpus=8)
    cloud.poll()
    loser, winner = cloud.hear_boot(), cloud.hear_boot()
    cloud.refuse(loser)
    assert cloud.outcomes() == []
    cloud.place(winner, "b")
    assert cloud.outcomes() == ["same_host", "both_refused"]


def test_a_refusal_that_billet_would_have_placed_leaves_no_claim(cloud):
    cloud.refuse(cloud.hear_boot())
    assert cloud.outcomes() == ["would_place"]
    assert cloud.billet.get_claims() == []


def test_a_race_that_broke_a_group(cloud):
    members = [cloud.add_server(vcpus=1) for _ in range(2)]
    group = versioned(uuid=GROUP, policy="anti-affinity", members=members)
    for server in members:
        cloud.hear(server, instance_group=group)
        cloud.place(server, "a")
    assert cloud.outcomes() == ["same_host", "broke_group"]
    assert cloud.records[1]["billet_hosts"] == ["b"]


def test_a_stricter_rule_is_a_risk_unless_the_shadow_was_paused(cloud):
    cloud.billet.set_host(name="a", enabled=False, reason="fan")
    for cloud.stalled in (False, True):
        cloud.place(cloud.hear_boot(vcpus=1), "a")
        outcomes = cloud.outcomes()
    assert outcomes == ["ruled_out", "unjudged"]
    assert all("a, is disabled (fan)" in record["reason"] for record in cloud.records)


def test_a_move_that_has_already_ended_is_judged_from_its_source(cloud):
    server = cloud.add_server("a", vcpus=8)
    cloud.poll()
    migration = cloud.begin_migration(server)
    cloud.hear_move(server)
    cloud.place(server, "b")
    cloud.placement.send("DELETE", f"/allocations/{migration['uuid']}")
    migration |= {"dest_node": "b", "status": "completed"}
    cloud.poll()

    assert cloud.outcomes() == ["same_host"]
    cloud.poll()
    claim = cloud.billet.claim(server)
    assert (claim["host"], claim["moving_to"]) == ("b", None)


@pytest.mark.parametrize(
    ("error", "calls", "outcome"),
    [
        ("No valid host was found.", ["a"], "would_place"),
        ("No valid host was found.", ["a", "ab"], "both_refused"),
        ("b is not on shared storage", ["a"], "unjudged"),
    ],
)
def test_a_live_migration_that_got_no_host_is_judged_by_its_last_call(cloud, error, calls, outcome):
    server = cloud.add_server("a")
    cloud.poll()
    migration = cloud.begin_migration(server)
    for ignored in calls:
        cloud.hear_move(server, ignored)
    migration["status"], cloud.errors[server] = "error", [error]
    assert cloud.outcomes() == [outcome]


@pytest.mark.parametrize(("vcpus", "outcome"), [(4, "would_place"), (5, "both_refused")])
def test_a_move_in_place_needs_room_for_two_allocations(cloud, vcpus, outcome):
    server, _ = cloud.add_server("a", vcpus), cloud.add_server("b", vcpus=8)
    cloud.poll()
    migration = cloud.begin_migration(server)
    cloud.hear_move(server, ignore_hosts=())
    # After the refusal, the conductor hands the allocation back.
    cloud.placement.send("DELETE", f"/allocations/{migration['uuid']}")
    cloud.allocate(server, "a")
    cloud.hear_move(server, request_id="req-later")
    cloud.poll()
    migration["status"], cloud.errors[server] = "error", ["No valid host was found."]
    assert cloud.outcomes() == [outcome]


def test_a_server_whose_outcome_is_lost(cloud):
    cloud.delete(cloud.hear_boot())
    cloud.refuse(cloud.hear_boot(), "Build of instance aborted")
    assert cloud.outcomes() == ["unjudged", "unjudged"]


def test_only_what_was_scheduled_unheard_since_the_shadow_began_is_missed(cloud):
    older = cloud.add_server("a")
    missed = MissedRequests(NovaActivity(cloud), datetime.datetime.now(datetime.timezone.utc))
    unheard, waiting = cloud.add_server("a"), cloud.add_server("a")
    cloud.add_server()  # It has not reached the scheduler yet.
    cloud.place(cloud.hear_boot(), "b")
    cloud.outcomes()
    missed.note(cloud.records)
    cloud.begin_migration(older)["dest_node"] = "b"

    found = missed.still_missing(missed.candidates(), waiting={waiting})
    assert [(each["operation"], each["consumers"]) for each in found] == [
        ("boot", [unheard]),
        ("live migrate", [older]),
    ]
    missed.note(found)
    assert missed.still_missing(missed.candidates(), waiting={waiting}) == []
