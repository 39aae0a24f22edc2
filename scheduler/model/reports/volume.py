"""Pools, from a Cinder driver's ``get_volume_stats()``, with Cinder's capacity arithmetic."""

import functools
import math
from typing import Any

from scheduler.model import fields, limits
from scheduler.model.errors import InvalidRequest
from scheduler.model.host import DISK_GB, HostState, Offer, PoolFigures
from scheduler.model.reports import common
from scheduler.model.reports.origin import Origin

LIST_KEY = "pools"

_OFFERS = (Offer(DISK_GB, 1, limits.AMOUNT, 1, shows_usage=True),)
_UNKNOWN_SIZES = ("infinite", "unknown")
_INHERITED = ("volume_backend_name", "vendor_name", "driver_version", "storage_protocol")
_FUNCTIONS = ("filter_function", "goodness_function")
REPORT_KEYS = (*_INHERITED, *_FUNCTIONS, "disabled_reason", "backend_state")
# A pool's capabilities of these names are its figures, if they are numbers.
FIGURE_KEYS = (
    "total_capacity_gb",
    "free_capacity_gb",
    "allocated_capacity_gb",
    "provisioned_capacity_gb",
    "total_volumes",
)
_NUMBERS = (int, float)
_PROTOCOL_FAMILIES = {
    spelling: family
    for family in (
        ["iSCSI", "iscsi"],
        ["FC", "fibre_channel", "fc"],
        ["NFS", "nfs"],
        ["NVMe-oF", "NVMeOF", "nvmeof"],
    )
    for spelling in family
}


def entries(report: dict[str, Any]) -> Any:
    """A report without ``pools`` is itself the one pool. One with no list there has none."""
    pools = report.get(LIST_KEY)
    if pools is None:
        return [report]
    return pools if isinstance(pools, list) else []


def label(pool: dict[str, Any]) -> Any:
    return pool.get("pool_name") or pool.get("volume_backend_name")


def parse(pool: dict[str, Any], origin: Origin) -> HostState:
    report = origin.report
    capabilities = dict(pool)
    capabilities.pop("consumers", None)
    if pool is report:
        pool_name = report.get("volume_backend_name")
        pool_name = "_pool0" if pool_name is None else pool_name
    else:
        pool_name = pool.get("pool_name")
        _inherit(capabilities, report)
    if not isinstance(pool_name, str):
        raise fields.wrong("pool_name", "a string", pool_name)
    protocol = capabilities.get("storage_protocol")
    if isinstance(protocol, str):
        capabilities["storage_protocol"] = _PROTOCOL_FAMILIES.get(protocol, protocol)
    name = f"{origin.backend}#{pool_name}" if pool_name else origin.backend
    reason = pool.get("disabled_reason") or report.get("disabled_reason")
    return HostState(
        fields.name(name, "the pool's full name"),
        "volume",
        _OFFERS,
        _figures(pool, origin.over_subscription),
        fields.bounded(capabilities, "the pool"),
        common.traits(pool),
        common.zone(pool, origin.zone),
        common.consumers(pool),
        down=(pool.get("backend_state") or report.get("backend_state")) == "down",
        disabled_reason=fields.text(reason, "disabled_reason") if reason else None,
        cluster_member=origin.cluster_member,
    )


def figures_in(pool: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key in FIGURE_KEYS if type(value := pool.get(key)) in _NUMBERS}


def update(host: HostState, figures: dict[str, Any], origin: Origin) -> None:
    host.capabilities = pool = {**host.capabilities, **figures}
    host.figures = _figures(pool, origin.over_subscription)


def written(host: HostState) -> dict[str, Any]:
    pool = {**host.capabilities, **common.written(host), "pool_name": host.name.partition("#")[2]}
    pool["disabled_reason"] = host.disabled_reason
    return {**pool, "backend_state": "down"} if host.down else pool


def sharing(host: HostState, allocated_elsewhere: float, over_subscription: float) -> PoolFigures:
    """A pool's figures, given what other back ends have put on the same storage.

    Provisioned capacity is the storage's own count. Allocated capacity, which is used where that is
    missing, covers only this back end's volumes.
    """
    pool = dict(host.capabilities)
    if "allocated_capacity_gb" in pool:
        provisioned = min(host.figures.allocated + allocated_elsewhere, limits.FIGURE)
        pool.setdefault("provisioned_capacity_gb", provisioned)
    try:
        return _figures(pool, over_subscription)
    except InvalidRequest:
        return PoolFigures(0, 0, 0, 0, host.figures.allocated, host.figures.total)


