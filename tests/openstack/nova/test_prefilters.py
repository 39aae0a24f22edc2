"""The optional request filters of nova-scheduler."""

import uuid
from types import SimpleNamespace

import pytest

from scheduler.model.errors import NoValidHost
from scheduler.nova import apis, options
from scheduler.nova.translate import prefilters
from tests.openstack.nova.cloud import refusal
from tests.support.nova_builders import provider, settings, spec, versioned
from tests.support.nova_rig import Rig

EVERYWHERE = ["far-1", "near-1", "near-2"]
DEVICES = {"hw_disk_bus": "scsi", "hw_vif_model": "spapr-vlan"}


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


def test_one_unknown_device_model_makes_nova_ask_for_none():
    request = spec(properties=DEVICES | {"hw_video_model": "unheard-of"})
    assert prefilters.traits(request, settings(image_metadata_prefilter=True)) == []


def test_a_host_must_have_the_images_devices():
    with Rig(image_metadata_prefilter=True) as rig:
        rig.report(c=provider(traits=["COMPUTE_STORAGE_BUS_SCSI"]))
        assert rig.place(spec(properties={"hw_disk_bus": "scsi"})) == ["c"]


@pytest.fixture
def segment(cloud):
    """Makes a segment that one host reaches, as Neutron does."""
    made = []

    def segment(host):
        name, aggregate = str(uuid.uuid4()), str(uuid.uuid4())
        cloud.placement.call("POST", "/resource_providers", {"name": name, "uuid": name})
        made.append(name)
        for member in (name, cloud.placement.providers()[host]):
            joined = cloud.placement.read(member, "aggregates")
            cloud.placement.write(member, "aggregates", [*joined, aggregate])
        return name

    yield segment
    for name in made:
        cloud.placement.call("DELETE", f"/resource_providers/{name}")


def test_a_server_goes_only_to_hosts_that_reach_its_segments(cloud, segment):
    stubs = cloud.stubs
    conf = cloud.deployment.conf()
    options.register_opts(conf)
    clients, providers = apis.connect(conf), cloud.placement.providers()
    first, second = segment("near-1"), segment("near-2")
    both, one = stubs.network(first, second), stubs.network(second)

    def reached(*interfaces, settings=conf.nova):
        request = spec(requested_networks=versioned(objects=[versioned(**i) for i in interfaces]))
        required = list(prefilters.networks(request, clients, settings))
        nodes = {host: SimpleNamespace(uuid=providers[host]) for host in EVERYWHERE}
        return [host for host, node in nodes.items() if all(test(node) for test in required)]

    assert reached({"network_id": "auto"}, {"network_id": stubs.network(None)}) == EVERYWHERE
    assert reached({"network_id": one}, settings=settings()) == EVERYWHERE
    assert reached({"network_id": both}) == ["near-1", "near-2"]
    assert reached({"network_id": both}, {"port_id": stubs.port(one)}) == ["near-2"]
    assert reached({"port_id": stubs.port(both, stubs.subnets_of(both)[0]["id"])}) == ["near-1"]
    with pytest.raises(NoValidHost, match="has no aggregate"):
        reached({"network_id": stubs.network(str(uuid.uuid4()))})

    apart = [{"uuid": one}, {"uuid": stubs.network(first)}]
    assert cloud.boot(networks=apart)["message"] == refusal("no_match")
    # The stub of Neutron makes no ports, so the build fails after the choice.
    server = cloud.boot(networks=[{"uuid": one}])
    ranking = cloud.billet.get_decisions(server["id"])[0]["ranking"]
    assert [entry["host"] for entry in ranking] == ["near-2"]
