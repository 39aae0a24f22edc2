"""Servers that boot from Cinder's volumes, whose custom image properties Nova does not pass on."""

from tests.openstack.nova.cloud import PROJECT, refusal

FENCE = {"exclusive_image:licence": "oracle"}


def volume(cinder, size=1, **properties):
    made = cinder.create_volume(size, project=PROJECT)["id"]
    cinder.act(made, "os-set_bootable", bootable=True)
    cinder.act(made, "os-set_image_metadata", metadata=properties)
    return made


def booting_from(root, *others, source="volume"):
    disks = [{"uuid": root, "source_type": source, "boot_index": 0}]
    disks += [{"uuid": other, "source_type": "volume"} for other in others]
    mapping = [disk | {"destination_type": "volume"} for disk in disks]
    return {"imageRef": "", "block_device_mapping_v2": mapping}


def test_the_root_volume_decides_and_a_snapshot_is_not_guessed_at(cloud, cinder):
    cloud.aggregate(["near-2"], **FENCE)
    root, other = volume(cinder, licence="oracle"), volume(cinder, size=2, licence="none")
    body = {"snapshot": {"volume_id": root}}
    snapshot = cinder.call("POST", "/v3/snapshots", body)["snapshot"]["id"]
    cinder.finished("snapshot", snapshot)

    server = cloud.boot(**booting_from(root, other))
    assert (server["status"], server["node"]) == ("ACTIVE", "near-2")
    refused = cloud.boot(**booting_from(snapshot, source="snapshot"))
    assert refused["message"] == refusal("no_match")
    assert "licence is not known" in cloud.scheduler.log()


def test_an_ironic_node_is_given_up_on_shelving_and_another_is_chosen(cloud, cinder):
    """Nova can shelve bare metal only from a volume, since its driver takes no snapshots."""
    cloud.wait_for_free_nodes()
    first, second = cloud.nodes[2:]
    initiator = {"node_uuid": first, "type": "iqn", "connector_id": "iqn.2020-01.test:node"}
    cloud.ironic.call("POST", "/v1/volume/connectors", initiator)
    cloud.billet.set_aggregate("licensed", [first], FENCE)
    try:
        server = cloud.boot(flavor=cloud.gold, **booting_from(volume(cinder, licence="oracle")))
        assert (server["status"], server["node"]) == ("ACTIVE", first)
        cloud.act(server, "shelve", None, "SHELVED_OFFLOADED")
        cloud.wait(lambda: not cloud.claim(server), "the claim to be released")
        cloud.billet.set_aggregate("licensed", [second], FENCE)

        # Nova 34 then fails to attach the volume, and leaves the allocation where it is.
        cloud.act(server, "unshelve", None, "SHELVED_OFFLOADED")
    finally:
        cloud.billet.delete_aggregate("licensed")
    assert cloud.allocations(server) == {second: {"CUSTOM_GOLD": 1}}
    assert cloud.claim(server)["image"] == {"licence": "oracle"}
