"""Snapshots and copies of groups, which take room on their source's pool."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

# Whichever test is first also starts the cloud.
pytestmark = pytest.mark.timeout(900)

TINY = "store@tiny#tiny"
# Deleting a group leaves Cinder's own total wrong, so groups keep off pools where a test reads it.
THIN = "store@ceph1#ceph1"


def test_a_burst_of_snapshots_fills_a_pool_and_no_more(cinder, billet, counted):
    volume_id = cinder.create_volume(2, volume_type="tiny")["id"]

    with ThreadPoolExecutor(10) as threads:
        ids = list(threads.map(lambda _: cinder.begin_snapshot(volume_id), range(10)))

    outcomes = {name: cinder.finished("snapshot", name)["status"] for name in ids}
    assert Counter(outcomes.values()) == {"available": 4, "error": 6}
    made = {name for name, status in outcomes.items() if status == "available"}
    assert {claim["consumer"] for claim in billet.get_claims()} == {volume_id, *made}
    counted(TINY, 10)

    cinder.call("DELETE", f"/v3/snapshots/{made.pop()}")
    cinder.wait_until(lambda: len(billet.get_claims()) == 4, "the deleted snapshot's release")


def test_a_snapshot_that_fails_is_released(cinder, billet, claim, tmp_path):
    gate = tmp_path / "go"
    volume_id = cinder.create_volume(2, volume_type="tiny", project="blue")["id"]

    metadata = {"wait_for": str(gate), "fail": "snapshot:tiny"}
    snapshot_id = cinder.begin_snapshot(volume_id, metadata=metadata)

    claim(snapshot_id, host=TINY, state="held", resources={"DISK_GB": 2}, project_id="blue")
    gate.touch()
    assert cinder.finished("snapshot", snapshot_id)["status"] == "error"
    cinder.wait_until(lambda: not billet.get_claims(consumers=[snapshot_id]), "its release")


def test_snapshots_that_need_no_decision_are_adopted_even_on_a_full_pool(cinder, claim):
    group_id = cinder.create_group("ceph1")["id"]
    volume_id = cinder.create_volume(20, volume_type="ceph1", group_id=group_id)["id"]

    body = {"snapshot": {"volume_id": volume_id, "ref": {"size": "20"}}}
    cinder.call("POST", "/v3/manageable_snapshots", body)
    whole = cinder.call("POST", "/v3/group_snapshots", {"group_snapshot": {"group_id": group_id}})
    whole = cinder.finished("group_snapshot", whole["group_snapshot"]["id"])

    managed, of_the_group = sorted(
        cinder.get("/v3/snapshots/detail")["snapshots"], key=lambda s: bool(s["group_snapshot_id"])
    )
    for snapshot in (managed, of_the_group):
        assert cinder.finished("snapshot", snapshot["id"])["status"] == "available"
        claim(snapshot["id"], host=THIN, state="confirmed", resources={"DISK_GB": 20})
    cinder.call("DELETE", f"/v3/snapshots/{managed['id']}")
    cinder.call("DELETE", f"/v3/group_snapshots/{whole['id']}")
    cinder.wait_until(
        lambda: (
            not any(cinder.get(f"/v3/{kind}")[kind] for kind in ("snapshots", "group_snapshots"))
        ),
        "the snapshots to be deleted",
    )


def copy_group(cinder, group_id):
    """The id of a group's copy, or None if it is refused."""
    body = {"create-from-src": {"source_group_id": group_id}}
    response = cinder.send("POST", "/v3/groups/action", body)
    assert response.status_code in (202, 400), response.text
    return response.json()["group"]["id"] if response.ok else None


def test_a_groups_copy_is_held_until_it_fails_or_is_made(cinder, billet, counted, tmp_path):
    gate = tmp_path / "go"
    gate.touch()
    group_id = cinder.create_group("ceph1")["id"]
    fields = {"volume_type": "ceph1", "group_id": group_id, "metadata": {"wait_for": str(gate)}}
    sources = {cinder.create_volume(size, **fields)["id"] for size in (2, 4)}

    def consumers():
        return {claim["consumer"] for claim in billet.get_claims()}

    steering = f"/v3/volumes/{min(sources)}/metadata"
    cinder.call("POST", steering, {"metadata": {"fail": "copy:ceph1"}})
    failed = copy_group(cinder, group_id)
    assert cinder.finished("group", failed)["status"] == "error"
    cinder.wait_until(lambda: consumers() == sources, "the failed copy's release")
    cinder.call("DELETE", f"{steering}/fail")
    gate.unlink()

    with ThreadPoolExecutor(4) as threads:
        copies = set(threads.map(lambda _: copy_group(cinder, group_id), range(4))) - {None}

    assert len(copies) == 2
    assert consumers() == sources | copies
    assert cinder.create_volume(2, volume_type="ceph1")["status"] == "available"
    gate.touch()
    assert {cinder.finished("group", name)["status"] for name in copies} == {"available"}
    volumes = {volume["id"] for volume in cinder.volumes() if volume["status"] != "error"}
    cinder.wait_until(lambda: consumers() == volumes, "the volumes to take over the claims")
    counted(THIN, 20)
