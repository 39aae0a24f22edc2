"""NUMA cells, pinned CPUs, pages and PCI devices, as a caller sees them."""

import pytest

from tests.support.parts import GB, Cloud, cell, cells_of, devices, host, needing, pinned, pool


def test_a_refusal_names_the_host_with_the_most_in_one_cell():
    cloud = Cloud(host("hv-11", cell(0, 5), cell(1, 5)), host("hv-12", cell(0, 4), cell(1, 6)))
    expected = "needs 8 dedicated CPUs in one NUMA cell; hv-12 has the most, 6"
    assert expected in cloud.refusal(pinned(8))
    explained = cloud.explain(request={"items": [pinned(8)]})
    assert explained["items"][0]["rejected"] == {"PartsFilter": 2}
    (verdict,) = cloud.explain_host(request={"items": [pinned(8)]}, host="hv-11")["items"]
    reason = "has 5 of 8 dedicated CPUs in one NUMA cell"
    assert verdict["reasons"] == [{"filter": "PartsFilter", "reason": reason}]


def test_cpus_and_pages_must_be_in_the_same_cell():
    cloud = Cloud(host("a", cell(0, 8, huge_gb=1), cell(1, 2, huge_gb=8)))
    expected = "needs 4096 MB of large pages in a cell with its CPUs; a has the most, 1024"
    assert expected in cloud.refusal(pinned(4, memory_mb=4 * GB, page_size="large"))
    assert cloud.taken(pinned(2, memory_mb=4 * GB, page_size="large"))["numa_cells"] == [
        {"id": 1, "memory_mb": 4096, "dedicated_cpus": 2, "shared_cpus": 0, "page_size_kb": GB * GB}
    ]


def test_the_best_host_by_weight_is_passed_over_if_its_cells_are_too_small():
    roomy = [
        host(f"r{n}", *(cell(c, 3, memory_mb=32 * GB + n) for c in range(4))) for n in range(3)
    ]
    assert Cloud(*roomy, host("small", cell(0, 4))).select(pinned(4)) == ["small"]


def test_a_fit_is_found_behind_many_hosts_that_only_a_search_rules_out():
    def split(n):
        return host(f"h{n}", cell(0, 8, memory_mb=64 * GB + n), cell(1, 1, huge_gb=8))

    cloud = Cloud(*map(split, range(300)), host("y", cell(0, 4, 2)), host("z", cell(0, 2, 2)))
    (found,) = cloud.selections(pinned(2, page_size="large"), alternates=3)
    assert (found["host"], found["alternates"]) == ("y", ["z"])
    assert cells_of(found["alternates_parts"]["z"]) == [0]


def test_each_of_a_guests_cells_has_a_host_cell_of_its_own():
    cloud = Cloud(host("a", cell(0, 8), cell(1, 1)), host("b", cell(0, 9)))
    assert "needs room in 2 NUMA cells" in cloud.refusal(pinned(2, cells=2))
    assert cells_of(cloud.taken(pinned(1, cells=2))) == [0, 1]


@pytest.mark.parametrize(
    ("fields", "parts", "most"),
    [
        ({"threads_per_core": 2, "free_threads": [2, 2, 1, 1]}, {}, 6),
        ({"threads_per_core": 2, "free_threads": [2, 2, 1, 1]}, {"thread_policy": "require"}, 4),
        ({}, {"thread_policy": "require"}, 0),
        ({}, {"thread_policy": "isolate"}, 8),
        ({"threads_per_core": 2}, {"thread_policy": "isolate"}, 0),
        ({"threads_per_core": 2, "cpus_overlap": True}, {"thread_policy": "isolate"}, 4),
        ({}, {"isolate_emulator": True}, 7),
    ],
)
def test_thread_and_emulator_policies(fields, parts, most):
    cloud = Cloud(host("a", cell(0, 8, **fields), cell(1, 8, **fields)))
    assert [n for n in range(1, 10) if cloud.fits(pinned(n, **parts))] == [*range(1, most + 1)]


