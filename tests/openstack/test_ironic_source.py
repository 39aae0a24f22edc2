"""The Ironic source against real Ironic, whose pages hold two nodes."""

import json

import pytest

from baremetal_agent.sources.ironic import FIELDS, REASONS, IronicSource
from scheduler.model.errors import BilletError
from tests.openstack.gate import Gate
from tests.support.request_hooks import lose
from tests.support.trackers import load_conf


@pytest.fixture
def gate(ironic):
    with Gate(ironic) as gate:
        yield gate


@pytest.fixture
def source(tmp_path, gate):
    def make(auth=gate.auth, **options):
        sections = {"ironic": {**auth, **options}}
        return IronicSource(load_conf(tmp_path, sections, IronicSource.register_opts))

    return make


def names(source):
    return [node["name"] for node in source.get_nodes()]


def test_a_node_has_the_fields_of_a_report_and_no_others_are_fetched(ironic, gate, source):
    uuid = ironic.enroll("n1", "gold", ["CUSTOM_RAID"], properties={"cpus": 8})

    assert source().get_nodes() == [
        {
            "uuid": uuid,
            "name": "n1",
            "resource_class": "gold",
            "traits": ["CUSTOM_RAID"],
            "provision_state": "available",
            "power_state": "power off",
            "maintenance": False,
            "instance_uuid": None,
            "properties": {"cpus": 8},
        }
    ]
    assert gate.requests[-1] == ("GET", "/v1/nodes?fields=" + "%2C".join([*FIELDS, *REASONS]))


def test_a_node_in_maintenance_has_ironics_reason(ironic, source):
    uuid = ironic.enroll("n1", "gold")
    ironic.change("PUT", uuid, "/maintenance", {"reason": "a fan"})

    [node] = source().get_nodes()
    assert (node["maintenance"], node["maintenance_reason"]) == (True, "a fan")
    assert "fault" not in node


def test_a_shard_or_conductor_group_holds_on_every_page(ironic, source):
    for number in range(9):
        ironic.create(f"n{number}", "gold", shard="ab"[number % 2])

    assert names(source()) == [f"n{number}" for number in range(9)]
    assert names(source(shard="a")) == ["n0", "n2", "n4", "n6", "n8"]
    assert names(source(shard="b")) == ["n1", "n3", "n5", "n7"]
    assert names(source(conductor_group="elsewhere")) == []


def test_a_listing_starts_again_if_its_marker_is_deleted(ironic, gate, source):
    uuids = [ironic.create(f"n{number}", "gold") for number in range(4)]
    gate.once("GET", "marker=", lambda: ironic.delete(uuids[1]))
    assert names(source()) == ["n0", "n2", "n3"]


def test_a_lost_page_is_an_error_not_a_short_list(ironic, gate, source):
    for number in range(3):
        ironic.create(f"n{number}", "gold")
    listing = source()
    gate.before = lambda method, path: "marker=" in path and lose()

    with pytest.raises(BilletError, match="Cannot reach Ironic"):
        listing.get_nodes()


def test_it_recovers_if_ironic_was_down_when_it_started(ironic, gate, source):
    ironic.create("n1", "gold")
    with gate.shut():
        listing = source()
        with pytest.raises(BilletError, match="Cannot reach Ironic"):
            listing.get_nodes()
    assert names(listing) == ["n1"]


def test_aggregates_come_from_configured_fields(ironic, source):
    ironic.create("a", "gold", properties={"rack": "r7"}, extra={"site": {"row": 3}})
    ironic.create("b", "gold", properties={"rack": ["odd"]})

    nodes = source(aggregate_fields="rack:properties.rack,row:extra.site.row").get_nodes()

    assert [node.get("aggregates") for node in nodes] == [{"rack": "r7", "row": "3"}, None]
    assert "extra" not in nodes[0]


def test_a_field_that_ironic_lacks_is_named(source):
    with pytest.raises(BilletError, match=r"Ironic answered .*propertys"):
        source(aggregate_fields="rack:propertys.rack").get_nodes()


def test_clouds_yaml_is_enough(ironic, source, tmp_path, monkeypatch):
    ironic.create("n1", "gold")
    cloud = {"auth_type": "none", "baremetal_endpoint_override": ironic.url}
    (tmp_path / "clouds.yaml").write_text(json.dumps({"clouds": {"lab": cloud}}))
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(tmp_path / "clouds.yaml"))

    assert names(source(auth={"cloud": "lab"})) == ["n1"]
