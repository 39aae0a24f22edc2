import pytest

from scheduler.model.reports import parse_report
from scheduler.nova.fleet import DISABLED_TRAIT, NovaFleet, assemble
from scheduler.nova.provider_trees import ProviderTree
from scheduler.nova.records import HostAggregate
from scheduler.nova.sync import aggregates
from scheduler.nova.translate.reports import InTransit, reports
from tests.support.nova_builders import fleet, hypervisor, provider


def reported(made, kind, in_transit=None):
    report = parse_report(kind, "nova", reports(made, in_transit or {})[kind])
    assert not report.rejected
    return report.hosts


def test_usage_counts_every_allocation_but_an_evacuated_server_is_not_listed():
    held = {"server": {"VCPU": 2}, "migration": {"VCPU": 1}, "evacuated": {"VCPU": 4}}
    host = reported(fleet(a=provider(held)), "compute", {"a": InTransit(frozenset(["evacuated"]))})[
        "a"
    ]
    assert host.figures["VCPU"].used == 7
    assert host.consumers == {"server", "migration"}


@pytest.mark.parametrize(
    ("node", "state"),
    [
        (provider(CUSTOM_GOLD=1), "available"),
        (provider(CUSTOM_GOLD=1, reserved=1), "unavailable"),
        (provider({"server": {"CUSTOM_GOLD": 1}}, CUSTOM_GOLD=1), "active"),
    ],
)
def test_an_ironic_node_keeps_its_class_and_is_free_only_if_placement_says_so(node, state):
    host = reported(fleet(n1=node), "baremetal")["n1"]
    assert (host.offers[0].resource_class, host.figures.provision_state) == ("CUSTOM_GOLD", state)


@pytest.mark.parametrize(
    ("fields", "traits", "cells", "in_service"),
    [
        ({}, [], {}, True),
        ({"state": "down"}, [], {}, False),
        ({"status": "disabled"}, [], {}, False),
        ({}, [DISABLED_TRAIT], {}, False),
        ({}, [], {"b*": "cell"}, False),
        ({}, [], {"[ab]*": "cell"}, True),
    ],
)
def test_in_service(fields, traits, cells, in_service):
    providers = {"uuid-a": ProviderTree(provider(traits=traits))}
    (node,) = assemble([hypervisor("a", **fields)], providers, [], cells, "nova")
    assert node.in_service is in_service


@pytest.mark.parametrize("state", ["up", "down"])
def test_a_disabled_service_is_reported_as_disabled_and_as_down_only_if_it_is(state):
    listed = [hypervisor("a", status="disabled", state=state)]
    nodes = assemble(listed, {"uuid-a": ProviderTree(provider())}, [], {}, "nova")
    host = reported(NovaFleet(nodes), "compute")["a"]
    assert (host.disabled_reason, host.down) == ("its service is disabled in Nova", state == "down")


def test_a_hypervisor_is_no_host_until_it_has_an_inventory():
    empty = ProviderTree(provider()._replace(inventories={}))
    assert not assemble([hypervisor("a"), hypervisor("b")], {"uuid-a": empty}, [], {}, "nova")


def test_an_aggregate_is_copied_with_the_nodes_of_its_service_hosts():
    metadata = {"billet:level": "rack"}
    made = fleet(
        HostAggregate("u1", "r1", frozenset(["metal", "a", "gone"]), metadata),
        HostAggregate("u2", "only-a-zone", frozenset(["metal"]), {"availability_zone": "east"}),
    )

    metadata = metadata | {"covers:pools": "false"}
    assert aggregates.wanted(made) == {
        "nova:r1": {"hosts": ["a", "n1", "n2"], "metadata": metadata, "level": "rack"}
    }
    assert [made.nodes[name].zone for name in ("n1", "b")] == ["east", "nova"]


def test_an_aggregate_with_the_longest_name_goes_by_its_uuid():
    assert list(aggregates.wanted(fleet(HostAggregate("u", "x" * 255, frozenset(), {})))) == [
        "nova:u"
    ]
