"""Four Ironic nodes in two racks, booted through Nova's Ironic driver."""

import uuid

import pytest

from tests.openstack.nova.cloud import GOLD, PROJECT, refusal


@pytest.fixture(autouse=True)
def free_nodes(cloud):
    cloud.wait_for_free_nodes()


def racks(cloud, servers):
    assert [server["status"] for server in servers] == ["ACTIVE"] * len(servers)
    return sorted(cloud.rack_of[server["node"]] for server in servers)


def billet_group(cloud, policy):
    name = str(uuid.uuid4())
    cloud.billet.set_group(name, policy, projects=[PROJECT])
    return {"billet_group": name}


def test_affinity_puts_servers_and_their_volume_in_one_rack(cloud, cinder):
    hints = billet_group(cloud, "aggregate-affinity")
    # One node of the first rack is taken, and its pool is the one that the weighers prefer.
    cloud.boot(flavor=cloud.gold, hypervisor_hostname=cloud.nodes[0], project="admin")
    cloud.billet.update_aggregate("rack-1", add_hosts=["store@a"])
    cloud.billet.update_aggregate("rack-2", add_hosts=["store@b"])

    servers = cloud.boot_many(2, flavor=cloud.gold, hints=hints)
    assert racks(cloud, servers) == ["rack-2", "rack-2"]
    for server in servers:
        assert cloud.ironic.get(f"/v1/nodes/{server['node']}")["instance_uuid"] == server["id"]
        assert cloud.allocations(server) == {server["node"]: {"CUSTOM_GOLD": 1}}

    assert cinder.create_volume(10, project=PROJECT)["pool"] == "store@a#a"
    volume = cinder.create_volume(10, hints, PROJECT)
    assert (volume["status"], volume["pool"]) == ("available", "store@b#b")

    # Each front end releases its own claims, and only those.
    cloud.delete(servers[0]["id"])
    cloud.wait(lambda: not cloud.claim(servers[0]), "the server's claim to be released")
    assert cloud.claim(volume)
    cinder.delete_volumes()
    cinder.wait_until(lambda: not cloud.billet.get_claims(owner="cinder"), "no volume's claim")
    assert cloud.claim(servers[1])


def test_anti_affinity_uses_both_racks_and_refuses_a_third_server(cloud):
    hints = billet_group(cloud, "aggregate-anti-affinity")

    assert racks(cloud, cloud.boot_many(2, flavor=cloud.gold, hints=hints)) == ["rack-1", "rack-2"]
    third = cloud.boot(flavor=cloud.gold, hints=hints)
    seen = cloud.api("GET", f"/servers/{third['id']}", project=PROJECT)["server"]
    assert (seen["status"], seen["fault"]["message"]) == ("ERROR", refusal("group_policy"))


def test_a_hint_lifts_a_whole_server_group_to_racks(cloud):
    group = {"group": cloud.server_group("anti-affinity")}
    before = cloud.boot(flavor=cloud.gold, hints=group)

    lifted = cloud.boot(flavor=cloud.gold, hints=group | {"spread_by": "rack"})
    assert racks(cloud, [before, lifted]) == ["rack-1", "rack-2"]
    assert cloud.boot(flavor=cloud.gold, hints=group)["message"] == refusal("group_policy")
    no_level = cloud.boot(flavor=cloud.gold, hints=group | {"spread_by": "planet"})
    assert no_level["message"] == refusal("no_match")


def test_soft_policies_sway_the_choice_of_rack_and_refuse_nobody(cloud):
    # The other weighers would part the first two, and then fill the emptier hypervisor.
    together = cloud.boot_many(2, hints=billet_group(cloud, "aggregate-soft-affinity"))
    assert len(set(racks(cloud, together))) == 1
    apart = cloud.boot_many(3, hints=billet_group(cloud, "aggregate-soft-anti-affinity"))
    assert set(racks(cloud, apart)) == {"rack-1", "rack-2"}

    group = cloud.server_group("soft-affinity")
    lifted = cloud.boot_many(2, hints={"group": group, "spread_by": "rack"})
    assert len(set(racks(cloud, lifted))) == 1
    assert [cloud.claim(server)["groups"] for server in lifted] == [[f"nova:{group}:rack"]] * 2


def test_a_node_is_rebuilt_in_place(cloud):
    server = cloud.boot(flavor=cloud.gold)
    # Ironic 39 answers a rebuild with a 500 unless it knows the image's type, and it has no Glance.
    cloud.ironic.update(server["node"], **{"instance_info/image_type": "whole-disk"})

    rebuilt = cloud.act(server, "rebuild", {"imageRef": cloud.stubs.image(os_distro="debian")})
    assert rebuilt["node"] == server["node"]
    assert cloud.wait_for_agreement(rebuilt)["image"] == {"os_distro": "debian"}


def test_a_node_that_an_agent_also_reports_is_one_host_with_its_capabilities(cloud):
    arm = cloud.flavor(**GOLD, cpu_arch="aarch64")
    assert cloud.boot(flavor=arm)["message"].endswith("It asks for capabilities of Ironic nodes.")

    def report(nodes):
        cloud.billet.update_service_capabilities("baremetal", "agent", {"nodes": nodes})

    def agent_of(node):
        return cloud.host(node)["agent"]

    # Nova has the second of these nodes, but not the first.
    node = {"resource_class": "gold", "properties": {"cpu_arch": "aarch64"}}
    report([node | {"uuid": "0-unknown-to-nova"}, node | {"uuid": cloud.nodes[3]}])
    try:
        cloud.wait(lambda: agent_of(cloud.nodes[3]) == "baremetal:agent", "the agent's report")
        assert cloud.boot(flavor=arm)["node"] == cloud.nodes[3]
        assert cloud.boot(flavor=arm)["status"] == "ERROR"
        assert len(cloud.billet.get_hosts(kind="baremetal")) == 5
    finally:
        report([])
        cloud.wait(lambda: agent_of(cloud.nodes[3]) == "baremetal:nova", "Nova's report to count")
        cloud.billet.delete_host("0-unknown-to-nova")
