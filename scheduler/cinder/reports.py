"""A cinder-volume's report, with what Billet needs that only Cinder's database knows."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from scheduler.cinder.items import EXTENDS_ATTACHED
from scheduler.cinder.records import Backend, Volume

_FUNCTIONS = ("filter_function", "goodness_function")
_VOLUME_VARIABLE = re.compile(r"\bvolume\.(\w+)", re.ASCII)


class ServiceReport(NamedTuple):
    """The capabilities that one cinder-volume service has published."""

    host: str
    cluster_name: str | None
    timestamp: datetime
    capabilities: dict[str, Any]

    @property
    def backend(self) -> str:
        return self.cluster_name or self.host

    def pools(self) -> dict[str, dict[str, Any]]:
        """Each pool's part of ``capabilities``, by full name. Malformed pools are skipped."""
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

    def volume_fields(self) -> set[str]:
        """The fields of a volume that the filter and goodness functions in this report read."""
        parts = (self.capabilities, *self.pools().values())
        functions = {str(part.get(key)) for part in parts for key in _FUNCTIONS}
        return {name for function in functions for name in _VOLUME_VARIABLE.findall(function)}


Report = ServiceReport  # The name in earlier releases.


class Completer:
    """Adds the zone, the disabled state and each pool's volumes to reports.

    A claim stops counting when its pool lists the volume, so the list and the figures must agree.
    cinder-volume's ``allocated_capacity_gb`` grows as soon as a create starts, which would count
    a burst twice and refuse volumes that fit; it is replaced by the sum of what is listed.
    """

    def __init__(
        self, interval: int, pool_defaults: Mapping[str, Any], count_snapshots: bool
    ) -> None:
        self._interval, self._pool_defaults = interval, pool_defaults
        self._count_snapshots = count_snapshots
        self._snapshots: dict[str, set[str]] = {}  # Those in each back end's last report.

    def complete(self, report: ServiceReport, backend: Backend, volumes: Sequence[Volume]) -> None:
        """Change a report in place."""
        report.capabilities.update(
            availability_zone=backend.zone,
            disabled_reason=backend.disabled_reason,
            report_interval=self._interval,
        )
        by_pool = defaultdict(list)
        for volume in (*self._to_list(report, volumes), *_copies_beside_their_source(volumes)):
            by_pool[volume.pool].append(volume)
        for name, pool in report.pools().items():
            self._complete_pool(pool, by_pool[name])

    def _to_list(self, report: ServiceReport, volumes: Sequence[Volume]) -> list[Volume]:
        # The array's own figures were sampled some time before the report was stamped. Cinder warns
        # of a driver that takes half an interval, so a volume older than that is in them.
        sampled = report.timestamp - timedelta(seconds=self._interval / 2)
        # Any edit makes a snapshot look new, but one that was listed has no claim to hold its room.
        listed = self._snapshots.get(report.backend)
        if listed is None:
            listed = {
                v.id for v in volumes if v.is_snapshot and (v.created_at or sampled) <= sampled
            }
        to_list = [v for v in volumes if v.takes_room and not _too_new(v, sampled, listed)]
        self._snapshots[report.backend] = {volume.id for volume in to_list if volume.is_snapshot}
        return to_list

    def _complete_pool(self, pool: dict[str, Any], volumes: Sequence[Volume]) -> None:
        counted = (v for v in volumes if self._count_snapshots or not v.is_snapshot)
        pool["consumers"] = sorted(volume.id for volume in volumes if volume.is_consumer)
        pool["allocated_capacity_gb"] = sum(volume.size for volume in counted)
        pool[EXTENDS_ATTACHED] = pool.get("online_extend_support") is not False
        pool.update({key: value for key, value in self._pool_defaults.items() if not pool.get(key)})


def _too_new(volume: Volume, sampled: datetime, listed: Collection[str]) -> bool:
    # One that bypassed the scheduler has no claim to hold its room, so it counts from the start.
    if volume.scheduled_at is None or volume.launched_at is None or volume.id in listed:
        return False
    return volume.launched_at > sampled


def _copies_beside_their_source(volumes: Sequence[Volume]) -> list[Volume]:
    """A retype that the array cannot do copies within the pool, where one claim holds one size."""
    pools = {volume.id: volume.pool for volume in volumes}
    return [v for v in volumes if v.copy_of and not v.failed and pools.get(v.copy_of) == v.pool]
