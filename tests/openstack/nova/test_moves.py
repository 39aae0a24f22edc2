"""Every operation that sends an existing server to the scheduler."""

from tests.openstack.nova.cloud import refusal
from tests.openstack.nova.nova import ROAMER, VCPUS

LIVE = {"host": None, "block_migration": "auto"}


def test_a_cold_migration_holds_both_hosts_until_it_is_confirmed(cloud):
    server = cloud.act(cloud.boot_on("near-1"), "migrate", None, "VERIFY_RESIZE")

    assert server["node"] == "near-2"
    assert list(cloud.allocations(server)) == ["near-2"]
    claim = cloud.claim(server)
    assert (claim["host"], claim["moving_to"]) == ("near-1", "near-2")
    cloud.wait_for_agreement(cloud.act(server, "confirmResize"))
    cloud.wait(lambda: cloud.host("near-1")["free"]["VCPU"] == VCPUS, "the source to be free")


def test_a_reverted_resize_goes_back_to_its_host_and_size(cloud):
    server = cloud.boot_on("near-1")
    larger = {"flavorRef": cloud.flavor(vcpus=VCPUS)}

    # In place it would need the old size and the new at once, and far-1 is in another cell.
    server = cloud.act(server, "resize", larger, "VERIFY_RESIZE")
    assert cloud.allocations(server)["near-2"]["VCPU"] == VCPUS
    claim = cloud.wait_for_agreement(cloud.act(server, "revertResize"))
    assert (claim["host"], claim["resources"]["VCPU"]) == ("near-1", 1)


def test_a_resize_stays_on_its_host_when_only_that_has_room(cloud):
    cloud.boot_on("near-2", flavor=cloud.flavor(vcpus=VCPUS))
    server = cloud.boot_on("near-1")

    server = cloud.act(server, "resize", {"flavorRef": cloud.flavor(vcpus=3)}, "VERIFY_RESIZE")
    claim = cloud.wait_for_agreement(cloud.act(server, "confirmResize"))
    assert (claim["host"], claim["resources"]["VCPU"]) == ("near-1", 3)


def test_a_server_with_no_other_host_in_its_cell_stays(cloud):
    server = cloud.act(cloud.boot_on("far-1"), "migrate")

    assert server["node"] == "far-1"
    cloud.scheduler.wait_for_log(f"No valid host for {server['id']}")
    cloud.wait(lambda: cloud.allocations(server), "the conductor to give the allocation back")
    cloud.wait_for_agreement(server)


def test_a_resize_that_may_leave_its_cell_does_when_it_must(cloud):
    blocker = cloud.boot_on("far-1", flavor=cloud.flavor(vcpus=VCPUS))
    first, _ = cloud.boot_many(2, project=ROAMER, availability_zone=None)
    cloud.delete(blocker["id"])

    resize = {"resize": {"flavorRef": cloud.flavor(vcpus=VCPUS)}}
    cloud.api("POST", f"/servers/{first['id']}/action", resize, ROAMER)
    server = cloud.act(cloud.settled(first["id"], "VERIFY_RESIZE"), "confirmResize")
    assert cloud.wait_for_agreement(server)["host"] == "far-1"


def test_a_cloud_with_no_cell_map(cloud):
    with cloud.configured(cells=""):
        server = cloud.act(cloud.boot(), "migrate", None, "VERIFY_RESIZE")
        cloud.wait_for_agreement(cloud.act(server, "confirmResize"))


def test_live_migration_there_and_by_force_back(cloud):
    server = cloud.act(cloud.boot_on("near-1"), "os-migrateLive", LIVE)
    assert cloud.wait_for_agreement(server)["host"] == "near-2"

    # A forced one, which only older microversions have, never asks the scheduler.
    forced = {"os-migrateLive": {**LIVE, "host": "near-1", "force": True}}
    older = {"OpenStack-API-Version": "compute 2.67"}
    cloud.nova.call("POST", f"/v2.1/servers/{server['id']}/action", forced, older)
    assert cloud.wait_for_agreement(cloud.settled(server["id"], "ACTIVE"))["host"] == "near-1"


def test_a_move_keeps_to_the_fence_of_an_image_that_has_been_deleted(cloud):
    cloud.aggregate(["near-1"], **{"exclusive_image:licence": "oracle"})
    image = cloud.stubs.image(licence="oracle")
    server = cloud.boot(image=image)
    del cloud.stubs.images[image]

    assert cloud.act(server, "os-migrateLive", LIVE)["node"] == "near-1"
    assert f"No valid host for {server['id']}: no_match" in cloud.scheduler.log()


def test_a_rebuild_checks_the_new_image_but_not_the_room(cloud):
    cloud.aggregate(["near-2"], **{"exclusive_image:licence": "oracle"})
    server = cloud.boot_on("near-1", flavor=cloud.flavor(vcpus=VCPUS))
    before = cloud.allocations(server)

    server = cloud.act(server, "rebuild", {"imageRef": cloud.stubs.image(os_distro="debian")})
    assert cloud.claim(server)["image"] == {"os_distro": "debian"}
    server = cloud.act(
        server, "rebuild", {"imageRef": cloud.stubs.image(licence="oracle")}, "ERROR"
    )
    assert server["message"] == refusal("no_match")
    assert cloud.allocations(server) == before
    cloud.wait_for_agreement(server)


def test_a_shelved_server_is_placed_again_within_the_fence_of_its_deleted_image(cloud):
    cloud.aggregate(["near-1", "near-2"], **{"exclusive_image:licence": "oracle"})
    image = cloud.stubs.image(licence="oracle")
    server = cloud.act(cloud.boot_on("near-1", image=image), "shelve", None, "SHELVED_OFFLOADED")
    cloud.wait(lambda: not cloud.claim(server), "the claim to be released")
    cloud.boot_on("near-1", flavor=cloud.flavor(vcpus=VCPUS), image=image)
    del cloud.stubs.images[image]

    claim = cloud.wait_for_agreement(cloud.act(server, "unshelve"))
    assert (claim["host"], claim["image"]) == ("near-2", {"licence": "oracle"})


def test_an_evacuated_server_holds_its_source_until_that_comes_back(cloud):
    server = cloud.boot_on("near-1")
    source = cloud.nova.computes["near-1"]
    unfinished = "/os-migrations?status=done"  # evacuated, but not yet cleaned up at the source
    source.kill()
    cloud.set_service("near-1", forced_down=True)
    try:
        cloud.act(server, "evacuate", {})
        # Nova shows it as ACTIVE a moment before it records the new host.
        cloud.wait(lambda: cloud.api("GET", unfinished)["migrations"], "the evacuation to end")
        server = cloud.settled(server["id"])
        assert sorted(cloud.allocations(server)) == ["near-1", "near-2"]
        assert cloud.wait_for_agreement(server)["host"] == "near-2"
        cloud.wait(lambda: not cloud.host("near-1")["up"], "near-1 to be down")
    finally:
        source.start()
        cloud.wait(lambda: not cloud.api("GET", unfinished)["migrations"], "near-1 to clean up")
        cloud.set_service("near-1", forced_down=False)
    assert list(cloud.allocations(server)) == ["near-2"]
