"""The fields that hosts of every kind may carry."""

import functools
from typing import Any

from scheduler.model import fields, limits
from scheduler.model.host import HostState

_NO_NAMES: frozenset[str] = frozenset()

_REASON_LENGTH = 500


def entry(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise fields.wrong("the entry", "a mapping", value)
    return value


def lists_too_many(host: dict[str, Any]) -> bool:
    listed = host.get("consumers")
    return isinstance(listed, list) and len(listed) > limits.CONSUMERS_PER_HOST


def consumers(host: dict[str, Any]) -> frozenset[str] | None:
    """The consumers on a host, or None if they are not known.

    A list that is too long is ignored whole, since using part of it would release claims.
    """
    listed = host.get("consumers")
    if listed is None or lists_too_many(host):
        return None
    return frozenset(fields.names(listed, "consumers", limits.CONSUMERS_PER_HOST)) or _NO_NAMES


def traits(host: dict[str, Any]) -> frozenset[str]:
    listed = host.get("traits")
    return _NO_NAMES if listed is None else _shared_set(fields.names(listed, "traits"))


def flag(host: dict[str, Any], key: str) -> bool:
    value = host.get(key)
    return value is not None and fields.flag(value, key)


def failed_builds(host: dict[str, Any]) -> int:
    value = host.get("failed_builds")
    if value is None:
        return 0
    count = fields.figure(value, "failed_builds")  # Nova keeps this count as text.
    if count < 0 or not count.is_integer():
        raise fields.wrong("failed_builds", "a whole number, 0 or more", value)
    return int(count)


def zone(host: dict[str, Any], report_zone: str | None) -> str | None:
    own = host.get("availability_zone")
    return report_zone if own in (None, "") else fields.name(own, "availability_zone")


def written(host: HostState) -> dict[str, Any]:
    """These fields as an agent would send them."""
    found: dict[str, Any] = {
        "traits": sorted(host.traits),
        "availability_zone": host.availability_zone,
        "consumers": None if host.consumers is None else sorted(host.consumers),
    }
    if host.failed_builds:
        found["failed_builds"] = host.failed_builds
    return found


@functools.lru_cache(maxsize=1024)
def _shared_set(names: tuple[str, ...]) -> frozenset[str]:
    """A fleet has few distinct sets of traits, so its hosts share them."""
    return frozenset(names)


def reason(host: dict[str, Any], key: str) -> str | None:
    """Words for people. A host is never left out for them, so long ones are cut."""
    value = host.get(key)
    return str(value)[:_REASON_LENGTH] if value else None
