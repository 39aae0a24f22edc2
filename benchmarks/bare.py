"""The baselines and the load: programs that use oslo.messaging and nothing of Billet's.

usage: python -m benchmarks.bare ROLE CONFIG_FILE... [-- ARGUMENT...]
"""

import contextlib
import json
import sys
import time

import oslo_messaging
from oslo_config import cfg

from benchmarks.fleets import BY_NAME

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


def report(transport, fleet_name, hosts, per_agent):
    """Every agent of a fleet, evenly spread over each interval, for an hour at most."""
    fleet = BY_NAME[fleet_name](int(hosts), int(per_agent))
    fanout = client(transport, SCHEDULER, fanout=True)
    began = time.monotonic()
    for sent in range(360 * fleet.agents):
        time.sleep(max(0, began + sent * REPORT_SECONDS / fleet.agents - time.monotonic()))
        with contextlib.suppress(Exception):  # while the scheduler restarts, nobody listens
            fanout.cast({}, "update_service_capabilities", **fleet.report(sent % fleet.agents))


def call(transport, fleet_name, name):
    """For each line of input, call as fast as one caller can, and print the calls a second.

    A caller of the scheduler selects, confirms and releases in turn.
    """
    fleet = BY_NAME[fleet_name](0, seed=name)
    scheduler, empty = client(transport, SCHEDULER), client(transport, EMPTY)
    for line in sys.stdin:
        which, seconds = json.loads(line)
        end = time.monotonic() + seconds
        calls = 0
        while time.monotonic() < end:
            if which == "empty":
                empty.call({}, "nothing")
                calls += 1
                continue
            consumers = [fleet.new_id()]
            request = {"items": [{**fleet.item(), "consumers": consumers}], "owner": "callers"}
            scheduler.call({}, "select_destinations", request=request)
            scheduler.call({}, "confirm_claims", consumers=consumers)
            scheduler.call({}, "release_claims", consumers=consumers)
            calls += 3
        print(calls / (seconds + time.monotonic() - end), flush=True)


def main():
    role, *rest = sys.argv[1:]
    split = rest.index("--")
    conf = cfg.ConfigOpts()
    conf([f"--config-file={path}" for path in rest[:split]], default_config_dirs=[])
    roles = {"serve": serve, "report": report, "call": call}
    roles[role](oslo_messaging.get_rpc_transport(conf), *rest[split + 1 :])


if __name__ == "__main__":
    main()
