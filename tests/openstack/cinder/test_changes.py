"""Extend, migrate, retype, manage and groups, through Cinder's REST API."""

import pytest

# Whichever test is first also starts the cloud.
pytestmark = pytest.mark.timeout(900)


def test_extend_grows_the_claim_while_there_is_room(cinder, claim):
    volume_id = cinder.create_volume(2, volume_type="tiny")["id"]

    cinder.act(volume_id, "os-extend", new_size=11)
    assert cinder.settled(volume_id)["size"] == 2
    assert f"refused to extend volume {volume_id}: no_capacity" in cinder.scheduler_logs()

    cinder.act(volume_id, "os-extend", new_size=10)
    assert cinder.settled(volume_id)["size"] == 10
    claim(volume_id, resources={"DISK_GB": 10})
    assert cinder.create_volume(1, volume_type="tiny")["status"] == "error"


def test_a_failed_extend_gives_its_growth_back(cinder, claim):
    volume_id = cinder.create_volume(2, volume_type="a", metadata={"fail": "extend:a"})["id"]

    cinder.act(volume_id, "os-extend", new_size=50)

    assert cinder.settled(volume_id)["status"] == "error_extending"
    claim(volume_id, resources={"DISK_GB": 2})


def test_an_attached_volume_grows_only_where_that_is_supported(cinder):
    volume_id = cinder.create_volume(2, volume_type="a")["id"]
    cinder.act(volume_id, "os-attach", host_name="client", mountpoint="/dev/vdb")

    cinder.act(volume_id, "os-extend", new_size=3)

    assert cinder.settled(volume_id)["size"] == 2
    assert "store@a#a cannot extend an attached volume" in cinder.scheduler_logs()
    cinder.act(volume_id, "os-detach")


@pytest.mark.parametrize("by_copying", [False, True])
def test_a_migration_holds_both_pools_until_it_ends(cinder, billet, claim, tmp_path, by_copying):
    gate = tmp_path / "go"
    gate.touch()
    volume_id = cinder.create_volume(60, volume_type="plain", metadata={"wait_for": str(gate)})[
        "id"
    ]
    gate.unlink()

    cinder.act(volume_id, "os-migrate_volume", host="store@a#a", force_host_copy=by_copying)

    claim(volume_id, host="store@b#big", moving_to="store@a#a")
    assert cinder.create_volume(41, volume_type="a")["status"] == "error"
    assert cinder.create_volume(40, volume_type="a")["status"] == "available"
    gate.touch()
    assert cinder.settled(volume_id)["pool"] == "store@a#a"
    claim(volume_id, host="store@a#a", moving_to=None, state="confirmed")
    assert len(billet.get_claims()) == 2


def test_a_migration_that_is_refused_or_fails_leaves_the_claim_where_it_was(cinder, claim):
    volume_id = cinder.create_volume(1, volume_type="plain", metadata={"fail": "migrate:b"})["id"]

    for target, refused in [("store@a#a", False), ("store@tiny#tiny", True)]:
        cinder.act(volume_id, "os-migrate_volume", host=target)
        volume = cinder.settled(volume_id)
        assert (volume["migration_status"], volume["pool"]) == ("error", "store@b#big")
        assert (f"refused to migrate volume {volume_id}" in cinder.scheduler_logs()) == refused
        claim(volume_id, host="store@b#big", moving_to=None)


def test_retype_stays_on_a_full_pool_that_suits_the_new_type(cinder, claim):
    volume_id = cinder.create_volume(100, volume_type="a")["id"]

    cinder.act(volume_id, "os-retype", new_type="plain", migration_policy="on-demand")

    volume = cinder.settled(volume_id)
    assert (volume["volume_type"], volume["pool"]) == ("plain", "store@a#a")
    claim(volume_id, host="store@a#a", moving_to=None, state="confirmed")


def test_retype_moves_only_if_it_may(cinder, claim):
    volume_id = cinder.create_volume(5, volume_type="a")["id"]

    for new_type, policy, outcome in [
        ("fast", "never", ("a", "store@a#a")),
        ("missing", "on-demand", ("a", "store@a#a")),
        ("fast", "on-demand", ("fast", "store@b#fast")),
    ]:
        cinder.act(volume_id, "os-retype", new_type=new_type, migration_policy=policy)
        volume = cinder.settled(volume_id)
        assert (volume["volume_type"], volume["pool"]) == outcome
        claim(volume_id, host=outcome[1], moving_to=None)


def test_a_managed_volume_is_adopted_even_on_a_full_pool(cinder, billet, claim):
    cinder.create_volume(50, volume_type="fast")

    def manage(volume_type):
        body = {"host": "store@b", "ref": {"size": "7"}, "volume_type": volume_type}
        made = cinder.call("POST", "/v3/manageable_volumes", {"volume": body})
        return cinder.settled(made["volume"]["id"])

    assert manage("missing")["status"] == "error"
    volume = manage("fast")
    assert (volume["status"], volume["pool"]) == ("available", "store@b#fast")
    claim(volume["id"], host="store@b#fast", resources={"DISK_GB": 7}, state="confirmed")

    cinder.act(volume["id"], "os-unmanage")
    cinder.wait_until(lambda: not billet.get_claims(consumers=[volume["id"]]), "its release")


def test_a_group_and_its_volumes_get_a_back_end_for_all_its_types(cinder, billet, claim):
    body = {"group_type": {"name": "any"}}
    group_type = cinder.call("POST", "/v3/group_types", body)["group_type"]["id"]

    def create_group(*volume_types):
        body = {"group": {"group_type": group_type, "volume_types": volume_types}}
        return cinder.finished("group", cinder.call("POST", "/v3/groups", body)["group"]["id"])

    refused = create_group("a", "fast")
    assert refused["status"] == "error"

    group = create_group("plain", "a")
    member = cinder.create_volume(40, volume_type="plain", group_id=group["id"])
    assert (member["status"], member["pool"]) == ("available", "store@a#a")

    copying = {"create-from-src": {"source_group_id": group["id"]}}
    copy = cinder.finished(
        "group", cinder.call("POST", "/v3/groups/action", copying)["group"]["id"]
    )
    assert copy["status"] == "available"
    (twin,) = [volume for volume in cinder.volumes() if volume["group_id"] == copy["id"]]
    claim(twin["id"], host="store@a#a", resources={"DISK_GB": 40})
    cinder.wait_until(
        lambda: billet.get_hosts(name="store@a#a")[0]["free"] == {"DISK_GB": 20},
        "the copy to show in the pool's figures",
    )
    assert cinder.send("POST", "/v3/groups/action", copying).status_code == 400

    # Cinder leaves a refused copy in `creating`, which protects its source from deletion.
    groups = [f"/v3/groups/{found['id']}/action" for found in cinder.get("/v3/groups")["groups"]]
    for path in groups:
        cinder.call("POST", path, {"reset_status": {"status": "error"}})
    for path in groups:
        cinder.call("POST", path, {"delete": {"delete-volumes": True}})
    cinder.wait_until(lambda: not cinder.volumes(), "the groups' volumes to be deleted")
