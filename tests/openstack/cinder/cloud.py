"""A real Cinder on loopback, whose schedulers ask Billet."""

import functools
import json
from pathlib import Path

from tests.support.databases import run_sql
from tests.support.openstack.peers import PEERS, Api, peer_process, run_peer, write_ini
from tests.support.processes import LOOPBACK, PATIENCE, is_listening, wait_until

ROOT = Path(__file__).resolve().parents[3]
BILLET_DRIVER = "scheduler.cinder.driver.BilletScheduler"
STOCK_DRIVER = "cinder.scheduler.filter_scheduler.FilterScheduler"
HOST = "store"
_BUSY = {"creating", "downloading", "extending", "retyping", "managing", "deleting"}


def pool(size, **capabilities):
    """The report of a thick pool whose usage is known only from what Cinder has put there."""
    return {"total_capacity_gb": size, "free_capacity_gb": size, **capabilities}


class Cinder(Api):
    """``with Cinder(...) as cinder`` runs cinder-api, cinder-scheduler and cinder-volume.

    :param transport_url: Cinder's broker. Use a virtual host other than Billet's.
    :param billet_config_files: Billet's configuration, such as ``Deployment.config_files``.
    :param backends: Name to report. With no ``pools``, back end ``a`` has pool ``store@a#a``.
    :param clustered: More back ends, served as ``cluster@NAME`` in availability zone ``far``.
    :param schedulers: How many. The second runs on native threads, the others on eventlet.
    :param database: The URL of an empty one. By default, a SQLite file.
    :param options: More for cinder.conf, as ``{section: {option: value}}``.
    """

    def __init__(
        self,
        directory,
        transport_url,
        billet_config_files,
        backends,
        *,
        clustered=None,
        schedulers=1,
        driver=BILLET_DRIVER,
        database=None,
        options=None,
    ):
        super().__init__(directory)
        self._database = database or f"sqlite:///{self.directory}/cinder.sqlite"
        self._has_tables = False
        self.lost = set()  # processes that are not expected to be running
        self.headers = {"X-Auth-Token": "admin:admin", "OpenStack-API-Version": "volume 3.70"}
        self._reports = {**backends, **(clustered or {})}
        sections = self._sections(transport_url, billet_config_files)
        for name, report in self._reports.items():
            sections[name] = {"volume_driver": f"{__package__}.fake_backend.SizedDriver"}
            report = {"volume_backend_name": name, "storage_protocol": "FC", **report}
            (self.directory / f"{name}.json").write_text(json.dumps(report))
        for name, values in (options or {}).items():
            sections.setdefault(name, {}).update(values)
        write_ini(self.directory / "cinder.conf", sections)
        self._set_driver(driver)

        self.process = self._service("cinder-api", "api")
        self.schedulers = [
            self._service("cinder-scheduler", f"scheduler-{n}", native_threads=n == 2)
            for n in range(1, schedulers + 1)
        ]
        self._storage = [self._service("cinder-volume", HOST, enabled_backends=",".join(backends))]
        self._clustered = ",".join(clustered or ())
        if clustered:
            self.first_member = self.member("member")
            self._storage.append(self.first_member)

    def member(self, host):
        """A cinder-volume of the cluster, not yet started."""
        own = {"cluster": "cluster", "storage_availability_zone": "far"}
        return self._service("cinder-volume", host, enabled_backends=self._clustered, **own)

    @property
    def processes(self):
        return [self.process, *self.schedulers, *self._storage]

    def start(self):
        if not self._has_tables:
            command = ["cinder-manage", "--config-file", "cinder.conf", "db", "sync"]
            run_peer("cinder-manage", command, self.directory)
            self._has_tables = True
        for process in self.processes:
            process.start()
        return self

    def wait(self):
        self.wait_until(lambda: is_listening(self.port), "cinder-api to listen")
        self.wait_until(self.is_ready, "every cinder-volume to be up")
        self._wait_for_schedulers()
        return self

    def is_ready(self):
        return len(self.services_up()) == len(self._reports)

    def services_up(self):
        response = self.send("GET", "/v3/os-services?binary=cinder-volume")
        services = response.json()["services"] if response.ok else []
        return {service["host"] for service in services if service["state"] == "up"}

    def kill(self):
        for process in self.processes:
            process.kill()

    def switch_to(self, driver, **billet_options):
        """Change ``scheduler_driver`` and restart the schedulers, as an operator would."""
        self._set_driver(driver, **billet_options)
        for scheduler in self.schedulers:
            scheduler.kill()
        for scheduler in self.schedulers:
            scheduler.start()
        self._wait_for_schedulers()

    def recount(self):
        """cinder-volume's count of what it has allocated drifts, until a restart corrects it."""
        self._storage[0].kill()
        self._storage[0].start()

    def enable_services(self):
        """Cinder 29.0.0's ``PUT /os-services/enable`` answers 200 and changes nothing."""
        self.sql("UPDATE services SET disabled = 0, disabled_reason = NULL")

    def lose(self, member, host):
        """Kill a cinder-volume, and skip the minute that Cinder takes to call it down."""
        member.kill()
        self.lost.add(member)
        long_ago = "created_at = '2000-01-01 00:00:00', updated_at = '2000-01-01 00:00:00'"
        self.sql(f"UPDATE services SET {long_ago} WHERE host LIKE :host", host=f"{host}@%")

    def sql(self, statement, **parameters):
        patience = f"?timeout={PATIENCE}" if self._database.startswith("sqlite") else ""
        return run_sql(self._database + patience, statement, **parameters)

    def scheduler_logs(self):
        return "".join(scheduler.log() for scheduler in self.schedulers)

    def wait_until(self, condition, what):
        running = [process for process in self.processes if process not in self.lost]
        return wait_until(condition, what, interval=0.2, watching=running)

    def begin_volume(self, size, hints=None, project="admin", **fields):
        """Ask for a volume, and return its id at once."""
        body = {"volume": {"size": size, **fields}, "OS-SCH-HNT:scheduler_hints": hints or {}}
        token = {"X-Auth-Token": f"user:{project}"}
        return self.call("POST", "/v3/volumes", body, token)["volume"]["id"]

    def create_volume(self, size, hints=None, project="admin", **fields):
        """Ask for a volume, and return it once it is available or has failed."""
        return self.settled(self.begin_volume(size, hints, project, **fields))

    def volume(self, volume_id):
        """A volume, with its host also as ``pool``."""
        volume = self.get(f"/v3/volumes/{volume_id}")["volume"]
        return {**volume, "pool": volume["os-vol-host-attr:host"]}

    def volumes(self):
        return self.get("/v3/volumes/detail?all_tenants=1")["volumes"]

    def settled(self, volume_id):
        """A volume, once nothing is being done to it."""

        def at_rest():
            volume = self.volume(volume_id)
            migrating = volume["migration_status"] not in (None, "success", "error")
            return volume["status"] not in _BUSY and not migrating and volume

        return self.wait_until(at_rest, f"volume {volume_id} to settle")

    def finished(self, kind, name):
        """A ``snapshot`` or ``group``, once it is no longer being made."""

        def made():
            found = self.get(f"/v3/{kind}s/{name}")[kind]
            return found["status"] != "creating" and found

        return self.wait_until(made, f"{kind} {name} to be made")

    def begin_snapshot(self, volume_id, **fields):
        body = {"snapshot": {"volume_id": volume_id, **fields}}
        return self.call("POST", "/v3/snapshots", body)["snapshot"]["id"]

    def take_snapshot(self, volume_id, **fields):
        return self.finished("snapshot", self.begin_snapshot(volume_id, **fields))

    def create_group(self, *volume_types):
        body = {"group": {"group_type": self._group_type, "volume_types": volume_types}}
        return self.finished("group", self.call("POST", "/v3/groups", body)["group"]["id"])

    def delete_groups(self):
        """Delete every group with its volumes, and wait until they are gone."""
        paths = [f"/v3/groups/{group['id']}/action" for group in self.get("/v3/groups")["groups"]]
        # Cinder leaves a refused copy in `creating`, which protects its source from deletion.
        for path in paths:
            self.call("POST", path, {"reset_status": {"status": "error"}})
        for path in paths:
            self.call("POST", path, {"delete": {"delete-volumes": True}})
        self.wait_until(lambda: not self.get("/v3/groups")["groups"], "every group to be deleted")

    def act(self, volume_id, action, **arguments):
        """Start one of a volume's actions, such as ``os-extend``."""
        self.call("POST", f"/v3/volumes/{volume_id}/action", {action: arguments})

    def create_type(self, name, **extra_specs):
        body = {"volume_type": {"name": name, "extra_specs": extra_specs}}
        return self.call("POST", "/v3/types", body)["volume_type"]["id"]

    def delete_volumes(self):
        """Delete every volume with its snapshots, and wait until they are gone."""
        for volume in self.volumes():
            self.send("DELETE", f"/v3/volumes/{volume['id']}?cascade=true&force=true")
        self.wait_until(lambda: not self.volumes(), "every volume to be deleted")

    @functools.cached_property
    def _group_type(self):
        body = {"group_type": {"name": "any"}}
        return self.call("POST", "/v3/group_types", body)["group_type"]["id"]

    def _wait_for_schedulers(self):
        for scheduler in self.schedulers:
            # Its first periodic task, which runs once it is serving. An earlier call is lost.
            scheduler.wait_for_log("expired messages")

        def knows_every_backend():
            pools = self.get("/v3/scheduler-stats/get_pools")["pools"]
            return len({entry["name"].partition("#")[0] for entry in pools}) == len(self._reports)

        # Calls go to the schedulers in turn.
        self.wait_until(
            lambda: all(knows_every_backend() for _ in self.schedulers), "Cinder's reports"
        )

    def _set_driver(self, driver, **billet_options):
        sections = {"DEFAULT": {"scheduler_driver": driver}, "billet": billet_options}
        write_ini(self.directory / "driver.conf", sections)

    def _service(self, program, host, native_threads=False, **options):
        own = write_ini(self.directory / f"{host}.conf", {"DEFAULT": {"host": host, **options}})
        files = [f"--config-file={name}" for name in ("cinder.conf", "driver.conf", own)]
        # Billet is on the path without its own dependencies, as `pip install --no-deps` leaves it.
        env = {"PYTHONPATH": ROOT, "OS_CINDER_DISABLE_EVENTLET_PATCHING": int(native_threads)}
        return peer_process(f"cinder-{host}", [program, *files], self.directory, env)

    def _sections(self, transport_url, billet_config_files):
        return {
            "DEFAULT": {
                "transport_url": transport_url,
                "state_path": self.directory,
                "api_paste_config": PEERS / "etc/cinder/api-paste.ini",
                "resource_query_filters_file": PEERS / "etc/cinder/resource_filters.json",
                "auth_strategy": "noauth",
                "my_ip": LOOPBACK,
                "osapi_volume_listen": LOOPBACK,
                "osapi_volume_listen_port": self.port,
                "osapi_volume_workers": 1,
                "scheduler_driver_init_wait_time": 10,
                "periodic_fuzzy_delay": 0,
                "periodic_interval": 1,
                "backend_stats_polling_interval": 3,
                "report_interval": 5,
                **{f"quota_{name}": -1 for name in ("volumes", "gigabytes", "snapshots")},
            },
            "billet": {
                "config_files": ",".join(map(str, billet_config_files)),
                "sync_interval": 1,
                "count_snapshots": True,  # the fake arrays' own figures never change
            },
            "database": {"connection": self._database, "sqlite_synchronous": False},
            "oslo_concurrency": {"lock_path": self.directory},
            # RabbitMQ 4.3 refuses the transient queues that are the default.
            "oslo_messaging_rabbit": {
                "rabbit_quorum_queue": True,
                "rabbit_transient_quorum_queue": True,
            },
        }
