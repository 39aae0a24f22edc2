"""Slow questions run on a snapshot, so they hold up neither placements nor searches."""

import concurrent.futures
import dataclasses
import math
import subprocess
import sys
import threading

import pytest

from scheduler.engine.filters import HostFilter
from scheduler.engine.planning import greedy, packing, searches
from scheduler.engine.weights import HostWeigher
from scheduler.model.errors import NoValidHost
from scheduler.rules import audit as audit_rule
from scheduler.rules import listings, scenario, snapshots
from scheduler.rules.placing import screening
from tests.support.simulated import Simulated, server, volume

PATIENCE = 30


class Gate:
    """Stops the first thread that comes to it, until it is opened."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()
        self.stops = lambda: True

    def wait(self):
        if not self.reached.is_set() and self.stops():
            self.reached.set()
            assert self.opened.wait(2 * PATIENCE)

    def before(self, function):
        def gated(*arguments):
            self.wait()
            return function(*arguments)

        return gated


@pytest.fixture
def in_background():
    """Starts a call, and returns its future once it has come to a gate."""
    gates = []

    def start(gate, method, **arguments):
        gates.append(gate)
        future = pool.submit(method, **arguments)
        assert gate.reached.wait(PATIENCE), future.result(0)
        return future

    with concurrent.futures.ThreadPoolExecutor() as pool:
        start.soon = lambda function, *arguments: pool.submit(function, *arguments).result(PATIENCE)
        yield start
        for gate in gates:
            gate.opened.set()


@pytest.fixture
def cloud():
    """Two small hosts, and one that no agent lists any more but that has the claim ``stranded``."""
    cloud = Simulated()
    cloud.hypervisors(gone={})
    cloud.select(server(1, "stranded"))
    cloud.hypervisors(h1={}, h2={})
    return cloud


@pytest.fixture
def tight_items(cloud, monkeypatch):
    """Items that fill two pools exactly. The first greedy pass fails, and no other is made."""
    monkeypatch.setattr(packing, "MOST_PASSES", 0)
    cloud.pool("a@x", 10)
    cloud.pool("b@x", 10)
    return [volume(5, "v1 v2"), volume(4, "v3"), volume(3, "v4 v5")]


def add_plugin(cloud, base, gate):
    """Add a plug-in that stops at the gate. Returns the instances that ran, in order."""
    ran = []

    class Gated(base):
        def host_passes(self, host_state, item):
            ran.append(self)
            gate.wait()
            return True

        host_weight = host_passes

    policy = cloud.manager.policy
    field = "filters" if base is HostFilter else "weighers"
    plugins = getattr(policy, field)
    plugins = {**plugins, "compute": [*plugins["compute"], Gated(policy.options)]}
    cloud.manager.policy = dataclasses.replace(policy, **{field: plugins})
    return ran


@pytest.mark.parametrize("base", [HostFilter, HostWeigher])
def test_placements_go_on_while_an_audit_is_inside_a_plugin(cloud, in_background, base):
    gate = Gate()
    ran = add_plugin(cloud, base, gate)
    audit = in_background(gate, cloud.audit)

    assert sorted(in_background.soon(cloud.select, server(4, "a b"))) == ["h1", "h2"]
    assert not audit.done()
    auditing = ran[0]
    assert auditing not in ran[1:]

    gate.opened.set()
    [finding] = audit.result(PATIENCE)
    assert finding["move"]["host"] in ("h1", "h2")  # Both had room when the audit began.
    assert [finding["move"] for finding in cloud.audit()] == [None]
    assert len(set(ran)) == 2


def test_a_search_goes_on_while_an_audit_is_inside_a_plugin(
    cloud, tight_items, in_background, monkeypatch
):
    gate, search = Gate(), Gate()
    search.opened.set()
    monkeypatch.setattr(searches, "propose", search.before(searches.propose))
    add_plugin(cloud, HostWeigher, gate)
    audit = in_background(gate, cloud.audit)

    assert len(in_background.soon(cloud.select, *tight_items)) == 5
    assert search.reached.is_set()
    assert not audit.done()


def test_audits_and_placements_go_on_while_a_search_runs(
    cloud, tight_items, in_background, monkeypatch
):
    gate = Gate()
    monkeypatch.setattr(searches, "propose", gate.before(searches.propose))
    request = {"items": tight_items}
    search = in_background(gate, cloud.select_destinations, request=request)

    assert [finding["consumer"] for finding in in_background.soon(cloud.audit)] == ["stranded"]
    assert in_background.soon(cloud.select, server(1, "small")) == ["h1"]
    assert not search.done()
    gate.opened.set()
    assert len(search.result(PATIENCE)) == 5


def test_a_large_explanation_can_ask_for_a_search(cloud, tight_items, monkeypatch):
    search = Gate()
    search.opened.set()
    monkeypatch.setattr(searches, "propose", search.before(searches.propose))
    monkeypatch.setattr(snapshots, "SHORT", 0)
    assert cloud.explain(request={"items": tight_items})["feasible"]
    assert search.reached.is_set()


@pytest.mark.parametrize("method", ["explain", "get_capacity", "select_destinations"])
def test_a_large_question_is_answered_alike_on_a_snapshot(
    cloud, in_background, monkeypatch, method
):
    request = {"items": [server(1, f"s{n}") for n in range(11)]}
    if method == "get_capacity":
        request = {"items": [server(2)]}

    def ask():
        try:
            return getattr(cloud, method)(request=request)
        except NoValidHost as refusal:
            return str(refusal), refusal.explanation

    gate = Gate()
    gate.stops = lambda: False
    ran = add_plugin(cloud, HostFilter, gate)
    monkeypatch.setattr(snapshots, "SHORT", math.inf)
    expected = ask()
    [deciding] = set(ran)

    gate.stops = lambda: ran[-1] is not deciding
    monkeypatch.setattr(snapshots, "SHORT", 0)
    question = in_background(gate, ask)
    in_background.soon(cloud.select, server(4, "a b"))
    gate.opened.set()
    assert question.result(PATIENCE) == expected


def test_a_refusal_explained_on_a_snapshot_is_in_the_history(cloud, monkeypatch):
    monkeypatch.setattr(snapshots, "SHORT", 0)
    message = cloud.refusal(*(server(1, f"s{n}") for n in range(11)))
    [decision] = cloud.get_decisions(consumer="s0")
    assert (decision["placed"], decision["code"]) == (False, "no_capacity")
    assert decision["message"] in message


@pytest.mark.parametrize(
    ("method", "module", "function"),
    [
        ("get_hosts", listings, "_host_row"),
        ("get_claims", listings, "_claim_row"),
        ("get_agents", listings, "agent_view"),
        ("get_snapshot", scenario, "_reports"),
    ],
)
def test_a_long_listing_shows_the_state_as_it_was_and_holds_up_nothing(
    cloud, in_background, monkeypatch, method, module, function
):
    expected, gate = getattr(cloud, method)(), Gate()
    monkeypatch.setattr(snapshots, "SHORT", 0)
    monkeypatch.setattr(module, function, gate.before(getattr(module, function)))
    listing = in_background(gate, getattr(cloud, method))

    in_background.soon(cloud.select, server(1, "new"))
    cloud.release_claims(consumers=["stranded"])
    cloud.hypervisors(h3={})
    gate.opened.set()
    assert listing.result(PATIENCE) == expected


def test_a_short_listing_does_not_wait_for_an_audit(cloud, in_background):
    gate = Gate()
    add_plugin(cloud, HostFilter, gate)
    in_background(gate, cloud.audit)
    for method, rows in (("get_hosts", 3), ("get_claims", 1), ("get_agents", 1)):
        assert len(in_background.soon(getattr(cloud, method))) == rows


ON_EVENTLET = """
import eventlet
eventlet.monkey_patch()
from scheduler.rules.audit import groups
from tests.scheduler.manager.test_slow_questions import *

