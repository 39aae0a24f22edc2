"""The shipped daemon on a private broker, with a fleet that keeps reporting."""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

import oslo_messaging

from benchmarks import bare
from tests.support.daemons import Deployment
from tests.support.processes import Process

ROOT = Path(__file__).parents[1]
# The sample file's quorum queues slow the empty call down, which would flatter every ratio.
DEFAULT_OPTIONS = {
    "DEFAULT": {"report_interval": bare.REPORT_SECONDS},
    "oslo_messaging_rabbit": {
        "rabbit_quorum_queue": False,
        "rabbit_transient_quorum_queue": False,
        "rabbit_qos_prefetch_count": 64,
    },
}


class Rig(contextlib.ExitStack):
    def __init__(self, directory, broker, fleet, options=None):
        super().__init__()
        self.fleet = fleet
        self.site = Deployment(
            directory, broker.fresh_url(), {**DEFAULT_OPTIONS, **(options or {})}
        )

    def start(self):
        self.enter_context(self.site)
        self.daemon = self.site.scheduler()
        self.client = self.site.bare_client(timeout=300, version="1.1")
        self._empty = self.site.bare_client(topic=bare.EMPTY)
        self.run_bare("serve", bare.EMPTY).wait_for_log("listening")
        self.daemon.wait_for_log("is serving")
        fleet = self.fleet
        self.run_bare("report", type(fleet).__name__, len(fleet.names), fleet.per_agent)
        self.wait_until_ready(self.daemon)
        self.call("apply_topology", aggregates=fleet.topology())
        self.adopt(fleet.claims())
        return self

    def adopt(self, claims):
        for start in range(0, len(claims), 5000):
            self.call("adopt_claims", claims=claims[start : start + 5000])

    def wait_until_ready(self, daemon):
        client = self.site.bare_client(daemon.name, version="1.1", timeout=30)

        def ready():
            status = client.call({}, "get_status")
            return status["ready"] and status["hosts"][self.fleet.kind]["up"] == len(
                self.fleet.names
            )

        daemon.wait_for_log("is serving")
        ignoring = oslo_messaging.MessagingException
        self.site.wait_until(
            ready, "the fleet to report", ignoring=ignoring, interval=1, timeout=300
        )

    def call(self, method, **arguments):
        return self.client.call({}, method, **arguments)

    def time_empty_call(self):
        began = time.perf_counter()
        self._empty.call({}, "nothing")
        return time.perf_counter() - began

    def run_bare(self, role, *arguments):
        process = Process(
            f"{role}-{arguments[0]}", self._bare(role, *arguments), self.site.directory, cwd=ROOT
        )
        return self.enter_context(process)

    def callers(self, count):
        """Processes that call as fast as they can. Gives a function that measures their rate."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        fleet_name = type(self.fleet).__name__
        commands = [self._bare("call", fleet_name, f"{time.time()}-{n}") for n in range(count)]
        children = [
            self.enter_context(subprocess.Popen(command, text=True, cwd=ROOT, **pipes))
            for command in commands
        ]

        def rate(which, seconds):
            for child in children:
                print(json.dumps([which, seconds]), file=child.stdin, flush=True)
            total = sum(float(child.stdout.readline()) for child in children)
            assert self.call("get_claims", owner="callers") == []
            return total

        rate("empty", 0.5)  # by the end of which they have all started
        return rate

    def _bare(self, role, *arguments):
        files = map(str, self.site.config_files)
        return [sys.executable, "-m", "benchmarks.bare", role, *files, "--", *map(str, arguments)]


def cpu_seconds(process):
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def resident_mib(process):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmRSS")) / 1024
