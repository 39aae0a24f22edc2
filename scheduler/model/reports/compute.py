"""Hypervisors, with inventories in Placement's terms."""

import functools
import sys
from typing import Any

from scheduler.model import fields, limits
from scheduler.model.host import HostState, Inventory, Offer
from scheduler.model.reports import common
from scheduler.model.reports.origin import Origin
from scheduler.model.text import printable

LIST_KEY = "hosts"

_MOST = int(limits.FIGURE)


def entries(report: dict[str, Any]) -> Any:
    return report.get(LIST_KEY)


def label(host: dict[str, Any]) -> Any:
    return host.get("name")


def parse(host: dict[str, Any], origin: Origin) -> HostState:
    name = fields.name(host.get("name"), "name")
    given = fields.mapping(host.get("inventories"), "inventories", _inventory)
    capabilities = host.get("capabilities")
    if capabilities is not None and not isinstance(capabilities, dict):
        raise fields.wrong("capabilities", "a mapping", capabilities)
    return HostState(
        name,
        "compute",
        _offers(tuple([(key, *units) for key, (_, units) in given.items()])),
        {sys.intern(key): inventory for key, (inventory, _) in given.items()},
        fields.bounded(capabilities or {}, "capabilities"),
        common.traits(host),
        common.zone(host, origin.zone),
        common.consumers(host),
        down=common.flag(host, "down"),
        failed_builds=common.failed_builds(host),
    )


def written(host: HostState) -> dict[str, Any]:
    inventories = {}
    for resource_class, min_unit, max_unit, step_size, shows_usage in host.offers:
        inventory = host.figures[resource_class]
        inventories[resource_class] = {
            **inventory._asdict(),
            "used": inventory.used if shows_usage else None,
            "min_unit": min_unit,
            "max_unit": max_unit,
            "step_size": step_size,
        }
    return {
        "name": host.name,
        "inventories": inventories,
        "capabilities": dict(host.capabilities),
        "down": host.down,
        **common.written(host),
    }


@functools.lru_cache(maxsize=1024)
def _offers(units: tuple[tuple[str, int, int, int, bool], ...]) -> tuple[Offer, ...]:
    return tuple(Offer(*offer) for offer in sorted(units))


def _inventory(value: object, field: str) -> tuple[Inventory, tuple[int, int, int, bool]]:
    if not isinstance(value, dict):
        raise fields.wrong(field, "a mapping", value)
    ratio = value.get("allocation_ratio")
    if ratio is not None:
        ratio = fields.figure(ratio, f"{field}.allocation_ratio")
        if ratio < 0:
            raise fields.wrong(f"{field}.allocation_ratio", "0 or more", ratio)
    inventory = Inventory(
        _whole(value, field, "total", None, 0),
        _whole(value, field, "reserved", 0, 0),
        1.0 if ratio is None else ratio,
        _whole(value, field, "used", 0, 0),
    )
    return inventory, (
        _whole(value, field, "min_unit", 1, 1),
        _whole(value, field, "max_unit", limits.AMOUNT, 1),
        _whole(value, field, "step_size", 1, 1),
        value.get("used") is not None,
    )


def _whole(inventory: dict[str, Any], field: str, key: str, default: int | None, least: int) -> int:
    value = inventory.get(key)
    if type(value) is int and least <= value <= _MOST:
        return value
    if value is None and default is not None:
        return default
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return fields.whole(value, f"{field}.{printable(key)}", least, _MOST)
