"""Weighers of hosts by one attribute each, as Nova has them."""

import numpy as np

from scheduler.engine import attributes
from scheduler.engine.arrays import Floats
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.parts.index import FREE_PCI
from scheduler.engine.weights.base import Weigher
from scheduler.model.host import HostState
from scheduler.model.request import Item

_PLENTY_OF_DEVICES = 99  # As in Nova, hosts with at least this many weigh the same.


class IoOpsWeigher(Weigher):
    by_column = True
    scales_from_zero = True
    multiplier_name = "io_ops_weight_multiplier"

    def weigh(self, hosts: Hosts, item: Item) -> Floats | None:
        return attributes.num_io_ops(hosts)


class PCIWeigher(Weigher):
    """Prefers hosts with few free PCI devices, to keep the others for those who need them."""

    by_column = True
    multiplier_name = "pci_weight_multiplier"

    def weigh(self, hosts: Hosts, item: Item) -> Floats | None:
        return -np.minimum(hosts.column(FREE_PCI), _PLENTY_OF_DEVICES)


class HypervisorVersionWeigher(Weigher):
    by_column = True
    none_is_final = True
    multiplier_name = "hypervisor_version_weight_multiplier"

    def weigh(self, hosts: Hosts, item: Item) -> Floats | None:
        versions = hosts.table.category("version", _version, static=True).numbers("version", float)
        return None if isinstance(versions, float) else versions[hosts.rows]


class CrossCellWeigher(Weigher):
    """Prefers the cell in the hint ``prefer_cell``, which is the one that a moving server is in."""

    by_column = True
    none_is_final = True
    multiplier_name = "cross_cell_move_weight_multiplier"

    def weigh(self, hosts: Hosts, item: Item) -> Floats | None:
        if "prefer_cell" not in item.scheduler_hints:
            return None
        cell = item.scheduler_hints["prefer_cell"]
        inside = hosts.table.category("cell", _cell, static=True).numbers(
            cell, lambda own: own == cell
        )
        return None if isinstance(inside, float) else inside[hosts.rows]


def _version(host: HostState) -> float:
    return attributes.number(host.capabilities.get("hypervisor_version"))


def _cell(host: HostState) -> str:
    return str(host.capabilities.get("cell_uuid"))
