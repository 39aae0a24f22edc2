"""Server groups on hypervisors, and switching between the two schedulers."""

import uuid
from concurrent.futures import ThreadPoolExecutor

from tests.openstack.nova.cloud import PROJECT, refusal
from tests.support.daemons import BIN

LIVE = {"host": None, "block_migration": "auto"}


def nodes(servers):
    return sorted(server["node"] or server["message"] for server in servers)


def test_anti_affinity_holds_among_concurrent_requests_to_two_schedulers(cloud):
    hints = {"group": cloud.server_group("anti-affinity")}

    command = ["env", "BILLET_CONCURRENCY=eventlet", BIN / "billet-scheduler"]
    second = cloud.deployment.scheduler("second", command=command)
    second.wait_for_log("Serving Nova's scheduler RPC")

    with ThreadPoolExecutor() as users:
        servers = list(users.map(lambda _: cloud.boot(hints=hints), range(6)))
    assert second.stop() == 0
    assert nodes(servers) == [*[refusal("group_policy")] * 4, "near-1", "near-2"]
    # The two take calls in turn, so each had three, and can have placed only two.
    assert all("No valid host for" in daemon.log() for daemon in (second, cloud.scheduler))


def test_max_server_per_host(cloud):
    hints = {"group": cloud.server_group("anti-affinity", max_server_per_host=2)}

    assert nodes(cloud.boot_many(4, hints=hints)) == ["near-1", "near-1", "near-2", "near-2"]


def test_affinity_holds_at_boot_and_on_a_move(cloud):
    first, second = cloud.boot_many(2, hints={"group": cloud.server_group("affinity")})

    assert first["node"] == second["node"]
    assert cloud.act(first, "os-migrateLive", LIVE)["node"] == second["node"]
    assert f"No valid host for {first['id']}: group_policy" in cloud.scheduler.log()


def test_a_billet_group_is_open_only_to_its_projects(cloud):
    name = str(uuid.uuid4())
    cloud.billet.set_group(name, "affinity", projects=[PROJECT])

    members = cloud.boot_many(2, hints={"billet_group": name})
    assert len(set(nodes(members))) == 1
    assert [cloud.claim(server)["groups"] for server in members] == [[name]] * 2
    outsider = cloud.boot(hints={"billet_group": name}, project="red")
    unknown = cloud.boot(hints={"billet_group": "no-such-group"})
    assert outsider["status"] == "ERROR"
    assert outsider["message"] == unknown["message"]  # which does not tell that the group exists


def test_a_claim_that_another_owns_is_left_alone(cloud):
    consumer = str(uuid.uuid4())
    item = {"consumers": [consumer], "kind": "compute", "resources": {"VCPU": 1}}
    (selection,) = cloud.billet.select_destinations({"items": [item], "owner": "batch"})
    cloud.billet.confirm_claims([consumer])

    server = cloud.boot_on(selection["host"])
    cloud.delete(server["id"])
    cloud.wait(lambda: not cloud.claim(server), "the server's claim to be released")
    assert cloud.claim({"id": consumer})["owner"] == "batch"
    cloud.billet.release_claims([consumer])


def test_switching_back_to_nova_scheduler_and_over_again(cloud):
    group = cloud.server_group("anti-affinity")
    doomed = cloud.boot()
    assert cloud.scheduler.stop() == 0
    try:
        with cloud.nova.stock_scheduler as stock:
            stock.wait_for_log("Starting scheduler node")
            existing = cloud.boot(hints={"group": group}, image=cloud.stubs.image(licence="none"))
            cloud.delete(doomed["id"])
    finally:
        cloud.restart()

    assert cloud.wait_for_agreement(existing)["image"] == {"licence": "none"}
    cloud.wait(lambda: cloud.claim(existing)["groups"] == [f"nova:{group}"], "its group")
    cloud.wait(lambda: not cloud.claim(doomed), "the deleted server's claim to be released")
    # nova-scheduler does not keep a server to the default zone, so it may have left both free.
    free = {"near-1", "near-2"} - {existing["node"]}
    assert {cloud.boot(hints={"group": group})["node"] for _ in free} == free
    assert cloud.boot(hints={"group": group})["message"] == refusal("group_policy")

    cloud.api("DELETE", f"/os-server-groups/{group}", project=PROJECT)
    cloud.restart()  # which compares the groups at once
    cloud.wait(lambda: not cloud.claim(existing)["groups"], "the group's copy to be dropped")
