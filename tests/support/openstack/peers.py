"""Real OpenStack services on loopback, run from an environment of their own."""

import os
from pathlib import Path

import requests

from tests.support.placement_admin import PlacementAdmin
from tests.support.processes import LOOPBACK, PATIENCE, Process, free_port, wait_until

HERE = Path(__file__).resolve().parent
PEERS = Path(os.environ.get("BILLET_PEERS") or HERE.parents[2] / ".venv-peers")
NOVA_PEER_PATH = HERE / "nova_peer_path"  # Modules that Nova's processes import.


def major_version(distribution):
    """Which release of a service is installed, such as 31 for the Nova of 2025.1."""
    [found] = PEERS.glob(f"lib/python3.*/site-packages/{distribution}-[0-9]*.dist-info")
    return int(found.name.partition("-")[2].partition(".")[0])


def peer_process(name, command, directory, env=None, venv=PEERS):
    """A ``Process`` whose program is in the peers' environment and is kept on loopback.

    ``PYTHONPATH`` in ``env`` is added after the folder that has ``sitecustomize``.
    """
    program = venv / "bin" / command[0]
    assert program.exists(), f"{program} is missing: `make openstack` or `tempest` installs it"
    env = dict(env or {})
    paths = [HERE / "peer_path", env.get("PYTHONPATH")]
    env["PYTHONPATH"] = os.pathsep.join(str(path) for path in paths if path)
    return Process(name, [program, *command[1:]], directory, env=env)


def run_peer(name, command, directory, env=None, venv=PEERS):
    """Run a peer's command, such as a schema migration, to its end. Returns its output."""
    with peer_process(name, command, directory, env, venv) as process:
        assert process.wait(3 * PATIENCE) == 0, f"{name} failed"
        return process.log()


def wsgi_process(name, module, port, directory, env=None, venv=PEERS):
    """A process that serves ``module.application`` on a loopback port."""
    return peer_process(name, ["python", "-m", "serve_wsgi", module, port], directory, env, venv)


def write_ini(path, sections):
    lines = []
    for section, options in sections.items():
        lines += [f"[{section}]", *(f"{key} = {value}" for key, value in options.items())]
    path.write_text("\n".join(lines) + "\n")
    return path


class Api:
    """A peer with a REST API. ``with`` starts it, waits until it answers, and kills it."""

    process: Process
    headers: dict[str, str]

    def __init__(self, directory):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"

    def __enter__(self):
        try:
            return self.start().wait()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *error):
        self.kill()

    def start(self):
        """Start it, or start it again with its data, and do not wait."""
        self.process.start()
        return self

    def wait(self):
        wait_until(
            self.is_ready,
            f"{self.process.name} to answer",
            interval=0.25,
            ignoring=requests.ConnectionError,
            watching=[self.process],
        )
        return self

    def is_ready(self):
        return self.send("GET", "/").ok

    def kill(self):
        self.process.kill()

    def send(self, method, path, body=None, headers=None):
        """The response, whatever its status."""
        headers = {**self.headers, **(headers or {})}
        return requests.request(
            method, self.url + path, json=body, headers=headers, timeout=PATIENCE
        )

    def call(self, method, path, body=None, headers=None):
        """The JSON of a request that must succeed."""
        response = self.send(method, path, body, headers)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def get(self, path):
        return self.call("GET", path)


class Placement(Api, PlacementAdmin):
    """``auth`` is the ``[placement]`` section with which Billet or Nova reaches it."""

    def __init__(self, directory):
        super().__init__(directory)
        self.headers = {
            "X-Auth-Token": "admin",
            "OpenStack-API-Version": "placement 1.39",
            "Accept": "application/json",
        }
        self.auth = {
            "auth_type": "admin_token",
            "token": "admin",
            "endpoint": self.url,
            "endpoint_override": self.url,
        }
        database = {
            "connection": f"sqlite:///{self.directory}/placement.sqlite",
            "sqlite_synchronous": False,
            "sync_on_startup": True,
        }
        write_ini(
            self.directory / "placement.conf",
            {"api": {"auth_strategy": "noauth2"}, "placement_database": database},
        )
        env = {"OS_PLACEMENT_CONFIG_DIR": self.directory}
        self.process = wsgi_process("placement", "serial_placement", self.port, self.directory, env)

    def clear(self):
        """Delete every allocation and provider."""
        while listed := self.get("/resource_providers")["resource_providers"]:
            parents = {provider["parent_provider_uuid"] for provider in listed}
            for provider in {provider["uuid"] for provider in listed} - parents:
                for consumer in self.read(provider, "allocations"):
                    self.send("DELETE", f"/allocations/{consumer}")
                self.call("DELETE", f"/resource_providers/{provider}")


