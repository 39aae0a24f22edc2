"""A bare metal node or a pinned server through Nova's RPC, from nova-scheduler and from Billet.

A time is the caller's whole ``select_destinations``, with alternates and the allocation in
Placement. The two share a broker and Placement, and each has a virtual host of its own.

Billet polls Nova and Placement at its default interval, and pays for that alone: its requests are
spread over its turn, and it and nova-api are frozen during nova-scheduler's. Most of a run is not
timed: it is Billet's first reading of the fleet, which asks Placement about each node in use.

A restart is timed from the start of the process to its first answer, with the call already waiting.
"""

import contextlib
import time

import oslo_messaging

from benchmarks.peers import nova_rows
from benchmarks.peers.figures import progress
from benchmarks.peers.nova_cloud import DOWN_TIME, Cloud
from benchmarks.peers.nova_fleets import IronicNodes, PinnedHypervisors
from benchmarks.peers.nova_request import CONTEXT, select_arguments
from benchmarks.rig import DEFAULT_OPTIONS
from scheduler.nova.translate import wire
from tests.support.daemons import Deployment
from tests.support.processes import wait_until

_TARGET = {"exchange": "nova", "topic": "scheduler", "version": "4.5", "timeout": 300}
_STOCK_PER_TURN = 3
_POLL_CYCLE = 12  # seconds, at 10,000 nodes


