"""The hints ``build_near_host_ip`` and ``cidr``: hosts whose own address is in one subnet."""

import ipaddress
from functools import partial

import numpy as np

from scheduler.engine.arrays import Mask
from scheduler.engine.filters.base import Filter
from scheduler.engine.fleet.view import Hosts
from scheduler.model.host import HostState
from scheduler.model.request import Item
from scheduler.model.text import quoted

_Network = ipaddress.IPv4Network | ipaddress.IPv6Network
_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class SimpleCIDRAffinityFilter(Filter):
    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        if "build_near_host_ip" not in item.scheduler_hints:
            return None
        network = _network(item)
        if network is None:
            return np.zeros(len(hosts), bool)
        return hosts.table.category("address", _address, static=True).where(
            network, partial(_is_in, network)
        )

    def why(self, host: Hosts, item: Item) -> str:
        network = _network(item)
        if network is None:
            return f"cannot be near {quoted(_written(item))}, which is not a subnet"
        return f"is outside {network}" if _address(host.first) else "reports no host_ip"


def _written(item: Item) -> str:
    return item.scheduler_hints["build_near_host_ip"] + item.scheduler_hints.get("cidr", "/24")


def _network(item: Item) -> _Network | None:
    try:
        return ipaddress.ip_network(_written(item), strict=False)
    except ValueError:
        return None


def _address(host: HostState) -> _Address | None:
    try:
        return ipaddress.ip_address(str(host.capabilities.get("host_ip")))
    except ValueError:
        return None


def _is_in(network: _Network, address: _Address | None) -> bool:
    return address is not None and address in network
