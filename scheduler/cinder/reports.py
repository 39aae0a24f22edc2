"""A cinder-volume's report, with what Billet needs that only Cinder's database knows."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from scheduler.cinder.records import Backend, Volume


class Report(NamedTuple):
    host: str
    cluster_name: str | None
    timestamp: datetime
    capabilities: dict[str, Any]

    @property
    def backend(self) -> str:
        return self.cluster_name or self.host

    def pools(self) -> dict[str, dict[str, Any]]:
        """Each pool's part of ``capabilities``, by full name. Billet reports on malformed ones."""
        listed = self.capabilities.get("pools")
        if listed is None:
            name = self.capabilities.get("volume_backend_name")
            named = [("_pool0" if name is None else name, self.capabilities)]
        elif isinstance(listed, list):
            named = [(pool.get("pool_name"), pool) for pool in listed if isinstance(pool, dict)]
        else:
            named = []
        return {
            f"{self.backend}#{name}" if name else self.backend: pool
            for name, pool in named
            if isinstance(name, str)
        }


def complete(
    report: Report,
    backend: Backend,
    volumes: Iterable[Volume],
    interval: int,
    pool_defaults: Mapping[str, Any],
) -> None:
    """Add the zone, the disabled state and each pool's volumes to a report, in place.

    A claim stops counting when its pool lists the volume, so the list and the figures must agree.
    cinder-volume's ``allocated_capacity_gb`` grows as soon as a create starts, which would count
    a burst twice and refuse volumes that fit; it is replaced by the sum of what is listed.
    """
    report.capabilities.update(
        availability_zone=backend.zone,
        disabled_reason=backend.disabled_reason,
        report_interval=interval,
    )
    # The array's own figures were sampled some time before the report was stamped. Cinder warns
    # of a driver that takes half an interval, so a volume older than that is in them.
    sampled = report.timestamp - timedelta(seconds=interval / 2)
    counted = defaultdict(list)
    for volume in volumes:
        if volume.takes_room and not _too_new(volume, sampled):
            counted[volume.pool].append(volume)
    for name, pool in report.pools().items():
        pool["consumers"] = sorted(volume.id for volume in counted[name] if volume.is_consumer)
        pool["allocated_capacity_gb"] = sum(volume.size for volume in counted[name])
        pool.update({key: value for key, value in pool_defaults.items() if not pool.get(key)})


def _too_new(volume: Volume, sampled: datetime) -> bool:
    # One that bypassed the scheduler has no claim to stand for it, so it counts from the start.
    if volume.scheduled_at is None or volume.launched_at is None:
        return False
    return volume.launched_at > sampled
