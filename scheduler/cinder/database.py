"""Reads of Cinder's database, through Cinder's own connection. Nothing here writes."""

import functools
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from cinder import context as cinder_context
from cinder.common import constants
from cinder.db import api as db
from oslo_utils import timeutils

from scheduler.cinder import rows
from scheduler.cinder.cinder_modules import main_context_manager, models
from scheduler.cinder.records import Backend, Volume

_VOLUME, _SNAPSHOT, _GROUP = models.Volume, models.Snapshot, models.Group
# Plain columns are read, because each of Cinder's objects joins several more tables.
_PLACE = [_VOLUME.cluster_name, _VOLUME.host, _VOLUME.project_id]
_VOLUME_COLUMNS = [
    _VOLUME.id,
    _VOLUME.size,
    _VOLUME.status,
    _VOLUME.migration_status,
    _VOLUME.created_at,
    _VOLUME.scheduled_at,
    _VOLUME.launched_at,
    _VOLUME.volume_type_id,
    _VOLUME.availability_zone,
    _VOLUME.source_volid,
    _VOLUME.snapshot_id,
    *_PLACE,
]
_SNAPSHOT_COLUMNS = [
    _SNAPSHOT.id,
    _SNAPSHOT.volume_size,
    _SNAPSHOT.status,
    _SNAPSHOT.progress,
    _SNAPSHOT.created_at,
    _SNAPSHOT.updated_at,
    _SNAPSHOT.use_quota,
    _SNAPSHOT.group_snapshot_id,
    _SNAPSHOT.cgsnapshot_id,
    *_PLACE,
]


class CinderDatabase:
    """Implements ``records.Records``."""

    def __init__(self) -> None:
        self._only_pool: dict[str, str] = {}

    def backends(self) -> dict[str, Backend]:
        """Every back end by name. A cluster is in service while any member is."""
        services = functools.partial(db.service_get_all, _admin(), topic=constants.VOLUME_TOPIC)
        # Cinder's filters know its timeout, and take in the flags of a service's cluster.
        up = {service.id for service in services(is_up=True)}
        enabled = {service.id for service in services(disabled=False, frozen=False)}
        members = [
            Backend(
                service.host,
                service.cluster_name,
                service.availability_zone,
                service.id in up,
                None if service.id in enabled else _why_disabled(service),
            )
            for service in services()
        ]
        members.sort(key=lambda member: (member.disabled_reason is None, member.up))
        return {member.name: member for member in members}

    def volumes(self, ids: Sequence[str] | None = None) -> list[Volume]:
        def wanted(table: Any) -> list[Any]:
            return [] if ids is None else [table.id.in_(ids)]

        groups = _ids(_GROUP, ~_GROUP.deleted, _GROUP.status == "creating", *wanted(_GROUP))
        return [
            *map(rows.unfinished_group, groups),
            *self._volumes(*wanted(_VOLUME)),
            *self._snapshots(*wanted(_SNAPSHOT)),
        ]

    def volumes_on(self, backend: str) -> list[Volume]:
        def under(column: Any) -> Any:
            return (column == backend) | column.startswith(f"{backend}#", autoescape=True)

        there = under(_VOLUME.cluster_name) | under(_VOLUME.host)
        return self._volumes(there) + self._snapshots(there)

    def members(self, group_ids: Sequence[str]) -> list[str]:
        return _ids(_VOLUME, ~_VOLUME.deleted, _VOLUME.group_id.in_(group_ids))

    def changed_since(self, seconds_ago: float) -> list[str]:
        """The ids of volumes, snapshots and groups made, changed or deleted lately."""
        since = timeutils.utcnow() - timedelta(seconds=seconds_ago)

        def recent(row: Any) -> Any:
            return (row.created_at >= since) | (row.updated_at >= since) | (row.deleted_at >= since)

        tables = (_VOLUME, _SNAPSHOT, _GROUP)
        return [name for table in tables for name in _ids(table, recent(table))]

    def extra_specs(self, volume_type_id: str | None) -> Mapping[str, str]:
        specs = models.VolumeTypeExtraSpecs
        wanted = (specs.volume_type_id == volume_type_id) & ~specs.deleted
        return {row.key: row.value or "" for row in _select([specs.key, specs.value], wanted)}

    def set_pools(self, backend: str, pools: Sequence[str]) -> None:
        """Volumes older than pools name only their back end; if it has one pool, they are there."""
        self._only_pool[backend] = pools[0] if len(pools) == 1 else backend

    def _volumes(self, *conditions: Any) -> list[Volume]:
        found = _select(_VOLUME_COLUMNS, ~_VOLUME.deleted, *conditions)
        return [rows.volume(row, self._pool(row)) for row in found]

    def _snapshots(self, *conditions: Any) -> list[Volume]:
        joined = _SNAPSHOT.volume_id == _VOLUME.id
        found = _select(_SNAPSHOT_COLUMNS, joined, ~_SNAPSHOT.deleted, *conditions)
        return [rows.snapshot(row, self._pool(row)) for row in found]

    def _pool(self, row: Any) -> str | None:
        # A create that is being retried has lost its host, but keeps its last cluster.
        pool = row.host and (row.cluster_name or row.host)
        return self._only_pool.get(pool, pool)


def _ids(table: Any, *conditions: Any) -> list[str]:
    return [row.id for row in _select([table.id], *conditions)]


def _select(columns: list[Any], *conditions: Any) -> list[Any]:
    with main_context_manager.reader.using(_admin()) as session:
        return list(session.query(*columns).filter(*conditions))


def _admin() -> Any:
    # The context is new each time, because it holds a transaction that threads must not share.
    return cinder_context.get_admin_context()


def _why_disabled(service: Any) -> str:
    if service.frozen:
        return "frozen in Cinder"
    if not service.disabled:
        return "its cluster is disabled or frozen in Cinder"
    return ": ".join(filter(None, ["disabled in Cinder", service.disabled_reason]))
