"""Billet's side of a case: the whole front end, on the rows and the request that Nova made."""

from unittest import mock

from scheduler.model.errors import NoValidHost
from scheduler.nova.cells import reader
from scheduler.nova.fleet import DISABLED_TRAIT, NovaFleet, assemble
from scheduler.nova.provider_trees import ProviderTree
from scheduler.nova.records import ComputeNode, HostAggregate, Image, NodeServers, Server
from scheduler.nova.translate import wire
from scheduler.nova.translate.request import RequestSpec
from scheduler.rest.provider_cache import CachedProvider
from tests.support.nova_rig import Rig


class CaseRig(Rig):
    def __init__(self, case, rows):
        super().__init__(config_files=[case["conf_path"]])
        self.load(_fleet(case, rows))
        servers = {s["uuid"]: (host, s) for host in case["hosts"] for s in host["servers"]}
        # Each server has an image of its own, with the same id.
        records = {
            uuid: Server(uuid, host["name"], False, "blue", uuid, "ACTIVE")
            for uuid, (host, _) in servers.items()
        }
        self.nova.server.side_effect = records.get
        self.nova.servers.side_effect = records.values
        glance = mock.Mock(image=lambda uuid: Image(servers[uuid][1]["image"], None))
        self.sync._apis = self.apis._replace(glance=glance)
        self.sync.adopt(servers)

    def choose(self, spec_obj, servers):
        """For each server, every host that it could have, best first. Nothing stays claimed."""
        with mock.patch.object(self.scheduler, "call", wraps=self._noting_selections):
            self._selections = None
            try:
                reply = self.placer.attempt(RequestSpec(spec_obj, servers), with_alternates=True)
            except NoValidHost as refusal:
                assert refusal.code != "unsupported", refusal
                return [[] for _ in servers]
        self.scheduler.release(servers)
        self.placement.held.clear()
        if self._selections is None:  # A rebuild claims nothing.
            return [[wire.plain(reply[0][0])["nodename"]]]
        # The reply itself has only the alternates that are in the chosen host's cell.
        return [[each["host"], *each["alternates"]] for each in self._selections]

    def _noting_selections(self, method, **arguments):
        answer = type(self.scheduler).call(self.scheduler, method, **arguments)
        if method == "select_destinations":
            self._selections = answer
        return answer


def _fleet(case, rows):
    hosts = case["hosts"]
    aggregates = [
        HostAggregate(each["uuid"], each["name"], frozenset(each["hosts"]), each["metadata"])
        for each in case["aggregates"]
    ]
    trees = {host["uuid"]: ProviderTree(_provider(host)) for host in hosts}
    nodes = {host["uuid"]: _compute_node(host, rows[host["name"]]) for host in hosts}
    assembled = assemble(map(_hypervisor, hosts), trees, aggregates, {}, "nova", nodes)
    return NovaFleet(assembled, aggregates, has_rows=True)


def _hypervisor(host):
    return {
        "id": host["uuid"],
        "hypervisor_hostname": host["name"],
        "service": {"host": host["service"]},
        "state": "up" if host["up"] else "down",
        "status": "disabled" if host["disabled"] else "enabled",
        **{key: host[key] for key in ("hypervisor_type", "hypervisor_version", "cpu_info")},
    }


def _provider(host):
    traits = [*host["traits"], DISABLED_TRAIT] if host["disabled"] else host["traits"]
    allocations = {server["uuid"]: server["resources"] for server in host["servers"]}
    return CachedProvider(1, host["inventories"], traits, allocations)


def _compute_node(host, row):
    columns = {name: row[name] for name in ComputeNode._fields if name in row}
    counted = frozenset(server["uuid"] for server in host["servers"])
    return reader._compute_node(host["cell"], columns)._replace(servers=NodeServers(counted))
