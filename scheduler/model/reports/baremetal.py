"""Bare metal nodes, in Ironic's field names."""

import functools
import sys
from typing import Any

import os_resource_classes

from scheduler.model import fields, limits
from scheduler.model.errors import InvalidRequest
from scheduler.model.host import HostState, NodeFigures, Offer
from scheduler.model.reports import common
from scheduler.model.reports.origin import Origin

LIST_KEY = "nodes"
REPORT_KEYS = ()

_REASONS = ("fault", "maintenance_reason", "last_error", "disabled_reason")


def entries(report: dict[str, Any]) -> Any:
    return report.get(LIST_KEY)


def label(node: dict[str, Any]) -> Any:
    return node.get("name") or node.get("uuid")


def parse(node: dict[str, Any], origin: Origin) -> HostState:
    uuid, name = _name(node, "uuid"), _name(node, "name")
    identity = uuid or name
    if identity is None:
        raise InvalidRequest("a node needs a uuid or a name")
    figures = _states(fields.name(node.get("resource_class"), "resource_class"), node)
    aggregates = {}
    if node.get("aggregates") is not None:
        aggregates = fields.mapping(node["aggregates"], "aggregates", fields.name)
    host = HostState(
        identity,
        "baremetal",
        _offers(figures.resource_class),
        figures,
        _capabilities(node.get("properties")),
        common.traits(node),
        common.zone(node, origin.zone),
        _consumers(node),
        down=common.flag(node, "down"),
        node_name=name if name != identity else None,
        filed_under=tuple(aggregates.items()),
        failed_builds=common.failed_builds(node),
    )
    if not node.keys().isdisjoint(_REASONS):
        for key in _REASONS:
            setattr(host, key, common.reason(node, key))
    return host


def figures_in(node: dict[str, Any]) -> dict[str, Any]:
    return {key: node.get(key) for key in ("provision_state", "power_state", "maintenance")}


def update(host: HostState, figures: dict[str, Any], origin: Origin) -> None:
    host.figures = _states(host.figures.resource_class, figures)


def written(host: HostState) -> dict[str, Any]:
    names = {"uuid": host.name, "name": host.node_name} if host.node_name else {"name": host.name}
    rest = {"properties": dict(host.capabilities), "down": host.down}
    rest |= {key: reason for key in _REASONS if (reason := getattr(host, key))}
    return {**names, **host.figures._asdict(), **common.written(host), **rest}


def _states(resource_class: str, node: dict[str, Any]) -> NodeFigures:
    return _figures(
        resource_class,
        _name(node, "provision_state") or "available",
        _name(node, "power_state"),
        common.flag(node, "maintenance"),
    )


def _name(node: dict[str, Any], key: str) -> str | None:
    value = node.get(key)
    return None if value is None or value == "" else fields.name(value, key)


# A fleet has few distinct values of these, so a cache lets its nodes share them.
_figures = functools.lru_cache(maxsize=1024)(NodeFigures)


@functools.lru_cache(maxsize=1024)
def _offers(resource_class: str) -> tuple[Offer, ...]:
    return (Offer(os_resource_classes.normalize_name(resource_class), 1, 1, 1, shows_usage=False),)


def _consumers(node: dict[str, Any]) -> frozenset[str] | None:
    """A null ``instance_uuid`` says that the node has no instance. A missing one says nothing."""
    if common.lists_too_many(node):  # Without its list, the node would look free.
        raise InvalidRequest(f"consumers has over {limits.CONSUMERS_PER_HOST} entries")
    listed = common.consumers(node)
    if "instance_uuid" not in node:
        return listed
    instance = _name(node, "instance_uuid")
    listed = listed or frozenset()
    return listed | {instance} if instance else listed


def _capabilities(properties: object) -> dict[str, Any]:
    """A node's properties, with Ironic's ``"key:value,..."`` capabilities added as keys."""
    if properties is None:
        return {}
    if not isinstance(properties, dict):
        raise fields.wrong("properties", "a mapping", properties)
    found = dict(properties)
    packed = fields.bounded(found, "properties").get("capabilities")
    if isinstance(packed, str):
        for pair in packed.split(","):
            key, colon, value = pair.partition(":")
            if colon:
                found.setdefault(sys.intern(key.strip()), value.strip())
    elif isinstance(packed, dict):
        found = {**packed, **found}
    return found
