"""Placement, nova-api and nova-scheduler on one MariaDB. No conductor or compute runs."""

import contextlib
import json
import os
from pathlib import Path

import pymysql

from benchmarks.peers.cinder import PEER_PATH
from benchmarks.rig import DEFAULT_OPTIONS
from tests.support.databases import MariaDB
from tests.support.openstack import peers
from tests.support.openstack.nova_stubs import Stubs
from tests.support.processes import LOOPBACK

CELL = "11111111-1111-4111-8111-111111111111"
DOWN_TIME = 86400  # No nova-compute is there to keep its service up.
# More than Billet has readers, each of which can hold one up while Billet is frozen.
_WORKERS = 6
# Nova's defaults, and the one that keeps other images off the racks for Windows.
_FILTERS = [
    "ComputeFilter",
    "ComputeCapabilitiesFilter",
    "ImagePropertiesFilter",
    "ServerGroupAntiAffinityFilter",
    "ServerGroupAffinityFilter",
    "AggregateImagePropertiesIsolation",
]


def _python_path(directory, programs):
    """The peers' environment has no driver for MariaDB, and ours is pure Python."""
    borrowed = directory / "borrowed"
    borrowed.mkdir()
    (borrowed / "pymysql").symlink_to(Path(pymysql.__file__).parent)
    return f"{programs}{os.pathsep}{borrowed}"


class Placement(peers.Placement):
    def __init__(self, directory, database):
        super().__init__(directory)
        sections = {
            "api": {"auth_strategy": "noauth2"},
            "placement_database": {"connection": database, "sync_on_startup": True},
        }
        peers.write_ini(self.directory / "placement.conf", sections)
        command = ["python", "-m", "prefork_wsgi", "placement.wsgi.api", self.port, _WORKERS]
        path = _python_path(self.directory, PEER_PATH)
        env = {"OS_PLACEMENT_CONFIG_DIR": self.directory, "PYTHONPATH": path}
        self.process = peers.peer_process("placement", command, self.directory, env)

    def warm(self, node, resources):
        """Have each worker compile its queries now, not in a timed request. They take turns."""
        wanted = ",".join(f"{name}:{amount}" for name, amount in resources.items())
        for query in (
            f"/allocation_candidates?resources={wanted}&root_required=OWNER_NOVA",
            f"/allocation_candidates?resources={wanted}&required=COMPUTE_NODE",
            "/resource_providers?required=COMPUTE_STATUS_DISABLED",
        ):
            for _ in range(_WORKERS):
                self.get(query)
        for _ in range(_WORKERS):
            consumer = self.take(node, resources)
            self.call("DELETE", f"/allocations/{consumer}")
            for _ in range(_WORKERS - 1):  # so that the next write goes to the next worker
                self.allocations(consumer)


class Nova(peers.Api):
    def __init__(self, directory, transport_url, databases, placement):
        super().__init__(directory)
        self.headers = {"X-Auth-Token": "admin"}
        self.transport_url = transport_url
        self._databases = databases
        here = self.directory
        paste = (peers.PEERS / "etc/nova/api-paste.ini").read_text()
        paste = paste.replace("keystonemiddleware.auth_token", "nova_tokens")
        (here / "api-paste.ini").write_text(paste)
        sections = {
            "DEFAULT": {
                "host": "controller",
                "my_ip": LOOPBACK,
                "state_path": here,
                "transport_url": transport_url,
                "service_down_time": DOWN_TIME,
            },
            "api_database": {"connection": databases["api"]},
            "database": {"connection": databases["cell"]},
            "placement": placement.auth,
            "scheduler": {"workers": 1},  # Requests come one at a time.
            "oslo_concurrency": {"lock_path": here},
            "oslo_messaging_rabbit": DEFAULT_OPTIONS["oslo_messaging_rabbit"],
            "oslo_messaging_notifications": {"driver": "noop"},
        }
        self._conf = peers.write_ini(here / "nova.conf", sections)
        self._env = env = {
            "OS_NOVA_DISABLE_EVENTLET_PATCHING": "true",
            "OS_NOVA_CONFIG_DIR": here,
            "PYTHONPATH": _python_path(here, peers.NOVA_PEER_PATH),
        }
        application = "nova.wsgi.osapi_compute"
        self.process = peers.wsgi_process("nova-api", application, self.port, here, env)
        files = ["--config-file", self._conf, "--config-file", here / "filters.conf"]
        self.scheduler = peers.peer_process("nova-scheduler", ["nova-scheduler", *files], here, env)

    def set_filters(self, extra):
        """nova-scheduler takes these at its next start."""
        enabled = {"enabled_filters": ",".join([*_FILTERS, *extra])}
        peers.write_ini(self.directory / "filters.conf", {"filter_scheduler": enabled})

    def create_databases(self):
        urls = {"transport_url": self.transport_url, "database_connection": self._databases["cell"]}
        arguments = [self._conf, self._databases["cell0"], json.dumps({"uuid": CELL, **urls})]
        command = ["python", "-m", "nova_databases", *arguments]
        peers.run_peer("nova-databases", command, self.directory, self._env)


class Cloud(contextlib.ExitStack):
    """After ``start`` it has no nodes, and nova-scheduler is not running."""

    def start(self, directory, transport_url):
        self.stubs = self.enter_context(Stubs())
        server = self.enter_context(MariaDB())
        self.databases = {name: server.fresh() for name in ("placement", "api", "cell0", "cell")}
        self.placement = Placement(directory / "placement", self.databases["placement"])
        self.callback(self.placement.kill)
        self.placement.start()
        self.nova = Nova(directory / "nova", transport_url, self.databases, self.placement)
        self.nova.create_databases()
        self.placement.wait()
        self.enter_context(self.nova)
        self.stubs.catalog |= {"compute": f"{self.nova.url}/v2.1", "placement": self.placement.url}
        return self
