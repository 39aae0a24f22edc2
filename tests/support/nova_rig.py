"""The front end on a real manager, with a Placement that only keeps what it is given."""

import contextlib
import threading
from unittest import mock

from scheduler.nova.apis import Apis, Glance, Server
from scheduler.nova.fleet import reports
from scheduler.nova.frontend import Endpoint
from scheduler.nova.placing import Placing
from scheduler.nova.scheduler_api import SchedulerAPI
from scheduler.nova.sync.nova_sync import NovaSync
from scheduler.nova.translate import wire
from scheduler.rest.placement_client import Holding, PlacementDown, Provider
from scheduler.simulate import Simulation
from tests.support.nova_builders import fleet, settings

SERVER = "5e55e55e-0000-4000-8000-000000000001"


class Placement:
    def __init__(self):
        self.held = {}
        self.disabled = []
        self.answering = True

    def providers(self, required):
        return [Provider(f"uuid-{name}", name, 1) for name in self.disabled]

    def holding(self, server):
        return Holding(self.held.get(server, {}))

    def allocate(self, holdings, version):
        self.held |= {server: holding.allocations for server, holding in holdings.items()}
        if not self.answering:
            raise PlacementDown("timed out")


class Rig(contextlib.ExitStack):
    def __init__(self, **values):
        super().__init__()
        self.simulation = simulation = Simulation()
        self.callback(simulation.ledger.close)
        self.core, self.settings = SchedulerAPI(simulation.manager), settings(timeout=0.1, **values)
        self.nova, self.placement = mock.Mock(), Placement()
        self.cinder = mock.Mock()
        self.apis = Apis(self.nova, self.placement, Glance(None), None, self.cinder)
        self.cloud = NovaSync(self.settings, self.core, self.apis)
        self.cloud.stop()  # so that no request waits for a reading
        self.endpoint = Endpoint(self.settings, self.core, self.apis, self.cloud, threading.Event())

    def report(self, **providers):
        self.cloud.fleet = fleet(cells=self.settings.cells, **providers)
        for kind, capabilities in reports(self.cloud.fleet, {}).items():
            self.core.report(kind, capabilities)

    def server_is(self, status, node=None, busy=False):
        self.nova.server.return_value = Server(SERVER, node, busy, "blue", None, status)

    def place(self, request):
        """The chosen host and its alternates."""
        request.servers = [SERVER]
        (choices,) = Placing(request, self.settings, self.core, self.apis, self.cloud).answer(True)
        return [wire.plain(choice)["nodename"] for choice in choices]

    def settle(self):
        self.cloud.claims.settle(self.cloud.fleet)

    def claims(self):
        return {claim["consumer"]: claim for claim in self.core.listing("get_claims", "consumer")}

    def allocated(self):
        return sorted(uuid.removeprefix("uuid-") for uuid in self.placement.held.get(SERVER, ()))
