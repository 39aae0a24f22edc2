"""Placement's lists of the providers with room, and how long they are kept."""

import pytest

from scheduler.model.errors import NoValidHost, Unavailable
from scheduler.placement import candidate_cache
from tests.support.fake_placement import answer
from tests.support.fleet import servers, volumes
from tests.support.placement_lab import GOLD
from tests.support.trackers import pool


def questions(gate):
    """The queries for providers with room since the last call of this function."""
    asked = [path.partition("?")[2] for _, path in gate.requests if "resources=" in path]
    gate.requests.clear()
    return asked


def passing(scheduler, item):
    return scheduler.explain(request={"items": [item]})["items"][0]["passed"]


def test_one_query_with_class_and_traits_serves_many_requests(lab, gate, scheduler):
    faulty, *sound = lab.add_nodes(3, traits=["CUSTOM_RAID"])
    lab.placement.write(faulty, "traits", ["CUSTOM_RAID", "CUSTOM_FAULTY"])
    traits = ["CUSTOM_RAID", "!CUSTOM_FAULTY"]

    assert {scheduler.place(servers([name], traits=traits))[0] for name in "ab"} == set(sound)

    assert questions(gate) == ["resources=CUSTOM_GOLD%3A1&required=%21CUSTOM_FAULTY%2CCUSTOM_RAID"]


def test_names_that_placement_does_not_know_are_no_error(lab, scheduler):
    (host,) = lab.add_nodes(1, traits=["ssd"])
    with pytest.raises(NoValidHost, match="no_match"):
        scheduler.place(servers(["a"], resources={"CUSTOM_UNKNOWN": 1}))
    assert scheduler.place(servers(["a"], traits=["ssd", "!CUSTOM_UNKNOWN"])) == [host]


def test_a_forbidden_query_is_not_taken_for_an_empty_answer(lab, gate, scheduler):
    lab.add_nodes(1)
    gate.always("GET", "resources=", answer(403))
    with pytest.raises(Unavailable, match="403"):
        scheduler.place(servers(["a"]))


def test_a_refresh_finds_what_another_service_took(lab, scheduler):
    taken, _ = lab.add_nodes(2)
    assert passing(scheduler, servers(["a"])) == 2
    lab.placement.take(taken, GOLD)
    assert passing(scheduler, servers(["a"])) == 2

    scheduler.step.refresh_candidates()

    assert passing(scheduler, servers(["a"])) == 1


def test_a_released_node_is_a_candidate_with_no_new_query(lab, gate, scheduler):
    (host,) = lab.add_nodes(1)
    scheduler.place(servers(["a"]))
    scheduler.step.refresh_candidates()
    scheduler.release_claims(consumers=["a"])
    questions(gate)

    assert scheduler.place(servers(["b"])) == [host]
    assert questions(gate) == []


def test_only_the_most_recently_used_queries_are_refreshed(lab, gate, monkeypatch):
    monkeypatch.setattr(candidate_cache, "MOST_QUERIES", 2)
    lab.set_pools(pool("one"))
    scheduler = lab.scheduler(started=False)
    for size in (1, 2, 1, 3):
        passing(scheduler, volumes(["v"], size))
    questions(gate)

    scheduler.step.refresh_candidates()

    asked = sorted(query.partition("&")[0] for query in questions(gate))
    assert asked == ["resources=DISK_GB%3A1", "resources=DISK_GB%3A3"]


def test_a_query_that_is_no_longer_used_is_not_refreshed(lab, gate, monkeypatch):
    monkeypatch.setattr(candidate_cache, "UNUSED_SECONDS", 0)
    lab.add_nodes(1)
    scheduler = lab.scheduler(started=False)
    assert passing(scheduler, servers(["a"])) == 1
    assert len(questions(gate)) == 1

    scheduler.step.refresh_candidates()

    assert questions(gate) == []