native_id = eventlet.patcher.original("threading").get_ident
threads, broken = [], groups.broken
groups.broken = lambda state: threads.append(native_id()) or broken(state)
cloud = Simulated()
cloud.audit()
add_plugin(cloud, HostFilter, Gate())
cloud.audit()
print([thread == native_id() for thread in threads])
"""


def test_on_eventlet_only_built_in_plugins_run_on_a_native_thread(pytestconfig):
    command = [sys.executable, "-W", "ignore", "-c", ON_EVENTLET]
    printed = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True, timeout=120)
    assert printed.strip() == "[False, True]"


@pytest.fixture
def many_items(cloud, monkeypatch):
    """Items of which the last is too large for the pool. They count as slow to place."""
    monkeypatch.setattr(snapshots, "SHORT", 0)
    cloud.pool("a@x", 100)
    return [*(volume(1, f"v{number}") for number in range(20)), volume(500, "large")]


def refusal_of(cloud, items):
    with pytest.raises(NoValidHost) as caught:
        cloud.select(*items)
    return caught.value.code, caught.value.explanation


def test_a_large_request_is_refused_without_placing_its_other_items(cloud, many_items, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(screening, "is_due", lambda *arguments: False)
        unscreened = refusal_of(cloud, many_items)
    filled, fill = [], greedy.fill
    monkeypatch.setattr(greedy, "fill", lambda *given: filled.extend(given[1]) or fill(*given))

    assert refusal_of(cloud, many_items) == unscreened
    assert [item.consumers for item in filled] == [("large",)]


def test_an_item_that_finds_room_during_the_screening_is_placed(
    cloud, many_items, in_background, monkeypatch
):
    gate = Gate()
    monkeypatch.setattr(screening, "draft_for_request", gate.before(screening.draft_for_request))
    large = in_background(gate, cloud.select_destinations, request={"items": many_items})

    assert in_background.soon(cloud.select, server(1, "small")) == ["h1"]
    cloud.pool("b@x", 1000)
    gate.opened.set()
    assert len(large.result(PATIENCE)) == len(many_items)


def test_a_large_request_does_not_wait_for_an_audit_to_be_screened(
    cloud, many_items, in_background, monkeypatch
):
    gate = Gate()
    monkeypatch.setattr(audit_rule, "mending_moves", gate.before(audit_rule.mending_moves))
    audit = in_background(gate, cloud.audit)

    assert len(in_background.soon(cloud.select, *many_items[:-1])) == 20
    assert not audit.done()


def test_a_large_request_may_need_its_reserved_slots(cloud, many_items):
    mine = {"project_id": "blue"}
    cloud.pool("b@x", 500)
    cloud.set_reservation(name="r", request={"items": [volume(500, "slot")]}, **mine)
    assert len(cloud.select(*(item | mine for item in many_items))) == len(many_items)


def test_threads_switch_often_only_during_slow_work(cloud, in_background, monkeypatch):
    gate, usual = Gate(), sys.getswitchinterval()
    monkeypatch.setattr(audit_rule, "mending_moves", gate.before(audit_rule.mending_moves))
    audit = in_background(gate, cloud.audit)
    assert sys.getswitchinterval() < usual / 10

    gate.opened.set()
    audit.result(PATIENCE)
    assert sys.getswitchinterval() == usual
