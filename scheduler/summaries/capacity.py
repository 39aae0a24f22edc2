"""Capacity by resource class, zone and rack."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from scheduler.model.host import DISK_GB
from scheduler.model.text import natural
from scheduler.summaries.counts import HOST_STATES, HostRow, host_state

if TYPE_CHECKING:
    from scheduler.rpc.results import Aggregate, Amounts, Claim, RackSummary

NODES, VOLUME_GB = "nodes", "volume GB"
_RESOURCE_ORDER = [NODES, VOLUME_GB, "VCPU", "MEMORY_MB"]


class ClassInZone(NamedTuple):
    kind: str
    resource_class: str
    # This is empty for no zone. Storage that pools of several zones share is in "east+west".
    zone: str


def host_amounts(host: HostRow) -> dict[str, "Amounts"]:
    """One host's amounts by resource class, leaving out those that are not known."""
    found: dict[str, Amounts] = {}
    reserved, fenced = host.get("reserved", {}), host.get("fenced", False)
    for name, size in host["total"].items():
        free = host["free"].get(name)
        if size is None or free is None:
            continue
        free = max(free, 0)
        # A scheduler of an earlier release gives no thin limit, but its free space shows one.
        total = max(size, free, host.get("thin_limit", 0))
        found[name] = {
            "free": free,
            "total": total,
            "size": size,
            "written": host.get("written"),
            "reserved": reserved.get(name, 0),
            "fenced_free": free if fenced else 0,
            "fenced_total": total if fenced else 0,
        }
    return found


def promised_share(amounts: "Amounts") -> float | None:
    """How much of what may be promised cannot be promised any more, from 0 to 1."""
    return 1 - amounts["free"] / amounts["total"] if amounts["total"] else None


def written_share(amounts: "Amounts") -> float | None:
    """How much of some pools' real size is in use, from 0 to 1."""
    if amounts["written"] is None or not amounts["size"]:
        return None
    return min(amounts["written"] / amounts["size"], 1)


def used_share(amounts: "Amounts") -> float | None:
    """The greater of the promised share and the written one."""
    shares = (promised_share(amounts), written_share(amounts))
    return max((share for share in shares if share is not None), default=None)


def fullness(host: HostRow) -> float | None:
    """The used share of the host's fullest resource class, or None if no size is known."""
    shares = map(used_share, host_amounts(host).values())
    return max((share for share in shares if share is not None), default=None)


def thin_pool_written(host: HostRow) -> float | None:
    """The written share, if this is a thin pool that is up. A disabled one's volumes still grow."""
    if "thin_limit" in host and host["up"] and (size := host["total"][DISK_GB]):
        return min(host["written"] / size, 1)
    return None


def capacity_by_zone(hosts: Iterable[HostRow]) -> dict[ClassInZone, "Amounts"]:
    """The capacity of the hosts that are in service."""
    return _add_up(host for host in hosts if host_state(host) == "up")


def class_label(key: ClassInZone) -> str:
    """Pools have a label of their own, since hypervisors have DISK_GB too."""
    return VOLUME_GB if key.kind == "volume" else key.resource_class


def labelled(
    capacity: dict[ClassInZone, "Amounts"], label: Callable[[ClassInZone], str] = class_label
) -> dict[str, "Amounts"]:
    """Capacity added up across zones, in the order for display."""
    found: dict[str, Amounts] = defaultdict(no_amounts)
    for key, amounts in capacity.items():
        add_to(found[label(key)], amounts)
    return {name: found[name] for name in in_display_order(found)}


