"""One volume's decision, with no RPC on either side.

Cinder's time is ``FilterScheduler._schedule``: it reads its services from SQLite, refreshes,
filters and weighs every pool, and notes the choice in memory. It writes nothing.

Billet's is ``Manager.preview``: it checks the request, filters and weighs every pool, makes the
claim, and reads its SQLite ledger to see that it is current. It too writes nothing. A second
scheduler is timed on ``Manager.call``, which also commits the claim durably.

All three get the same requests and the same reports. Taking in a report is not timed.
"""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path

from benchmarks.fleets import Pools
from benchmarks.peers.figures import progress
from scheduler.ledger.opening import open_url
from scheduler.simulate import Simulation
from tests.support.openstack.peers import peer_process, write_ini

PEER_PATH = Path(__file__).with_name("peer_path")
_PER_TURN = 5


class Cinder(contextlib.ExitStack):
    def __init__(self, directory):
        super().__init__()
        # No cinder-volume is there to keep its service up, and no broker is used.
        own = {"state_path": directory, "service_down_time": 86400, "transport_url": "fake:/"}
        database = {"connection": f"sqlite:///{directory}/cinder.sqlite", "sqlite_synchronous": 0}
        write_ini(directory / "cinder.conf", {"DEFAULT": own, "database": database})
        command = ["python", "-m", "cinder_decides"]
        self._peer = peer = peer_process("cinder", command, directory, {"PYTHONPATH": PEER_PATH})
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        log = self.enter_context(peer.log_path.open("w"))
        env = os.environ | peer.env
        child = subprocess.Popen(peer.command, cwd=directory, env=env, stderr=log, **pipes)
        self._child = self.enter_context(child)

    def ask(self, method, argument):
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps([method, argument]), file=self._child.stdin, flush=True)
        answer = self._child.stdout.readline()
        assert answer, f"Cinder's scheduler failed{self._peer.tail()}"
        return json.loads(answer)

    def report(self, reports):
        self.ask("report", reports)

    def decide(self, item):
        return self.ask("decide", item)


class Billet:
    def __init__(self, ledger, fleet, commits):
        self._manager = Simulation(ledger=ledger).manager
        self._fleet = fleet
        self._commits = commits

    def settle_in(self, claims):
        self._manager.call("apply_topology", {"aggregates": self._fleet.topology()})
        for start in range(0, len(claims), 5000):
            self._manager.call("adopt_claims", {"claims": claims[start : start + 5000]})

    def report(self, reports):
        for report in json.loads(json.dumps(reports)):  # The fleet goes on changing the original.
            self._manager.report(**report)

    def decide(self, item):
        method = self._manager.call if self._commits else self._manager.preview
        began = time.perf_counter()
        answer = method("select_destinations", {"request": {"items": [item]}})
        seconds = time.perf_counter() - began
        return answer[0]["host"] if self._commits else answer[item["consumers"][0]].host, seconds


def measure(directory, sizes, tiny):
    """Yields each size with its samples."""
    with Cinder(directory) as cinder:
        for hosts in sizes:
            progress(f"Cinder: {hosts:,} pools")
            with contextlib.ExitStack() as stack:
                fleet = Pools(hosts)
                ours = {}
                for name, commits in {"billet-decision": False, "billet-commit": True}.items():
                    ledger = open_url(f"sqlite:///{directory}/{name}-{hosts}.sqlite")
                    stack.callback(ledger.close)
                    ours[name] = Billet(ledger, fleet, commits)
                sides = {"cinder": cinder, **ours}
                cinder.ask("begin", [fleet.agent(number) for number in range(fleet.agents)])
                _report(fleet, range(fleet.agents), sides)
                claims = fleet.claims()
                for billet in ours.values():
                    billet.settle_in(claims)
                yield hosts, _take_turns(fleet, sides, turns=1 if tiny else 4)


def _report(fleet, agents, sides):
    reports = [fleet.report(agent) for agent in agents]
    for side in sides.values():
        side.report(reports)


def _take_turns(fleet, sides, turns):
    samples = {name: [] for name in sides}
    for turn in range(1 + turns):  # The first only warms caches.
        _report(fleet, range(turn % min(4, fleet.agents), fleet.agents, 4), sides)
        items = [{**fleet.item(), "consumers": [fleet.new_id()]} for _ in range(_PER_TURN)]
        for name, side in sides.items():
            for item in items:
                host, seconds = side.decide(item)
                fleet.check(item, host)
                if turn:
                    samples[name].append(seconds)
    return samples
