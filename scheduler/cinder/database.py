"""Reads of Cinder's database, through Cinder's own connection. Nothing here writes."""

import functools
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from cinder import context as cinder_context
from cinder.common import constants
from cinder.db import api as db
from cinder.db import models
from oslo_utils import timeutils

from scheduler.cinder.records import Backend, Volume

_TABLE = models.Volume
# Columns, not Cinder's volume objects: each of those joins six more tables.
_COLUMNS = [getattr(_TABLE, name) for name in Volume._fields if name != "pool"]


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
        return self._read() if ids is None else self._read(_TABLE.id.in_(ids))

    def volumes_on(self, backend: str) -> list[Volume]:
        def under(column: Any) -> Any:
            return (column == backend) | column.startswith(f"{backend}#", autoescape=True)

        return self._read(under(_TABLE.cluster_name) | under(_TABLE.host))

    def changed_since(self, seconds_ago: float) -> list[str]:
        """The ids of volumes made, changed or deleted lately."""
        since = timeutils.utcnow() - timedelta(seconds=seconds_ago)
        recent = (
            (_TABLE.created_at >= since)
            | (_TABLE.updated_at >= since)
            | (_TABLE.deleted_at >= since)
        )
        return [row.id for row in _select([_TABLE.id], recent)]

    def extra_specs(self, volume_type_id: str | None) -> Mapping[str, str]:
        specs = models.VolumeTypeExtraSpecs
        wanted = (specs.volume_type_id == volume_type_id) & ~specs.deleted
        return {row.key: row.value or "" for row in _select([specs.key, specs.value], wanted)}

    def set_pools(self, backend: str, pools: Sequence[str]) -> None:
        """Volumes older than pools name only their back end; if it has one pool, they are there."""
        self._only_pool[backend] = pools[0] if len(pools) == 1 else backend

    def _read(self, *conditions: Any) -> list[Volume]:
        columns = [_TABLE.cluster_name, _TABLE.host, *_COLUMNS]
        volumes = []
        for cluster, host, id_, size, *rest in _select(columns, ~_TABLE.deleted, *conditions):
            # A create that is being retried has lost its host, but keeps its last cluster.
            pool = host and (cluster or host)
            volumes.append(Volume(id_, self._only_pool.get(pool, pool), size or 0, *rest))
        return volumes


def _select(columns: list[Any], *conditions: Any) -> list[Any]:
    with db.main_context_manager.reader.using(_admin()) as session:
        return list(session.query(*columns).filter(*conditions))


def _admin() -> Any:
    # A new one each time, since a context holds its transaction and threads must not share that.
    return cinder_context.get_admin_context()


def _why_disabled(service: Any) -> str:
    if service.frozen:
        return "frozen in Cinder"
    if not service.disabled:
        return "its cluster is disabled or frozen in Cinder"
    return ": ".join(filter(None, ["disabled in Cinder", service.disabled_reason]))
