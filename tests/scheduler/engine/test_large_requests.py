"""Requests and fleets whose cost once grew faster than their size. Work is counted, not timed."""

from unittest import mock

import pytest

from scheduler.engine.expressions import functions
from scheduler.engine.solver.program import Program
from scheduler.model import limits
from scheduler.state.accounting.usage import UsageTracker
from tests.support.simulated import Simulated, server, volume


def counting(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def with_hypervisors(count):
    cloud = Simulated()
    cloud.hypervisors(**{f"h{number}": {} for number in range(count)})
    return cloud


def mutually_apart(count, one_item):
    names = [f"s{number}" for number in range(count)]
    groups = [" ".join(names)] if one_item else names
    return [server(1, group, hints={"different_host": names}) for group in groups]


@pytest.mark.parametrize("one_item", [True, False])
def test_more_servers_that_avoid_each_other_than_hosts_are_refused_by_counting(one_item):
    with counting(Program, "require") as constraints:
        refusal = with_hypervisors(30).refusal(*mutually_apart(31, one_item))
    assert "different_host keeps 31 apart, with room on 30 hosts" in refusal
    assert not constraints.called


def test_too_many_hinted_pairs_are_refused_with_the_cure(monkeypatch):
    monkeypatch.setattr(limits, "HINTED_PAIRS", 8)
    assert "use an anti-affinity group" in with_hypervisors(3).refusal(*mutually_apart(3, True))


@pytest.mark.parametrize("limit", ["SEARCH_CONSTRAINTS", "SEARCH_COEFFICIENTS"])
def test_a_program_past_its_limit_is_not_solved(monkeypatch, limit):
    ring = [server(1, f"s{n}", hints={"different_host": [f"s{(n + 1) % 5}"]}) for n in range(5)]
    assert "no arrangement" in with_hypervisors(2).refusal(*ring)
    monkeypatch.setattr(limits, limit, 5)
    assert "the search reached its limit" in with_hypervisors(2).refusal(*ring)


def pools(count, **fields):
    return [
        {"pool_name": f"p{n}", "total_capacity_gb": 1000, "free_capacity_gb": 500 + n, **fields}
        for n in range(count)
    ]


def test_a_function_that_many_pools_share_is_evaluated_once():
    cloud = Simulated(volume_filters="DriverFilter")
    shared = pools(50, filter_function="stats.free_capacity_gb - volume.size < 491")
    cloud.manager.report("volume", "a@x", {"pools": shared})
    with counting(functions, "evaluate") as evaluated:
        assert cloud.select(volume(10)) == ["a@x#p0"]
    assert evaluated.call_count == 1


def test_an_adopted_volume_is_held_on_its_array_only_once_it_changes():
    cloud = Simulated()
    cloud.manager.report("volume", "a@x", {"pools": pools(20)})
    cloud.set_aggregate(name="array", hosts=["a@x"], metadata={"shared_capacity": "true"})
    with counting(UsageTracker, "open") as opened:
        cloud.adopt_claims(
            claims=[{"consumer": "v", "host": "a@x#p1", "resources": {"DISK_GB": 10}}]
        )
    assert (opened.call_count, cloud.free("a@x#p0")) == (1, 500)

    cloud.resize_claim(consumer="v", resources={"DISK_GB": 15})
    assert cloud.free("a@x#p0") == 495
    cloud.release_claims(consumers=["v"])
    assert cloud.free("a@x#p0") == 500
