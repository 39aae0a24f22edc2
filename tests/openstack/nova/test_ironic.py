"""What Nova's API accepts for a bare metal server, although its Ironic driver cannot do it."""

import pytest

from tests.openstack.nova.cloud import GOLD, refusal
from tests.support.openstack.peers import major_version


def test_moves_fail_and_leave_a_server_with_its_node_and_no_other(cloud):
    if major_version("openstack_placement") <= 13:
        pytest.skip("This Placement refuses Nova's own rollback on a node that Nova has reserved")
    cloud.wait_for_free_nodes()
    home, spare = cloud.nodes[:2]
    # Only a running server can be live-migrated, and Ironic's fake deployment turns nothing on.
    cloud.ironic.change("PUT", home, "/states/power", {"target": "power on"})
    server = cloud.boot(flavor=cloud.gold, hypervisor_hostname=home, project="admin")
    path = f"/servers/{server['id']}"

    def fails(action, arguments, name):
        cloud.api("POST", f"{path}/action", {action: arguments})

        def failed():
            done = cloud.api("GET", f"{path}/os-instance-actions")["instanceActions"]
            return any(entry["action"] == name and entry["message"] for entry in done)

        cloud.wait(failed, f"{action} to fail")
        cloud.wait(lambda: list(cloud.allocations(server)) == [home], "Nova to roll back")
        assert cloud.wait_for_agreement(cloud.settled(server["id"]))["host"] == home

    # These leave out the server's nova-compute, which has every node.
    fails("migrate", None, "migrate")
    fails("os-migrateLive", {"host": None, "block_migration": "auto"}, "live-migration")
    assert cloud.scheduler.log().count(f"No valid host for {server['id']}") == 2

    # This one is given a node, and fails in the driver, as it would again on each alternate.
    cloud.billet.update_aggregate("rack-2", enabled=False)
    try:
        fails("resize", {"flavorRef": cloud.flavor(**GOLD)}, "resize")
    finally:
        cloud.billet.update_aggregate("rack-2", enabled=True)
    assert cloud.billet.get_decisions(server["id"])[0]["ranking"][0]["host"] == spare
    cloud.wait(lambda: cloud.host(spare)["free"] == {"CUSTOM_GOLD": 1}, "that node to be free")

    cloud.set_service("metal", forced_down=True)
    try:
        fails("evacuate", {}, "evacuate")
    finally:
        cloud.set_service("metal", forced_down=False)
        cloud.wait(lambda: cloud.host(home)["up"], "the nodes to be up")


def test_a_node_that_cannot_be_deployed_gives_way_to_an_alternate(cloud):
    cloud.wait_for_free_nodes()
    item = {"consumers": ["next"], "kind": "baremetal", "resources": {"CUSTOM_GOLD": 1}}
    best = cloud.billet.explain({"items": [item]})["items"][0]["ranking"][0]["host"]
    # Ironic then refuses to deploy it, while Nova still offers it.
    cloud.ironic.update(best, **{"instance_info/traits": ["CUSTOM_ABSENT"]})
    try:
        server = cloud.boot(flavor=cloud.gold)
    finally:
        cloud.ironic.update(best, instance_info={})

    assert cloud.billet.get_decisions(server["id"])[0]["ranking"][0]["host"] == best
    assert server["status"] == "ACTIVE"
    assert cloud.wait_for_agreement(server)["host"] != best


def test_a_single_node_is_fenced_by_its_aggregate_in_placement(cloud):
    cloud.wait_for_free_nodes()
    node = cloud.nodes[0]
    number = cloud.aggregate([], **{"trait:CUSTOM_LICENSED": "required"})
    aggregate = cloud.api("GET", f"/os-aggregates/{number}")["aggregate"]["uuid"]
    before = cloud.placement.read(node, "aggregates")
    cloud.placement.write(node, "aggregates", [*before, aggregate])
    try:
        cloud.wait(
            lambda: any(name.startswith("nova:") for name in cloud.host(node)["aggregates"]),
            "the node to be in the aggregate's copy",
        )
        server = cloud.boot(flavor=cloud.gold, hypervisor_hostname=node, project="admin")
        assert server["message"] == refusal("no_match")
    finally:
        cloud.placement.write(node, "aggregates", before)
