"""Three schedulers, five agents and a small fleet, with the relay between them."""

import contextlib
import sys
from pathlib import Path

from tests.chaos.checker import Group, Layout, room
from tests.chaos.history import OK, UNKNOWN, History
from tests.chaos.holds import Row
from tests.chaos.ledger_rows import claim_documents
from tests.support.daemons import Deployment
from tests.support.fleet import Fleet, guests, servers, volumes
from tests.support.processes import Process, wait_until

ROOT = Path(__file__).parents[2]
REPORT_INTERVAL = 2
CALL_TIMEOUT = 3
SHRINKING, SHRUNK_SIZE = "north@disks#shrinking", 80

# Small enough that callers contend for the last node, the last GB and the last place in a rack.
LAYOUT = Layout(
    pools={
        "north@disks#listed": 150,
        "north@disks#unlisted": 150,
        SHRINKING: 120,
        "pair@array#shared": 200,
    },
    racks={f"node-{rack}{slot}": f"rack-{rack}" for rack in "abcd" for slot in range(8)},
    hypervisors={
        "hv-plain": {
            "VCPU": {"total": 5, "allocation_ratio": 1.5},
            "MEMORY_MB": {"total": 8192, "reserved": 2048},
            "DISK_GB": {"total": 100},
        },
        "hv-listed": {
            "VCPU": {"total": 3, "reserved": 1, "allocation_ratio": 4.0},
            "MEMORY_MB": {"total": 4096, "allocation_ratio": 1.5},
            "DISK_GB": {"total": 90},
        },
        "hv-used-listed": {
            "VCPU": {"total": 6, "allocation_ratio": 2.0, "used": 0},
            "MEMORY_MB": {"total": 12288, "reserved": 512, "used": 0},
            "DISK_GB": {"total": 150, "allocation_ratio": 0.9, "used": 0},
        },
        "hv-used-unlisted": {
            "VCPU": {"total": 4, "allocation_ratio": 2.0},
            "MEMORY_MB": {"total": 12288, "used": 0},
            "DISK_GB": {"total": 150, "reserved": 20, "used": 0},
        },
    },
    groups={
        "apart": Group("anti-affinity"),
        "together": Group("affinity"),
        "racks-apart": Group("aggregate-anti-affinity"),
        "two-a-rack": Group("aggregate-anti-affinity", 2),
        "one-rack": Group("aggregate-affinity"),
        "guests-apart": Group("anti-affinity"),
        "guests-together": Group("affinity"),
    },
)
UNLISTED = ["north@disks#unlisted", "hv-plain", "hv-used-unlisted"]


@contextlib.contextmanager
def running(directory, broker, ledger_url, seed, **scheduler):
    """A cloud that is ready for callers. Keywords go to ``Deployment.scheduler``."""
    options = {
        "DEFAULT": {"report_interval": REPORT_INTERVAL, "service_down_time": 10},
        "database": {"connection": ledger_url},
        "oslo_messaging_rabbit": {"rabbit_interval_max": 1},
    }
    agents_url = broker.fresh_url()
    with Deployment(directory, broker.fresh_url(), options) as deployment:
        command = [sys.executable, "-m", "tests.chaos.relay", seed, REPORT_INTERVAL, agents_url]
        command += [f"--config-file={path}" for path in deployment.config_files]
        with Process("relay", command, directory, env={"PYTHONPATH": ROOT}) as relay:
            cloud = Cloud(deployment, relay, agents_url, ledger_url, scheduler)
            try:
                cloud.prepare()
                yield cloud
            finally:
                cloud.history.save(directory / "history.jsonl")