def by_rack(
    racks: Iterable["Aggregate"], hosts: Iterable[HostRow], members: Iterable["Claim"] = ()
) -> list["RackSummary"]:
    """Sum up each aggregate of one level, with every host but the retired ones.

    Hosts that are in none of the aggregates come last, under no name. Storage that several racks
    share shows in each, since a row says how full its rack's pools are.
    """
    in_order = sorted(racks, key=lambda rack: natural(rack["name"]))
    enabled: dict[str | None, bool] = {rack["name"]: rack["enabled"] for rack in in_order}
    rack_of, hosts_in, members_in = {}, defaultdict(list), defaultdict(list)
    for host in hosts:
        name = next((name for name in host["aggregates"] if name in enabled), None)
        rack_of[host["name"]] = name
        if host["status"] != "retired":
            hosts_in[name].append(host)
    for claim in members:
        members_in[rack_of.get(claim["host"])].append(claim["consumer"])
    if None in hosts_in or None in members_in:
        enabled[None] = True
    return [_rack(name, enabled[name], hosts_in[name], members_in[name]) for name in enabled]


def in_display_order(labels: Iterable[str]) -> list[str]:
    """Nodes, volumes, CPUs and memory, and then the other classes by name."""
    labels = set(labels)
    first = [label for label in _RESOURCE_ORDER if label in labels]
    return first + sorted(labels.difference(first), key=natural)


def no_amounts() -> "Amounts":
    return {
        "free": 0,
        "total": 0,
        "size": 0,
        "written": None,
        "reserved": 0,
        "fenced_free": 0,
        "fenced_total": 0,
    }


def add_to(sums: "Amounts", amounts: "Amounts") -> None:
    sums["free"] += amounts["free"]
    sums["total"] += amounts["total"]
    sums["size"] += amounts["size"]
    sums["reserved"] += amounts["reserved"]
    sums["fenced_free"] += amounts["fenced_free"]
    sums["fenced_total"] += amounts["fenced_total"]
    if amounts["written"] is not None:
        sums["written"] = (sums["written"] or 0) + amounts["written"]


def _add_up(hosts: Iterable[HostRow]) -> dict[ClassInZone, "Amounts"]:
    found: dict[tuple[str, str, str], Amounts] = defaultdict(no_amounts)
    sharing = defaultdict(list)
    for host in hosts:
        if "shares_capacity" in host:
            sharing[host["shares_capacity"]].append(host)
            continue
        for name, amounts in host_amounts(host).items():
            add_to(found[host["kind"], name, host["availability_zone"] or ""], amounts)
    for pools in sharing.values():
        if known := [amounts for pool in pools for amounts in host_amounts(pool).values()]:
            zones = sorted({pool["availability_zone"] or "" for pool in pools} - {""})
            add_to(found["volume", DISK_GB, "+".join(zones)], _counted_once(known))
    return {ClassInZone(*key): amounts for key, amounts in found.items()}


def _counted_once(pools: list["Amounts"]) -> "Amounts":
    """The storage that some pools share. Their reports differ in age, reserve and ratio.

    It has the room of the pool with most room, and is as written as the fullest of them says.
    """
    once = max(pools, key=lambda pool: pool["free"]).copy()
    fullest = max(pools, key=lambda pool: written_share(pool) or 0)
    once["size"], once["written"] = fullest["size"], fullest["written"]
    if not all(pool["fenced_total"] for pool in pools):
        once["fenced_free"] = once["fenced_total"] = 0
    return once


def _rack(
    name: str | None, enabled: bool, hosts: list[HostRow], members: list[str]
) -> "RackSummary":
    states = Counter(map(host_state, hosts))
    # A node in maintenance has no room, but it is not in use.
    usable = (host for host in hosts if "condition" not in host)
    return {
        "name": name,
        "enabled": enabled,
        "hosts": len(hosts),
        "up": sum(host["up"] for host in hosts),
        "states": {state: states[state] for state in HOST_STATES if states[state]},
        "usage": labelled(_add_up(usable), _rack_label),
        "members": members,
    }


def _rack_label(key: ClassInZone) -> str:
    """A rack's nodes are counted together, whatever their classes."""
    return NODES if key.kind == "baremetal" else class_label(key)