class Contest(contextlib.ExitStack):
    """Both schedulers, newly started on one fleet."""

    def __init__(self, cloud, fleet):
        super().__init__()
        self._cloud = cloud
        self._fleet = fleet
        self._images = {name: cloud.stubs.image(os_distro=name) for name in ("ubuntu", "windows")}

    def start(self, directory, transport_url):
        cloud = self._cloud
        nova_rows.load(cloud, self._fleet)
        cloud.nova.set_filters(self._fleet.extra_filters)
        began = time.monotonic()
        databases = {"api_database": cloud.databases["api"], "service_down_time": DOWN_TIME}
        options = {**DEFAULT_OPTIONS, "nova": {**cloud.stubs.auth, "enabled": True, **databases}}
        site = self.enter_context(Deployment(directory / "billet", transport_url, options))
        self._daemon = site.scheduler()
        self.enter_context(cloud.nova.scheduler)
        self._own = site.bare_client(version="1.1", timeout=300)
        self._daemon.wait_for_log("is serving")
        self._adopt()

        stock = Deployment(directory / "stock", cloud.nova.transport_url, DEFAULT_OPTIONS)
        self._stock = self.enter_context(stock).bare_client(**_TARGET)
        self._billet = site.bare_client(**_TARGET)
        self._sync_instances()
        self._wait_for_billet()
        progress(f"Nova: Billet serves, {time.monotonic() - began:.0f} s after its start")
        return self

    def take_turns(self, turns):
        """The seconds of Billet's answers, and those of nova-scheduler's."""
        fleet, hosts = self._fleet, len(self._fleet.names)
        # A node that is given back stays out of use until the next poll, and small fleets run out.
        count = min(20, max(_STOCK_PER_TURN, hosts // 100))
        pause = _POLL_CYCLE * min(1, hosts / 10_000) / count
        self._ask_billet(fleet.item())  # to warm caches and connections
        with self._billet_frozen():
            self._select(self._stock, fleet.item())
        ours, theirs = [], []
        for turn in range(turns):
            progress(f"Nova: turn {turn + 1} of {turns}")
            items = [fleet.item() for _ in range(count)]
            for item in items:
                time.sleep(max(0, pause - sum(ours[-1:])))
                ours.append(self._ask_billet(item))
            with self._billet_frozen():
                theirs += [self._select(self._stock, i) for i in items[:_STOCK_PER_TURN]]
        return ours, theirs

    def restart_each(self):
        """Billet's restart is a crash, so it has only what it had saved in passing."""
        progress("Nova: restarting each scheduler")
        ours = self._restart(self._daemon, self._ask_billet)
        with self._billet_frozen():
            stock = self._cloud.nova.scheduler
            theirs = self._restart(stock, lambda item: self._select(self._stock, item))
        return {"billet-restart": [ours], "nova-restart": [theirs]}

    def _restart(self, process, ask):
        process.kill()
        process.start()
        return ask(self._fleet.item())

    def _adopt(self):
        """Billet would adopt these itself, if Nova's tables had them."""
        claims = [{**c, "kind": self._fleet.kind, "owner": "nova"} for c in self._fleet.claims()]
        for start in range(0, len(claims), 5000):
            self._own.call({}, "adopt_claims", claims=claims[start : start + 5000])

    def _sync_instances(self):
        """Say what each nova-compute would, or nova-scheduler queries every node's servers."""

        def sync(client, rack):
            host = self._fleet.agent(rack)
            client.call(CONTEXT, "sync_instance_info", host_name=host, instance_uuids=[])
            return True

        wait_until(
            lambda: sync(self._stock.prepare(timeout=2), 0),
            "nova-scheduler to answer",
            timeout=300,
            ignoring=(oslo_messaging.MessagingTimeout, oslo_messaging.MessageDeliveryFailure),
            watching=[self._cloud.nova.scheduler],
        )
        for rack in [*range(self._fleet.agents)] * 2:  # It trusts a host from the second time.
            sync(self._stock, rack)

    def _wait_for_billet(self):
        daemon, cloud, hosts = self._daemon, self._cloud, len(self._fleet.names)
        due = time.monotonic()

        def serving():
            nonlocal due
            log = daemon.log()
            if time.monotonic() >= due:  # If it cannot read, only its log says so.
                due += 30
                progress(f"Nova: Billet is reading the fleet. Its log ends: {log.splitlines()[-1]}")
            return "Serving Nova's scheduler RPC" in log

        watching = [daemon, cloud.nova.process, cloud.placement.process]
        limit = 300 + hosts / 10
        wait_until(serving, "Billet to serve", timeout=limit, interval=0.5, watching=watching)
        up = self._own.call({}, "get_status")["hosts"][self._fleet.kind]["up"]
        assert up == hosts, f"Billet has only {up} nodes up"

    @contextlib.contextmanager
    def _billet_frozen(self):
        with contextlib.ExitStack() as stack:
            for process in (self._daemon, self._cloud.nova.process):
                stack.callback(process.thaw)
                process.freeze()
            yield

    def _ask_billet(self, item):
        return self._select(self._billet, item, release=True)

    def _select(self, client, item, release=False):
        """Time one request, check its answer and its allocation, and give the node back."""
        fleet, placement = self._fleet, self._cloud.placement
        server = fleet.new_id()
        image = self._images[item["image"]["os_distro"]]
        arguments = select_arguments(fleet, item, server, image)
        began = time.perf_counter()
        answer = client.call(CONTEXT, "select_destinations", **arguments)
        seconds = time.perf_counter() - began

        (selections,) = wire.plain(answer)
        for selection in selections:
            node = selection["nodename"]
            fleet.check(item, node)
            assert selection["service_host"] == fleet.agent(fleet.rack_of(node)), selection
        chosen = fleet.provider(fleet.indexes[selections[0]["nodename"]])
        assert placement.allocations(server) == {chosen.uuid: item["resources"]}
        placement.call("DELETE", f"/allocations/{server}")
        if release:
            self._own.call({}, "release_claims", consumers=[server])
        return seconds


def _warm_placement(cloud):
    fleet = IronicNodes(100)
    nova_rows.load(cloud, fleet)
    free = next(each for each in map(fleet.provider, range(100)) if not each.server)
    cloud.placement.warm(free.uuid, free.allocation)


@contextlib.contextmanager
def _cloud(directory, broker):
    progress("Nova: starting MariaDB, Placement and nova-api")
    with Cloud() as cloud:
        cloud.start(directory, broker.fresh_url())
        _warm_placement(cloud)
        yield cloud


def measure(directory, broker, sizes, tiny):
    """Yields each size with its samples."""
    with _cloud(directory, broker) as cloud:
        for hosts in sizes:
            progress(f"Nova: {hosts:,} nodes")
            with Contest(cloud, IronicNodes(hosts)) as contest:
                contest.start(directory / str(hosts), broker.fresh_url())
                turns = 3 if hosts <= 1000 else 2  # of 20 seconds each, at 10,000
                ours, theirs = contest.take_turns(1 if tiny else turns)
                yield hosts, {"billet-nova": ours, "nova": theirs} | contest.restart_each()


def measure_pinned(directory, broker, hosts, tiny):
    """Yields this one size with its samples."""
    with _cloud(directory, broker) as cloud, Contest(cloud, PinnedHypervisors(hosts)) as contest:
        progress(f"Nova: {hosts:,} hypervisors")
        contest.start(directory / str(hosts), broker.fresh_url())
        ours, theirs = contest.take_turns(1 if tiny else 2)
        yield hosts, {"billet-pinned": ours, "nova-pinned": theirs}
