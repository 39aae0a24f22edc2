"""NUMA cells, PCI pools and failed builds, from a cell's database to a Selection."""

import json

import pytest

from scheduler.model.errors import NoValidHost
from tests.support.nova_builders import guest, pci_requests, spec_obj, versioned
from tests.support.nova_databases import CELL1
from tests.support.nova_in_memory import SIZES, allocation_request, numa_topology, pci_stats

PINNED = spec_obj({"hw:cpu_policy": "dedicated"}, numa_topology=guest(2, 0))
CARD = spec_obj(pci_requests=pci_requests({"vendor_id": "8086"}, alias_name="card"))


def fill(cloud, request):
    """Boot until a refusal. Returns the servers."""
    servers = []
    with pytest.raises(NoValidHost):
        while len(servers) < 20:
            servers.append(cloud.boot(request)[0])
    return servers


def test_pinned_servers_fill_the_cells_and_not_the_hosts_total(cloud):
    cloud.add_host("a", SIZES | {"PCPU": 6}, numa_topology=numa_topology(3, 3))
    assert len(fill(cloud, PINNED)) == 2


def test_a_selection_has_the_limits_that_the_guest_was_fitted_under(cloud):
    cloud.add_host("a", SIZES | {"PCPU": 2}, numa_topology=numa_topology(2))
    networks = versioned(physnets=["data"], tunneled=False)
    request = PINNED | {
        "nova_object.data": PINNED["nova_object.data"] | {"network_metadata": networks}
    }

    ((_, (selection,)),) = cloud.select(request)

    assert selection["limits"]["numa_topology"] == {
        "cpu_allocation_ratio": 4.0,
        "ram_allocation_ratio": 1.0,
        "network_metadata": {"physnets": ["data"], "tunneled": False},
    }
    assert cloud.select(spec_obj())[0][1][0]["limits"]["numa_topology"] is None


def test_a_device_is_counted_once_at_every_step_of_a_build(cloud):
    cloud.add_host("a", pci_stats=pci_stats((3, {})))
    first, _ = cloud.boot(CARD)
    cloud.read()  # Placement has the server, and the row does not.
    second, _ = cloud.boot(CARD)
    cloud.cell.put_server(first, "a", "building", "spawning")
    cloud.cell.save("a", pci_stats=pci_stats((2, {})))
    cloud.read()
    cloud.finish_build(first, "a")
    cloud.read()

    assert len(fill(cloud, CARD)) == 1
    assert [cloud.scheduler.claim(s)["state"] for s in (first, second)] == ["confirmed", "held"]


def test_with_pci_in_placement_the_provider_and_the_pool_go_together(cloud):
    pools = [(count, {"rp_uuid": f"uuid-{name}"}) for name, count in (("taken", 0), ("free", 1))]
    cloud.add_host("a", pci_stats=pci_stats(*pools))
    for name in ("free", "taken"):
        cloud.add_provider(name, {"CUSTOM_PCI_8086_1520": 1}, parent="a")
    tags = {"vendor_id": "8086", "resource_class": "CUSTOM_PCI_8086_1520", "rp_uuids": "old"}
    request = spec_obj(
        pci_requests=pci_requests(tags, request_id="r", alias_name="card"),
        requested_resources=[versioned(requester_id="r-0", resources={"CUSTOM_PCI_8086_1520": 1})],
    )

    ((_, (selection,)),) = cloud.select(request)

    assert allocation_request(selection)[1] == {"": ["a"], "r-0": ["free"]}
    assert fill(cloud, request) == []


def test_a_host_with_no_dedicated_set_pins_its_vcpus_once_the_others_are_full(cloud):
    cloud.add_host("new", SIZES | {"PCPU": 2}, numa_topology=numa_topology(2))
    cloud.add_host("old", numa_topology=numa_topology(2, overlap=True))
    cloud.read()

    held = [cloud.held_by(server) for server in fill(cloud, PINNED)]

    rest = {"MEMORY_MB": 2048, "DISK_GB": 20}
    assert held == [{"new": {"PCPU": 2, **rest}}, {"old": {"VCPU": 2, **rest}}]


@pytest.mark.parametrize(
    "column", ["{", json.dumps(numa_topology(2) | {"nova_object.version": "2.0"})]
)
def test_a_topology_that_cannot_be_read_costs_the_host_only_its_numa_servers(cloud, column):
    cloud.add_host("a", SIZES | {"PCPU": 2}, numa_topology=column)
    assert fill(cloud, PINNED) == []
    assert cloud.boot(spec_obj())[1] == "a"


def test_a_disabled_cell_takes_no_new_server_but_its_own_may_move(cloud):
    for name in "ab":
        cloud.add_host(name)
    server, source = cloud.boot(spec_obj())
    cloud.finish_build(server, source)
    cloud.api.execute("UPDATE cell_mappings SET disabled = 1")
    cloud.read()

    assert fill(cloud, spec_obj()) == []
    here = versioned(cell=versioned(uuid=CELL1))
    move = spec_obj(ignore_hosts=[source], requested_destination=here)
    assert cloud.select(move, server)[0][1][0]["nodename"] != source


def test_a_host_is_passed_over_as_soon_as_its_server_is_built_on_an_alternate(cloud):
    cloud.add_host("broken", {name: 10 * total for name, total in SIZES.items()})
    cloud.add_host("sound")
    ((server, (first, alternate)),) = cloud.select(spec_obj())
    assert first["nodename"] == "broken"
    cloud.read()  # The build has its allocation, and has not failed yet.

    cloud.reallocate(server, json.loads(alternate["allocation_request"])["allocations"])
    cloud.finish_build(server, "sound")
    cloud.sync.check_arrival("sound", [server])

    assert cloud.boot(spec_obj())[1] == "sound"


def test_an_adopted_server_is_counted_once_and_planned_only_where_it_fits(cloud):
    cloud.add_host("a", SIZES | {"PCPU": 4}, numa_topology=numa_topology(4, pinned=2))
    cloud.add_host("split", SIZES | {"PCPU": 2}, numa_topology=numa_topology(1, 1))
    server = cloud.placement.take("uuid-a", {"PCPU": 2, "MEMORY_MB": 2048})
    cloud.api.insert("request_specs", instance_uuid=server, spec=PINNED)
    cloud.finish_build(server, "a")
    cloud.read()
    cloud.sync.adopt([server])

    plan = cloud.scheduler.call("plan_moves", goal={"drain": ["a"]})
    assert [stuck["consumer"] for stuck in plan["stuck"]] == [server]
    assert len(fill(cloud, PINNED)) == 1