class Cloud:
    layout = LAYOUT

    def __init__(self, deployment, relay, agents_url, ledger_url, scheduler):
        self.relay = relay
        self.history = History()
        self.wait_until = deployment.wait_until
        self.client = deployment.bare_client(timeout=CALL_TIMEOUT).prepare(retry=0)
        self.fleet = fleet = Fleet(
            deployment.directory, LAYOUT.pools, LAYOUT.racks, UNLISTED, LAYOUT.hypervisors
        )
        self._ledger_url = ledger_url

        def relayed(options, **more):
            default = {**options.get("DEFAULT", {}), "transport_url": agents_url, **more}
            return {**options, "DEFAULT": default}

        shared = relayed(fleet.volume_agent_options("pair@array"), cluster="pair")
        self.twins = [deployment.volume_agent(name, shared) for name in ("east", "west")]
        deployment.volume_agent("north", relayed(fleet.volume_agent_options("north@disks")))
        deployment.baremetal_agent("metal", relayed(fleet.baremetal_agent_options()))
        deployment.compute_agent(fleet.hypervisors_file, options=relayed({}))
        self.schedulers = [deployment.scheduler(f"scheduler-{n}", **scheduler) for n in range(3)]

    def prepare(self):
        self.await_reports()
        for rack in sorted(set(LAYOUT.racks.values())):
            hosts = [node for node in LAYOUT.racks if LAYOUT.racks[node] == rack]
            self.administer("set_aggregate", name=rack, hosts=hosts, level="rack")
        zones = [
            {"name": f"zone of {host}", "hosts": [host], "metadata": {"availability_zone": host}}
            for host in LAYOUT.hosts
        ]
        self.administer("apply_topology", aggregates=zones)
        for name, (policy, most) in LAYOUT.groups.items():
            level = "rack" if "aggregate" in policy else None
            self.administer("set_group", name=name, policy=policy, level=level, max_per_domain=most)

    def administer(self, method, **arguments):
        def done():
            return self.history.call(self.client, method, **arguments).outcome == OK

        wait_until(done, f"{method} to succeed", interval=0.5)

    def await_reports(self):
        """Wait until every scheduler has every host up, at its present size."""
        expected = {host: LAYOUT.capacity(host) for host in LAYOUT.hosts}
        expected |= {pool: {"DISK_GB": size} for pool, size in self.fleet.pools.items()}
        for scheduler in self.schedulers:

            def heard(scheduler=scheduler):
                call = self._call(scheduler, "get_hosts")
                hosts = call.result if call.outcome == OK else []
                return {h["name"]: h["total"] for h in hosts if h["up"]} == expected

            self.wait_until(heard, f"{scheduler.name} to hear of every host", interval=0.5)

    def fill(self):
        """Have each scheduler in turn place all the room that is left, in one request.

        The last keeps it. If one never can, the ledger is left with room for the checker to find.
        """
        self.wait_until(
            lambda: not _lapsing(claim_documents(self._ledger_url)), "abandoned claims to lapse"
        )
        # A frozen scheduler may have made a reservation after its caller had deleted it.
        for left_over in self._insist(self.schedulers[0], "get_reservations").result:
            self._insist(self.schedulers[0], "delete_reservation", name=left_over["name"])
        for scheduler in self.schedulers:
            items = self._items_to_fill(scheduler.name)
            if items and not self._place(scheduler, items):
                return
            if items and scheduler is not self.schedulers[-1]:
                consumers = [name for item in items for name in item["consumers"]]
                self._insist(scheduler, "release_claims", consumers=consumers)
        for scheduler in self.schedulers:
            for item in (
                volumes([f"{scheduler.name}-extra-volume"], 10),
                servers([f"{scheduler.name}-extra-server"]),
                guests([f"{scheduler.name}-extra-guest"], {"VCPU": 1}),
            ):
                self._insist(scheduler, "select_destinations", request={"items": [item]})

    def ledger(self):
        return {
            consumer: Row(
                claim["host"],
                claim["item"]["resources"],
                claim["state"],
                tuple(claim["item"].get("groups", ())),
                claim.get("moving_to"),
                claim.get("moving_item", {}).get("resources"),
            )
            for consumer, claim in claim_documents(self._ledger_url).items()
        }

    def _items_to_fill(self, prefix):
        left = room(LAYOUT, self.history.calls, self.ledger())
        nodes = [f"{prefix}-{host}" for host in left if host in LAYOUT.racks]
        items = []
        for host, amounts in left.items():
            consumers, hints = [f"{prefix}-{host}"], {"force_hosts": [host]}
            if host in LAYOUT.pools:
                items.append(volumes(consumers, amounts["DISK_GB"], hints=hints))
            elif host in LAYOUT.hypervisors:
                items.append(guests(consumers, amounts, hints=hints))
        return [*items, servers(nodes)] if nodes else items

    def _place(self, scheduler, items):
        def placed():
            call = self._insist(scheduler, "select_destinations", request={"items": items})
            return call.outcome == OK

        try:
            return wait_until(placed, "reports to free what was released", timeout=60, interval=1)
        except AssertionError:
            return False

    def _insist(self, scheduler, method, **arguments):
        def answered():
            call = self._call(scheduler, method, timeout=30, **arguments)
            return call.outcome not in (UNKNOWN, "NotReady") and call

        return self.wait_until(answered, f"{scheduler.name} to answer {method}", interval=0.5)

    def _call(self, scheduler, method, timeout=CALL_TIMEOUT, **arguments):
        client = self.client.prepare(server=scheduler.name, timeout=timeout)
        return self.history.call(client, method, **arguments)


def _lapsing(claims):
    return [name for name, claim in claims.items() if 0 < claim.get("ttl", 0) < 60]
