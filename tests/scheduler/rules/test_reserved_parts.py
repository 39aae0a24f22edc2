"""Slots that hold NUMA cells, devices and providers."""

import pytest

from scheduler.model.errors import NoValidHost
from scheduler.simulate import play
from tests.support.parts import (
    Cloud,
    cell,
    cells_of,
    devices,
    host,
    needing,
    pinned,
    pool,
    provider,
)
from tests.support.reserving import Reserving, ours, theirs


class ReservingCloud(Cloud, Reserving):
    pass


def with_devices(count, consumers="s"):
    return needing({"VCPU": 1}, consumers, pci=[devices(count)])


@pytest.fixture
def cells():
    """Two cells of 8 CPUs, with 6 of one reserved."""
    cloud = ReservingCloud(host("h1", cell(0), cell(1)))
    cloud.reserve(pinned(6, "slot"))
    return cloud


def test_nobody_else_has_a_slot_s_cell(cells):
    cells.select(theirs(pinned(6, "o")))
    assert "such as 'r' on h1, hold room for 2" in cells.refusal(theirs(pinned(3)))
    assert (cells.capacity(theirs(pinned(2))), cells.capacity(ours(pinned(6)))[0]) == ((2, True), 1)
    assert (cells.select(ours(pinned(6, "a"))), cells.users()) == (["h1"], ["a"])
    assert cells.capacity(theirs(pinned(2)))[0] == 2
    cells.release_claims(consumers=["a"])
    cells.refusal(theirs(pinned(3)))
    cells.delete_reservation(name="r")
    assert cells.fits(theirs(pinned(8)))


def test_what_a_smaller_server_leaves_of_the_cell_stays_held(cells):
    cells.select(theirs(pinned(8, "o")), ours(pinned(2, "a")))
    assert cells.capacity(theirs(pinned(1)))[0] == 2
    cells.move_claim(consumer="a", host="h1", item=ours(pinned(6, "a")))
    assert (cells.users(), cells.capacity(theirs(pinned(1)))[0]) == (["a"], 2)


def test_a_slot_follows_its_server_to_another_cell():
    cloud = ReservingCloud(host("h1", cell(0), cell(1)))
    first = cells_of(cloud.taken(pinned(8, "o")))
    cloud.reserve(pinned(6, "slot"))
    cloud.release_claims(consumers=["o"])
    assert cells_of(cloud.taken(ours(pinned(6, "a")))) == first
    cloud.select(theirs(pinned(8, "p")))
    cloud.release_claims(consumers=["a"])
    cloud.refusal(theirs(pinned(3)))
    assert cloud.fits(ours(pinned(6)))


def test_a_slot_is_no_way_to_the_devices_of_another():
    cloud = ReservingCloud(host("h1", pci_pools=[pool(3)]))
    cloud.reserve(with_devices(1, "x y"))
    cloud.reserve(with_devices(1, "z"), name="second", project_id="other")
    cloud.refusal(ours(with_devices(2)))
    cloud.select(ours(with_devices(1, "a b")))
    cloud.refusal(ours(with_devices(1)))
    cloud.select(theirs(with_devices(1)))


def test_a_server_without_devices_leaves_those_of_its_slot_held():
    cloud = ReservingCloud(host("h1", pci_pools=[pool(1)]))
    cloud.reserve(with_devices(1, "slot"))
    cloud.select(ours(needing({"VCPU": 1}, "a")))
    assert cloud.users() == ["a"]
    cloud.refusal(theirs(with_devices(1)))


def test_a_pinned_server_takes_a_slot_that_names_no_cell():
    cloud = ReservingCloud(host("h1", cell(0)))
    cloud.reserve(needing({"PCPU": 8, "MEMORY_MB": 1024}, "slot"))
    assert (cells_of(cloud.taken(ours(pinned(8, "a")))), cloud.users()) == ([0], ["a"])


def test_a_slot_holds_a_child_provider_and_its_server_may_grow_there():
    gpus = [provider("gpu0", VGPU=4), provider("gpu1", VGPU=4)]
    cloud = ReservingCloud(host("h1", providers=gpus))
    cloud.reserve(needing({"VGPU": 3}, "slot"))
    cloud.select(theirs(needing({"VGPU": 3}, "o")), ours(needing({"VGPU": 1}, "a")))
    cloud.refusal(theirs(needing({"VGPU": 2})))
    cloud.resize_claim(consumer="a", resources={"VGPU": 3})


def test_a_slot_holds_room_in_a_sharing_provider():
    hosts = [host(name, member_of=["nfs"]) for name in ("h1", "h2")]
    cloud = ReservingCloud(*hosts, sharing=[provider("nfs", member_of=["nfs"], DISK_GB=100)])
    cloud.reserve(needing({"VCPU": 1, "DISK_GB": 70}, "slot"))
    cloud.refusal(theirs(needing({"VCPU": 1, "DISK_GB": 31})))
    cloud.select(theirs(needing({"VCPU": 1, "DISK_GB": 30}, "o")))
    cloud.select(ours(needing({"VCPU": 1, "DISK_GB": 70})))


def test_a_slot_that_moves_takes_parts_of_its_new_host(cells):
    cells.report(host("h1", cell(0), cell(1), down=True), host("h2", cell(7), cell(8, cpus=2)))
    assert cells.hosts() == ["h2"]
    cells.refusal(theirs(pinned(3)))


def test_a_replacement_may_have_the_old_parts(cells):
    cells.select(theirs(pinned(6, "o")))
    cells.reserve(pinned(8, "slot"))
    with pytest.raises(NoValidHost):
        cells.reserve(pinned(3, "slot"), name="second")


def test_a_slot_gives_way_to_a_server_that_the_host_put_in_its_cell(cells):
    def report(*free):
        numa = [cell(number, free_threads=[1] * count) for number, count in enumerate(free)]
        cells.report(host("h1", *numa))

    for free in (4, 8), (8, 4):
        report(*free)
        assert (cells.fits(theirs(pinned(5))), cells.fits(ours(pinned(6)))) == (False, True)
        assert cells.audit() == []
    report(5, 5)
    (finding,) = cells.audit()
    assert "slot of reservation r is on h1, which lacks 6 dedicated CPUs" in finding["message"]


def test_a_snapshot_keeps_a_slot_s_parts(cells):
    cells.select(theirs(pinned(6, "o")))
    scenario = cells.get_snapshot()
    scenario["steps"].append({"explain": {"request": {"items": [theirs(pinned(3))]}}})
    assert play(scenario)[-1]["result"]["feasible"] is False


def test_a_slot_that_is_given_its_host_takes_its_parts_once_they_are_free():
    cloud = ReservingCloud(host("h1", cell(0), cell(1)))
    cloud.select(theirs(pinned(5, "o p")))
    cloud.reserve(pinned(6, "slot"), slots=[{"name": "slot", "host": "h1"}])
    cloud.release_claims(consumers=["o"])
    assert (cloud.fits(theirs(pinned(4))), cloud.fits(ours(pinned(6)))) == (False, True)
