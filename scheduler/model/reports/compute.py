"""Hypervisors, with inventories in Placement's terms."""

import functools
import sys
from typing import Any

from scheduler.model import fields, limits
from scheduler.model.host import HostState, Inventory, Offer
from scheduler.model.parts.host import HostParts, ProviderInventory
from scheduler.model.reports import common, compute_parts, inventories
from scheduler.model.reports.origin import Origin

LIST_KEY = "hosts"
REPORT_KEYS = (compute_parts.SHARING_KEY,)

_Inventories = dict[str, tuple[Inventory, inventories.Units]]


def entries(report: dict[str, Any]) -> Any:
    return report.get(LIST_KEY)


def label(host: dict[str, Any]) -> Any:
    return host.get("name")


def parse(host: dict[str, Any], origin: Origin) -> HostState:
    name = fields.name(host.get("name"), "name")
    given = _inventories(host)
    parts = None
    if _has_parts(host):
        parts = compute_parts.parse(host, origin.sharing)
        if parts.nested_classes:
            given = _totals(parts)
    capabilities = host.get("capabilities")
    if capabilities is not None and not isinstance(capabilities, dict):
        raise fields.wrong("capabilities", "a mapping", capabilities)
    return HostState(
        name,
        "compute",
        *_offers_and_figures(given),
        fields.bounded(capabilities or {}, "capabilities"),
        common.traits(host),
        common.zone(host, origin.zone),
        common.consumers(host),
        down=common.flag(host, "down"),
        disabled_reason=common.reason(host, "disabled_reason"),
        failed_builds=common.failed_builds(host),
        parts=parts,
    )


def figures_in(host: dict[str, Any]) -> dict[str, Any]:
    """The inventories of a host with parts are among those, so all of its entry is static."""
    return {} if _has_parts(host) else {"inventories": host.get("inventories")}


def update(host: HostState, figures: dict[str, Any], origin: Origin) -> None:
    if figures:
        host.offers, host.figures = _offers_and_figures(_inventories(figures))


def written(host: HostState) -> dict[str, Any]:
    totals = {}
    for resource_class, min_unit, max_unit, step_size, shows_usage in host.offers:
        inventory = host.figures[resource_class]
        totals[resource_class] = {
            **inventory._asdict(),
            "used": inventory.used if shows_usage else None,
            "min_unit": min_unit,
            "max_unit": max_unit,
            "step_size": step_size,
        }
    return {
        "name": host.name,
        "inventories": totals,
        "capabilities": dict(host.capabilities),
        "down": host.down,
        **({"disabled_reason": host.disabled_reason} if host.disabled_reason else {}),
        **common.written(host),
        **(compute_parts.written(host.parts) if host.parts else {}),
    }


def _has_parts(host: dict[str, Any]) -> bool:
    return not compute_parts.KEYS.isdisjoint(host) and any(map(host.get, compute_parts.KEYS))


def _inventories(host: dict[str, Any]) -> _Inventories:
    return fields.mapping(host.get("inventories"), "inventories", inventories.parse)


def _offers_and_figures(given: _Inventories) -> tuple[tuple[Offer, ...], dict[str, Inventory]]:
    offers = _offers(tuple([(key, *units) for key, (_, units) in given.items()]))
    return offers, {sys.intern(key): inventory for key, (inventory, _) in given.items()}


@functools.lru_cache(maxsize=1024)
def _offers(units: tuple[tuple[str, int, int, int, bool], ...]) -> tuple[Offer, ...]:
    return tuple(Offer(*offer) for offer in sorted(units))


def _totals(parts: HostParts) -> _Inventories:
    """Each class, added up over every provider that the host can draw on.

    If one provider has all of a class, that is exact. Otherwise it is the most that might fit.
    """
    by_class: dict[str, list[ProviderInventory]] = {}
    for provider in (*parts.providers, *parts.sharing):
        for each in provider.inventories:
            by_class.setdefault(each.resource_class, []).append(each)
    totals = {}
    for name, found in by_class.items():
        first, shows_usage = found[0], any(each.used is not None for each in found)
        if len(found) == 1:
            inventory = Inventory(*first[1:4], first.used or 0)
            totals[name] = inventory, (first.min_unit, first.max_unit, first.step_size, shows_usage)
        else:
            # A provider that is over-full takes no room from the others.
            used = sum(min(each.used or 0, each.capacity) for each in found)
            inventory = Inventory(sum(each.capacity for each in found), 0, 1.0, used)
            totals[name] = inventory, (1, limits.AMOUNT, 1, shows_usage)
    return totals
