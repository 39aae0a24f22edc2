"""A snapshot answers as the live state did when it was taken, whatever happens afterwards."""

import contextlib
import random

import pytest

from scheduler.model.errors import BilletError
from scheduler.rules import overview
from scheduler.rules.batch import PendingCall
from scheduler.rules.call import Call
from scheduler.rules.methods import RULES
from scheduler.rules.registry import Rule
from scheduler.state.settings import Arrival
from tests.property.examples import seeds
from tests.support import calls
from tests.support.calls import item

ALL_RULES = {**RULES, "get_status": Rule(overview.get_status)}
STEPS = 40
CONSUMERS = ["held", "built", "moving", "node", "a", "b", "c"]
HOSTS = ["good@lvm#p", "good@lvm#q", "n1", "n2", "n3", "h1", "h2"]
QUESTIONS = [
    *((method, {}) for method in ("audit", "get_snapshot", "get_status", "get_agents")),
    *((method, {}) for method in ("get_claims", "get_hosts", "get_groups", "get_aggregates")),
    *((method, calls.CALLS[method]) for method in ("explain", "explain_host", "get_capacity")),
    *(("get_claims", {"host": host}) for host in HOSTS),
    *(("renew_claims", {"consumers": [consumer]}) for consumer in CONSUMERS),
    ("get_claims", {"group": "spread"}),
    ("get_hosts", {"name": "bad"}),
    ("explain", {"request": {"items": [item("volume", "x", groups=["empty"])]}}),
]


def test_a_snapshot_answers_as_the_state_did_whatever_follows():
    distinct = set()
    for seed in seeds(8):
        chance = random.Random(seed)
        with contextlib.closing(calls.running_cloud()) as scheduler:
            profile, taken = scheduler.manager.policy, []
            for step in range(STEPS):
                change(scheduler, chance)
                if step % 5 == 0:
                    now = scheduler.simulation.now
                    live, snapshot = scheduler.manager.read(lambda state: (state, state.snapshot()))
                    taken.append((snapshot, now, answers(live, profile, now)))
        # No snapshot has been asked anything yet, so no cache can hide a change.
        for snapshot, now, expected in taken:
            assert answers(snapshot, profile, now) == expected, f"BILLET_SEED={seed}"
            distinct.add(repr(expected))
    assert len(distinct) > 6 * len(seeds(8))


def test_a_snapshot_refuses_entries_and_reports():
    with contextlib.closing(calls.running_cloud()) as scheduler:
        snapshot = scheduler.manager.read(lambda state: state.snapshot())
    report = next(iter(snapshot.agent_reports.by_sender.values())).report
    for write in (
        lambda: snapshot.apply([("claims", "held", None)], 0),
        lambda: snapshot.load([], 0),
        lambda: snapshot.apply_report(report, Arrival(0, 0)),
    ):
        with pytest.raises(TypeError, match="cannot be changed"):
            write()
    with pytest.raises(ValueError, match="read-only"):
        snapshot.fleet.set_up_until("h1", 0)


def answers(state, profile, now):
    found = []
    for method, arguments in QUESTIONS:
        try:
            pending = PendingCall(ALL_RULES[method], arguments)
            outcome = pending.rule.function(state, Call(now, profile, {}), **pending.arguments)
            while outcome.remainder:
                outcome = outcome.remainder.run()
            found.append((outcome.answer, outcome.changes))
        except BilletError as error:
            found.append(repr(error))
    return found


def change(scheduler, chance):
    """One call, report or wait. Most of them are about things that exist."""
    consumer, host = chance.choice(CONSUMERS), chance.choice(HOSTS)
    kind, rack = chance.choice(["volume", "baremetal", "compute"]), chance.choice(["r1", "r2"])
    groups = chance.choice([[], ["spread"], ["empty"]])
    metadata = chance.choice([{}, {"os": "linux"}, {"availability_zone": "west"}])
    size = {"DISK_GB" if kind == "volume" else "VCPU": chance.randint(1, 9)}
    choices = [
        ("select_destinations", {"request": {"items": [item(kind, consumer, groups=groups)]}}),
        ("confirm_claims", {"consumers": [consumer]}),
        ("release_claims", {"consumers": [consumer]}),
        ("move_claim", {"consumer": consumer}),
        ("resize_claim", {"consumer": consumer, "resources": size}),
        ("set_host", {"name": host, "enabled": chance.random() < 0.5}),
        ("delete_host", {"name": host}),
        ("set_aggregate", {"name": rack, "hosts": [host], "level": "rack", "metadata": metadata}),
        ("update_aggregate", {"name": rack, "enabled": chance.random() < 0.5}),
        ("delete_aggregate", {"name": chance.choice([rack, "array"])}),
        ("set_group", calls.CALLS["set_group"]),
        *[("update_service_capabilities", report(kind, chance))] * 6,
    ]
    method, arguments = chance.choice(choices)
    scheduler.attempt(method, **arguments)
    scheduler.wait(chance.choice([0, 0, 0, 1, 6, 6, 500 if chance.random() < 0.1 else 0]))


def report(kind, chance):
    """Some of a kind's hosts, from either of two agents, and sometimes one that is left out."""
    if kind == "volume":
        entries = [calls.pool(n) | {"free_capacity_gb": chance.randint(0, 900)} for n in "pq"]
    elif kind == "compute":
        entries = [calls.hypervisor(name) for name in ("h1", "h2")]
    else:
        uuid = chance.choice([None, calls.UUID])
        entries = [calls.node("n1", uuid), calls.node("n2"), calls.node("n3"), {"name": "bad"}]
    for entry in entries:
        entry["consumers"] = chance.choice([None, [], chance.sample(CONSUMERS, 2)])
        entry["traits"] = chance.choice([["CUSTOM_A"], ["CUSTOM_A", "CUSTOM_B"]])
    agent = {"volume": "good@lvm", "baremetal": "ironic", "compute": "nova"}[kind]
    arguments = calls.report(kind, agent, *(e for e in entries if chance.random() < 0.8))
    if chance.random() < 0.3:
        arguments |= {"host": "twin@lvm", "cluster_name": agent if kind == "volume" else None}
    return arguments
