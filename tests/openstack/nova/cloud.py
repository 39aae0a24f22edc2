"""Nova and Billet together, and what a user and an operator do to them."""

import collections
import contextlib
import uuid

from scheduler.client import SchedulerClient
from scheduler.model.errors import PUBLIC_MESSAGES
from tests.openstack.cinder.cloud import Cinder, pool
from tests.openstack.nova.nova import COMPUTES, FAR, NEAR, Nova
from tests.support.daemons import Deployment
from tests.support.openstack.nova_stubs import Stubs
from tests.support.openstack.peers import PEERS, Ironic, Placement
from tests.support.processes import wait_until
from tests.support.rabbitmq import RabbitMQ

PROJECT = "blue"
GOLD = {
    "resources:CUSTOM_GOLD": "1",
    **{f"resources:{name}": "0" for name in ("VCPU", "MEMORY_MB", "DISK_GB")},
}
_BUSY = ("BUILD", "MIGRATING", "REBUILD", "RESIZE", "REVERT_RESIZE")


def refusal(code):
    """The fault that a tenant reads."""
    return f"No valid host was found. {PUBLIC_MESSAGES[code]}"


class Cloud(contextlib.ExitStack):
    """Four gold nodes in two racks, and hypervisors.

    ``near-1`` is in the first rack and ``near-2`` in the second. ``far-1`` has a cell and a zone
    of its own. ``flaky`` is disabled, in another zone. Billet has a virtual host apart from Nova's.
    """

    def __init__(self, directory):
        super().__init__()
        self.directory = directory

    def start(self):
        here = self.directory
        self.stubs = self.enter_context(Stubs())
        self.placement, self.ironic = Placement(here / "placement"), Ironic(here / "ironic")
        for peer in (self.placement, self.ironic):
            self.callback(peer.kill)
            peer.start()
        self.broker = self.enter_context(RabbitMQ(here / "rabbitmq", vhosts=4))
        urls = {NEAR: self.broker.fresh_url(), FAR: self.broker.fresh_url()}
        self._configure_billet(urls[NEAR])
        self.cinder = self._idle_cinder()
        peers = self.placement, self.ironic, self.cinder, self.stubs
        self.nova = Nova(here / "nova", urls, *peers)
        self.nova.create_databases()
        self.placement.wait()
        self.ironic.wait()
        self.nodes = [self.ironic.enroll(f"node-{n}", "gold") for n in range(4)]
        self.enter_context(self.nova).discover_hosts()
        self.stubs.catalog |= {"compute": f"{self.nova.url}/v2.1", "placement": self.placement.url}
        self.stubs.catalog["volumev3"] = f"{self.cinder.url}/v3"
        self._start_billet()

        self.rack_of = {"near-1": "rack-1", "near-2": "rack-2"}
        self.rack_of |= {node: f"rack-{1 + n // 2}" for n, node in enumerate(self.nodes)}
        for rack in ("rack-1", "rack-2"):
            hosts = [host for host in self.rack_of if self.rack_of[host] == rack]
            self.billet.set_aggregate(rack, hosts, level="rack")
        self.set_service("flaky", status="disabled")
        self.spare_zone = self.aggregate(["flaky"], availability_zone="spare")
        self._keep = {self.spare_zone, self.aggregate(["far-1"], availability_zone="far")}
        # Without an aggregate, the default zone would confine no server.
        self.near_zone = self.aggregate(["near-1", "near-2", "metal"], availability_zone="nova")
        self._keep.add(self.near_zone)
        self.plain_image = self.stubs.image()
        self.small, self.gold = self.flavor(), self.flavor(**GOLD)

    def _idle_cinder(self):
        """Not started, since few tests need it. The weighers prefer its pool ``a``."""
        paste = (PEERS / "etc/cinder/api-paste.ini").read_text()
        stand_in = f"{__package__}.cinder_tokens:filter_factory"
        path = self.directory / "cinder-paste.ini"
        path.write_text(paste.replace("osprofiler.web:WsgiMiddleware.factory", stand_in))
        return Cinder(
            self.directory / "cinder",
            self.broker.fresh_url(),
            self.deployment.config_files,
            {"a": pool(1000), "b": pool(100)},
            options={"DEFAULT": {"api_paste_config": path}},
        )

    def _configure_billet(self, nova_url):
        self.settings = {
            **self.stubs.auth,
            "enabled": True,
            "transport_url": nova_url,
            "cells": f"far-*:{FAR},*:{NEAR}",
            "placement_endpoint_override": "",
            "query_placement_for_routed_network_aggregates": True,
            "poll_interval": 2,  # Tests wait less for a round, and it hides no fault.
        }
        options = {"nova": self.settings}
        deployment = Deployment(self.directory / "billet", self.broker.fresh_url(), options)
        self.deployment = self.enter_context(deployment)

    def _start_billet(self):
        self.scheduler = self.deployment.scheduler()
        self.scheduler.wait_for_log("Serving Nova's scheduler RPC")
        self._connect(hosts=len(COMPUTES) - 1 + len(self.nodes))

    def _connect(self, hosts):
        self.billet = self.enter_context(SchedulerClient(self.deployment.conf()))
        self.wait(lambda: len(self.billet.get_hosts()) == hosts, "Billet to know every host")

    @contextlib.contextmanager
    def configured(self, **settings):
        """Run the scheduler with other values in ``[nova]``."""
        self.restart(settings)
        try:
            yield
        finally:
            self.restart({name: self.settings.get(name) for name in settings})

    def restart(self, settings=None):
        self.scheduler.stop()
        self.scheduler.configure({"nova": settings or {}})
        self.scheduler.start().wait_for_log("Serving Nova's scheduler RPC")

    def wait(self, condition, what):
        running = [p for p in [self.scheduler, *self.nova.processes] if p.running]
        return wait_until(condition, what, interval=0.3, watching=running)

    def api(self, method, path, body=None, project="admin"):
        return self.nova.call(method, f"/v2.1{path}", body, {"X-Auth-Token": project})

    # What an operator does.

    def flavor(self, vcpus=1, name=None, **extra_specs):
        sizes = {"name": name or str(uuid.uuid4()), "vcpus": vcpus, "ram": 512, "disk": 10}
        flavor = self.api("POST", "/flavors", {"flavor": sizes})["flavor"]["id"]
        self.api("POST", f"/flavors/{flavor}/os-extra_specs", {"extra_specs": extra_specs})
        return flavor

    def aggregate(self, hosts, **metadata):
        body = {"aggregate": {"name": str(uuid.uuid4())}}
        number = self.api("POST", "/os-aggregates", body)["aggregate"]["id"]
        path = f"/os-aggregates/{number}/action"
        self.api("POST", path, {"set_metadata": {"metadata": metadata}})
        for host in hosts:
            self.api("POST", path, {"add_host": {"host": host}})
        return number

    def set_service(self, host, **changes):
        service = self.api("GET", f"/os-services?host={host}&binary=nova-compute")["services"][0]
        self.api("PUT", f"/os-services/{service['id']}", changes)

    def set_traits(self, host, add=(), remove=()):
        provider = self.placement.providers()[host]
        traits = {*self.placement.read(provider, "traits"), *add} - {*remove}
        self.placement.write(provider, "traits", list(traits))

    # What a tenant does.

    def server_group(self, policy, **rules):
        group = {"name": "group", "policy": policy, "rules": rules}
        made = self.api("POST", "/os-server-groups", {"server_group": group}, PROJECT)
        return made["server_group"]["id"]

    def begin_boot(self, count=1, flavor=None, image=None, hints=None, project=PROJECT, **fields):
        """One request for ``count`` servers, in the near zone by default. Returns their ids."""
        fields = {"availability_zone": "nova", **fields}
        server = {
            "name": "server",
            "flavorRef": flavor or self.small,
            "imageRef": image or self.plain_image,
            "networks": "none",
            "min_count": count,
            "return_reservation_id": True,
            **{key: value for key, value in fields.items() if value is not None},
        }
        body = {"server": server, "os:scheduler_hints": hints or {}}
        batch = self.api("POST", "/servers", body, project)["reservation_id"]

        def listed():
            found = self._servers(f"reservation_id={batch}")
            return len(found) == count and found

        return self.wait(listed, "Nova to list the new servers")

    def boot_many(self, count, **options):
        return [self.settled(server) for server in self.begin_boot(count, **options)]

    def boot(self, **options):
        return self.boot_many(1, **options)[0]

    def boot_on(self, host, **options):
        """As an admin, who may name the host."""
        server = self.boot(host=host, project="admin", **{"availability_zone": None, **options})
        assert (server["status"], server["node"]) == ("ACTIVE", host)
        return server

    def act(self, server, action, arguments=None, until="ACTIVE"):
        """Start one of a server's actions, and return the server once it has status ``until``."""
        self.api("POST", f"/servers/{server['id']}/action", {action: arguments})
        server = self.settled(server["id"], until)
        if action in ("confirmResize", "os-migrateLive") and until == "ACTIVE":
            self._wait_for_sources(server)
        return server

    def _wait_for_sources(self, server):
        """Nova frees the host that a server has left only after it has called the server active."""
        moves = self.api("GET", f"/os-migrations?instance_uuid={server['id']}")["migrations"]
        self.wait(
            lambda: not any(self.placement.allocations(move["uuid"]) for move in moves),
            "Nova to free the source",
        )

    def settled(self, server_id, status=None):
        """A server that is at rest, with its ``node`` and the ``message`` of its fault."""

        def at_rest():
            server = self.api("GET", f"/servers/{server_id}")["server"]
            reached = server["status"] in (status, "ERROR") if status else True
            idle = server["status"] not in _BUSY and not server["OS-EXT-STS:task_state"]
            # Nova saves the status before it saves the fault.
            explained = server["status"] != "ERROR" or "fault" in server
            return reached and idle and explained and server

        server = self.wait(at_rest, f"server {server_id} to be {status or 'at rest'}")
        node = server["OS-EXT-SRV-ATTR:hypervisor_hostname"]
        server |= {"node": node, "message": server.get("fault", {}).get("message")}
        assert status in (None, server["status"]), server["message"]
        return server

    def delete(self, *server_ids):
        for server_id in server_ids:
            self.api("DELETE", f"/servers/{server_id}")
        self.wait(lambda: not {*server_ids} & {*self._servers()}, "the servers to be deleted")

    def _servers(self, query=""):
        found, marker = [], ""
        while page := self.api("GET", f"/servers?all_tenants=1&{query}{marker}")["servers"]:
            found += [server["id"] for server in page]
            marker = f"&marker={found[-1]}"
        return found

    # What must be true.

    def host(self, name):
        return self.billet.get_hosts(name=name)[0]

    def claim(self, server):
        return next(iter(self.billet.get_claims(consumers=[server["id"]])), None)

    def allocations(self, server):
        """By host name."""
        names = {provider: name for name, provider in self.placement.providers().items()}
        held = self.placement.allocations(server["id"])
        return {names[provider]: resources for provider, resources in held.items()}

    def wait_for_agreement(self, server):
        """Wait until the ledger has the server where Nova and Placement do. Returns its claim."""

        def agreed():
            claim = self.claim(server)
            found = claim and (claim["host"], claim["resources"], claim["moving_to"])
            resources = collections.Counter()
            for name, amounts in self.allocations(server).items():
                if name.partition("_")[0] == server["node"]:  # A child is named HOST_SUFFIX.
                    resources.update(amounts)
            agrees = found == (server["node"], resources, None)
            return agrees and claim["state"] == "confirmed" and claim

        claim = self.wait(agreed, f"the claim of {server['id']} to be on {server['node']}")
        assert claim["owner"] == "nova"
        return claim

    def wait_for_free_nodes(self):
        def free():
            hosts = self.billet.get_hosts(kind="baremetal")
            return all(host["free"] == {"CUSTOM_GOLD": 1} for host in hosts)

        self.wait(free, "every node to be free")

    def delete_servers(self):
        self.delete(*self._servers())

    def clear(self):
        """Delete what a test made. No claim or allocation may be left."""
        self.delete_servers()
        for aggregate in self.api("GET", "/os-aggregates")["aggregates"]:
            if aggregate["id"] not in self._keep:
                path = f"/os-aggregates/{aggregate['id']}"
                for host in aggregate["hosts"]:
                    self.api("POST", f"{path}/action", {"remove_host": {"host": host}})
                self.api("DELETE", path)
        self.wait(lambda: not self.billet.get_claims(), "every claim to be released")
        for name, provider in self.placement.providers().items():
            left = self.placement.get(f"/resource_providers/{provider}/allocations")["allocations"]
            assert not left, f"{name} still has allocations"