def _inherit(pool: dict[str, Any], report: dict[str, Any]) -> None:
    for key in _INHERITED:
        if not pool.get(key):
            pool[key] = report.get(key)
        if type(pool[key]) is str and len(pool[key]) <= limits.NAME_LENGTH:
            pool[key] = _shared_text(pool[key])
    for key in _FUNCTIONS:
        if key not in pool and key in report:
            pool[key] = report[key]


@functools.lru_cache(maxsize=1024)
def _shared_text(text: str) -> str:
    """Most pools repeat their back end's name and vendor, so they share one copy of each."""
    return text


def _size(value: object, field: str) -> float:
    return math.inf if value in _UNKNOWN_SIZES else fields.figure(value, field)


def _figures(pool: dict[str, Any], default_ratio: float) -> PoolFigures:
    total = _size(pool.get("total_capacity_gb", 0), "total_capacity_gb")
    free = pool.get("free_capacity_gb", 0)
    free = None if free is None else _size(free, "free_capacity_gb")
    reserved = fields.figure(pool.get("reserved_percentage", 0), "reserved_percentage")
    allocated, provisioned = _usage(pool, total, free)
    ratio = None
    if pool.get("thin_provisioning_support"):
        ratio = _ratio(pool, default_ratio, total, free, provisioned)

    written = None if free is None or math.inf in (total, free) else max(total - free, 0)
    if free is None or (total <= 0 and free != math.inf):
        return PoolFigures(0, 0, 0, 0, allocated, total)
    if math.inf in (total, free):
        fit = math.inf if free == math.inf or reserved == 0 else 0
        return PoolFigures(math.nan, fit, math.nan, fit, allocated, total)

    usable = total - math.floor(total * (reserved / 100))
    room = _rounded(min(free, usable - provisioned))
    fit = math.floor(room)
    if ratio is None:
        return PoolFigures(room, fit, room, fit, allocated, total, written)
    thin = _thin(usable, provisioned, ratio)
    return PoolFigures(room, fit, *thin, allocated, total, written, _rounded(usable * ratio))


def _usage(pool: dict[str, Any], total: float, free: float | None) -> tuple[float, float]:
    """Allocated and provisioned GB. With neither reported, what is not free is provisioned."""
    if "allocated_capacity_gb" in pool:
        allocated = fields.figure(pool["allocated_capacity_gb"], "allocated_capacity_gb")
    elif free is None or math.inf in (total, free):
        allocated = 0
    else:
        allocated = max(0, total - free)
    provisioned = pool.get("provisioned_capacity_gb", allocated)
    return allocated, fields.figure(provisioned, "provisioned_capacity_gb")


def _ratio(
    pool: dict[str, Any], default: float, total: float, free: float | None, provisioned: float
) -> float:
    ratio = pool.get("max_over_subscription_ratio") or default
    if ratio != "auto":
        return fields.figure(ratio, "max_over_subscription_ratio")
    if provisioned == 0 or math.inf in (total, free):
        return 20.0
    if free is None or total - free + 1 == 0:
        raise InvalidRequest("max_over_subscription_ratio is auto, but free space gives no ratio")
    return 1 + provisioned / (total - free + 1)


def _thin(usable: float, provisioned: float, ratio: float) -> tuple[float, float]:
    """The room for thin volumes, and the largest one that fits."""
    virtual = _rounded(usable * ratio)
    if ratio < 1 or virtual <= 0:
        return 0, 0
    room = _rounded(usable * ratio - provisioned)
    fit = math.floor(room)
    # Cinder has this second test, which rounding can make the stricter by one GB.
    return room, fit - 1 if (provisioned + fit) / virtual > ratio else fit


def _rounded(gb: float) -> float:
    """Round to two decimals, as Cinder does. Whole numbers skip ``round``, which is slow."""
    return gb if gb % 1 == 0 else round(gb, 2)
