"""The Nova front end's first reading of many providers, from real Placement."""

import pytest

from scheduler.nova.fleet import NovaFleet, assemble
from scheduler.nova.sync.providers import NodeProviders
from scheduler.nova.translate.reports import reports
from scheduler.rest import placement_client, provider_readers
from tests.support.nova_builders import hypervisor
from tests.support.trackers import load_conf

GOLD = {"CUSTOM_GOLD": {"total": 1}}
CLEANING = {"CUSTOM_GOLD": {"total": 1, "reserved": 1}}
# Name: inventories, traits, and what a server holds.
HOSTS = {
    "node-free": (GOLD, ["COMPUTE_NODE", "CUSTOM_RAID"], None),
    "node-taken": (GOLD, ["COMPUTE_NODE", "CUSTOM_UEFI"], {"CUSTOM_GOLD": 1}),
    "node-cleaning": (CLEANING, [], None),
    "kvm": (GOLD | {"VCPU": {"total": 8, "max_unit": 4}}, ["COMPUTE_NODE"], {"CUSTOM_GOLD": 1}),
}


@pytest.fixture
def uuids(placement):
    made = {}
    for name, (inventories, traits, held) in HOSTS.items():
        uuid = made[name] = placement.call("POST", "/resource_providers", {"name": name})["uuid"]
        placement.write(uuid, "inventories", inventories)
        placement.write(uuid, "traits", traits)
        if held:
            placement.take(uuid, held)
    placement.write(made["node-taken"], "inventories", CLEANING)  # as Nova does while it is in use
    return made


def test_an_overview_gives_the_same_reports_in_fewer_calls(uuids, gate, tmp_path, monkeypatch):
    def reading():
        copy = NodeProviders(
            placement_client.connect(load_conf(tmp_path, {"placement": gate.auth})), 600
        )
        copy.refresh(None)
        return copy

    def reported(copy):
        kinds = {name: "ironic" if "node" in name else "QEMU" for name in uuids}
        listed = [hypervisor(n, id=uuids[n], hypervisor_type=kinds[n]) for n in uuids]
        return reports(NovaFleet(assemble(listed, copy.trees, [], {}, "nova")), {})

    def calls(name):
        return sum(uuids[name] in path and "traits" not in path for _, path in gate.requests)

    expected = reported(reading())
    gate.requests.clear()
    monkeypatch.setattr(provider_readers, "_OVERVIEW_FROM", 1)
    from_overview = reading()

    assert reported(from_overview) == expected
    assert [calls(name) for name in HOSTS] == [0, 1, 2, 2]
    assert sum(path.endswith("/traits") for _, path in gate.requests) == 1

    # Its inventory was deduced, and the node must not pass for free when its server goes.
    (server,) = gate.peer.read(uuids["node-taken"], "allocations")
    gate.peer.call("DELETE", f"/allocations/{server}")
    from_overview.refresh(None, [uuids["node-taken"]])
    assert reported(from_overview) == reported(reading())
