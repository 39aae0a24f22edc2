"""``move_claims`` with Placement: every move is allocated, or none is."""

import pytest

from scheduler.model.errors import NoValidHost, Unavailable
from tests.support.fleet import servers
from tests.support.placement_lab import GOLD


@pytest.fixture
def moves(lab, scheduler):
    """Moves of the held claims a and b to two free nodes."""
    lab.add_nodes(2)
    sources = scheduler.place(servers(["a", "b"]))
    ends = zip("ab", sources, lab.add_nodes(2), strict=True)
    return [{"consumer": name, "from_host": old, "host": new} for name, old, new in ends]


def assert_all_are_on(end, lab, scheduler, moves):
    assert [lab.held(move["consumer"]) for move in moves] == [{m[end]: GOLD} for m in moves]
    assert [claim["host"] for claim in scheduler.get_claims()] == [move[end] for move in moves]


def test_held_claims_take_their_allocations_along(lab, scheduler, moves):
    answer = scheduler.move_claims(moves=moves)
    assert scheduler.move_claims(moves=moves) == answer
    assert_all_are_on("host", lab, scheduler, moves)


def test_confirmed_claims_hold_both_ends(lab, scheduler, moves):
    scheduler.confirm_claims(consumers=["a", "b"])
    scheduler.move_claims(moves=moves)
    for move in moves:
        assert lab.held(move["consumer"]) == {move["from_host"]: GOLD, move["host"]: GOLD}
    scheduler.confirm_claims(consumers=["a", "b"])
    assert_all_are_on("host", lab, scheduler, moves)


def test_a_host_that_another_service_has_stops_every_move(lab, scheduler, moves):
    lab.placement.take(moves[1]["host"], GOLD)
    with pytest.raises(NoValidHost, match="no_capacity"):
        scheduler.move_claims(moves=moves)
    assert_all_are_on("from_host", lab, scheduler, moves)


def test_a_refused_allocation_takes_back_those_before_it(lab, scheduler, moves):
    real, taken = lab.placement.send, []

    def send(method, path, body=None):
        if method == "POST" and not taken:
            taken.append(moves[1]["host"])
            lab.placement.take(taken[0], GOLD)
        return real(method, path, body)

    lab.placement.send = send
    with pytest.raises(NoValidHost, match=r"Placement has no room for .b."):
        scheduler.move_claims(moves=moves)
    assert_all_are_on("from_host", lab, scheduler, moves)


def test_an_outage_stops_every_move(lab, gate, scheduler, moves):
    with gate.shut(), pytest.raises(Unavailable):
        scheduler.move_claims(moves=moves)
    assert_all_are_on("from_host", lab, scheduler, moves)


def test_a_plan_avoids_a_host_that_another_service_has(lab, scheduler, moves):
    goal = {"drain": [moves[0]["from_host"]]}
    ((first,),) = scheduler.manager.call("plan_moves", {"goal": goal})["waves"]
    lab.placement.take(first["host"], GOLD)
    scheduler.step.refresh_candidates()
    ((move,),) = scheduler.plan_moves(goal=goal)["waves"]
    assert {first["host"], move["host"]} == {each["host"] for each in moves}
    scheduler.move_claims(moves=[move])
    assert lab.held("a") == {move["host"]: GOLD}
