"""The baselines and the load: programs that use oslo.messaging and nothing of Billet's.

usage: python -m benchmarks.bare ROLE CONFIG_FILE... [-- ARGUMENT...]
"""

import contextlib
import itertools
import json
import sys
import time

import oslo_messaging
from oslo_config import cfg

from benchmarks.fleets import FLEETS

REPORT_SECONDS = 10
SCHEDULER = "billet-scheduler"
EMPTY = "benchmark-empty"


class Nothing:
    def nothing(self, ctxt):
        pass

    def update_service_capabilities(self, ctxt, **report):
        pass

    def heartbeat(self, ctxt, **beat):
        pass


def client(transport, topic, **target):
    target = oslo_messaging.Target("billet", topic, version="1.0", **target)
    return oslo_messaging.get_rpc_client(transport, target, timeout=300)


def serve(transport, topic):
    """Answer empty calls; on the scheduler's topic, receive reports and drop them."""
    target = oslo_messaging.Target("billet", topic, server="bare")
    oslo_messaging.get_rpc_server(transport, target, [Nothing()]).start()
    print("listening", flush=True)
    time.sleep(3600)


def report(transport, kind, hosts, per_agent):
    """Every agent of a fleet, evenly spread over each interval, for an hour at most."""
    fleet = FLEETS[kind](int(hosts), int(per_agent))
    fanout = client(transport, SCHEDULER, fanout=True)
    began = time.monotonic()
    for sent in range(360 * fleet.agents):
        time.sleep(max(0, began + sent * REPORT_SECONDS / fleet.agents - time.monotonic()))
        with contextlib.suppress(Exception):  # while the scheduler restarts, nobody listens
            fanout.cast({}, "update_service_capabilities", **fleet.report(sent % fleet.agents))


def call(transport, kind, name):
    """For each line of input, call as fast as one caller can, and print the number of calls."""
    fleet = FLEETS[kind](0, seed=name)
    scheduler, empty = client(transport, SCHEDULER), client(transport, EMPTY)
    for line in sys.stdin:
        which, seconds = json.loads(line)
        end = time.monotonic() + seconds
        for count in itertools.count():
            if time.monotonic() >= end:
                print(count, flush=True)
                break
            if which == "empty":
                empty.call({}, "nothing")
            else:
                request = {"items": [{**fleet.item(), "consumers": [fleet.new_id()]}]}
                scheduler.call({}, "select_destinations", request={**request, "owner": "callers"})


def main():
    role, *rest = sys.argv[1:]
    split = rest.index("--")
    conf = cfg.ConfigOpts()
    conf([f"--config-file={path}" for path in rest[:split]], default_config_dirs=[])
    roles = {"serve": serve, "report": report, "call": call}
    roles[role](oslo_messaging.get_rpc_transport(conf), *rest[split + 1 :])


if __name__ == "__main__":
    main()
