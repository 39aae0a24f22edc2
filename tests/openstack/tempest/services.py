"""Nova, Placement and Cinder as a distribution would run them: on MariaDB, behind Keystone.

Their queues, policies and timeouts are the defaults. Only the drivers are fakes.
"""

import json
import shutil

from tests.openstack.cinder import cloud as cinder_cloud
from tests.support.daemons import ETC
from tests.support.openstack import peers
from tests.support.openstack.peers import PEERS, peer_process, run_peer, write_ini, wsgi_process
from tests.support.processes import LOOPBACK, wait_until

COMPUTES = ("compute-1", "compute-2")
BACKENDS = ("a", "b")
# Nova's defaults, and the two that DevStack adds for Tempest's tests of hints.
_FILTERS = (
    "ComputeFilter,ComputeCapabilitiesFilter,ImagePropertiesFilter,ServerGroupAntiAffinityFilter,"
    "ServerGroupAffinityFilter,SameHostFilter,DifferentHostFilter"
)
_CELL = "11111111-1111-4111-8111-111111111111"


def _install_policy(directory, *names):
    (directory / "policy.d").mkdir()
    for name in names:
        shutil.copy(ETC / "policy" / name, directory / "policy.d")


class Placement(peers.Placement):
    def __init__(self, directory, database, authtoken):
        super().__init__(directory)
        sections = {
            "placement_database": {"connection": database, "sync_on_startup": True},
            "keystone_authtoken": authtoken,
        }
        write_ini(self.directory / "placement.conf", sections)
        _install_policy(self.directory, "placement.yaml")


class Nova(peers.Api):
    """One cell. nova-scheduler starts with the rest."""

    def __init__(self, directory, transport_url, databases, authtoken, credentials):
        super().__init__(directory)
        here = self.directory
        self.headers = {"OpenStack-API-Version": "compute 2.87"}
        self.transport_url = transport_url
        self._databases = databases
        self._credentials = credentials
        self._env = {
            "OS_NOVA_DISABLE_EVENTLET_PATCHING": "true",
            "OS_NOVA_CONFIG_DIR": here,
            "PYTHONPATH": peers.NOVA_PEER_PATH,
        }
        shutil.copy(PEERS / "etc/nova/api-paste.ini", here)
        _install_policy(here, "nova.yaml", "nova-shadow.yaml")
        sections = self._sections("controller") | {
            "api_database": {"connection": databases["api"]},
            "database": {"connection": databases["cell"]},
            "keystone_authtoken": authtoken,
            "conductor": {"workers": 1},
            "scheduler": {"workers": 1},
            "filter_scheduler": {"enabled_filters": _FILTERS},
        }
        self.conf = write_ini(here / "nova.conf", sections)
        self.process = wsgi_process(
            "nova-api", "nova.wsgi.osapi_compute", self.port, here, self._env
        )
        self.conductor = self._service("nova-conductor", "nova-conductor", self.conf)
        self.stock_scheduler = self._service("nova-scheduler", "nova-scheduler", self.conf)
        self.computes = {}
        for host in COMPUTES:
            sections = self._sections(host)
            sections["DEFAULT"]["compute_driver"] = "fake.FakeDriverWithoutFakeNodes"
            conf = write_ini(here / f"{host}.conf", sections)
            self.computes[host] = self._service(host, "nova-compute", conf)

    @property
    def processes(self):
        return [self.process, self.conductor, *self.computes.values()]

    def create_databases(self):
        urls = {"transport_url": self.transport_url, "database_connection": self._databases["cell"]}
        arguments = [self.conf, self._databases["cell0"], json.dumps({"uuid": _CELL, **urls})]
        command = ["python", "-m", "nova_databases", *arguments]
        run_peer("nova-databases", command, self.directory, self._env)

    def start(self):
        for process in [*self.processes, self.stock_scheduler]:
            process.start()
        return self

    def wait(self):
        super().wait()
        wait_until(
            lambda: all("Compute node record created" in c.log() for c in self.computes.values()),
            "every nova-compute to register",
            interval=0.5,
            timeout=600,
            watching=self.processes,
        )
        command = ["nova-manage", "--config-file", self.conf, "cell_v2", "discover_hosts"]
        run_peer("nova-manage", command, self.directory, self._env)
        return self

    def kill(self):
        for process in [*self.processes, self.stock_scheduler]:
            process.kill()

    def _service(self, name, program, conf):
        return peer_process(name, [program, "--config-file", conf], self.directory, self._env)

    def _sections(self, host):
        state = self.directory / host
        (state / "instances").mkdir(parents=True)
        own = {"host": host, "my_ip": LOOPBACK, "state_path": state}
        return {
            "DEFAULT": {**own, "transport_url": self.transport_url},
            "oslo_concurrency": {"lock_path": state},
            "vnc": {"enabled": False},
            "service_user": {**self._credentials, "send_service_user_token": True},
            **dict.fromkeys(("placement", "neutron", "cinder"), self._credentials),
        }


class Cinder(cinder_cloud.Cinder):
    """It starts with its own scheduler driver."""

    def __init__(self, directory, transport_url, billet_files, database, authtoken, credentials):
        options = {
            "DEFAULT": {"auth_strategy": "keystone"},
            "keystone_authtoken": authtoken,
            "service_user": {**credentials, "send_service_user_token": True},
            "nova": credentials,
            "billet": {"sync_interval": 10, "count_snapshots": False},  # These are the defaults.
        }
        super().__init__(
            directory,
            transport_url,
            billet_files,
            {name: cinder_cloud.pool(1000, vendor_name="Open Source") for name in BACKENDS},
            driver=cinder_cloud.STOCK_DRIVER,
            database=database,
            options=options,
        )
