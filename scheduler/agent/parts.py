"""Splits a reading with more hosts than one report may carry."""

import hashlib
from typing import Any

from scheduler.model import limits

# By service name: the list of hosts in a report, and the fields that name one.
_HOST_LISTS = {
    "volume": ("pools", ["pool_name"]),
    "baremetal": ("nodes", ["uuid", "name"]),
    "compute": ("hosts", ["name"]),
}
# Parts are kept this full at most, so that an uneven hash does not overflow one.
_FULLEST = 0.8


class Splitter:
    """A host's part follows from its name, so it stays there until the number of parts changes."""

    def __init__(self, service_name: str, size: int | None = None) -> None:
        """``size`` asks for parts with fewer hosts than a report may carry."""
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
            if len(part) >= limits.HOSTS_PER_REPORT:  # Nameless hosts all hash alike.
                part = min(parts, key=len)
            part.append(host)
        return [
            {**capabilities, self._key: part, "part": [index, count]}
            for index, part in enumerate(parts)
        ]

    def _hash(self, host: Any) -> int:
        fields = host if isinstance(host, dict) else {}
        name = next((fields[field] for field in self._name_fields if fields.get(field)), "")
        return int.from_bytes(hashlib.blake2b(ascii(name).encode(), digest_size=8).digest())


def _part_count(hosts: int, count: int, size: int | None) -> int:
    """Double or halve the last count. The gap between the two stops it from flapping."""
    # However small the size, the parts must not be too many.
    limit = max(size, 4 * hosts // limits.REPORT_PARTS) if size else limits.HOSTS_PER_REPORT
    if count == 1 and hosts <= limit:
        return 1
    while hosts > count * limit * _FULLEST:
        count *= 2
    while count > 1 and hosts <= count * limit * _FULLEST / 4:
        count //= 2
    return count
