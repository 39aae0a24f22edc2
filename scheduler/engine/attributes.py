"""A host's attributes under the names that Nova's filters and weighers give them.

Those that change with usage are columns, and count the claims that no report shows yet. The others
are the host's capabilities of the same name, or else follow from its inventories.
"""

import dataclasses
import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from scheduler.engine.arrays import Floats, Mask
from scheduler.engine.fleet.table import UNREPORTED_CONSUMERS
from scheduler.engine.fleet.view import Hosts
from scheduler.model import limits
from scheduler.model.host import HostState, Inventory

Path = tuple[str, ...]

_MB_PER_GB = 1024
_NO_INVENTORY = Inventory(0, 0, 1.0, 0)
_CONTAINERS = (list, dict)


def number(value: object, default: float = 0.0) -> float:
    """A reported value as a number. Nova keeps some of its counts as text."""
    if isinstance(value, str | int | float):
        try:
            found = float(value)
        except (ValueError, OverflowError):
            return default
        if abs(found) <= limits.FIGURE:
            return found
    return default


def _inventory(host: HostState, resource_class: str) -> Inventory:
    found: Mapping[str, Inventory] = host.figures if host.kind == "compute" else {}
    return found.get(resource_class, _NO_INVENTORY)


def _taken(host: HostState, *resource_classes: str) -> int:
    inventories = (_inventory(host, name) for name in resource_classes)
    return sum(inventory.reserved + inventory.used for inventory in inventories)


def _column(hosts: Hosts, extract: Callable[[HostState], float]) -> Floats:
    return hosts.table.numbers(extract, extract)[hosts.rows]


def _reported_free_ram(host: HostState) -> float:
    return _inventory(host, "MEMORY_MB").total - _taken(host, "MEMORY_MB")


def _reported_free_disk(host: HostState) -> float:
    unallocated = _inventory(host, "DISK_GB").total - _taken(host, "DISK_GB")
    return number(host.capabilities.get("free_disk_mb"), unallocated * _MB_PER_GB)


def _reported_used_disk(host: HostState) -> float:
    return number(host.capabilities.get("disk_mb_used"), _taken(host, "DISK_GB") * _MB_PER_GB)


def _reported_used_vcpus(host: HostState) -> float:
    return _taken(host, "VCPU", "PCPU")


def _allowed_vcpus(host: HostState) -> float:
    return number(fixed(host, "vcpus_total")) * number(fixed(host, "cpu_allocation_ratio"))


def _reported_io_ops(host: HostState) -> float:
    return number(host.capabilities.get("num_io_ops"))


def _reported_failures(host: HostState) -> float:
    return host.failed_builds


def free_ram_mb(hosts: Hosts) -> Floats:
    """No allocation ratio is applied, so an overcommitted host has less than none."""
    return _column(hosts, _reported_free_ram) - hosts.charged("MEMORY_MB")


def free_disk_mb(hosts: Hosts) -> Floats:
    return _column(hosts, _reported_free_disk) - hosts.charged("DISK_GB") * _MB_PER_GB


def disk_mb_used(hosts: Hosts) -> Floats:
    return _column(hosts, _reported_used_disk) + hosts.charged("DISK_GB") * _MB_PER_GB


def vcpus_used(hosts: Hosts) -> Floats:
    return _column(hosts, _reported_used_vcpus) + hosts.charged("VCPU") + hosts.charged("PCPU")


def free_vcpus(hosts: Hosts) -> Floats:
    return _column(hosts, _allowed_vcpus) - vcpus_used(hosts)


def num_io_ops(hosts: Hosts) -> Floats:
    """The operations that a host reports, and one for each claim that it has not reported yet."""
    picks = hosts.claims - dataclasses.replace(hosts, overlay={}).claims
    unreported = np.maximum(hosts.charged(UNREPORTED_CONSUMERS) + picks, 0)
    total: Floats = _column(hosts, _reported_io_ops) + unreported
    return total


_COLUMNS: dict[str, Callable[[Hosts], Floats]] = {
    "free_ram_mb": free_ram_mb,
    "free_disk_mb": free_disk_mb,
    "disk_mb_used": disk_mb_used,
    "vcpus_used": vcpus_used,
    "num_io_ops": num_io_ops,
    "num_instances": lambda hosts: hosts.consumers,
    "failed_builds": lambda hosts: _column(hosts, _reported_failures),
}


