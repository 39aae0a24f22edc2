"""Child and sharing providers, from Placement to a Selection and back."""

import pytest

from scheduler.model.errors import NoValidHost
from scheduler.nova.records import Server
from tests.support.nova_builders import spec_obj, versioned
from tests.support.nova_databases import CELL1
from tests.support.nova_in_memory import allocation_request

PLAIN = {"VCPU": 2, "MEMORY_MB": 2048, "DISK_GB": 20}
DISKLESS = {"VCPU": 16, "MEMORY_MB": 65536}
VGPU = spec_obj({"resources:VGPU": "1"})
BANDWIDTH = "NET_BW_EGR_KILOBIT_PER_SEC"
PACKETS = "NET_PACKET_RATE_KILOPACKET_PER_SEC"


def add_gpu_hosts(cloud, *names):
    for name in names:
        cloud.add_host(name)
        cloud.add_provider(f"{name}_gpu", {"VGPU": 1}, parent=name)


def add_shared_disk(cloud, size):
    for name in "ab":
        cloud.add_host(name, DISKLESS, aggregates=["nfs"])
    cloud.add_provider("nfs", {"DISK_GB": size}, None, ["MISC_SHARES_VIA_AGGREGATE"], ["nfs"])


def test_each_alternate_has_its_own_providers(cloud):
    add_gpu_hosts(cloud, "a", "b")
    cloud.add_host("no-gpu")

    ((server, selections),) = cloud.select(VGPU)

    assert [allocation_request(selection) for selection in selections] == [
        ({host: PLAIN, f"{host}_gpu": {"VGPU": 1}}, {"": [host, f"{host}_gpu"]}) for host in "ab"
    ]
    assert cloud.held_by(server) == {"a": PLAIN, "a_gpu": {"VGPU": 1}}
    assert cloud.scheduler.claim(server)["parts_taken"]["allocations"] == cloud.held_by(server)


def test_a_child_is_free_again_once_its_server_is_deleted(cloud):
    add_gpu_hosts(cloud, "a")
    server, host = cloud.boot(VGPU)
    cloud.finish_build(server, host)
    cloud.read()
    assert cloud.scheduler.claim(server)["state"] == "confirmed"
    with pytest.raises(NoValidHost):
        cloud.boot(VGPU)

    cloud.placement.call("DELETE", f"/allocations/{server}")  # This changes no generation.
    cloud.servers[server] = None
    assert cloud.boot(VGPU)[1] == "a"


def test_a_flavors_trait_may_be_that_of_a_child(cloud):
    cloud.add_host("a")
    for model in ("CUSTOM_OLD", "CUSTOM_NEW"):
        cloud.add_provider(model, {"VGPU": 1}, parent="a", traits=[model])
    server, _ = cloud.boot(spec_obj({"resources:VGPU": "1", "trait:CUSTOM_OLD": "required"}))
    assert set(cloud.held_by(server)) == {"a", "CUSTOM_OLD"}


def test_a_ports_groups_are_mapped_to_one_subtree(cloud):
    cloud.add_host("a")
    for agent, packets in ("idle", 1), ("ovs", 1000):
        cloud.add_provider(agent, {PACKETS: packets}, parent="a")
        cloud.add_provider(f"{agent}_eth", {BANDWIDTH: 1000}, agent, ["CUSTOM_PHYSNET_DATA"])
    physnet = ["CUSTOM_PHYSNET_DATA"]
    groups = [
        versioned(requester_id="bits", resources={BANDWIDTH: 600}, required_traits=physnet),
        versioned(requester_id="packets", resources={PACKETS: 100}),
    ]
    params = versioned(same_subtree=[["bits", "packets"]])
    request = spec_obj(requested_resources=groups, request_level_params=params)

    ((_, (selection,)),) = cloud.select(request)

    assert allocation_request(selection) == (
        {"a": PLAIN, "ovs": {PACKETS: 100}, "ovs_eth": {BANDWIDTH: 600}},
        {"": ["a"], "bits": ["ovs_eth"], "packets": ["ovs"]},
    )
    with pytest.raises(NoValidHost):
        cloud.select(request)


def test_hosts_share_a_disk_until_it_is_full(cloud):
    add_shared_disk(cloud, 70)
    cloud.add_host("apart", DISKLESS)

    placed = cloud.select(spec_obj(), count=3)

    assert [cloud.held_by(server)["nfs"] for server, _ in placed] == [{"DISK_GB": 20}] * 3
    assert {selections[0]["nodename"] for _, selections in placed} == {"a", "b"}
    with pytest.raises(NoValidHost):
        cloud.boot(spec_obj())


def test_an_evacuated_server_keeps_its_source_and_has_a_shared_disk_once(cloud):
    add_shared_disk(cloud, 100)
    for name in "ab":
        cloud.add_provider(f"{name}_gpu", {"VGPU": 1}, parent=name)
    server, source = cloud.boot(VGPU)
    cloud.finish_build(server, source)
    cloud.read()

    here = versioned(cell=versioned(uuid=CELL1))
    move = spec_obj({"resources:VGPU": "1"}, ignore_hosts=[source], requested_destination=here)
    cloud.select(move, server)

    held = cloud.held_by(server)
    assert set(held) == {"a", "a_gpu", "b", "b_gpu", "nfs"}
    assert held["nfs"] == {"DISK_GB": 20}
    cloud.servers[server] = Server(server, "b", False, "blue", None, "ACTIVE")
    cloud.read()
    claim = cloud.scheduler.claim(server)
    assert (claim["host"], claim["moving_to"]) == ("b", None)
    assert claim["resources"] == PLAIN | {"VGPU": 1}


def test_a_child_that_was_taken_unseen_sends_the_server_elsewhere(cloud):
    add_gpu_hosts(cloud, "a", "b")
    cloud.read()
    cloud.placement.take("uuid-a_gpu", {"VGPU": 1})
    assert cloud.boot(VGPU)[1] == "b"


def test_an_adopted_server_has_the_children_that_placement_gave_it(cloud):
    add_gpu_hosts(cloud, "a")
    cloud.add_provider("a_other", {"VGPU": 4}, parent="a")
    server = cloud.placement.take("uuid-a", PLAIN)
    held = {"uuid-a": {"resources": PLAIN}, "uuid-a_gpu": {"resources": {"VGPU": 1}}}
    cloud.reallocate(server, held)
    cloud.finish_build(server, "a")
    cloud.read()
    cloud.sync.adopt([server])

    assert cloud.scheduler.claim(server)["parts_taken"]["allocations"] == cloud.held_by(server)
    assert len(cloud.select(VGPU, count=4)) == 4