class Ironic(Api):
    """``auth`` is the ``[ironic]`` section with which Billet or Nova reaches it."""

    def __init__(self, directory, *, page_size=1000):
        super().__init__(directory)
        self.headers = {"X-OpenStack-Ironic-API-Version": "1.82"}
        self.auth = {"auth_type": "none", "endpoint_override": self.url}
        interfaces = {
            **dict.fromkeys(("boot", "deploy", "management", "power"), "fake"),
            **{name: f"no-{name}" for name in ("bios", "inspect", "raid", "vendor")},
            "network": "noop",
            "storage": "noop",
        }
        sections = {
            "DEFAULT": {
                "auth_strategy": "noauth",
                "rpc_transport": "none",
                "host": "localhost",
                "my_ip": LOOPBACK,
                "state_path": self.directory,
                "enabled_hardware_types": "fake-hardware",
                **{f"enabled_{name}_interfaces": value for name, value in interfaces.items()},
            },
            "api": {"host_ip": LOOPBACK, "port": self.port, "max_limit": page_size},
            "conductor": {"automated_clean": False},
            "database": {
                "connection": f"sqlite:///{self.directory}/ironic.sqlite",
                "sqlite_synchronous": False,
            },
            "dhcp": {"dhcp_provider": "none"},
            "oslo_concurrency": {"lock_path": self.directory},
        }
        self._conf = ["--config-file", write_ini(self.directory / "ironic.conf", sections)]
        self.process = peer_process("ironic", ["ironic", *self._conf], self.directory)

    def start(self):
        if not (self.directory / "ironic.sqlite").exists():
            command = ["ironic-dbsync", *self._conf, "create_schema"]
            run_peer("ironic-dbsync", command, self.directory)
        return super().start()

    def is_ready(self):
        response = self.send("GET", "/v1/drivers")
        return response.ok and response.json()["drivers"]

    def create(self, name, resource_class, traits=(), **fields):
        """Create a node in state ``enroll``, and return its UUID."""
        body = {"name": name, "driver": "fake-hardware", "resource_class": resource_class}
        uuid = self.call("POST", "/v1/nodes", {**body, **fields})["uuid"]
        if traits:
            self.change("PUT", uuid, "/traits", {"traits": list(traits)})
        return uuid

    def enroll(self, name, resource_class, traits=(), **fields):
        """Create a node, make it ``available`` and powered off, and return its UUID."""
        uuid = self.create(name, resource_class, traits, **fields)
        self.provision(uuid, "manage", "manageable")
        self.provision(uuid, "provide", "available")
        self.change("PUT", uuid, "/states/power", {"target": "power off"})
        self._wait_for(uuid, "power_state", "power off")
        return uuid

    def provision(self, node, verb, state):
        self.change("PUT", node, "/states/provision", {"target": verb})
        self._wait_for(node, "provision_state", state)

    def update(self, node, **fields):
        """Set fields of a node. None unsets one."""
        patch = [
            {"op": "remove", "path": f"/{name}"}
            if value is None
            else {"op": "add", "path": f"/{name}", "value": value}
            for name, value in fields.items()
        ]
        self.change("PATCH", node, "", patch)

    def delete(self, node):
        """Delete a node, whatever its state."""
        self.change("PUT", node, "/maintenance", {"reason": "about to be deleted"})
        self.change("DELETE", node)

    def clear(self):
        while nodes := self.get("/v1/nodes")["nodes"]:
            for node in nodes:
                self.delete(node["uuid"])

    def change(self, method, node, path="", body=None):
        """Change a node, waiting while the conductor has it locked."""

        def attempt():
            response = self.send(method, f"/v1/nodes/{node}{path}", body)
            assert response.ok or response.status_code == 409, response.text
            return response.ok

        wait_until(attempt, f"{method} of node {node}{path}", watching=[self.process])

    def _wait_for(self, node, field, value):
        def reached():
            found = self.get(f"/v1/nodes/{node}?fields={field},reservation")
            return found[field] == value and not found["reservation"]

        wait_until(reached, f"{field} {value!r} on node {node}", watching=[self.process])
