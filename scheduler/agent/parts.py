"""Makes a reading fit the messages that carry it."""

import hashlib
import logging
from typing import Any

from scheduler.model import limits
from scheduler.model.text import printable

LOG = logging.getLogger(__name__)

# For each service name, this gives the report's list of hosts and the fields that name a host.
_HOST_LISTS = {
    "volume": ("pools", ["pool_name"]),
    "baremetal": ("nodes", ["uuid", "name"]),
    "compute": ("hosts", ["name"]),
}
# Parts are kept this full at most, so that an uneven hash does not overflow one.
_FULLEST = 0.8
# In a message, a list adds to each id a comma, a space and two escaped quotes.
_BYTES_AROUND_ID = 6


class Splitter:
    """Splits a report that has many hosts into parts.

    A hash of its name chooses a host's part, so it stays there until the number of parts changes.
    """

    def __init__(self, service_name: str, size: int | None = None) -> None:
        """``size`` asks for parts with fewer hosts than usual."""
        self._size = size
        self._key, self._name_fields = _HOST_LISTS[service_name]
        self._count = 1

    def split(self, capabilities: dict[str, Any]) -> list[dict[str, Any]]:
        hosts = capabilities.get(self._key)
        if not isinstance(hosts, list):
            return [capabilities]
        self._count = count = _part_count(len(hosts), self._count, self._size)
        if count == 1:
            return [capabilities]

        parts: list[list[Any]] = [[] for _ in range(count)]
        for host in hosts:
            part = parts[self._hash(host) % count]
            if len(part) >= limits.HOSTS_PER_PART:  # Nameless hosts all hash alike.
                part = min(parts, key=len)
            part.append(host)
        return [
            {**capabilities, self._key: part, "part": [index, count]}
            for index, part in enumerate(parts)
        ]

    def _hash(self, host: Any) -> int:
        fields = host if isinstance(host, dict) else {}
        name = next((fields[field] for field in self._name_fields if fields.get(field)), "")
        return int.from_bytes(hashlib.blake2b(ascii(name).encode(), digest_size=8).digest(), "big")


def without_oversized_lists(agent: str, capabilities: dict[str, Any]) -> dict[str, Any]:
    """Drop a volume report's longest lists of consumers, if it is too large for the broker."""
    listed = capabilities.get("pools")
    pools = list(listed) if isinstance(listed, list) else [capabilities]
    sizes = [_listed_bytes(pool) for pool in pools]
    excess = sum(sizes) - limits.LISTED_BYTES
    if excess <= 0:
        return capabilities
    for index in sorted(range(len(pools)), key=lambda index: -sizes[index]):
        pools[index] = {key: value for key, value in pools[index].items() if key != "consumers"}
        name = printable(f"{agent}#{pools[index].get('pool_name', '')}".rstrip("#"))
        LOG.warning("Reporting %s without its consumers, which do not fit in a message", name)
        excess -= sizes[index]
        if excess <= 0:
            break
    return {**capabilities, "pools": pools} if isinstance(listed, list) else pools[0]


def _listed_bytes(pool: object) -> int:
    consumers = pool.get("consumers") if isinstance(pool, dict) else None
    if not isinstance(consumers, list):
        return 0
    return sum(len(str(consumer)) + _BYTES_AROUND_ID for consumer in consumers)


def _part_count(hosts: int, count: int, size: int | None) -> int:
    """Double or halve the last count. The two thresholds are far apart, so it does not flap."""
    # However small the size, the parts must not be too many.
    limit = max(size, 4 * hosts // limits.REPORT_PARTS) if size else limits.HOSTS_PER_PART
    if count == 1 and hosts <= limit:
        return 1
    while hosts > count * limit * _FULLEST:
        count *= 2
    while count > 1 and hosts <= count * limit * _FULLEST / 4:
        count //= 2
    return count
