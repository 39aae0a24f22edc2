"""A host whose entry is recognised by its fingerprint ends up as if it had been parsed afresh."""

import copy
import random
from unittest import mock

import pytest

from scheduler.engine.fleet.fleet import Fleet
from scheduler.model.errors import BilletError
from scheduler.model.reports import fingerprints
from tests.property.examples import seeds
from tests.support.simulated import Simulated, node, server, volume

UUIDS = [f"00000000-0000-4000-8000-00000000000{n}" for n in range(3)]
CONSUMERS = [[], ["c0"], ["c0", "c1"], ["c2"], None]
# By kind, the values that each key of an entry may take. None leaves the key out.
FIGURES = {
    "volume": {
        "free_capacity_gb": [10, 50, 50.5, "50", "unknown", True, None],
        "total_capacity_gb": [100, 200, 0],
        "allocated_capacity_gb": [0, 20, 1e30, None],
        "total_volumes": [1, 1.0, 2, None],
    },
    "baremetal": {
        "provision_state": ["available", "active", 7, None],
        "power_state": ["power on", "error", None],
        "maintenance": [False, True, None],
    },
    "compute": {
        "inventories": [
            {"VCPU": {"total": 8}},
            {"VCPU": {"total": 8, "used": 2}},
            {"VCPU": {"total": 4, "used": 3}},
            {"VCPU": {"total": 8, "used": 2}, "VGPU": {"total": 1}},
            {"VCPU": {"total": -1}},
        ],
    },
}
COMMON = {"consumers": CONSUMERS, "traits": [["CUSTOM_A"], None]}
STATIC = {
    "volume": {**COMMON, "tier": [1, True, 1.0, "1", None], "backend_state": ["down", None, None]},
    "baremetal": {**COMMON, "uuid": [True, None], "aggregates": [{"rack": "r"}, None]},
    "compute": {**COMMON, "capabilities": [{"tier": 1}, {"tier": 1.0}], "down": [True, None, None]},
}
AROUND = {"availability_zone": ["east", "west", None], "storage_protocol": ["FC", "NFS", None]}
LIST_KEYS = {"volume": "pools", "baremetal": "nodes", "compute": "hosts"}
ITEMS = {"volume": volume(10), "baremetal": node(), "compute": server(2)}
SPECS = [{}, {"tier": "s== 1"}, {"tier": "<is> True"}, {"total_volumes": ">= 2"}]


class Agent:
    def __init__(self, chance, kind, name):
        self._chance, self._kind, self._name = chance, kind, name
        self._around = {}
        self._entries = [{key: values[0] for key, values in FIGURES[kind].items()} for _ in UUIDS]

    def next_report(self):
        chance, kind = self._chance, self._kind
        for entry in self._entries:
            self._change(entry, FIGURES[kind], 0.7)
            self._change(entry, STATIC[kind], 0.15)
        self._change(self._around, AROUND, 0.1)
        listed = [self._named(n, e) for n, e in enumerate(self._entries) if chance.random() < 0.95]
        cluster = "cluster" if kind == "volume" and self._name != "a" else None
        return kind, self._name, {LIST_KEYS[kind]: listed, **self._around}, None, cluster

    def _change(self, entry, choices, often):
        if self._chance.random() < often:
            key = self._chance.choice(list(choices))
            entry[key] = self._chance.choice(choices[key])
            if entry[key] is None:
                del entry[key]

    def _named(self, number, entry):
        entry = {**entry, "name": f"h{number}", "pool_name": f"p{number}", "resource_class": "gold"}
        return entry | {"uuid": UUIDS[number]} if "uuid" in entry else entry


def next_call(chance, kind):
    consumer = f"c{chance.randrange(4)}"
    item = ITEMS[kind] | {"consumers": [consumer], "extra_specs": chance.choice(SPECS)}
    shared = {"shared_capacity": chance.choice(["true", "false"])}
    return chance.choice(
        [
            ("select_destinations", {"request": {"items": [item]}}),
            ("explain", {"request": {"items": [item]}}),
            ("confirm_claims", {"consumers": [consumer]}),
            ("release_claims", {"consumers": [consumer]}),
            ("set_aggregate", {"name": "s", "hosts": ["a#p0", "a#p1", "h0"], "metadata": shared}),
            ("delete_aggregate", {"name": "r"}),
        ]
    )


def answer(scheduler, method, arguments):
    try:
        return scheduler.manager.call(method, arguments)
    except BilletError as error:
        return str(error)


@pytest.mark.parametrize("kind", LIST_KEYS)
def test_schedulers_with_and_without_fingerprints_agree(kind):
    with mock.patch.object(
        Fleet, "put_figures", autospec=True, side_effect=Fleet.put_figures
    ) as put:
        for seed in seeds(20):
            play(random.Random(seed), kind, f"BILLET_SEED={seed}")
    assert put.called


def play(chance, kind, story):
    usual, plain = Simulated(), Simulated()
    agents = [Agent(chance, kind, name) for name in "abc"[: chance.randint(1, 3)]]
    for _ in range(40):
        report = chance.choice(agents).next_report()
        late = {"sent_after": usual.manager.clock() - 100} if chance.random() < 0.1 else {}
        usual.manager.report(*copy.deepcopy(report), **late)
        with mock.patch.object(fingerprints, "of_origin", return_value=None):
            plain.manager.report(*copy.deepcopy(report), **late)
        for method, arguments in [next_call(chance, kind), ("get_hosts", {}), ("get_claims", {})]:
            assert answer(usual, method, arguments) == answer(plain, method, arguments), story
        hosts = [
            repr(each.manager.read(lambda state: state.fleet.hosts)) for each in (usual, plain)
        ]
        assert hosts[0] == hosts[1], story
        seconds = chance.choice([1, 6, 6, 70])
        usual.wait(seconds), plain.wait(seconds)
