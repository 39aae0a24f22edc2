"""NUMA cells, PCI devices and vGPUs on real nova-computes, with two schedulers."""

import collections
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.openstack.nova.cloud_with_parts import CloudWithParts

PINNED = {"hw:cpu_policy": "dedicated"}
CARD = {"pci_passthrough:alias": "card:1"}
CLAIMED = "Claim successful on node"
BUILD_BEGAN = "Starting instance..."


@pytest.fixture(scope="module")
def shared_cloud(tmp_path_factory):
    with CloudWithParts(tmp_path_factory.mktemp("parts")) as cloud:
        cloud.start()
        yield cloud


# Placement has room for 12 of the first flavor, and knows nothing of the second one's device.
@pytest.mark.parametrize(("vcpus", "specs"), [(3, PINNED), (1, CARD)], ids=["pinned", "pci"])
def test_a_burst_fills_the_hosts_exactly_and_no_compute_claim_fails(cloud, vcpus, specs):
    flavor = cloud.flavor(vcpus, **specs)
    claimed, began = map(cloud.count_in_computes, (CLAIMED, BUILD_BEGAN))
    refused = [scheduler.log().count("No valid host") for scheduler in cloud.schedulers]

    with ThreadPoolExecutor(8) as pool:
        boots = list(pool.map(lambda _: cloud.begin_boot(flavor=flavor), range(40)))
    servers = [cloud.settled(server) for (server,) in boots]

    outcomes = collections.Counter(s["node"] or s["message"].partition(".")[0] for s in servers)
    assert outcomes == {"small": 4, "large": 6, "No valid host was found": 30}
    assert cloud.count_in_computes(BUILD_BEGAN) - began == 10
    assert cloud.count_in_computes(CLAIMED) - claimed == 10
    for scheduler, before in zip(cloud.schedulers, refused, strict=True):
        assert scheduler.log().count("No valid host") > before


def test_a_server_keeps_its_parts_through_every_move(cloud):
    flavor = cloud.flavor(8, **PINNED, **{"resources:VGPU": "1"})
    server = cloud.boot_on("small", flavor=flavor)
    assert cloud.allocations(server)["small_gpu0"] == {"VGPU": 1}
    cloud.wait_for_agreement(server)

    server = cloud.act(server, "os-migrateLive", {"host": None, "block_migration": "auto"})
    assert cloud.wait_for_agreement(server)["host"] == "large"

    server = cloud.act(server, "migrate", {"host": "small"}, "VERIFY_RESIZE")
    assert cloud.wait_for_agreement(cloud.act(server, "confirmResize"))["host"] == "small"

    # Its host has one vGPU, and a resize holds the old one until it is confirmed.
    with_card = {"flavorRef": cloud.flavor(2, **PINNED, **CARD, **{"resources:VGPU": "1"})}
    server = cloud.act(cloud.act(server, "resize", with_card, "VERIFY_RESIZE"), "confirmResize")
    assert cloud.wait_for_agreement(server)["host"] == "large"

    cloud.act(server, "shelve", None, "SHELVED_OFFLOADED")
    claim = cloud.wait_for_agreement(cloud.act(server, "unshelve"))
    assert claim["resources"] == {"PCPU": 2, "VGPU": 1, "MEMORY_MB": 512, "DISK_GB": 10}


def test_a_host_that_fails_builds_is_passed_over_after_its_first_failure(cloud):
    # "large" is now the emptier host, and stays so. The alternate needs its own GPU.
    cloud.boot_on("small", flavor=cloud.flavor(50))
    cloud.break_host("large")
    tried = cloud.nova.computes["large"].log().count(BUILD_BEGAN)
    try:
        first = cloud.boot(flavor=cloud.flavor(**{"resources:VGPU": "1"}))
        cloud.wait_for_agreement(first)  # Nova tells no scheduler, so the next poll finds it out.
        others = [cloud.boot() for _ in range(5)]
    finally:
        cloud.break_host("large", False)

    assert [server["node"] for server in (first, *others)] == ["small"] * 6
    assert cloud.nova.computes["large"].log().count(BUILD_BEGAN) - tried == 1
    assert set(cloud.allocations(first)) == {"small", "small_gpu0"}
