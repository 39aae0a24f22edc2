"""A real Nova: the API, a conductor for each of two cells, and computes. No scheduler runs."""

import contextlib
import json

from tests.support.openstack.peers import (
    NOVA_PEER_PATH,
    PEERS,
    Api,
    major_version,
    peer_process,
    run_peer,
    write_ini,
    wsgi_process,
)
from tests.support.processes import LOOPBACK, wait_until

NEAR, FAR = "11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222"
# Service host: its cell and its driver. "flaky" fails each server's first build.
COMPUTES = {
    "near-1": (NEAR, "fake.FakeDriverWithoutFakeNodes"),
    "near-2": (NEAR, "fake.FakeDriverWithoutFakeNodes"),
    "flaky": (NEAR, "fake.FakeRescheduleDriver"),
    "metal": (NEAR, "ironic.IronicDriver"),
    "far-1": (FAR, "fake.FakeDriverWithoutFakeNodes"),
}
ROAMER = "roamer"  # the one project whose servers a resize may take to another cell
VCPUS = 8  # that each hypervisor offers
_FAKE_DRIVER_VCPUS = 1000
NATIVE_THREADS_SINCE = 34  # Older Novas are run on eventlet.


class Nova(Api):
    """``url_by_cell`` has each cell's transport URL. The API shares the near cell's.

    ``options`` go into the configuration of every service.
    """

    def __init__(
        self,
        directory,
        url_by_cell,
        placement,
        ironic,
        cinder,
        stubs,
        computes=COMPUTES,
        options=None,
    ):
        super().__init__(directory)
        self._options = options or {}
        self.headers = {"X-Auth-Token": "admin", "OpenStack-API-Version": "compute 2.87"}
        self._url_by_cell = url_by_cell
        self._peers = {
            "placement": placement.auth,
            "neutron": {**placement.auth, "endpoint": stubs.url, "endpoint_override": stubs.url},
            "cinder": {
                **placement.auth,
                "endpoint": cinder.url,
                "endpoint_override": cinder.url,
                "endpoint_template": f"{cinder.url}/v3",
            },
            "glance": {"endpoint_override": stubs.url},
            "ironic": {**ironic.auth, "api_retry_interval": 1},
        }
        self._env = {
            "OS_NOVA_DISABLE_EVENTLET_PATCHING": major_version("nova") >= NATIVE_THREADS_SINCE,
            "OS_NOVA_CONFIG_DIR": self.directory,
            "PYTHONPATH": NOVA_PEER_PATH,
        }
        paste = (PEERS / "etc/nova/api-paste.ini").read_text()
        paste = paste.replace("keystonemiddleware.auth_token", "nova_tokens")
        (self.directory / "api-paste.ini").write_text(paste)
        roaming = {"compute:servers:resize:cross_cell": f"project_id:{ROAMER}"}
        (self.directory / "policy.yaml").write_text(json.dumps(roaming))
        self.conf = self._controller_conf("nova", NEAR)
        self.process = wsgi_process(
            "nova-api", "nova.wsgi.osapi_compute", self.port, self.directory, self._env
        )
        self.conductors = [self._service("conductor-near", "nova-conductor", self.conf)]
        if FAR in url_by_cell:
            far = self._controller_conf("far", FAR)
            self.conductors.append(self._service("conductor-far", "nova-conductor", far))
        self.stock_scheduler = self._service("nova-scheduler", "nova-scheduler", self.conf)
        self.computes = {
            host: self._service(host, "nova-compute", self._compute_conf(host, cell, driver))
            for host, (cell, driver) in computes.items()
        }

    @property
    def processes(self):
        return [self.process, *self.conductors, *self.computes.values()]

    def create_databases(self):
        cells = [
            {"uuid": cell, "transport_url": url, "database_connection": self._database(cell)}
            for cell, url in self._url_by_cell.items()
        ]
        arguments = [self.conf, self._database("cell0"), *map(json.dumps, cells)]
        command = ["python", "-m", "nova_databases", *arguments]
        run_peer("nova-databases", command, self.directory, self._env)

    def start(self):
        for process in self.processes:
            process.start()
        return self

    def kill(self):
        with contextlib.ExitStack() as stack:
            for process in [*self.processes, self.stock_scheduler]:
                stack.callback(process.kill)

    def discover_hosts(self):
        """Wait for every compute service to register, and map each to its cell."""
        wait_until(
            lambda: all("Compute node record created" in c.log() for c in self.computes.values()),
            "every nova-compute to register",
            interval=0.5,
            timeout=600,
            watching=self.processes,
        )
        self.map_hosts()

    def map_hosts(self):
        command = ["nova-manage", "--config-file", self.conf, "cell_v2", "discover_hosts"]
        run_peer("nova-manage", command, self.directory, self._env)

    def _service(self, name, program, conf):
        return peer_process(name, [program, "--config-file", conf], self.directory, self._env)

    def _database(self, name):
        return f"sqlite:///{self.directory}/{name}.sqlite"

    def _controller_conf(self, name, cell):
        sections = self._common(name, cell)
        sections["DEFAULT"]["allow_resize_to_same_host"] = True
        sections["api"] = {"max_limit": 3}  # so that every listing has several pages
        sections["conductor"] = {"workers": 1}
        sections["scheduler"] = {
            "workers": 1,
            "query_placement_for_routed_network_aggregates": True,
        }
        sections["quota"] = {"driver": "nova.quota.NoopQuotaDriver"}
        for section, database in {"api_database": "api", "database": cell}.items():
            sections[section] = {"connection": self._database(database), "sqlite_synchronous": 0}
        return self._write_conf(name, sections)

    def _compute_conf(self, host, cell, driver):
        sections = self._common(host, cell)
        sections["DEFAULT"] |= {
            "compute_driver": driver,
            "cpu_allocation_ratio": 1.0,
            "reserved_host_cpus": _FAKE_DRIVER_VCPUS - VCPUS,
            # This is how soon a node that Ironic has freed is free in Placement too.
            "update_resources_interval": 3 if host == "metal" else 0,
        }
        sections["compute"] = {"consecutive_build_service_disable_threshold": 0}
        # Every Ironic node has one service host, which Nova's own check takes for one machine.
        sections["workarounds"] = {"disable_group_policy_check_upcall": host == "metal"}
        return self._write_conf(host, sections)

    def _write_conf(self, name, sections):
        for section, values in self._options.items():
            sections[section] = sections.get(section, {}) | values
        return write_ini(self.directory / f"{name}.conf", sections)

    def _common(self, host, cell):
        state = self.directory / host
        (state / "instances").mkdir(parents=True, exist_ok=True)
        return {
            "DEFAULT": {
                "host": host,
                "my_ip": LOOPBACK,
                "state_path": state,
                "transport_url": self._url_by_cell[cell],
                "periodic_fuzzy_delay": 0,
            },
            "oslo_concurrency": {"lock_path": state},
            "oslo_messaging_rabbit": {
                "rabbit_quorum_queue": True,
                "rabbit_transient_quorum_queue": True,
            },
            "notifications": {"notification_format": "unversioned"},
            "oslo_messaging_notifications": {"driver": "noop"},
            "vnc": {"enabled": False},
            **self._peers,
        }
