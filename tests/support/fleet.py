"""Hosts that a test can build on, kept in the files that the real agents read."""

import json
import threading
from pathlib import Path


def volumes(consumers, size, **rules):
    """An item of a request."""
    return {"consumers": consumers, "kind": "volume", "resources": {"DISK_GB": size}, **rules}


def servers(consumers, **rules):
    return {"consumers": consumers, "kind": "baremetal", "resources": {"CUSTOM_GOLD": 1}, **rules}


def guests(consumers, resources, **rules):
    """Servers that run on hypervisors."""
    return {"consumers": consumers, "kind": "compute", "resources": resources, **rules}


class Fleet:
    """``pools`` maps names such as ``host@backend#pool`` to GB. ``nodes`` names gold nodes.

    ``hypervisors`` maps names to inventories. An inventory that has ``used`` reports it truly.
    Pools and hypervisors list their consumers in their reports, except those in ``unlisted``.
    """

    def __init__(self, directory, pools, nodes=(), unlisted=(), hypervisors=()):
        self.pools = dict(pools)
        self.nodes = list(nodes)
        self.hypervisors = dict(hypervisors)
        self.unlisted = set(unlisted)
        self._directory = Path(directory)
        self._built = {host: {} for host in [*self.pools, *self.nodes, *self.hypervisors]}
        self._lock = threading.Lock()
        for host in self._built:
            self._write(host)

    def volume_agent_options(self, backend):
        """For an agent that reports ``host@backend``. Its name, or its cluster's, is the host."""
        section = backend.partition("@")[2]
        return {
            "DEFAULT": {"enabled_backends": section},
            section: {"volume_driver": "static", "stats_file": self._path(backend)},
        }

    def baremetal_agent_options(self):
        return {"baremetal": {"source": "file", "nodes_file": self._path("nodes")}}

    @property
    def hypervisors_file(self):
        return self._path("hypervisors")

    def build(self, consumer, host, size=1):
        """Make a consumer, or change its size: GB on a pool, and amounts on a hypervisor."""
        with self._lock:
            self._built[host][consumer] = size
            self._write(host)

    def destroy(self, consumer, host):
        with self._lock:
            del self._built[host][consumer]
            self._write(host)

    def resize(self, pool, size):
        with self._lock:
            self.pools[pool] = size
            self._write(pool)

    def _path(self, name):
        return self._directory / f"{name}.json"

    def _write(self, host):
        if host in self.pools:
            name = host.partition("#")[0]
            pools = [self._pool(pool) for pool in self.pools if pool.startswith(f"{name}#")]
            content = {"storage_protocol": "iSCSI", "pools": pools}
        elif host in self.hypervisors:
            name, content = "hypervisors", {"hosts": list(map(self._hypervisor, self.hypervisors))}
        else:
            name, content = "nodes", {"nodes": [self._node(node) for node in self.nodes]}
        draft = self._path("draft")
        draft.write_text(json.dumps(content))
        draft.replace(self._path(name))  # an agent never reads half a file

    def _pool(self, name):
        built = self._built[name]
        return {
            "pool_name": name.partition("#")[2],
            "total_capacity_gb": self.pools[name],
            "free_capacity_gb": max(0, self.pools[name] - sum(built.values())),
            **({} if name in self.unlisted else {"consumers": list(built)}),
        }

    def _hypervisor(self, name):
        built = self._built[name]
        inventories = {key: dict(inventory) for key, inventory in self.hypervisors[name].items()}
        for key, inventory in inventories.items():
            if "used" in inventory:
                inventory["used"] = sum(amounts.get(key, 0) for amounts in built.values())
        listing = {} if name in self.unlisted else {"consumers": list(built)}
        return {"name": name, "inventories": inventories, **listing}

    def _node(self, name):
        instance = next(iter(self._built[name]), None)
        return {
            "name": name,
            "resource_class": "gold",
            "provision_state": "active" if instance else "available",
            "instance_uuid": instance,
        }
