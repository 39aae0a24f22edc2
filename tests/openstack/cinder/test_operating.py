"""What an operator does: switching over and back, disabling, listing and restarting."""

import json

import pytest

from tests.openstack.cinder.cloud import BILLET_DRIVER, ROOT, STOCK_DRIVER
from tests.support.openstack.peers import run_peer

# Whichever test is first also starts the cloud.
pytestmark = pytest.mark.timeout(900)

POOLS = {
    "store@a#a": "nova",
    "store@b#big": "nova",
    "store@b#fast": "nova",
    "store@tiny#tiny": "nova",
    "store@ceph1#ceph1": "nova",
    "store@ceph2#ceph2": "nova",
    "store@picky#small": "nova",
    "store@picky#large": "nova",
    "cluster@array#array": "far",
}


def test_a_volume_from_before_the_switch_is_adopted(cloud):
    (claim,) = cloud.first_claims

    assert (claim["consumer"], claim["host"]) == (cloud.first_volume["id"], "store@a#a")
    assert (claim["state"], claim["resources"]) == ("confirmed", {"DISK_GB": 3})
    assert (claim["owner"], claim["project_id"]) == ("cinder", "elder")


def test_both_list_the_same_pools(cinder, billet):
    def listed(query=""):
        found = cinder.get(f"/v3/scheduler-stats/get_pools?{query}")["pools"]
        return {pool["name"] for pool in found}

    assert {pool["name"]: pool["availability_zone"] for pool in billet.get_hosts()} == POOLS
    assert listed() == POOLS.keys()
    assert listed("volume_type=plain") == {"store@a#a", "store@b#big"}


def test_a_back_end_disabled_in_cinder_is_passed_over_at_once(cinder, billet):
    service = {"host": "store@b", "binary": "cinder-volume"}

    def big():
        return billet.get_hosts(name="store@b#big")[0]

    cinder.call("PUT", "/v3/os-services/disable-log-reason", {**service, "disabled_reason": "fan"})
    try:
        assert cinder.create_volume(1, volume_type="plain")["pool"] == "store@a#a"
        cinder.wait_until(lambda: not big()["enabled"], "Billet to show it as disabled")
        assert big()["disabled_reason"] == "disabled in Cinder: fan"
    finally:
        cinder.enable_services()
    cinder.wait_until(lambda: big()["enabled"], "Billet to show it as enabled")
    assert cinder.create_volume(1, volume_type="plain")["pool"] == "store@b#big"


def test_a_frozen_back_end_is_passed_over_until_it_is_thawed(cinder, billet):
    def reason():
        return billet.get_hosts(name="store@b#big")[0]["disabled_reason"]

    cinder.call("PUT", "/v3/os-services/freeze", {"host": "store@b"})
    try:
        assert cinder.create_volume(1, volume_type="plain")["pool"] == "store@a#a"
        cinder.wait_until(lambda: reason() == "frozen in Cinder", "Billet to show it as frozen")
    finally:
        cinder.call("PUT", "/v3/os-services/thaw", {"host": "store@b"})
    cinder.wait_until(lambda: not reason(), "Billet to show it as thawed")
    assert cinder.create_volume(1, volume_type="plain")["pool"] == "store@b#big"


def test_a_cluster_is_one_pool_that_serves_while_any_member_is_up(cinder):
    def create(size):
        return cinder.create_volume(size, availability_zone="far")

    cinder.lose(cinder.first_member, "member")
    try:
        assert create(1)["status"] == "error"
        assert "(down or disabled in Cinder: cluster@array)" in cinder.scheduler_logs()
    finally:
        cinder.lost.discard(cinder.first_member.start())

    with cinder.member("spare") as spare:
        for member in (cinder.first_member, spare):
            member.wait_for_log("Driver post RPC initialization completed")
        cinder.wait_until(lambda: create(60)["pool"], "the cluster to serve again")
        assert create(41)["status"] == "error"
        cinder.wait_until(lambda: "member@array" in cinder.services_up(), "the first member")
        cinder.lose(spare, "spare")

    # If Billet was using the lost member's figures, it counts twice until it has the other's.
    assert cinder.wait_until(lambda: create(40)["pool"], "room") == "member@array#array"


def test_a_pool_disabled_in_billet_is_passed_over(cinder, billet):
    billet.set_host("store@b#big", enabled=False)
    try:
        assert cinder.create_volume(1, volume_type="plain")["pool"] == "store@a#a"
    finally:
        billet.set_host("store@b#big", enabled=True)


def test_only_cinders_own_claims_are_released(cinder, billet):
    item = {"kind": "volume", "resources": {"DISK_GB": 1}}
    billet.select_destinations({"items": [{**item, "consumers": ["theirs"]}], "owner": "other"})
    volume_id = cinder.create_volume(1)["id"]

    cinder.delete_volumes()

    cinder.wait_until(lambda: not billet.get_claims(consumers=[volume_id]), "the release")
    assert [claim["consumer"] for claim in billet.get_claims()] == ["theirs"]
    billet.release_claims(["theirs"])


def test_a_create_waits_for_a_billet_that_is_restarting(cinder, deployment, claim):
    (daemon,) = deployment.daemons
    daemon.stop()

    volume_id = cinder.begin_volume(1, volume_type="a")
    daemon.start()

    assert cinder.settled(volume_id)["status"] == "available"
    claim(volume_id, state="confirmed")


def test_switching_back_and_over_again(cinder, billet, claim):
    kept = cinder.create_volume(1, volume_type="a")["id"]
    gone = cinder.create_volume(1, volume_type="a")["id"]

    try:
        cinder.switch_to(STOCK_DRIVER)
        cinder.act(kept, "os-extend", new_size=4)
        assert cinder.settled(kept)["size"] == 4
        cinder.call("DELETE", f"/v3/volumes/{gone}")
        new = cinder.create_volume(2, volume_type="plain")
        assert {entry["consumer"] for entry in billet.get_claims()} == {kept, gone}
    finally:
        cinder.switch_to(BILLET_DRIVER)

    claim(kept, resources={"DISK_GB": 4})
    claim(new["id"], host=new["pool"], state="confirmed")
    cinder.wait_until(lambda: not billet.get_claims(consumers=[gone]), "the stale claim's release")


def test_the_driver_imports_only_what_cinder_requires(tmp_path):
    script = ["python", "-W", "ignore", "-m", f"{__package__}.list_imports"]

    output = run_peer("imports", script, tmp_path, {"PYTHONPATH": ROOT})

    found = json.loads(output.splitlines()[-1])
    assert {"cinder", "oslo_messaging"} <= set(found["imported"])
    assert not {"numpy", "sqlalchemy"} & set(found["imported"])
    assert found["not_required_by_cinder"] == []
