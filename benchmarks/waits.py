"""How long a placement waits behind a heavy call."""

import time
from concurrent.futures import ThreadPoolExecutor

import oslo_messaging

from benchmarks import work

CLAIMS_PER_HOST = 3


def fill(rig):
    """Give every host more claims than the one that it has."""
    fleet = rig.fleet
    for _ in range(CLAIMS_PER_HOST - 1):
        rig.adopt(fleet.claims())


def heavy_calls(rig):
    """By name, a function that makes each heavy call and checks its answer."""
    fleet, client = rig.fleet, rig.site.bare_client(timeout=300, version="1.2")

    def audit():
        assert isinstance(client.call({}, "audit"), list)

    def snapshot():
        assert client.call({}, "get_snapshot", compressed=True)

    def plan():
        assert client.call({}, "plan_moves", goal={"drain": ["rack0"]})["complete"]

    def refusal():
        items = [fleet.item() for _ in range(len(fleet.names) // 10 - 1)] + [fleet.impossible()]
        items = [{**item, "consumers": [fleet.new_id()]} for item in items]
        try:
            client.call({}, "select_destinations", request={"items": items})
        except oslo_messaging.RemoteError as error:
            assert error.exc_type == "NoValidHost", error
        else:
            raise AssertionError("an impossible item was placed")

    return {
        "an audit": audit,
        "a snapshot": snapshot,
        "a plan": plan,
        f"a refusal of {len(fleet.names) // 10} items": refusal,
    }


def longest_waits(rig, heavy_call, rounds):
    """For each heavy call, the slowest placement or release that overlapped it."""

    def longest_wait():
        slowest = 0
        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(heavy_call)
            while not (slowest and running.done()):
                began = time.perf_counter()
                placing = work.select(rig)
                slowest = max(slowest, placing, time.perf_counter() - began - placing)
            running.result()
        return slowest

    return work.interleaved(longest_wait, rig.time_empty_call, rounds, 50)
