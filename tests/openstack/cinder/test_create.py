"""Creating volumes through Cinder's REST API."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.openstack.cinder.glance import IMAGE

# Whichever test is first also starts the cloud.
pytestmark = pytest.mark.timeout(900)


def test_a_volume_goes_to_the_roomiest_pool_of_its_type(cinder, claim):
    volume = cinder.create_volume(5, volume_type="plain", project="blue")

    assert (volume["status"], volume["pool"]) == ("available", "store@b#big")
    held = claim(volume["id"], state="confirmed")
    assert (held["host"], held["resources"]) == ("store@b#big", {"DISK_GB": 5})
    assert (held["owner"], held["project_id"]) == ("cinder", "blue")


def test_exactly_ten_of_forty_concurrent_creates_fit(cinder, billet):
    # Reports come every three seconds, so several land in the middle of this.
    with ThreadPoolExecutor(40) as threads:
        ids = list(threads.map(lambda _: cinder.begin_volume(1, volume_type="tiny"), range(40)))

    outcomes = Counter(cinder.settled(volume_id)["status"] for volume_id in ids)

    assert outcomes == {"available": 10, "error": 30}
    assert len(billet.get_claims(host="store@tiny#tiny")) == 10
    for scheduler in cinder.schedulers:
        assert any(f"refused to create volume {name}" in scheduler.log() for name in ids)


def test_a_volume_being_made_counts_once_however_many_reports_pass(cinder, billet, tmp_path):
    gate = tmp_path / "go"
    slow = cinder.begin_volume(6, volume_type="tiny", metadata={"wait_for": str(gate)})

    def cinder_counts_it():
        pools = cinder.get("/v3/scheduler-stats/get_pools?detail=true&name=store@tiny%23tiny")
        return pools["pools"][0]["capabilities"]["allocated_capacity_gb"] == 6

    cinder.wait_until(cinder_counts_it, "a report with the unfinished volume")
    assert cinder.create_volume(5, volume_type="tiny")["status"] == "error"
    assert cinder.create_volume(4, volume_type="tiny")["status"] == "available"
    assert billet.get_claims(consumers=[slow])[0]["state"] == "held"
    gate.touch()
    assert cinder.settled(slow)["status"] == "available"


def test_a_refusal_is_explained_in_the_log_and_not_to_the_tenant(cinder, billet):
    volume = cinder.create_volume(500, volume_type="plain")

    assert volume["status"] == "error"
    (line,) = [
        line
        for line in cinder.scheduler_logs().splitlines()
        if f"Billet refused to create volume {volume['id']}: no_capacity" in line
    ]
    assert "store@b#big" in line
    (message,) = cinder.get(f"/v3/messages?resource_uuid={volume['id']}")["messages"]
    assert "store@" not in str(message)
    assert [decision["code"] for decision in billet.get_decisions(volume["id"])] == ["no_capacity"]


def test_copies_stay_with_their_source_and_images_go_anywhere(cinder, claim):
    source = cinder.create_volume(1, volume_type="plain")
    cinder.act(source["id"], "os-migrate_volume", host="store@a#a")
    assert cinder.settled(source["id"])["pool"] == "store@a#a"
    snapshot = cinder.take_snapshot(source["id"])
    assert snapshot["status"] == "available"

    for origin, pool in [
        ({"source_volid": source["id"]}, "store@a#a"),
        ({"snapshot_id": snapshot["id"]}, "store@a#a"),
        ({"imageRef": IMAGE["id"], "volume_type": "plain"}, "store@b#big"),
    ]:
        volume = cinder.create_volume(2, **origin)
        assert (volume["status"], volume["pool"]) == ("available", pool)
        claim(volume["id"], host=pool, resources={"DISK_GB": 2})


def test_a_clone_or_snapshot_needs_room_beside_its_source(cinder):
    source = cinder.create_volume(60, volume_type="a")

    assert cinder.create_volume(60, source_volid=source["id"])["status"] == "error"
    assert cinder.take_snapshot(source["id"])["status"] == "error"


def test_a_retry_skips_the_pool_that_failed(cinder, claim):
    volume = cinder.create_volume(1, volume_type="plain", metadata={"fail": "create:b"})

    assert (volume["status"], volume["pool"]) == ("available", "store@a#a")
    claim(volume["id"], host="store@a#a", state="confirmed")


def test_a_volume_that_fails_everywhere_keeps_no_claim(cinder, billet):
    volume = cinder.create_volume(1, volume_type="plain", metadata={"fail": "create:a,create:b"})

    assert volume["status"] == "error"
    cinder.wait_until(lambda: not billet.get_claims(), "the failed volume's release")


def test_filter_and_goodness_functions(cinder):
    def create(size):
        return cinder.create_volume(size, volume_type="picky")["pool"]

    assert [create(size) for size in (2, 3, 10)] == ["store@picky#small", "store@picky#large", None]
    assert "has a filter_function" in cinder.scheduler_logs()


def test_a_zone_and_a_cluster(cinder, claim):
    volume = cinder.create_volume(1, availability_zone="far")

    assert (volume["status"], volume["availability_zone"]) == ("available", "far")
    assert (volume["pool"], volume["cluster_name"]) == ("member@array#array", "cluster@array#array")
    claim(volume["id"], host="cluster@array#array", state="confirmed")
    assert cinder.create_volume(1, volume_type="array")["status"] == "error"


def test_back_ends_that_share_capacity(cinder, billet, claim):
    sharers = ["store@ceph1", "store@ceph2"]
    billet.set_aggregate("ceph", sharers, {"shared_capacity": "true"})

    first = cinder.create_volume(15, volume_type="ceph1")
    assert first["status"] == "available"
    assert cinder.create_volume(15, volume_type="ceph2")["status"] == "error"

    claim(first["id"], state="confirmed")
    assert cinder.create_volume(6, volume_type="ceph2")["status"] == "error"
    cinder.wait_until(
        lambda: cinder.create_volume(5, volume_type="ceph2")["status"] == "available",
        "the first volume to count only once on the other back end",
    )
    billet.delete_aggregate("ceph")


def test_a_billet_group_applies_and_is_closed_to_other_projects(cinder, billet):
    billet.set_aggregate("rack-1", ["store@a"], level="rack")
    billet.set_aggregate("rack-2", ["store@b"], level="rack")
    billet.set_group("apart", "aggregate-anti-affinity", level="rack", projects=["blue"])

    def create(project, group="apart"):
        return cinder.create_volume(1, {"billet_group": group}, project, volume_type="plain")

    assert create("red")["status"] == "error"
    assert create("blue", group="no-such-group")["status"] == "error"
    assert create("blue", group=7)["status"] == "error"
    members = [create("blue") for _ in range(3)]
    assert [volume["pool"] for volume in members] == ["store@b#big", "store@a#a", None]
    assert f"{members[2]['id']}: group_policy" in cinder.scheduler_logs()

    # The policy also holds when a member moves.
    cinder.act(members[0]["id"], "os-migrate_volume", host="store@a#a")
    assert cinder.settled(members[0]["id"])["migration_status"] == "error"


def test_cinders_hints_see_only_the_projects_own_volumes(cinder):
    on_a = cinder.create_volume(1, project="blue", volume_type="a")["id"]
    on_b = cinder.create_volume(1, project="blue", volume_type="plain")["id"]

    def create(project, **hints):
        return cinder.create_volume(1, hints, project, volume_type="plain")["pool"]

    assert create("blue", same_host=on_a) == "store@a#a"
    assert create("blue", different_host=[on_b]) == "store@a#a"
    assert create("red", same_host=on_a) is None


def test_reserved_room_is_for_its_project(cinder, billet):
    slot = {"consumers": ["slot"], "kind": "volume", "resources": {"DISK_GB": 8}}
    slot["hints"] = {"force_hosts": ["store@tiny#tiny"]}
    billet.set_reservation("team", {"items": [slot]}, "blue")
    try:
        assert cinder.create_volume(3, volume_type="tiny", project="green")["status"] == "error"
        ours = cinder.create_volume(8, volume_type="tiny", project="blue")
        assert billet.get_reservations()[0]["slots"][0]["consumer"] == ours["id"]
        assert cinder.create_volume(2, volume_type="tiny", project="green")["status"] == "available"
    finally:
        billet.delete_reservation("team")
