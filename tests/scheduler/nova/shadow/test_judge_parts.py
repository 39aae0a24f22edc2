"""Verdicts on servers with NUMA cells, PCI devices and child providers."""

import pytest

from tests.support.nova_builders import guest, pci_requests
from tests.support.nova_in_memory import numa_topology, pci_stats

CARD = pci_requests({"vendor_id": "8086"}, alias_name="card")
PINNED = {"hw:cpu_policy": "dedicated"}
NO_CARD, ONE_CARD = pci_stats((0, {})), pci_stats((1, {}))
TURNED_AWAY = "Exceeded maximum number of retries. Exhausted all hosts available for retrying."


@pytest.fixture
def databases(tmp_path):
    return tmp_path


@pytest.fixture
def hear_card(cloud):
    """Host ``a`` has one card. ``hear_card()`` is a request for it, which is given that host."""
    cloud.add_host("a", pci_stats=ONE_CARD)
    cloud.poll()

    def hear():
        server = cloud.hear_boot(vcpus=1, pci_requests=CARD)
        cloud.allocate(server, "a")
        return server

    return hear


def test_its_own_pins_do_not_count_against_a_server(cloud):
    cloud.add_host("a", {"PCPU": 4}, numa_topology=numa_topology(2, 2))
    cloud.poll()
    first, second = servers = [cloud.add_server(**PINNED) for _ in range(2)]
    for server in servers:
        cloud.hear(server, numa_topology=guest(2, 0))
        cloud.allocate(server, "a")
    cloud.build(first, "a", numa_topology=numa_topology(2, 2, pinned=2))
    cloud.build(second, "a", numa_topology=numa_topology(0, 0))
    cloud.poll()
    assert cloud.outcomes() == ["same_host", "same_host"]


def test_a_card_that_was_freed_just_before_the_request(cloud, hear_card):
    gone = hear_card()
    cloud.build(gone, "a", pci_stats=NO_CARD)
    cloud.outcomes()
    cloud.poll()
    cloud.delete(gone)
    cloud.cell.save("a", pci_stats=ONE_CARD)

    cloud.build(hear_card(), "a", pci_stats=NO_CARD)
    assert cloud.outcomes() == ["same_host", "same_host"]


@pytest.mark.parametrize("winner", [0, 1])
def test_a_card_that_nova_gave_out_twice_is_no_risk(cloud, hear_card, winner):
    servers = [hear_card(), hear_card()]
    loser = servers[1 - winner]
    assert cloud.outcomes() == []
    cloud.delete(loser)
    cloud.refuse(loser, TURNED_AWAY)
    assert cloud.outcomes() == []
    cloud.build(servers[winner], "a", pci_stats=NO_CARD)

    assert cloud.outcomes() == ["same_host", "overcommitted"]
    assert cloud.records[1]["consumers"] == [loser]


def test_a_build_that_failed_where_there_was_room(cloud, hear_card):
    cloud.refuse(hear_card(), TURNED_AWAY)
    assert cloud.outcomes() == ["unjudged"]
    assert cloud.billet.get_claims() == []


def test_a_device_that_only_nova_finds_is_a_risk(cloud):
    cloud.add_host("a", pci_stats=NO_CARD)
    cloud.poll()
    cloud.place(cloud.hear_boot(vcpus=1, pci_requests=CARD), "a")
    assert cloud.outcomes() == ["would_refuse"]


def test_a_row_that_counted_the_server_before_its_request_was_heard(cloud, hear_card):
    server = cloud.add_server("a")
    cloud.cell.save("a", pci_stats=NO_CARD)
    cloud.poll()
    cloud.hear(server, pci_requests=CARD)
    assert cloud.outcomes() == ["unjudged"]


def test_a_move_is_judged_once_its_destination_has_claimed_it(cloud):
    for host, cards in [("a", NO_CARD), ("b", NO_CARD), ("c", ONE_CARD)]:
        cloud.add_host(host, pci_stats=cards)
    server = cloud.add_server("a")
    cloud.poll()
    migration = cloud.begin_migration(server)
    cloud.hear_move(server, pci_requests=CARD)
    migration |= {"dest_node": "b", "status": "pre-migrating"}
    assert cloud.outcomes() == []

    migration |= {"dest_node": "c", "status": "migrating"}
    cloud.allocate(server, "c")
    cloud.cell.add_migration(server, "a", "c", "migrating")
    cloud.cell.save("c", pci_stats=NO_CARD)
    cloud.poll()
    assert cloud.outcomes() == ["same_host"]


def test_a_resize_in_place_does_not_count_its_new_card(cloud):
    cloud.add_host("a", pci_stats=ONE_CARD)
    server = cloud.add_server("a")
    cloud.poll()
    migration = cloud.begin_migration(server)
    cloud.hear_move(server, ignore_hosts=(), pci_requests=CARD)
    migration |= {"migration_type": "resize", "dest_node": "a", "status": "finished"}
    cloud.allocate(server, "a")
    cloud.cell.add_migration(server, "a", "a", "finished")
    cloud.cell.save("a", pci_stats=NO_CARD)
    cloud.poll()
    assert cloud.outcomes() == ["same_host"]


def test_a_childs_allocation_is_hidden_only_until_its_request_is_judged(cloud):
    cloud.add_host("a")
    root = cloud.providers["a"]
    child = {"name": "gpu", "parent_provider_uuid": root}
    gpu = cloud.placement.call("POST", "/resource_providers", child)["uuid"]
    cloud.placement.write(gpu, "inventories", {"VGPU": {"total": 1}})
    server = cloud.add_server(**{"resources:VGPU": "1"})
    cloud.hear(server)
    sizes = {"VCPU": 2, "MEMORY_MB": 2048, "DISK_GB": 20}
    allocations = {root: {"resources": sizes}, gpu: {"resources": {"VGPU": 1}}}
    body = {"consumer_generation": None, "project_id": "blue", "user_id": "blue"}
    cloud.placement.call("PUT", f"/allocations/{server}", body | {"allocations": allocations})
    cloud.build(server, "a")
    cloud.poll()

    assert cloud.outcomes() == ["same_host"]
    cloud.poll()
    assert cloud.sync.fleet.nodes["a"].tree.held_by(server) == sizes | {"VGPU": 1}
    assert cloud.billet.claim(server)["state"] == "confirmed"
