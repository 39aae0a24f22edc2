"""Runs the functions that pools report, with the variables that Cinder gives them."""

from collections import ChainMap
from collections.abc import Iterator
from typing import Any

import numpy as np

from scheduler.engine import functions
from scheduler.engine.view import Hosts
from scheduler.model.host import DISK_GB
from scheduler.model.request import Item


def pools_with(hosts: Hosts, key: str) -> Iterator[tuple[int, Hosts]] | None:
    """The pools still in the running that report a function; None if no pool at all does."""
    reported = hosts.table.category(key, lambda host: host.capabilities.get(key) not in (None, ""))
    without = reported.where("without", lambda has: not has)
    if without is None:
        return None
    wanted = ~without[hosts.rows] if hosts.among is None else hosts.among & ~without[hosts.rows]
    return ((i, hosts.one(hosts.rows.start + i)) for i in np.flatnonzero(wanted).tolist())


def results(host: Hosts, item: Item, key: str) -> list[Any]:
    """The function's value under each spelling of the pool's protocol, or the error for it."""
    pool = host.first
    capabilities: Any = pool.capabilities
    claimed = host.charged(DISK_GB).item()
    stats: dict[str, Any] = {
        "host": pool.name,
        "allocated_capacity_gb": pool.figures.allocated + claimed,
        "reserved_percentage": capabilities.get("reserved_percentage", 0),
        "QoS_support": capabilities.get("QoS_support", False),
    }
    if isinstance(capabilities.get("free_capacity_gb"), int | float):
        stats["free_capacity_gb"] = capabilities["free_capacity_gb"] - claimed
    protocols = capabilities.get("storage_protocol")
    found = []
    for protocol in protocols[:8] if isinstance(protocols, list) and protocols else [protocols]:
        spelled = ChainMap({"storage_protocol": protocol}, capabilities)
        scopes: functions.Scopes = {
            "stats": ChainMap(stats, spelled),
            "capabilities": spelled,
            "extra": item.extra_specs,
            "qos": item.qos_specs,
            "volume": {**item.volume, "size": item.volume.get("size", item.resources.get(DISK_GB))},
        }
        try:
            found.append(functions.evaluate(capabilities[key], scopes))
        except functions.FunctionError as error:
            found.append(error)
    return found
