"""Runs the functions that pools report, with the variables that Cinder gives them."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from scheduler.engine.arrays import Floats
from scheduler.engine.expressions import functions
from scheduler.engine.fleet.table import REPORTED_CONSUMERS
from scheduler.engine.fleet.view import Hosts
from scheduler.model import limits
from scheduler.model.host import DISK_GB, HostState
from scheduler.model.request import Item

_DEFAULT_STATS = {"total_capacity_gb": 0, "reserved_percentage": 0, "QoS_support": False}
# An item keeps its values as text. In Cinder these fields of a volume are true or false.
_VOLUME_FLAGS = {"bootable", "deleted", "encrypted", "multiattach", "shared_targets", "use_quota"}
_TRUTH_VALUES = {"True": True, "False": False}


def results(host: Hosts, item: Item, key: str) -> list[Any]:
    """The function's value, or its error, for each of the pool's storage protocols."""
    found = []
    for scopes in scopes_by_protocol(host, item):
        try:
            found.append(functions.evaluate(host.first.capabilities[key], scopes))
        except functions.FunctionError as error:
            found.append(error)
    return found


def scopes_by_protocol(host: Hosts, item: Item) -> Iterator[functions.Scopes]:
    pool = host.first
    reported: Any = pool.capabilities
    figures = _with_claims(host, ChainMap(reported, _default_figures(host)))
    capabilities = {name: value for name, value in figures.items() if name in reported}
    stats = {**names(pool), **figures}
    volume = _volume(item)
    for protocol in protocols(pool):
        one_protocol = {"storage_protocol": protocol}
        yield {
            "stats": ChainMap(stats, one_protocol, reported, _DEFAULT_STATS),
            "capabilities": ChainMap(capabilities, one_protocol, reported),
            "extra": item.extra_specs,
            "qos": item.qos_specs,
            "volume": volume,
        }


def changes_by_claims(hosts: Hosts, total: Floats) -> dict[str, Floats]:
    """What each figure will gain, once these pools have reported every claim."""
    claimed = hosts.charged(DISK_GB)
    new_volumes = hosts.consumers - hosts.charged(REPORTED_CONSUMERS)
    percent = np.divide(100 * claimed, total, out=np.zeros(len(total)), where=total > 0)
    return {
        "free_capacity_gb": -claimed,
        "allocated_capacity_gb": claimed,
        "provisioned_capacity_gb": claimed,
        "capacity_utilization": percent,
        "total_volumes": new_volumes,
        "volume_count": new_volumes,
    }


def protocols(pool: HostState) -> list[Any]:
    """A pool may report several protocols, or several spellings of one."""
    reported = pool.capabilities.get("storage_protocol")
    if isinstance(reported, list) and reported:
        return reported[: limits.PROTOCOLS_PER_FUNCTION]
    return [reported]


def names(pool: HostState) -> dict[str, str | None]:
    """A cluster's pool goes by the cluster's name, but its ``host`` names one member."""
    if pool.cluster_member is None:
        return {"host": pool.name, "backend_id": pool.name, "cluster_name": None}
    _, separator, pool_name = pool.name.partition("#")
    host = f"{pool.cluster_member}{separator}{pool_name}"
    return {"host": host, "backend_id": pool.name, "cluster_name": pool.name}


def _default_figures(host: Hosts) -> dict[str, Any]:
    """Defaults for the figures that a pool's report leaves out."""
    pool, fleet = host.first, host.context.fleet
    elsewhere = sum(fleet.hosts[name].figures.allocated for name in fleet.siblings(pool.name))
    if "allocated_capacity_gb" not in pool.capabilities:
        elsewhere = 0  # The figure then comes from the free space, which covers every back end.
    return {
        "free_capacity_gb": 0,
        "allocated_capacity_gb": pool.figures.allocated,
        "provisioned_capacity_gb": pool.figures.allocated + elsewhere,
    }


def _with_claims(host: Hosts, reported: Mapping[str, Any]) -> dict[str, Any]:
    """The figures that claims change, as they will be once the pool has reported every claim."""
    changes = changes_by_claims(host, np.array([host.first.figures.total], float))
    return {n: _plus(reported[n], changes[n].item()) for n in changes if n in reported}


def _plus(figure: Any, change: float) -> Any:
    """Add a change to a figure. One that is not a number, such as ``infinite``, stays as it is."""
    if not change:
        return figure
    try:
        changed = float(figure) + change
    except (TypeError, ValueError, OverflowError):
        return figure
    # A function cuts a number to a whole one, but keeps the fraction of numeric text.
    return str(changed) if isinstance(figure, str) else changed


def _volume(item: Item) -> dict[str, Any]:
    """The item's ``volume``. The item's own size, project and zone fill in what that lacks."""
    volume: dict[str, Any] = {"size": item.resources.get(DISK_GB), "project_id": item.project_id}
    if len(item.availability_zone) == 1:
        volume["availability_zone"] = item.availability_zone[0]
    volume.update(item.volume)
    for name in _VOLUME_FLAGS.intersection(volume):
        volume[name] = _TRUTH_VALUES.get(volume[name], volume[name])
    return volume
