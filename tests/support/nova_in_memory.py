"""The whole front end, on the fake Placement and on Nova's databases as SQLite files."""

import contextlib
import datetime
import json
from unittest import mock
from uuid import uuid4

from scheduler.nova.apis import Apis, Glance
from scheduler.nova.placing.attempt import ServerPlacer
from scheduler.nova.records import Server
from scheduler.nova.scheduler_api import SchedulerAPI
from scheduler.nova.sync.nova_sync import NovaSync
from scheduler.nova.sync.saved_providers import SavedProviders
from scheduler.nova.translate import wire
from scheduler.nova.translate.request import RequestSpec
from scheduler.rest.placement_client import Placement
from scheduler.simulate import Simulation
from tests.support.fake_placement import FakeAdapter, FakePlacement
from tests.support.nova_builders import settings, versioned
from tests.support.nova_databases import CELL1, ApiDatabase, CellDatabase, now
from tests.support.processes import PATIENCE

SIZES = {"VCPU": 16, "MEMORY_MB": 65536, "DISK_GB": 1000}


class InMemoryCloud(contextlib.ExitStack):
    """Providers have the UUID ``uuid-NAME``. Nothing is read until ``read`` or a refusal asks."""

    def __init__(self, directory, **values):
        super().__init__()
        self.api, self.cell = ApiDatabase(directory / "api.db"), CellDatabase(directory / "cell.db")
        self.api.map_cell(CELL1, "cell1", self.cell.url)
        self.placement, self.servers = FakePlacement(), {}
        nova = mock.Mock(server=self.servers.get)
        nova.aggregates.return_value = [], datetime.datetime.now(datetime.timezone.utc)
        nova.changed_servers.side_effect = lambda since, **_: set(self.servers)
        nova.servers.return_value = nova.server_groups.return_value = ()
        self.nova, self._directory = nova, directory
        self._apis = Apis(nova, Placement(FakeAdapter(self.placement)), Glance(None), None, None)
        own = {"api_database": self.api.url, "poll_interval": 3600}
        self._settings = settings(**own, **values)
        simulation = Simulation()
        self.callback(simulation.ledger.close)
        self.scheduler = SchedulerAPI(simulation.manager)
        self.start()

    def start(self):
        """Start a front end, which knows only what the ledger and the last one's file have."""
        parts = self._settings, self.scheduler, self._apis
        self.sync = NovaSync(*parts, saved=SavedProviders(self._directory))
        self._placer = ServerPlacer(*parts, self.sync)
        self.sync.start()
        self.callback(self.sync.stop)
        assert self.sync.ready.wait(PATIENCE)

    def add_host(self, name, totals=SIZES, aggregates=(), **columns):
        self.add_provider(name, totals, aggregates=aggregates)
        self.cell.add_host(name, **columns)
        self.api.map_hosts(name)

    def add_provider(self, name, totals, parent=None, traits=(), aggregates=()):
        uuid = f"uuid-{name}"
        body = {"uuid": uuid, "name": name, "parent_provider_uuid": parent and f"uuid-{parent}"}
        self.placement.call("POST", "/resource_providers", body)
        self.placement.write(uuid, "inventories", {key: {"total": n} for key, n in totals.items()})
        self.placement.write(uuid, "traits", list(traits))
        self.placement.write(uuid, "aggregates", list(aggregates))

    def read(self):
        self.cell.execute("UPDATE services SET last_seen_up = ?", now())  # as each host does
        self.sync.refresh()

    def select(self, spec_obj, server=None, count=1):
        """For each server, its UUID and the fields of its selections."""
        servers = [server] if server else [str(uuid4()) for _ in range(count)]
        for uuid in servers:
            self.servers.setdefault(uuid, Server(uuid, None, True, "blue", None, "BUILD"))
        answer = self._placer.attempt(RequestSpec(spec_obj, servers), with_alternates=True)
        return list(zip(servers, wire.plain(answer), strict=True))

    def boot(self, spec_obj):
        """Select for one server. Returns its UUID and its host."""
        ((server, (selection, *_)),) = self.select(spec_obj)
        return server, selection["nodename"]

    def finish_build(self, server, host):
        self.servers[server] = Server(server, host, False, "blue", None, "ACTIVE")
        self.cell.put_server(server, host)

    def reallocate(self, server, allocations):
        """Replace a server's allocations, as Nova's conductor does."""
        self.placement.send("DELETE", f"/allocations/{server}")
        body = {"consumer_generation": None, "project_id": "blue", "user_id": "blue"}
        self.placement.call("PUT", f"/allocations/{server}", body | {"allocations": allocations})

    def held_by(self, server):
        return _by_name(self.placement.allocations(server))


def allocation_request(selection):
    """A selection's allocations and mappings, with providers by name."""
    request = json.loads(selection["allocation_request"])
    allocations = {uuid: entry["resources"] for uuid, entry in request["allocations"].items()}
    mappings = {
        group: sorted(uuid.removeprefix("uuid-") for uuid in uuids)
        for group, uuids in request["mappings"].items()
    }
    return _by_name(allocations), mappings


def numa_topology(*dedicated, pinned=0, overlap=False):
    """A row's column, with a cell for each number of dedicated CPUs. Only the first has pins."""
    cells = []
    for number, count in enumerate(dedicated):
        cpus = list(range(100 * number, 100 * number + count))
        sets = {"cpuset": cpus if overlap else [], "pcpuset": cpus, "siblings": [[c] for c in cpus]}
        pins = [] if number else cpus[:pinned]
        cells.append(versioned(id=number, memory=32768, pinned_cpus=pins, mempages=[], **sets))
    return versioned(cells=cells)


def pci_stats(*pools):
    """A row's column. Each pool is its number of free devices, and its tags."""
    model = {"vendor_id": "8086", "product_id": "1520", "numa_node": 0}
    return versioned(objects=[versioned(count=count, tags=tags, **model) for count, tags in pools])


def _by_name(allocations):
    assert all(uuid.startswith("uuid-") for uuid in allocations)
    return {uuid.removeprefix("uuid-"): amounts for uuid, amounts in allocations.items()}