def _guests_of_node(host: HostState) -> list[list[str]] | None:
    arch = host.capabilities.get("cpu_arch") if host.kind == "baremetal" else None
    return [[arch, "baremetal", "hvm"]] if arch else None


# These stand in for capabilities that a host does not report.
_IMPLIED: dict[str, Callable[[HostState], Any]] = {
    "host": lambda host: host.name,
    "nodename": lambda host: host.name,
    "hypervisor_hostname": lambda host: host.name,
    "hypervisor_type": lambda host: "ironic" if host.kind == "baremetal" else None,
    "supported_instances": _guests_of_node,
    "total_usable_ram_mb": lambda host: _inventory(host, "MEMORY_MB").total,
    "total_usable_disk_gb": lambda host: _inventory(host, "DISK_GB").total,
    "vcpus_total": lambda host: _inventory(host, "VCPU").total,
    "cpu_allocation_ratio": lambda host: _inventory(host, "VCPU").allocation_ratio,
    "ram_allocation_ratio": lambda host: _inventory(host, "MEMORY_MB").allocation_ratio,
    "disk_allocation_ratio": lambda host: _inventory(host, "DISK_GB").allocation_ratio,
}
NAMES = frozenset(
    [*_COLUMNS, *_IMPLIED, "uuid", "cell_uuid", "host_ip", "hypervisor_version", "cpu_info"]
)


def fixed(host: HostState, name: str) -> Any:
    """An attribute that no claim changes, or None if the host has none."""
    value = host.capabilities.get(name)
    return _IMPLIED[name](host) if value is None and name in _IMPLIED else value


def follow(value: Any, path: Sequence[str]) -> Any:
    """What lies at a path within a value, or None. Text may hold a JSON object, as in Nova."""
    for key in path:
        if isinstance(value, str):
            try:
                value = json.loads(value)
            except (ValueError, RecursionError):
                return None
        if not isinstance(value, Mapping):
            return None
        value = value.get(key)
    return value


def frozen(value: Any) -> tuple[Any, Any]:
    """A value in hashable form. Its type is kept, since true, 1 and 1.0 meet different specs."""
    if not isinstance(value, _CONTAINERS):
        return type(value), value
    if type(value) is list and set(map(type, value)) <= {str}:
        return tuple, tuple(value)
    return json, json.dumps(value)


def thawed(value: Any) -> Any:
    """The value that ``frozen`` was given."""
    form, content = value
    if form is tuple:
        return list(content)
    return json.loads(content) if form is json else content


def is_column(path: Path) -> bool:
    return len(path) == 1 and path[0] in _COLUMNS


def column(hosts: Hosts, path: Path) -> Floats:
    return _COLUMNS[path[0]](hosts)


def at(host: HostState, path: Path) -> Any:
    return follow(fixed(host, path[0]), path[1:])


def where(
    hosts: Hosts, paths: Sequence[Path], key: Hashable, judge: Callable[[dict[Path, Any]], bool]
) -> Mask | None:
    """The hosts whose attributes at these paths pass. Hosts that are alike are judged once.

    ``key`` must name all that ``judge`` depends on besides the attributes.
    """
    changing = [path for path in paths if is_column(path)]
    steady = tuple(path for path in paths if not is_column(path))
    category = hosts.table.category(("attributes", steady), partial(_frozen_at, steady))

    def read(values: Any) -> dict[Path, Any]:
        return dict(zip(steady, map(thawed, values), strict=True))

    if not changing:
        mask = category.where(key, lambda values: judge(read(values)))
        return None if mask is None else mask[hosts.rows]
    columns = [category.codes[hosts.rows], *(column(hosts, path) for path in changing)]
    states = np.stack(columns, axis=1).astype(np.int64)
    _, firsts, inverse = np.unique(states, axis=0, return_index=True, return_inverse=True)
    verdicts = np.zeros(len(firsts), bool)
    for index, first in enumerate(firsts.tolist()):
        values = read(_frozen_at(steady, hosts.table.states[hosts.rows.start + first]))
        verdicts[index] = judge(
            values | dict(zip(changing, states[first, 1:].tolist(), strict=True))
        )
    return verdicts[inverse.reshape(-1)]


def _frozen_at(paths: tuple[Path, ...], host: HostState) -> tuple[Hashable, ...]:
    return tuple(frozen(at(host, path)) for path in paths)
