"""Extend, migrate, retype, manage and groups, through Cinder's REST API."""

import pytest

# Whichever test is first also starts the cloud.
pytestmark = pytest.mark.timeout(900)


def test_extend_grows_the_claim_while_there_is_room(cinder, billet, claim):
    volume_id = cinder.create_volume(2, volume_type="tiny")["id"]

    cinder.act(volume_id, "os-extend", new_size=11)
    assert cinder.settled(volume_id)["size"] == 2
    refusal = f"refused to extend volume {volume_id}: no_capacity: needs 9 GB more; its pool"
    assert refusal in cinder.scheduler_logs()
    assert [decision["placed"] for decision in billet.get_decisions(volume_id)] == [False, True]

    cinder.act(volume_id, "os-extend", new_size=10)
    assert cinder.settled(volume_id)["size"] == 10
    claim(volume_id, resources={"DISK_GB": 10})
    assert cinder.create_volume(1, volume_type="tiny")["status"] == "error"


def test_a_failed_extend_gives_its_growth_back(cinder, claim):
    volume_id = cinder.create_volume(2, volume_type="a", metadata={"fail": "extend:a"})["id"]

    cinder.act(volume_id, "os-extend", new_size=50)

    assert cinder.settled(volume_id)["status"] == "error_extending"
    claim(volume_id, resources={"DISK_GB": 2}, moving_to=None)


@pytest.mark.parametrize(("volume_type", "size"), [("a", 2), ("tiny", 3)])
def test_an_attached_volume_grows_unless_its_pool_says_no(cinder, billet, volume_type, size):
    volume_id = cinder.create_volume(2, volume_type=volume_type)["id"]
    cinder.act(volume_id, "os-attach", host_name="client", mountpoint="/dev/vdb")

    cinder.act(volume_id, "os-extend", new_size=3)

    assert cinder.settled(volume_id)["size"] == size
    why = billet.get_decisions(volume_id)[0]["message"]
    assert ("store@a#a, has extends_attached_volumes" in why) == (size == 2), why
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
    claim(volume_id, host="store@a#a", moving_to=None, volume_type_id=volume["volume_type_id"])


def test_a_claim_takes_a_new_type_only_if_the_retype_works(cinder, claim, tmp_path):
    gate = tmp_path / "go"
    gate.touch()
    metadata = {"wait_for": str(gate), "fail": "retype:a"}
    volume = cinder.create_volume(1, volume_type="a", metadata=metadata)
    gate.unlink()

    cinder.act(volume["id"], "os-retype", new_type="plain", migration_policy="never")

    claim(volume["id"], moving_to="store@a#a")
    gate.touch()
    assert cinder.settled(volume["id"])["volume_type"] == "a"
    claim(volume["id"], moving_to=None, volume_type_id=volume["volume_type_id"])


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
    assert rules_of(billet, volume["id"]) == ([volume["availability_zone"]], None)

    cinder.act(volume["id"], "os-unmanage")
    cinder.wait_until(lambda: not billet.get_claims(consumers=[volume["id"]]), "its release")


def test_a_group_and_its_volumes_get_a_back_end_for_all_its_types(cinder):
    refused = cinder.create_group("a", "fast")
    assert refused["status"] == "error"
    why = "no_match: store@a suits the group's first volume type, but another needs a pool;"
    assert f"create group {refused['id']}: {why}" in cinder.scheduler_logs()

    group = cinder.create_group("plain", "a")
    member = cinder.create_volume(40, volume_type="plain", group_id=group["id"])
    assert (member["status"], member["pool"]) == ("available", "store@a#a")


def rules_of(billet, volume_id):
    """A claim's zones and hints, which only a snapshot shows."""
    steps = (
        step["adopt_claims"] for step in billet.get_snapshot()["steps"] if "adopt_claims" in step
    )
    (entry,) = (e for step in steps for e in step["claims"] if e["consumer"] == volume_id)
    return entry.get("availability_zone"), entry.get("hints")


def test_a_claim_keeps_its_zone_and_hints_through_every_change(cinder, billet, claim):
    other = cinder.create_volume(1, volume_type="a")["id"]
    made = cinder.create_volume(1, {"different_host": other}, volume_type="plain")
    volume_id, rules = made["id"], ([made["availability_zone"]], {"different_host": [other]})
    assert (made["pool"], rules_of(billet, volume_id)) == ("store@b#big", rules)

    for action, arguments, pool in [
        ("os-extend", {"new_size": 2}, "store@b#big"),
        ("os-migrate_volume", {"host": "store@a#a"}, "store@a#a"),
        ("os-retype", {"new_type": "a", "migration_policy": "never"}, "store@a#a"),
        ("os-retype", {"new_type": "fast", "migration_policy": "on-demand"}, "store@b#fast"),
    ]:
        cinder.act(volume_id, action, **arguments)
        type_id = cinder.settled(volume_id)["volume_type_id"]
        claim(
            volume_id, host=pool, moving_to=None, resources={"DISK_GB": 2}, volume_type_id=type_id
        )
        assert rules_of(billet, volume_id) == rules, action
