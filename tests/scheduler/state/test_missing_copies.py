"""A claim keeps its room when the copy that a report showed is deleted."""

import pytest

from scheduler.ledger.opening import open_url
from scheduler.model.errors import NoValidHost
from tests.support.ledgers import pass_time
from tests.support.simulated import Simulated, server, volume

CLUSTER = {"cluster_name": "c@x"}


def empty(cloud, backend, **rest):
    cloud.pool(backend, 100, consumers=[], **rest)


def with_copy(cloud, backend, **rest):
    cloud.pool(backend, 60, consumers=["v"], **rest)


def adopt(cloud, host="a@x#p"):
    cloud.adopt_claims(claims=[{"consumer": "v", "host": host, "resources": {"DISK_GB": 40}}])


def share(cloud, *hosts):
    cloud.set_aggregate(name="array", hosts=list(hosts), metadata={"shared_capacity": "true"})


@pytest.fixture
def moving(cloud):
    """40 GB are moving from a to b, and both pools have listed their copies."""
    with_copy(cloud, "a@x")
    empty(cloud, "b@x")
    adopt(cloud)
    cloud.move_claim(consumer="v")
    with_copy(cloud, "b@x")
    return cloud


def test_a_destination_keeps_its_room_however_often_the_copy_is_remade(moving):
    for report in (empty, empty, empty, with_copy, empty, with_copy):
        moving.wait(10)
        report(moving, "b@x")
        assert moving.free("b@x#p") == 60


@pytest.mark.parametrize("fields", [{}, {"consumers": [], "report": {"sent_after": 0}}])
def test_a_report_that_has_no_list_or_waited_in_a_queue_frees_no_destination(moving, fields):
    moving.wait(10)
    moving.pool("b@x", 100, **fields)
    assert moving.free("b@x#p") == 60


@pytest.mark.parametrize("ending", ["abort", "lapse"])
def test_a_source_keeps_its_room_during_a_move_and_after_it_fails(moving, ending):
    moving.renew_claims(consumers=["v"], ttl=25)
    for seconds in range(0, 60, 10):
        empty(moving, "a@x")
        assert moving.free() == 60
        if (ending, seconds) == ("abort", 20):
            moving.abort_move(consumer="v")
        moving.wait(10)
    assert moving.claim("v")["moving_to"] is None


def test_a_restarted_scheduler_keeps_the_room_at_both_ends(moving):
    restarted = Simulated(moving.ledger)
    for _ in range(3):
        empty(restarted, "a@x")
        empty(restarted, "b@x")
        assert (restarted.free("a@x#p"), restarted.free("b@x#p")) == (60, 60)
        restarted.wait(10)


def test_a_move_confirmed_by_hand_remembers_that_its_destination_listed_it(moving):
    moving.amend_claims(claims=[{"consumer": "v", "host": "b@x#p"}])
    for _ in range(3):
        moving.wait(10)
        empty(moving, "b@x")
    assert moving.free("b@x#p") == 60


def test_the_room_comes_back_when_the_claim_departs(cloud):
    with_copy(cloud, "a@x")
    adopt(cloud)
    for wait, free in ((0, 60), (899, 60), (1, 100)):
        cloud.wait(wait)
        empty(cloud, "a@x")
        assert cloud.free() == free


def test_a_consumer_that_its_pool_never_lists_is_not_subtracted_for_ever(cloud):
    empty(cloud, "a@x")
    cloud.select(volume(40))
    cloud.confirm_claims(consumers=["v"])
    for _ in range(2):
        cloud.wait(10)
        cloud.pool("a@x", 60, consumers=["another-name"])
    assert cloud.free() == 60


def test_a_hypervisor_that_reports_used_keeps_the_room_of_a_server_being_rebuilt(cloud):
    cloud.hypervisors(h={})
    cloud.select(server(3))
    for used, listed in ((3, ["s"]), (0, []), (0, []), (3, ["s"])):
        cloud.wait(10)
        cloud.hypervisors(
            h={"inventories": {"VCPU": {"total": 4, "used": used}}, "consumers": listed}
        )
        assert cloud.free("h") == 1


