"""A cloud with real Keystone and Glance, and the steps that switch it over to Billet."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import requests

from scheduler.client import SchedulerClient
from tests.openstack.cinder.cloud import BILLET_DRIVER
from tests.openstack.tempest.keystone import Glance, Keystone
from tests.openstack.tempest.services import COMPUTES, Cinder, Nova, Placement
from tests.support.daemons import Deployment
from tests.support.databases import MariaDB
from tests.support.openstack.nova_stubs import Stubs
from tests.support.openstack.peers import write_ini
from tests.support.processes import LOOPBACK, PATIENCE, free_port, wait_until
from tests.support.rabbitmq import RabbitMQ

SERVING = "Serving Nova's scheduler RPC"


class Cloud(contextlib.ExitStack):
    """After ``start`` it runs on Nova's and Cinder's own schedulers. Only Neutron is a stub."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.scheduler = None

    def start(self):
        here = self.directory
        self.database = self.enter_context(MariaDB())
        self.broker = self.enter_context(RabbitMQ(here / "rabbitmq", vhosts=3))
        neutron = self.enter_context(Stubs())
        self.keystone = keystone = Keystone(here / "keystone", self.database.fresh())
        credentials = keystone.credentials("services")
        self.authtoken = authtoken = {**credentials, "www_authenticate_uri": keystone.url}
        self.glance = Glance(here / "glance", self.database.fresh(), authtoken)
        self.placement = Placement(here / "placement", self.database.fresh(), authtoken)
        databases = {name: self.database.fresh() for name in ("api", "cell0", "cell")}
        self.nova = Nova(here / "nova", self.broker.fresh_url(), databases, authtoken, credentials)
        self._configure_billet()
        self.cinder = Cinder(
            here / "cinder",
            self.broker.fresh_url(),
            self.deployment.config_files,
            self.database.fresh(),
            authtoken,
            credentials,
        )
        self._services = [keystone, self.glance, self.placement, self.nova, self.cinder]
        for service in self._services:
            self.callback(service.kill)

        with ThreadPoolExecutor(2) as pool:
            steps = [keystone.start, self.nova.create_databases, self.placement.start]
            list(pool.map(lambda step: step(), [*steps, self.glance.start]))
        keystone.wait().add_user("services", "service", "admin", "service")
        keystone.add_service("image", "glance", self.glance.url)
        keystone.add_service("placement", "placement", self.placement.url)
        keystone.add_service("compute", "nova", f"{self.nova.url}/v2.1")
        keystone.add_service("block-storage", "cinder", f"{self.cinder.url}/v3")
        keystone.add_service("network", "neutron", neutron.url)
        for service in self._services[1:]:
            service.headers |= keystone.headers
        self.placement.wait()
        self.nova.start()
        self.cinder.start()
        for service in (self.glance, self.nova, self.cinder):
            service.wait()

        keystone.add_user("tenant", "blue", "member")
        self.tenant = {"X-Auth-Token": keystone.token("tenant", "blue")}
        self.images = [self.glance.image() for _ in range(2)]
        self.flavors = [self._flavor(ram) for ram in (128, 256)]

    def _configure_billet(self):
        """With no timeout or interval other than the shipped ones."""
        settings = {"enabled": True, "config_files": self.nova.conf}
        settings |= self.keystone.credentials("billet")
        self.port = free_port()
        options = {
            "DEFAULT": {"report_interval": 10},
            "database": {"connection": self.database.fresh()},
            "monitoring": {"enabled": True, "bind_port": self.port},
            "nova": settings,
        }
        deployment = Deployment(self.directory / "billet", self.broker.fresh_url(), options)
        self.deployment = self.enter_context(deployment)

    def switch_over(self):
        """The steps of docs/nova.md and docs/cinder.md, for a user who is no admin."""
        self.user = self.keystone.add_user("billet", "service", "reader", "billet")
        self.check("nova", {})
        self.scheduler = self.deployment.scheduler()
        self.scheduler.wait_for_log(SERVING)
        self.nova.stock_scheduler.stop()
        self.cinder.switch_to(BILLET_DRIVER)
        self.billet = self.enter_context(SchedulerClient(self.deployment.conf()))
        listed = self.deployment.billet("host", "list").stdout
        assert all(host in listed for host in [*COMPUTES, "store@a#a", "store@b#b"]), listed

    def check(self, service, options, *arguments):
        """Run ``billet SERVICE check`` with these options besides. It must find nothing."""
        more = write_ini(self.directory / "check.conf", options)
        done = self.deployment.billet("--config-file", more, service, "check", *arguments)
        assert done.returncode == 0, done.stdout + done.stderr

    @contextlib.contextmanager
    def without_nova_conf(self, query):
        """Run the scheduler on Nova's API alone, with this query on the URL of Nova's broker."""
        url = self.nova.transport_url
        self._restart(config_files="", transport_url=f"{url}?{query}")
        try:
            yield
        finally:
            self._restart(config_files=self.nova.conf, transport_url=url)
            self.wait_for_health()

    def _restart(self, **settings):
        self.scheduler.stop()
        self.scheduler.configure({"nova": settings})
        self.scheduler.start()

    def wait(self, condition, what, **options):
        running = [p for p in [self.scheduler, *self.nova.processes] if p and p.running]
        return wait_until(condition, what, interval=0.3, watching=running, **options)

    def health(self):
        """The checks that fail, with their reasons."""
        return requests.get(f"http://{LOOPBACK}:{self.port}/health", timeout=PATIENCE).json()[
            "problems"
        ]

    def wait_for_health(self, problem=None):
        """Wait until ``/health`` passes, or else names this problem."""

        def reached():
            problems = self.health()
            return problem in json.dumps(problems) if problem else not problems

        self.wait(reached, f"/health to say {problem!r}", ignoring=requests.ConnectionError)

    def begin_boot(self, image=None, hints=None, **fields):
        """Ask for a server as the tenant. Returns its id and the request's."""
        server = {"name": "server", "flavorRef": self.flavors[0], "networks": "none", **fields}
        body = {"server": {**server, "imageRef": image or self.images[0]}}
        body["os:scheduler_hints"] = hints or {}
        response = self.nova.send("POST", "/v2.1/servers", body, self.tenant)
        assert response.ok, response.text
        return response.json()["server"]["id"], response.headers["X-OpenStack-Request-ID"]

    def boot(self, **options):
        return self.settled(self.begin_boot(**options)[0])

    def settled(self, server_id):
        """A server that has been built or has failed, with its ``host``."""

        def at_rest():
            server = self.nova.get(f"/v2.1/servers/{server_id}")["server"]
            return (server["status"] == "ACTIVE" or "fault" in server) and server

        server = self.wait(at_rest, f"server {server_id} to be built")
        return server | {"host": server["OS-EXT-SRV-ATTR:host"]}

    def claim(self, consumer):
        return next(iter(self.billet.get_claims(consumers=[consumer])), None)

    def clear(self):
        """Delete every server and volume. No claim or allocation may be left."""
        for server in self.nova.get("/v2.1/servers?all_tenants=1")["servers"]:
            self.nova.send("DELETE", f"/v2.1/servers/{server['id']}")
        self.cinder.delete_volumes()
        self.wait(lambda: not self.billet.get_claims(), "every claim to be released")
        for name, provider in self.placement.providers().items():
            assert not self.placement.read(provider, "allocations"), f"{name} has allocations"

    def _flavor(self, ram):
        body = {"flavor": {"name": f"m{ram}", "vcpus": 1, "ram": ram, "disk": 1}}
        return self.nova.call("POST", "/v2.1/flavors", body)["flavor"]["id"]
