"""Nova's API in memory, with Keystone and Placement on the same loopback port.

It fails as Nova does while a cell's database is away, and hides from a user who is no admin what
Nova hides. `make openstack` and `make tempest` check both on the real one.
"""

import contextlib
import threading
import urllib.parse
import uuid

from oslo_messaging import ExpectedException

from scheduler.nova import apis, options
from scheduler.nova.frontend import NovaEndpoint
from scheduler.nova.scheduler_api import SchedulerAPI
from scheduler.nova.sync.nova_sync import NovaSync
from scheduler.nova.translate import wire
from tests.support.fake_placement import FakePlacement
from tests.support.nova_builders import hypervisor, spec_obj
from tests.support.openstack.nova_stubs import Stubs
from tests.support.processes import PATIENCE
from tests.support.simulated import Simulated
from tests.support.trackers import load_conf

_SIZES = {"VCPU": 8, "MEMORY_MB": 8192, "DISK_GB": 100}


class FakeNova(Stubs):
    def __init__(self):
        super().__init__()
        self.catalog |= {"compute": f"{self.url}/v2.1", "placement": f"{self.url}/placement"}
        self.placement = FakePlacement()
        self.hypervisors = []
        self.aggregates = []
        self.servers = {}
        self.away = set()  # These are service hosts.
        self.unmapped = set()
        self.forbidden = set()  # These are paths.

    def add_hypervisor(self, name, service=None, traits=(), **fields):
        return self._add_node(name, str(uuid.uuid4()), service, _SIZES, traits, fields)

    def add_ironic_node(self, service):
        node = str(uuid.uuid4())
        fields = {"hypervisor_type": "ironic"}
        return self._add_node(node, node, service, {"CUSTOM_GOLD": 1}, (), fields)

    def add_aggregate(self, hosts=(), nodes=(), **metadata):
        """``nodes`` are providers that are put in it in Placement alone."""
        name = str(uuid.uuid4())
        self.aggregates.append({"uuid": name, "name": name, "hosts": hosts, "metadata": metadata})
        for node in nodes:
            self.placement.write(node, "aggregates", [name])
        return name

    def set_state(self, service, **fields):
        for each in self.hypervisors:
            if each["service"]["host"] == service:
                each.update(fields)

    def answer(self, method, path, query, body):
        if path in self.forbidden:
            return 403, {"errors": [{"detail": "Policy does not allow this."}]}
        if path.startswith("/placement/"):
            self.requests.append((method, path))
            given = urllib.parse.urlencode(query, doseq=True)
            answer = self.placement.send(method, f"{path.removeprefix('/placement')}?{given}", body)
            return answer.status_code, answer.json() if answer.content else None
        if path.startswith("/v2.1/"):
            self.requests.append((method, path))
            return self._compute(path.split("/")[2:], {k: v[0] for k, v in query.items()})
        return super().answer(method, path, query, body)

    def _add_node(self, name, provider, service, totals, traits, fields):
        self.placement.call("POST", "/resource_providers", {"name": name, "uuid": provider})
        inventories = {key: {"total": total} for key, total in totals.items()}
        self.placement.write(provider, "inventories", inventories)
        self.placement.write(provider, "traits", ["COMPUTE_NODE", *traits])
        self.hypervisors.append(hypervisor(name, service, id=provider, **fields))
        return provider

    def _compute(self, path, query):
        match path:
            case ["os-hypervisors", "detail"]:
                page = _page(self.hypervisors, query)
                listed = [each for each in page if each["service"]["host"] not in self.unmapped]
                return (500, {}) if self.away else (200, {"hypervisors": listed})
            case ["os-services"]:
                return 200, {"services": [self._service(each) for each in self.hypervisors]}
            case ["os-aggregates"]:
                return 200, {"aggregates": self.aggregates}
            case ["os-server-groups"]:
                return (500, {}) if self.away else (200, {"server_groups": []})
            case ["servers"] | ["servers", "detail"]:
                wanted = {"id": query.get("uuid"), "status": query.get("status")}
                listed = [
                    server
                    for server in self.servers.values()
                    if all(value in (None, server[key]) for key, value in wanted.items())
                ]
                return 200, {"servers": _page(listed, query)}
            case ["servers", server] if server in self.servers and "admin" in self.roles:
                return 200, {"server": self.servers[server]}
        return 404, {}

    def _service(self, node):
        host = node["service"]["host"]
        if host in self.away:
            return {"host": host, "status": "UNKNOWN"}
        return {"host": host, "status": node["status"], "state": node["state"]}


def _page(entries, query):
    ids = [entry["id"] for entry in entries]
    start = ids.index(query["marker"]) + 1 if "marker" in query else 0
    return entries[start : start + int(query.get("limit", 1000))]


class FrontEnd(contextlib.ExitStack):
    """All of the front end but its broker. It reads Nova only when a test or a request asks."""

    def __init__(self, nova, directory, ledger=None, **settings):
        super().__init__()
        section = {**nova.auth, "poll_interval": 3600, **settings}
        self.conf = load_conf(directory, {"nova": section}, options.register_opts)
        self.billet = Simulated(ledger)
        if ledger is None:
            self.callback(self.billet.ledger.close)
        self.billet.manager.start()
        self.billet.manager.regain_reports()
        scheduler, self.apis = SchedulerAPI(self.billet.manager), apis.connect(self.conf)
        self.sync = NovaSync(self.conf.nova, scheduler, self.apis)
        self.callback(self.sync.stop)
        self._endpoint = NovaEndpoint(
            self.conf.nova, scheduler, self.apis, self.sync, threading.Event()
        )

    def start(self):
        self.sync.start()
        assert self.sync.ready.wait(PATIENCE), self.faults()
        self.sync._adopting.wake()  # Its first round must not overlap with the test.
        self.sync._adopting.wait(PATIENCE)
        self.billet.wait(10)  # With no agent to wait for, it is ready after one report interval.
        return self

    def faults(self):
        return [
            f"{fault['problem']}. {fault['cure']}" for fault in self.billet.get_status()["faults"]
        ]

    def hosts_up(self):
        return sorted(host["name"] for host in self.billet.get_hosts() if host["up"])

    def boot(self, *arguments, server=None, **fields):
        """The ``Selection`` of the chosen host, or the text of the refusal."""
        request, servers = spec_obj(*arguments, **fields), [server or str(uuid.uuid4())]
        try:
            [[selection]] = self._endpoint.select_destinations({}, request, servers, True)
        except ExpectedException as refusal:
            return str(refusal.exc_info[1])
        return wire.plain(selection)
