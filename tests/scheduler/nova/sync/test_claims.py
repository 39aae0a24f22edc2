"""What becomes of a claim on host a, for each thing that Nova may have done with its server."""

import pytest

from scheduler.nova.records import Server
from scheduler.nova.sync.claims import corrections
from tests.support.nova_builders import GOLD, provider, spec
from tests.support.nova_rig import SERVER

OLD, NEW = {"VCPU": 1}, {"VCPU": 2}
GONE = None


def idle(node):
    return Server("s", node, False, "blue", None)


def busy(node):
    return Server("s", node, True, "blue", None)


CASES = {
    "deleted": (None, {}, GONE, ["release_claims"]),
    "deleted in the middle of a move": ("b", {}, GONE, ["release_claims"]),
    "deleted, with its allocation still there": (None, {"a": OLD}, GONE, []),
    "shelved, or failed to build": (None, {}, idle(None), ["release_claims"]),
    "between a failed build and an alternate": (None, {}, busy(None), []),
    "building on an alternate": (None, {"b": OLD}, busy(None), ["amend_claims"]),
    "running, with its allocation lost": (None, {}, idle("a"), []),
    "its allocation just handed to a migration": (None, {}, busy("a"), []),
    "resized, and not yet confirmed": ("b", {"b": NEW}, busy("b"), ["renew_claims"]),
    "resize confirmed": ("b", {"b": NEW}, idle("b"), ["confirm_claims", "amend_claims"]),
    "resize reverted": ("b", {"a": OLD}, idle("a"), ["abort_move"]),
    "resized in place": ("a", {"a": NEW}, idle("a"), ["confirm_claims", "amend_claims"]),
    "resize in place reverted": ("a", {"a": OLD}, idle("a"), ["abort_move"]),
    "resized onto an alternate": ("b", {"c": NEW}, idle("c"), ["abort_move", "amend_claims"]),
    "evacuated": ("b", {"a": OLD, "b": OLD}, idle("b"), ["confirm_claims", "amend_claims"]),
    "evacuated by force": (None, {"a": OLD, "b": OLD}, idle("b"), ["amend_claims"]),
}


@pytest.mark.parametrize(("moving_to", "allocated", "server", "methods"), CASES.values(), ids=CASES)
def test_corrections(moving_to, allocated, server, methods):
    claim = {"consumer": "s", "host": "a", "resources": OLD, "expires_in": 10}
    calls = dict(corrections(claim | {"moving_to": moving_to}, allocated, server))

    assert list(calls) == methods
    if "amend_claims" in calls:
        host = server.node or "b"
        entry = {"consumer": "s", "host": host, "resources": allocated[host]}
        assert calls["amend_claims"] == {"claims": [entry], "owner": "nova"}
    if "release_claims" in calls:
        assert calls["release_claims"]["owner"] == "nova"


@pytest.mark.parametrize("amounts", [OLD, OLD | {"CUSTOM_PCI_8086_1515": 1}])
@pytest.mark.parametrize(("flavor", "method"), [("two", "confirm_claims"), ("one", "abort_move")])
def test_the_flavor_tells_how_a_resize_in_place_ended(amounts, flavor, method):
    claim = {"consumer": "s", "host": "a", "resources": OLD, "moving_to": "a"}
    server = idle("a")._replace(flavor=flavor)
    assert corrections(claim | {"moving_flavor": "two"}, {"a": amounts}, server)[0][0] == method


def test_a_server_in_a_cell_that_is_down_is_left_as_it_is():
    assert Server.read({"id": "s", "status": "UNKNOWN"}).busy


@pytest.mark.parametrize(("allocated", "state"), [(True, "confirmed"), (False, "held")])
def test_an_allocation_confirms_a_claim_on_a_node_that_an_agent_reports(rig, allocated, state):
    node = {"uuid": "n1", "resource_class": "gold", "provision_state": "available"}
    rig.simulation.manager.report("baremetal", "agent", {"nodes": [node]})
    rig.place(spec(GOLD, force_nodes=["n1"]))

    allocations = {SERVER: {"CUSTOM_GOLD": 1}} if allocated else {}
    rig.report(n1=provider(allocations, CUSTOM_GOLD=1))
    rig.sync.claims.compare(rig.sync.fleet, ["n1"])
    assert rig.claims()[SERVER]["state"] == state
