"""A small Nova with the habits that trip up a switch, and a Billet that has not started yet."""

import contextlib
import json
import sqlite3
import types
import uuid

from scheduler.client import SchedulerClient
from tests.openstack.gate import Gate
from tests.openstack.nova.cloud import Cloud
from tests.openstack.nova.cloud_with_parts import FILTERS, PCI_OPTIONS
from tests.openstack.nova.nova import NEAR, Nova
from tests.support.daemons import Deployment
from tests.support.openstack.nova_stubs import Stubs
from tests.support.openstack.peers import Ironic, Placement
from tests.support.processes import PATIENCE, wait_until
from tests.support.rabbitmq import RabbitMQ

HOSTS = ("hv-1", "hv-2")
OWN_WEIGHER = "site_weighers.ShortNameWeigher"
PINNED = {"hw:cpu_policy": "dedicated"}
CARD = {"pci_passthrough:alias": "card:1"}
# Each hypervisor can pin three CPUs in each of two cells, and has one card and one vGPU.
_HARDWARE = {"dedicated_cpus": [3, 3], "pci_devices": [1, 0], "vgpus": [1]}
_NOVA_OPTIONS = {
    "DEFAULT": {"periodic_enable": False},  # So an idle Nova writes only its heartbeats.
    # These are Nova's default queues.
    "oslo_messaging_rabbit": {"rabbit_quorum_queue": False, "rabbit_transient_quorum_queue": False},
    # Otherwise the builds that one test fails would decide where the next one's servers go.
    "compute": {"consecutive_build_service_disable_threshold": 0},
    "api": {"max_limit": 1000},
    "pci": PCI_OPTIONS,
    "filter_scheduler": {
        "enabled_filters": FILTERS,
        "image_properties_default_architecture": "x86_64",
        "weight_classes": f"nova.scheduler.weights.all_weighers,{OWN_WEIGHER}",
    },
}
# No filter that is on in this Nova reads any of it.
_DORMANT = {
    "filter_tenant_id": "someone-else",
    "trait:CUSTOM_LICENSED": "required",
    "max_instances_per_host": "1",
    "os_distro": "windows",
}


class TrialCloud(Cloud):
    """Two hypervisors under nova-scheduler. Billet reaches Nova and Placement through ``gates``."""

    def start(self):
        here = self.directory
        self.stubs = self.enter_context(Stubs())
        self.placement = Placement(here / "placement")
        self.callback(self.placement.kill)
        self.placement.start()
        self.broker = self.enter_context(RabbitMQ(here / "rabbitmq", vhosts=2))
        self.nova_url = self.broker.fresh_url()
        # Neither Ironic nor Cinder is started.
        peers = self.placement, Ironic(here / "ironic"), self.stubs, self.stubs
        computes = dict.fromkeys(HOSTS, (NEAR, "with_parts.Driver"))
        self.nova = Nova(here / "nova", {NEAR: self.nova_url}, *peers, computes, _NOVA_OPTIONS)
        for host in HOSTS:
            (self.nova.directory / host / "hardware.json").write_text(json.dumps(_HARDWARE))
        self.nova.create_databases()
        self.placement.wait()
        self.enter_context(self.nova).stock_scheduler.start()
        self.nova.discover_hosts()
        self.nova.stock_scheduler.wait_for_log("Starting scheduler node")
        self._keep = {self.aggregate(HOSTS, availability_zone="nova", **_DORMANT)}
        self.plain_image, self.small = self.stubs.image(), self.flavor(name="small")

        nova = types.SimpleNamespace(url=self.nova.url, auth={})
        self.gates = [self.enter_context(Gate(peer)) for peer in (nova, self.placement)]
        self.settings = {
            **self.stubs.auth,
            "endpoint_override": f"{self.gates[0].url}/v2.1",
            "placement_endpoint_override": self.gates[1].url,
            "poll_interval": 2,  # Tests wait less for a round, and it hides no fault.
        }
        options = {"nova": self.settings}
        deployment = Deployment(here / "billet", self.broker.fresh_url(), options)
        self.deployment = self.enter_context(deployment)
        self.billet = self.enter_context(SchedulerClient(deployment.conf()))
        self.scheduler = None

    def run_billet(self, **settings):
        """Start or restart the scheduler, following nova.conf, and wait until it listens."""
        options = {"nova": {"config_files": self.nova.conf, "enabled": True, **settings}}
        if self.scheduler:
            self.scheduler.stop()
            self.scheduler.configure(options)
            self.scheduler.start()
        else:
            self.scheduler = self.deployment.scheduler(options=options)
        self.scheduler.wait_for_log(
            "Shadowing Nova's scheduler" if settings["shadow"] else "Serving Nova's scheduler RPC"
        )

    def wait(self, condition, what):
        running = [p for p in [self.scheduler, *self.nova.processes] if p and p.running]
        return wait_until(condition, what, interval=0.3, watching=running)

    def sized_flavor(self, vcpus, ram):
        sizes = {"name": str(uuid.uuid4()), "vcpus": vcpus, "ram": ram, "disk": 1}
        return self.api(
            "POST", "/flavors", {"flavor": {**sizes, "os-flavor-access:is_public": True}}
        )["flavor"]["id"]

    def delete_flavors(self):
        for flavor in self.api("GET", "/flavors")["flavors"]:
            if flavor["id"] != self.small:
                self.api("DELETE", f"/flavors/{flavor['id']}")

    def methods_used(self):
        """The HTTP methods that Billet has used since this was last asked."""
        used = {method for gate in self.gates for method, _ in gate.requests}
        for gate in self.gates:
            gate.requests.clear()
        return used

    def stored(self):
        """All that Nova's and Placement's databases hold, except the services' heartbeats."""
        self.wait(self._is_idle, "Nova to finish with its servers")
        found = set()
        for path in [
            *self.nova.directory.glob("*.sqlite"),
            *self.placement.directory.glob("*.sqlite"),
        ]:
            with contextlib.closing(sqlite3.connect(path, timeout=PATIENCE)) as database:
                lines = database.iterdump()
                found |= {(path.name, line) for line in lines if 'INTO "services"' not in line}
        return found

    def _is_idle(self):
        """A server is active a little before Nova has written the last of its action."""
        for server in self._servers():
            path = f"/servers/{server}/os-instance-actions"
            latest = self.api("GET", path)["instanceActions"][0]["request_id"]
            events = self.api("GET", f"{path}/{latest}")["instanceAction"]["events"]
            if not all(event["finish_time"] for event in events):
                return False
        return True
