"""The optional request filters of nova-scheduler."""

import uuid

import pytest

from scheduler.nova import prefilters
from tests.openstack.nova.cloud import refusal
from tests.unit.nova.builders import settings, spec

DEVICES = {"hw_disk_bus": "scsi", "hw_vif_model": "spapr-vlan", "hw_video_model": "unheard-of"}


@pytest.mark.parametrize(
    ("option", "fields", "expected"),
    [
        ("enabled", {}, []),
        ("query_placement_for_image_type_support", {}, ["IMAGE_TYPE_QCOW2"]),
        ("query_placement_for_image_type_support", {"is_bfv": True}, []),
        ("image_metadata_prefilter", {}, ["NET_VIF_MODEL_SPAPR_VLAN", "STORAGE_BUS_SCSI"]),
    ],
)
def test_traits_of_an_image(option, fields, expected):
    found = prefilters.traits(spec(properties=DEVICES, **fields), settings(**{option: True}))
    assert sorted(found) == [f"COMPUTE_{name}" for name in expected]


@pytest.fixture
def segment(cloud):
    """Makes a segment that one host reaches, as Neutron does."""
    made = []

    def segment(host):
        name, aggregate = str(uuid.uuid4()), str(uuid.uuid4())
        cloud.placement.call("POST", "/resource_providers", {"name": name, "uuid": name})
        made.append(name)
        for provider in (name, cloud.placement.providers()[host]):
            joined = cloud.placement.read(provider, "aggregates")
            cloud.placement.write(provider, "aggregates", [*joined, aggregate])
        return name

    yield segment
    for name in made:
        cloud.placement.call("DELETE", f"/resource_providers/{name}")


def test_servers_go_where_their_segments_and_devices_are(cloud, segment):
    stubs = cloud.stubs
    near, far = stubs.network(segment("near-2")), stubs.network(segment("far-1"))
    both = stubs.network(segment("near-1"), segment("near-2"))
    second_subnet = stubs.subnets_of(both)[1]["id"]
    cloud.set_traits("near-2", add=["COMPUTE_STORAGE_BUS_SCSI"])
    switches = ["image_metadata_prefilter", "query_placement_for_routed_network_aggregates"]

    def host_for(*networks, **properties):
        """The scheduler's answer. The stub of Neutron cannot see a build through."""
        image = stubs.image(**properties)
        (server,) = cloud.begin_boot(networks=list(networks) or "none", image=image)
        cloud.settled(server)
        return cloud.billet.get_decisions(server)[0]["ranking"][0]["host"]

    cloud.boot_on("near-2")  # Now the weighers prefer near-1.
    with cloud.configured(**dict.fromkeys(switches, True)):
        assert host_for({"uuid": stubs.network(None)}) == "near-1"
        assert host_for({"uuid": both}, {"uuid": near}) == "near-2"
        assert host_for({"port": stubs.port(both, second_subnet)}) == "near-2"
        assert host_for({"port": stubs.port(near)}) == "near-2"
        assert host_for(hw_disk_bus="scsi") == "near-2"
        for networks in ([near, far], [stubs.network(str(uuid.uuid4()))]):
            server = cloud.boot(networks=[{"uuid": network} for network in networks])
            assert server["message"] == refusal("no_match")
