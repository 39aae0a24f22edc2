"""Which calls Placement has a say in, and the background loops."""

import pytest

from scheduler.model.errors import InvalidRequest, NotFound, NoValidHost, Unavailable
from scheduler.placement import step
from tests.support.fleet import servers, volumes
from tests.support.placement_lab import GOLD, with_disk
from tests.support.processes import wait_until
from tests.support.trackers import pool


def test_novas_claims_are_left_to_novas_front_end(lab, gate, scheduler):
    lab.add_nodes(2)
    scheduler.place(servers(["a"]), owner="nova")
    scheduler.move_claim(consumer="a")
    scheduler.release_claims(consumers=["a"])
    assert gate.requests == []


def test_volumes_need_no_placement_while_no_pool_is_published(lab, gate, scheduler):
    scheduler.manager.report("volume", "other@a", {"pools": [pool()]})
    with gate.shut():
        assert scheduler.place(volumes(["v"], 10)) == ["other@a#p"]
        scheduler.resize_claim(consumer="v", resources={"DISK_GB": 20})
    assert gate.writes == []


def test_a_count_leaves_out_what_another_service_holds(lab, scheduler):
    taken, *_ = lab.add_nodes(3)
    theirs, request = lab.placement.take(taken, GOLD), {"items": [servers(["a"])]}
    assert scheduler.get_capacity(request=request)["count"] == 2
    lab.placement.call("DELETE", f"/allocations/{theirs}")
    assert scheduler.get_capacity(request=request)["count"] == 3


def test_a_question_that_ignores_capacity_ignores_placement(lab, gate, scheduler):
    lab.placement.take(lab.add_nodes(1)[0], GOLD)
    request = {"items": [servers(["a"])], "ignore_capacity": True}
    assert scheduler.explain(request=request)["feasible"]
    assert gate.requests == []


def test_shared_resources_that_would_not_be_allocated_are_refused(lab, scheduler):
    lab.set_pools(pool())
    shared = {"shared_resources": {"DISK_GB": 1}}
    with pytest.raises(NoValidHost, match="unsupported: only bare metal"):
        scheduler.place(volumes(["v"], 1, **shared))
    with pytest.raises(NoValidHost, match="unsupported: Nova's claims"):
        scheduler.place(with_disk(["a"], 1), owner="nova")
    with pytest.raises(NoValidHost, match="unsupported: get_capacity"):
        scheduler.get_capacity(request={"items": [with_disk(["a"], 1)]})
    scheduler.place(volumes(["v"], 1))
    with pytest.raises(NoValidHost, match="unsupported: only bare metal"):
        scheduler.move_claim(consumer="v", item=shared)


def test_bad_arguments_get_the_managers_errors(scheduler):
    with pytest.raises(InvalidRequest, match="request"):
        scheduler.select_destinations()
    with pytest.raises(NotFound):
        scheduler.move_claim(consumer="nobody")


def test_the_background_loops_repair_with_no_call(lab, monkeypatch):
    monkeypatch.setattr(step, "TICK_SECONDS", 0.1)
    (host,) = lab.add_nodes(1)
    scheduler = lab.scheduler(sync_interval=0.1)
    scheduler.manager.call("select_destinations", {"request": {"items": [servers(["a"])]}})
    wait_until(lambda: lab.held("a") == {host: GOLD}, "the missing allocation to be written")


def test_an_outage_is_a_fault_until_placement_answers(lab, gate, scheduler):
    lab.add_nodes(1)
    with gate.shut():
        for work in (scheduler.step.compare, scheduler.step.write_overdue):
            with pytest.raises(Unavailable):
                work()
        [fault] = scheduler.get_status()["faults"]
    assert (fault["check"], fault["warning"]) == ("placement", False)
    scheduler.step.write_overdue()
    assert scheduler.get_status()["faults"] == []