def test_falling_back_to_figures_that_lack_the_copy_subtracts_it(cloud):
    with_copy(cloud, "a@x", report=CLUSTER)
    adopt(cloud, "c@x#p")
    empty(cloud, "b@x", report=CLUSTER)
    cloud.manager.report("volume", "a@x", {"pools": []}, **CLUSTER)
    assert cloud.free("c@x#p") == 60


def test_growth_is_not_settled_while_the_copy_is_missing(cloud):
    with_copy(cloud, "a@x")
    adopt(cloud)
    cloud.resize_claim(consumer="v", resources={"DISK_GB": 70})
    for _ in range(3):
        cloud.wait(10)
        empty(cloud, "a@x")
    assert cloud.free() == 30


def test_a_move_in_place_that_shrinks_can_be_aborted(cloud):
    with_copy(cloud, "a@x")
    adopt(cloud)
    cloud.move_claim(consumer="v", host="a@x#p", item={"resources": {"DISK_GB": 10}})
    cloud.pool("a@x", 90, consumers=["v"])
    assert cloud.free() == 60
    cloud.abort_move(consumer="v")
    assert cloud.free() == 60
    for _ in range(2):
        cloud.wait(10)
        with_copy(cloud, "a@x")
    assert cloud.free() == 60


def test_pools_on_one_array_keep_the_room_until_each_shows_the_new_copy(tmp_path):
    url = f"sqlite:///{tmp_path}/ledger"
    cloud, other = Simulated(open_url(url)), Simulated(open_url(url))
    with_copy(cloud, "a@x")
    cloud.pool("b@x", 60)
    share(cloud, "a", "b")
    adopt(cloud)
    pass_time(url, 100)
    for report in (empty, empty, with_copy):
        cloud.wait(10)
        cloud.pool("b@x", 100)
        report(cloud, "a@x")
        assert cloud.free("b@x#p") == 60
    for name in ("g", "h"):
        other.set_group(name=name, policy="affinity")
    other.ledger.trim(entries=1)
    assert cloud.free("b@x#p") == 60  # after a reload
    for _ in range(2):
        cloud.wait(10)
        cloud.pool("b@x", 60)
    assert cloud.free("b@x#p") == 60
    cloud.ledger.close()
    other.ledger.close()


def test_replacing_a_move_in_place_does_not_free_the_source_on_its_array(cloud):
    cloud.pool("a@x")
    cloud.pool("b@x")
    share(cloud, "a", "b")
    cloud.select(volume(60, hints={"force_hosts": ["a"]}))
    cloud.confirm_claims(consumers=["v"])
    cloud.move_claim(consumer="v", host="a@x#p", item={"resources": {"DISK_GB": 61}})
    with pytest.raises(NoValidHost):
        cloud.move_claim(consumer="v", host="b@x#p")


def test_a_held_claim_that_grew_moves_within_its_array(cloud):
    cloud.pool("a@x")
    cloud.pool("b@x")
    share(cloud, "a", "b")
    cloud.select(volume(10, hints={"force_hosts": ["a"]}))
    cloud.resize_claim(consumer="v", resources={"DISK_GB": 100})
    assert cloud.move_claim(consumer="v")["host"] == "b@x#p"


def test_a_snapshot_keeps_the_room_of_missing_copies(moving):
    empty(moving, "a@x")
    empty(moving, "b@x")
    replayed = Simulated()
    for step in moving.get_snapshot()["steps"]:
        replayed.manager.call(*next(iter(step.items())))
    assert (replayed.free("a@x#p"), replayed.free("b@x#p")) == (60, 60)


@pytest.mark.parametrize(("age", "sibling_free"), [(0, 100), (61, 60)])
def test_an_adopted_volume_counts_on_its_array_only_if_it_is_new(cloud, age, sibling_free):
    share(cloud, "a", "b")
    empty(cloud, "a@x")
    with_copy(cloud, "a@x")
    cloud.wait(age)
    cloud.pool("b@x", sibling_free)
    adopt(cloud)
    assert cloud.free("b@x#p") == 60
