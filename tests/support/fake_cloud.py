"""As much of Nova's API as a shadow and ``billet nova check`` read, in memory, over a Placement."""

import datetime
import json
import types
import uuid

import requests

from scheduler.nova.apis import Apis, Glance, Nova
from scheduler.rest.placement_client import Placement
from tests.support.fake_placement import FakeAdapter, FakePlacement
from tests.support.nova_builders import hypervisor
from tests.support.nova_databases import CELL1, ApiDatabase, CellDatabase

NODE = "OS-EXT-SRV-ATTR:hypervisor_hostname"
# Billet reads these only in a large cloud, so the fake Placement lacks them.
_OVERVIEWS = ("/traits?", "/resource_classes", "/allocation_candidates")


class _Placement(FakePlacement):
    def send(self, method, path, body=None):
        overview = method == "GET" and path.startswith(_OVERVIEWS)
        return _response(200, {}) if overview else super().send(method, path, body)


class FakeCloud:
    """It is its own adapter. Its hypervisors have 8 VCPUs. ``forbidden`` paths answer 403.

    Given a folder, it also has an API database and one cell's.
    """

    def __init__(self, hosts="ab", databases=None):
        self.api_database = self.cell = None
        if databases:
            self.api_database = ApiDatabase(databases / "api.db")
            self.cell = CellDatabase(databases / "cell.db")
            self.api_database.map_cell(CELL1, "cell1", self.cell.url)
        self.session = types.SimpleNamespace(auth=None, timeout=1)
        self.placement = _Placement()
        self.placement_adapter = FakeAdapter(self.placement)
        self.apis = Apis(Nova(self), Placement(self.placement_adapter), Glance(self), None, None)
        self.providers, self.servers, self.errors = {}, {}, {}
        self.flavors, self.aggregates, self.groups, self.migrations = [], [], [], []
        self.forbidden, self.disabled, self.paths = set(), set(), []
        for name in hosts:
            self.add_host(name)

    def add_host(self, name, more_totals=None, **columns):
        made = self.placement.call("POST", "/resource_providers", {"name": name})
        totals = {"VCPU": 8, "MEMORY_MB": 65536, "DISK_GB": 1000, **(more_totals or {})}
        self.placement.write(
            made["uuid"], "inventories", {k: {"total": n} for k, n in totals.items()}
        )
        self.providers[name] = made["uuid"]
        if self.cell:
            self.cell.add_host(name, uuid=made["uuid"], **columns)
            self.api_database.map_hosts(name)

    def add_flavor(self, name, vcpus=2, **extra_specs):
        sizes = {"vcpus": vcpus, "ram": 2048, "disk": 20, "swap": ""}
        self.flavors.append({"id": name, "name": name, **sizes, "extra_specs": extra_specs})

    def add_aggregate(self, hosts, **metadata):
        name = f"aggregate-{len(self.aggregates)}"
        entry = {"uuid": str(uuid.uuid4()), "name": name, "hosts": list(hosts)}
        self.aggregates.append(entry | {"metadata": metadata})

    def add_server(self, host=None, vcpus=2, **extra_specs):
        """A server that is being scheduled, or that runs on a host. Returns its UUID."""
        server = str(uuid.uuid4())
        sizes = {"vcpus": vcpus, "ram": 2048, "disk": 20, "ephemeral": 0, "swap": 0}
        self.servers[server] = {
            "id": server,
            "name": "server",
            "status": "BUILD",
            "created": _now(),
            "tenant_id": "blue",
            "image": {"id": "gone"},
            "flavor": {**sizes, "extra_specs": extra_specs},
            "OS-EXT-AZ:availability_zone": "nova",
            NODE: None,
        }
        if host:
            self.place(server, host)
        return server

    def allocate(self, server, host, consumer=None):
        flavor = self.servers[server]["flavor"]
        cpus = "PCPU" if flavor["extra_specs"].get("hw:cpu_policy") == "dedicated" else "VCPU"
        resources = {cpus: flavor["vcpus"], "MEMORY_MB": 2048, "DISK_GB": 20}
        self.placement.take(self.providers[host], resources, consumer or server)

    def place(self, server, host, consumer=None):
        self.allocate(server, host, consumer)
        self.build(server, host)

    def build(self, server, host, **columns):
        """``columns`` are those of the host's row, once it counts the server."""
        self.servers[server] |= {"status": "ACTIVE", NODE: host}
        if self.cell:
            self.cell.put_server(server, host)
            self.cell.save(host, **columns)

    def refuse(self, server, message="No valid host was found. "):
        self.servers[server] |= {"status": "ERROR", "fault": {"message": message}}

    def delete(self, server):
        self.placement.send("DELETE", f"/allocations/{server}")
        self.servers[server] |= {"status": "DELETED"}
        if self.cell:
            self.cell.execute("DELETE FROM instances WHERE uuid = ?", server)

    def begin_migration(self, server):
        """As the conductor does, hand the server's allocation to a migration. Returns that."""
        source = self.servers[server][NODE]
        migration = {
            "uuid": str(uuid.uuid4()),
            "instance_uuid": server,
            "migration_type": "live-migration",
            "status": "accepted",
            "created_at": _now(),
            "source_node": source,
            "dest_node": None,
        }
        self.migrations.insert(0, migration)
        self.placement.send("DELETE", f"/allocations/{server}")
        self.place(server, source, consumer=migration["uuid"])
        return migration

    def get_endpoint(self):
        return None

    def get(self, path, params=None, **options):
        self.paths.append(path)
        query = params or {}
        if path in self.forbidden:
            return _response(403, {})
        match path.strip("/").split("/"):
            case ["servers", server] if server != "detail":
                found = self.servers.get(server)
                return _response(
                    200 if found and found["status"] != "DELETED" else 404, {"server": found}
                )
            case ["servers", server, "os-instance-actions", _]:
                events = [
                    {"result": "Error", "details": text} for text in self.errors.get(server, ())
                ]
                return _response(200, {"instanceAction": {"events": events}})
            case ["v2", "images", _]:
                return _response(404, {})
        key, listed = self._listing(path, query)
        return _response(200, {key: [] if query.get("marker") or query.get("offset") else listed})

    def _listing(self, path, query):
        hypervisors = [
            hypervisor(name, id=provider, status="disabled" if name in self.disabled else "enabled")
            for name, provider in self.providers.items()
        ]
        with_deleted = "changes-since" in query
        servers = [s for s in self.servers.values() if with_deleted or s["status"] != "DELETED"]
        server = query.get("instance_uuid")
        return {
            "/os-hypervisors/detail": ("hypervisors", hypervisors),
            "/os-services": ("services", []),
            "/os-aggregates": ("aggregates", self.aggregates),
            "/os-server-groups": ("server_groups", self.groups),
            "/flavors/detail": ("flavors", self.flavors),
            "/servers": ("servers", servers),
            "/servers/detail": ("servers", servers),
            "/os-migrations": (
                "migrations",
                [each for each in self.migrations if server in (None, each["instance_uuid"])],
            ),
        }[path]


def _now():
    return datetime.datetime.now(datetime.timezone.utc).replace(tzinfo=None).isoformat()


def _response(status, body):
    response = requests.Response()
    response.status_code, response._content = status, json.dumps(body).encode()
    return response
