"""Schedulers in this process, with a clock that stands still, in front of a Placement."""

import contextlib

from scheduler.ledger.opening import open_url
from scheduler.placement.step import PlacementStep
from scheduler.rest import names
from scheduler.simulate import Simulation
from tests.support.fleet import servers
from tests.support.processes import wait_until
from tests.support.trackers import load_conf, node, node_tracker, pool_tracker

GOLD = {"CUSTOM_GOLD": 1}


class Scheduler:
    """Has each RPC method, with keyword arguments. ``manager`` is the one behind the step."""

    def __init__(self, conf, ledger):
        self.simulation = Simulation(ledger=ledger)
        self.manager = self.simulation.manager
        self.step = PlacementStep(conf, self.manager)
        self.stop = self.step.stop

    def __getattr__(self, method):
        return lambda **arguments: self.step.call(method, arguments)

    def place(self, *items, **request):
        selections = self.select_destinations(request={"items": list(items), **request})
        return [selection["host"] for selection in selections]


class Lab(contextlib.ExitStack):
    """Schedulers reach Placement through the gate, and the agents' trackers reach it directly.

    The two are a real ``Placement`` and a ``Gate``, or a ``FakePlacement`` and a ``FakeAdapter``.
    """

    def __init__(self, directory, placement, gate):
        super().__init__()
        self.placement = placement
        self._directory = directory
        self._gate = gate
        self._track_nodes = node_tracker(directory, placement.auth)
        self._track_pools = pool_tracker(directory, placement.auth)
        self._nodes, self._pools, self._schedulers = [], [], []

    def scheduler(self, ledger="ledger", sync_interval=3600, started=True):
        """Start one. By default its only comparison is the first, which is over on return."""
        section = {**self._gate.auth, "sync_interval": sync_interval}
        opened = open_url(f"sqlite:///{self._directory}/{ledger}.sqlite")
        self.callback(opened.close)
        scheduler = Scheduler(load_conf(self._directory, {"placement": section}), opened)
        self._schedulers.append(scheduler)
        self._report()
        self.callback(scheduler.stop)
        if started:
            scheduler.step.start()
            wait_until(scheduler.step.compared.is_set, "the first comparison")
        return scheduler

    def add(self, *nodes):
        self._nodes += nodes
        self._track_nodes(*self._nodes)
        self._report()
        return [one["uuid"] for one in nodes]

    def add_nodes(self, count, **fields):
        return self.add(*(node(**fields) for _ in range(count)))

    def edit_node(self, uuid, **fields):
        self._nodes = [{**one, **fields} if one["uuid"] == uuid else one for one in self._nodes]
        self.add()

    def set_pools(self, *pools):
        self._pools = list(pools)
        self._track_pools(*pools)
        self._report()

    def withdraw_pools(self):
        self._track_pools = pool_tracker(self._directory, self.placement.auth, shared="")
        self._track_pools(*self._pools)

    def wait(self, seconds):
        for scheduler in self._schedulers:
            scheduler.simulation.wait(seconds)

    def held(self, consumer):
        return self.placement.allocations(names.consumer(consumer))

    def take_chosen_node(self, scheduler, consumer):
        """Have another service take a consumer's node just before Billet allocates it.

        Returns a list, which has the node once that has happened.
        """
        taken = []

        def take():
            (claim,) = scheduler.get_claims(consumers=[consumer])
            self.placement.take(claim["host"], claim["resources"])
            taken.append(claim["host"])

        self._gate.once("POST", "/allocations", take)
        return taken

    def _report(self):
        for scheduler in self._schedulers:
            scheduler.manager.report("baremetal", "metal", {"nodes": self._nodes})
            scheduler.manager.report("volume", "san@a", {"pools": self._pools})


def on(*hosts):
    """The rules that confine an item to these hosts."""
    return {"hints": {"force_hosts": list(hosts)}}


def with_disk(consumers, size, **rules):
    """An item for gold nodes, each with disk from a sharing provider."""
    return servers(consumers, shared_resources={"DISK_GB": size}, **rules)


def disk(pool, size):
    """An allocation on a published pool."""
    return {names.pool(pool): {"DISK_GB": size}}