def test_shared_cpus_overcommit_a_cell_against_others_but_not_against_their_own_guest():
    cloud = Cloud(host("a", cell(0, shared_cpus=4), cpu_allocation_ratio=2.0))

    def floating(cpus):
        return needing({"VCPU": cpus}, numa_cells=[{"shared_cpus": cpus, "memory_mb": GB}])

    assert "needs 5 shared CPUs in one NUMA cell; a has the most, 4" in cloud.refusal(floating(5))
    assert cloud.capacity(floating(4)) == (2, True)


def test_a_guest_goes_to_a_cell_that_reaches_its_networks():
    cloud = Cloud(host("a", cell(0, 8, tunneled=True), cell(1, 2, physnets=["data"])))
    assert cells_of(cloud.taken(pinned(2, physnets=["data", "untied"]))) == [1]
    assert "a NUMA cell of physnet data" in cloud.refusal(pinned(2, "t", physnets=["data"]))
    assert cloud.fits(pinned(2, "t", tunneled=True))


@pytest.mark.parametrize(
    ("policy", "reachable"),
    [("required", [0]), ("socket", [0, 1]), ("legacy", [0, None]), ("preferred", [0, 1, 2, None])],
)
def test_a_devices_numa_policy_says_how_far_from_the_guest_it_may_be(policy, reachable):
    cells = cell(0, 4, socket=0), cell(1, 0, socket=0), cell(2, 0, socket=1)
    server = pinned(2, pci=[devices(numa_policy=policy)])
    places = [0, 1, 2, None]
    found = [n for n in places if Cloud(host("a", *cells, pci_pools=[pool(1, n)])).fits(server)]
    assert found == reachable


def test_scarce_types_of_device_go_only_to_those_who_name_them():
    pools = [pool(dev_type="type-PF", net="A"), pool(dev_type="type-VF", remote_managed="true")]
    cloud = Cloud(host("a", pci_pools=pools))

    def wanting(**spec):
        return needing({"VCPU": 1}, pci=[devices(**spec)])

    assert "needs 1 PCI device with net=a; a has the most, 0" in cloud.refusal(wanting(net="a"))
    assert not cloud.fits(wanting(dev_type="type-VF"))
    assert cloud.fits(wanting(net="a", dev_type="type-PF", vlan=None))
    assert cloud.fits(wanting(remote_managed="True"))


def test_capacity_counts_whole_guests_in_each_cell():
    cloud = Cloud(*(host(name, cell(0, 6), cell(1, 6)) for name in "abc"))
    assert cloud.capacity(pinned(4)) == (6, True)
    assert "there is room for 6" in cloud.refusal(pinned(4, "a b c d e f g"))
    assert sorted(cloud.select(pinned(4, "a b c d e f"))) == list("aabbcc")


def test_an_affinity_group_starts_on_a_host_whose_cells_hold_it_all():
    wide = [host(f"w{n}", cell(0, 7), cell(1, 7)) for n in range(20)]
    cloud = Cloud(*wide, host("z", cell(0, 12)))
    cloud.set_group(name="g", policy="affinity")
    assert cloud.select(pinned(4, "a b c") | {"groups": ["g"]}) == ["z"] * 3


def test_a_batch_is_packed_into_cells_if_spreading_it_fails():
    cloud = Cloud(host("a", cell(0, 6), cell(1, 6)))
    found = cloud.selections(pinned(3, "a b"), pinned(2, "c d e"))
    first, second = (
        {cells_of(s["parts_taken"])[0] for s in part} for part in (found[:2], found[2:])
    )
    assert len(first) == len(second) == 1
    assert first != second


def test_a_batch_that_fits_only_in_the_totals_is_refused():
    cloud = Cloud(host("a", cell(0, 6), cell(1, 6)))
    assert "no arrangement has room" in cloud.refusal(pinned(4, "a b"), pinned(3, "c"))
