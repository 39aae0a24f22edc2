"""Batches that fit on sharing providers only if they are divided with care."""

import pytest

from scheduler.model.errors import NoValidHost
from scheduler.rest import names
from tests.support.fleet import volumes
from tests.support.placement_lab import on, with_disk

ONE, TWO = "san@a#one", "san@a#two"


def taken(lab, consumers):
    """The GB that these consumers have been allocated on each of the two pools."""
    held = [lab.held(consumer) for consumer in consumers]
    return [
        sum(each.get(names.pool(pool), {}).get("DISK_GB", 0) for each in held)
        for pool in (ONE, TWO)
    ]


def test_servers_of_mixed_sizes_go_to_the_racks_whose_pools_hold_them(lab, scheduler, racks):
    items = [with_disk(["a", "b"], 500), with_disk(["c", "d"], 300)]
    assert scheduler.explain(request={"items": items})["feasible"]
    scheduler.place(*items)
    assert taken(lab, "abcd") == [600, 1000]


def test_servers_that_reach_both_pools_are_divided_between_them(lab, scheduler, racks):
    scheduler.set_aggregate(name="all", hosts=[ONE, TWO, *racks[ONE], *racks[TWO]])
    scheduler.step.compare()
    scheduler.place(with_disk(["a", "b"], 300), with_disk(["c", "d"], 500))
    assert taken(lab, "abcd") == [600, 1000]


def test_volumes_are_split_among_pools_that_servers_have_nearly_filled(lab, scheduler, racks):
    scheduler.place(with_disk(["x"], 400, **on(*racks[ONE])), with_disk(["y"], 800))
    with pytest.raises(NoValidHost, match="there is room for 4"):
        scheduler.place(volumes(list("abcde"), 100))
    scheduler.place(volumes(list("abcd"), 100))
    assert taken(lab, "abcd") == [200, 200]


def test_a_batchs_volumes_and_servers_are_counted_against_the_same_pools(lab, scheduler, racks):
    scheduler.place(volumes(["v"], 600), with_disk(["a", "b"], 500))
    assert taken(lab, "vab") == [600, 1000]


def test_a_batch_that_no_division_holds_is_refused_whole(lab, scheduler, racks):
    with pytest.raises(NoValidHost, match="no_capacity"):
        scheduler.place(with_disk(["a", "b"], 550), with_disk(["c"], 500))
    assert (scheduler.get_claims(), taken(lab, "abc")) == ([], [0, 0])
