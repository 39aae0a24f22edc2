"""What really lies on each host, and what has been promised there. It imports no scheduler code."""

import dataclasses
from typing import NamedTuple

CAPACITY = 12


class Host(NamedTuple):
    name: str
    agents: tuple[str, ...]
    kind: str = "volume"
    lists: bool = True  # whether its reports name their consumers
    shows_usage: bool = True
    array: str | None = None  # pools on one array share one capacity

    @property
    def storage(self):
        return self.array or self.name

    @property
    def resource(self):
        return "DISK_GB" if self.kind == "volume" else "VCPU"


def pool(name, **traits):
    return Host(f"{name}@x#p", (f"{name}@x",), **traits)


def hypervisor(name, **traits):
    return Host(name, (name,), "compute", **traits)


LAYOUTS = {
    "pools": [pool("a"), pool("b"), pool("unlisting", lists=False)],
    "array": [pool("a", array="san"), pool("b", array="san"), pool("c")],
    "mixed array": [pool("a", array="san"), pool("unlisting", array="san", lists=False)],
    "two agents": [Host("cluster@x#p", ("one@x", "two@x")), pool("b")],
    "two agents, no lists": [Host("cluster@x#p", ("one@x", "two@x"), lists=False), pool("b")],
    "hypervisors": [
        hypervisor("used"),
        hypervisor("unlisting", lists=False),
        hypervisor("plain", shows_usage=False),
    ],
}


class Promise(NamedTuple):
    host: str
    size: int
    confirmed: bool
    destination: str | None = None
    new_size: int | None = None

    @property
    def moves(self):
        """Whether the consumer is moving to another host."""
        return self.destination not in (None, self.host)

    @property
    def sizes(self):
        """The room that the consumer may use, by host."""
        sizes = {self.host: self.size}
        if self.destination:
            sizes[self.destination] = max(self.new_size, sizes.get(self.destination, 0))
        return sizes


@dataclasses.dataclass
class TrueCloud:
    hosts: dict[str, Host]
    copies: dict[tuple[str, str], int] = dataclasses.field(default_factory=dict)
    promises: dict[str, Promise] = dataclasses.field(default_factory=dict)

    def room(self, name):
        """The capacity that no promise covers. It is negative on an overbooked host."""
        sizes = (each for promise in self.promises.values() for each in promise.sizes.items())
        return CAPACITY - sum(size for host, size in sizes if self._share(host, name))

    def largest_move(self, consumer, name):
        """The largest size at which a consumer could be moved to a host."""
        promise = self.promises[consumer]
        others = {key: each for key, each in self.promises.items() if key != consumer}
        # A move replaces the last one, and a held claim leaves its host at once.
        if promise.confirmed:
            others[consumer] = Promise(promise.host, promise.size, confirmed=True)
        staying = promise.size if promise.confirmed and promise.host == name else 0
        room = dataclasses.replace(self, promises=others).room(name)
        return max(room + staying, promise.sizes.get(name, 0))

    def is_promised(self, host, consumer):
        return consumer in self.promises and host in self.promises[consumer].sizes

    def reading(self, name, agent):
        """The arguments of the report that an agent would send if it read the host now."""
        host = self.hosts[name]
        used = sum(size for (on, _), size in self.copies.items() if self._share(on, name))
        entry = {"consumers": [c for on, c in self.copies if on == name]} if host.lists else {}
        report = {"service_name": host.kind, "host": agent}
        if host.kind == "compute":
            inventory = {"total": CAPACITY, "used": used if host.shows_usage else None}
            entry.update(name=name, inventories={"VCPU": inventory})
            return {**report, "capabilities": {"hosts": [entry]}}
        free = max(CAPACITY - used, 0)
        entry.update(pool_name="p", total_capacity_gb=CAPACITY, free_capacity_gb=free)
        if len(host.agents) > 1:
            report["cluster_name"] = name.partition("#")[0]
        return {**report, "capabilities": {"pools": [entry]}}

    def _share(self, one, other):
        return self.hosts[one].storage == self.hosts[other].storage
