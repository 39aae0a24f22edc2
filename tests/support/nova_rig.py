"""The front end on a real manager, with a Placement that only keeps what it is given."""

import contextlib
import random
import threading
from unittest import mock

from scheduler.manager.profiles import ProfileSource
from scheduler.nova import configuration
from scheduler.nova.apis import Apis, Glance
from scheduler.nova.frontend import NovaEndpoint
from scheduler.nova.placing.attempt import ServerPlacer
from scheduler.nova.records import Server
from scheduler.nova.scheduler_api import SchedulerAPI
from scheduler.nova.sync.nova_sync import NovaSync
from scheduler.nova.translate import wire
from scheduler.nova.translate.reports import reports
from scheduler.rest.placement_client import ConsumerState, PlacementDown, Provider
from scheduler.simulate import Simulation
from tests.support.nova_builders import configured, fleet

SERVER = "5e55e55e-0000-4000-8000-000000000001"


class Placement:
    def __init__(self):
        self.held = {}
        self.disabled = []
        self.answering = True

    def providers(self, required):
        return [Provider(f"uuid-{name}", name, 1) for name in self.disabled]

    def read_consumer(self, server):
        return ConsumerState(self.held.get(server, {}))

    def allocate(self, states, version):
        self.held |= {server: state.allocations for server, state in states.items()}
        if not self.answering:
            raise PlacementDown("timed out")


class Rig(contextlib.ExitStack):
    def __init__(self, **values):
        super().__init__()
        self.simulation = simulation = Simulation()
        self.callback(simulation.ledger.close)
        conf = configured(timeout=0.1, **values)
        if followed := configuration.follow(conf):
            source = ProfileSource(conf, random.Random(0), followed.profiles)
            simulation.manager.policy = source.profile
        self.scheduler, self.settings = SchedulerAPI(simulation.manager), conf.nova
        self.nova, self.placement = mock.Mock(), Placement()
        self.cinder = mock.Mock()
        self.apis = Apis(self.nova, self.placement, Glance(None), None, self.cinder)
        self.sync = NovaSync(self.settings, self.scheduler, self.apis)
        self.sync.stop()  # No request then waits for a round.
        self.placer = ServerPlacer(self.settings, self.scheduler, self.apis, self.sync)
        self.endpoint = NovaEndpoint(
            self.settings, self.scheduler, self.apis, self.sync, threading.Event()
        )

    def report(self, **providers):
        self.load(fleet(cells=self.settings.cells, **providers))

    def load(self, nova_fleet):
        self.sync.fleet = nova_fleet
        if nova_fleet.aggregates:
            self.sync.fleet = nova_fleet.with_unfenced(self.sync._aggregates.update(nova_fleet))
        for kind, capabilities in reports(self.sync.fleet, {}).items():
            self.scheduler.report(kind, capabilities)

    def server_is(self, status, node=None, busy=False):
        self.nova.server.return_value = Server(SERVER, node, busy, "blue", None, status)

    def place(self, request):
        """The chosen host and its alternates."""
        request.servers = [SERVER]
        (choices,) = self.placer.attempt(request, with_alternates=True)
        return [wire.plain(choice)["nodename"] for choice in choices]

    def reconcile(self):
        self.sync.claims.reconcile(self.sync.fleet)

    def claims(self):
        return {
            claim["consumer"]: claim for claim in self.scheduler.listing("get_claims", "consumer")
        }

    def allocated(self):
        return sorted(uuid.removeprefix("uuid-") for uuid in self.placement.held.get(SERVER, ()))
