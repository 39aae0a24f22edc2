"""Parts stay held until the host's own figures show them, through moves, plans and restarts."""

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


def showing(*free, size=8, **fields):
    """Host ``a``, whose figures say that its cells have so many CPUs free."""
    cells = (cell(number, size, free_threads=[1] * count) for number, count in enumerate(free))
    return host("a", *cells, **fields)


def free_cpus(cloud, name="a"):
    cells = cloud.get_hosts(name=name)[0]["parts"]["numa_cells"]
    return [each["free"]["dedicated_cpus"] for each in cells]


def report_again(cloud, *hosts):
    cloud.wait(10)
    cloud.report(*hosts)


def test_a_hold_ends_when_the_figures_say_that_they_include_it():
    cloud = Cloud(showing(8, 8, parts_include=[]))
    cloud.select(pinned(3))
    cloud.confirm_claims(consumers=["s"])
    for _ in range(3):
        report_again(cloud, showing(8, 8, parts_include=[]))
    assert free_cpus(cloud) == [5, 8]
    report_again(cloud, showing(8, 5, parts_include=["s"]))
    assert free_cpus(cloud) == [8, 5]


def test_a_hold_follows_a_host_that_built_another_server_in_its_place():
    cloud = Cloud(showing(8, 8, parts_include=[]))
    assert [cells_of(cloud.taken(pinned(6, name))) for name in "st"] == [[0], [1]]
    cloud.report(showing(8, 2, parts_include=["s"]))
    assert free_cpus(cloud) == [2, 2]


def test_a_hold_keeps_its_place_if_the_figures_may_only_count_another_twice():
    cloud = Cloud(showing(8, 5))
    assert [cells_of(cloud.taken(pinned(n, name))) for name, n in (("s", 2), ("t", 5))] == [[0]] * 2
    cloud.report(showing(6, 5))  # The host has built s, and will build t beside it.
    assert not cloud.fits(pinned(2, "u"))


def test_a_server_that_comes_back_is_not_taken_for_the_one_that_the_figures_still_show():
    stale = showing(4, 8, parts_include=["s"])
    cloud = Cloud(stale)
    assert cells_of(cloud.taken(pinned(8))) == [1]
    cloud.report(stale)
    assert free_cpus(cloud) == [4, 0]
    report_again(cloud, showing(8, 0, parts_include=["s"]))
    assert free_cpus(cloud) == [8, 0]


def test_a_resize_in_place_holds_the_old_and_the_new_parts():
    cloud = Cloud(host("a", cell(0, 8), cell(1, 6)))
    cloud.select(pinned(4))
    cloud.confirm_claims(consumers=["s"])
    with pytest.raises(NoValidHost):
        cloud.move_claim(consumer="s", host="a", item=pinned(7))
    moved = cloud.move_claim(consumer="s", host="a", item=pinned(6))
    assert (cells_of(moved["parts_taken"]), free_cpus(cloud)) == ([1], [4, 0])
    cloud.confirm_claims(consumers=["s"])
    assert free_cpus(cloud) == [8, 0]


def test_new_parts_stay_held_after_a_resize_while_reports_may_predate_it():
    cloud = Cloud(showing(8, 8, parts_include=[]))
    cloud.select(pinned(4))
    cloud.confirm_claims(consumers=["s"])
    cloud.report(before := showing(4, 8, parts_include=["s"]))
    cloud.move_claim(consumer="s", host="a", item=pinned(6))
    cloud.confirm_claims(consumers=["s"])
    report_again(cloud, before)
    assert free_cpus(cloud) == [4, 2]
    report_again(cloud, showing(8, 2, parts_include=["s"]))
    assert free_cpus(cloud) == [8, 2]


def test_a_late_report_from_another_agent_does_not_free_a_sharing_provider():
    def report(name, used, consumers):
        disk = provider("p", member_of=["p"], DISK_GB=100)
        disk["inventories"]["DISK_GB"]["used"] = used
        entry = host(name, member_of=["p"], consumers=consumers)
        cloud.manager.report("compute", name, {"hosts": [entry], "sharing_providers": [disk]})

    cloud = Cloud()
    report("a", 0, [])
    cloud.select(needing({"DISK_GB": 60}))
    report("a", 60, ["s"])
    report("b", 0, [])
    assert "the most, 40" in cloud.refusal(needing({"DISK_GB": 60}, "t"))
    cloud.release_claims(consumers=["s"])
    report("a", 0, [])
    assert cloud.fits(needing({"DISK_GB": 100}, "t"))


def test_moves_in_one_call_do_not_share_a_device_even_if_the_host_lists_one_of_them():
    server = needing({"VCPU": 1}, "s t", pci=[devices()])
    source, target = host("a", pci_pools=[pool(2)]), host("b", pci_pools=[pool(1)])
    cloud = Cloud(source)
    cloud.select(server)
    cloud.confirm_claims(consumers=["s", "t"])
    cloud.report(source | {"consumers": ["s", "t"]}, target | {"consumers": ["s"]})
    with pytest.raises(NoValidHost, match="'t' needs 1 PCI device"):
        cloud.move_claims(moves=[{"consumer": c, "from_host": "a", "host": "b"} for c in "st"])


def carry_out(cloud, plan):
    assert plan["complete"]
    for wave in plan["waves"]:
        cloud.move_claims(moves=wave)
        cloud.confirm_claims(consumers=[move["consumer"] for move in wave])


def test_a_drain_sends_pinned_servers_only_where_a_cell_holds_them():
    narrow = host("narrow", *(cell(number, 3) for number in range(4)))
    cloud = Cloud(host("a", cell(0), cell(1)), narrow, host("wide", cell(0, 5), cell(1, 5)))
    cloud.select(pinned(4, "s t u") | {"hints": {"force_hosts": ["a"]}})
    cloud.confirm_claims(consumers=list("stu"))
    plan = cloud.plan_moves(goal={"drain": ["a"]})
    assert [move["host"] for move in plan["waves"][0]] == ["wide"] * 2
    assert "needs 4 dedicated CPUs in one NUMA cell" in plan["stuck"][0]["message"]
    cloud.release_claims(consumers=["u"])
    carry_out(cloud, cloud.plan_moves(goal={"drain": ["a"]}))
    assert (free_cpus(cloud), free_cpus(cloud, "wide")) == ([8, 8], [1, 1])


def test_room_is_made_in_a_cell_although_the_totals_have_enough():
    cloud = Cloud(host("a", cell(0), cell(1)), host("b", cell(0, 2)))
    cloud.select(pinned(2, "s t") | {"hints": {"force_hosts": ["a"]}})
    cloud.confirm_claims(consumers=["s", "t"])
    plan = cloud.plan_moves(goal={"make_room": {"items": [pinned(8, "big")]}})
    assert [len(wave) for wave in plan["waves"]] == [1]
    carry_out(cloud, plan)
    assert cloud.select(pinned(8, "big")) == ["a"]


def test_a_snapshot_has_the_same_parts_left():
    entry = host("a", cell(0), cell(1), pci_pools=[pool(2)], member_of=["p"])
    cloud = Cloud(entry, sharing=[provider("p", member_of=["p"], DISK_GB=9)])
    server = pinned(3, pci=[devices()])
    server["resources"]["DISK_GB"] = 4
    cloud.select(server)
    scenario = cloud.get_snapshot()
    scenario["steps"].append({"get_hosts": {"name": "a"}})
    assert play(scenario)[-1]["result"][0]["parts"] == cloud.get_hosts(name="a")[0]["parts"]
