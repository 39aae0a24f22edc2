"""Storage pools. Their thick or thin room is as reported, less the claims not yet reported."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from scheduler.engine.arrays import Floats, Rows
from scheduler.engine.fleet.table import HostTable
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.kinds.base import Kind, Limit, format_room
from scheduler.model.host import DISK_GB, HostState, PoolFigures
from scheduler.model.request import Item

# The figures from the total on have no column, since only listings read them.
_COLUMNS = PoolFigures._fields[: PoolFigures._fields.index("total")]


def is_thick(item: Item) -> bool:
    return item.extra_specs.get("provisioning:type") == "thick"


def _provisioning(item: Item) -> str:
    """On a pool that cannot do thin provisioning, the thin columns repeat the thick ones."""
    return "thick" if is_thick(item) else "thin"


def room(hosts: Hosts, item: Item) -> Floats:
    """The GB left for the item's type of provisioning, or NaN on a pool of unknown size."""
    return hosts.column(f"{_provisioning(item)}_room") - hosts.charged(DISK_GB)


class VolumeKind(Kind):
    noun = "pool"

    def store(self, table: HostTable, row: int, host: HostState) -> None:
        table.write(row, _COLUMNS, host.figures)

    def store_all(self, table: HostTable, rows: Rows, hosts: Sequence[HostState]) -> None:
        by_field = zip(*[host.figures for host in hosts], strict=True)
        for key, values in zip(_COLUMNS, by_field, strict=False):
            table.writable(key)[rows] = values

    def limits(self, hosts: Hosts, item: Item) -> list[Limit]:
        fit = hosts.column(f"{_provisioning(item)}_fit") - hosts.charged(DISK_GB)
        return [Limit(DISK_GB, item.resources.get(DISK_GB, 1), fit)]

    def free_column(self, hosts: Hosts, resource_class: str) -> Floats:
        left = np.maximum(hosts.column("thick_room"), hosts.column("thin_room"))
        left = np.where(np.isnan(left), hosts.column("thin_fit"), left)
        free: Floats = np.round(left - hosts.charged(DISK_GB), 2)
        return free

    def free(self, host: Hosts) -> dict[str, float]:
        """This is the same without arrays, since a per-host plug-in asks it of every pool."""
        figures: PoolFigures = host.first.figures
        left = max(figures.thick_room, figures.thin_room)
        if math.isnan(left):
            left = figures.thin_fit
        return {DISK_GB: round(left - host.charged(DISK_GB).item(), 2)}

    def total(self, host: HostState) -> Mapping[str, float]:
        return {DISK_GB: host.figures.total}

    def describe(self, item: Item, count: int) -> str:
        size = ", ".join(
            f"{amount} {'GB' if name == DISK_GB else name}"
            for name, amount in item.resources.items()
        )
        return size if count == 1 else f"{count} volumes of {size}"

    def why_no_room(self, host: Hosts, item: Item) -> str:
        left = room(host, item).item()
        if math.isnan(left):
            return "has a reserve, but no known size"
        return f"has {format_room(left)}"

    def match(self, item: Item) -> str:
        specs = item.extra_specs
        protocol = specs.get("storage_protocol") or specs.get("capabilities:storage_protocol", "")
        if protocol and protocol.split() == [protocol]:
            return f"{protocol} pool"
        return "matching pool" if specs or item.traits or item.availability_zone else "pool"
