"""Follows one cell's ``compute_nodes`` and ``services``.

A node's row is several kilobytes, so each read lists only when every row was saved, and fetches
those that have changed. Nova stamps every save, but MySQL keeps only the seconds, and two saves can
share one. So a row is fetched until it has once been read well after its stamp first appeared.
A row is also fetched, with its servers, while one of those is on its way in.

The columns named here are in every release since 2024.1.
"""

import datetime
import json
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from scheduler.common.batches import batches
from scheduler.ledger.connection import Connection
from scheduler.nova.cells.servers import with_servers
from scheduler.nova.records import ComputeNode, ComputeService

_ROWS_AT_ONCE = 200
# After this many seconds no further save gets the same stamp, even from another conductor.
_STAMP_SHARED_FOR = 3
# A stamp this far in the past is final at first sight. Nova itself needs clocks closer than this.
_LONG_AGO = datetime.timedelta(minutes=5)
_JSON_COLUMNS = {"cpu_info": dict, "stats": dict, "metrics": list, "supported_instances": list}

_COLUMNS = ComputeNode._fields[1:-1]
_NODES = sa.table(
    "compute_nodes",
    sa.column("updated_at", sa.DateTime),
    *(sa.column(name) for name in _COLUMNS if name != "updated_at"),
    sa.column("deleted"),
)
_SERVICES = sa.table(
    "services",
    *(sa.column(name, sa.DateTime) for name in ("last_seen_up", "created_at")),
    *(sa.column(name, sa.Boolean) for name in ("disabled", "forced_down")),
    *(sa.column(name) for name in ("host", "version", "binary", "deleted")),
)
_LIVE_NODES = sa.and_(_NODES.c.deleted == 0, _NODES.c.uuid.is_not(None))
_STAMPS = sa.select(_NODES.c.uuid, _NODES.c.updated_at).where(_LIVE_NODES)
_WHOLE_ROWS = sa.select(*(_NODES.c[name] for name in _COLUMNS)).where(
    _LIVE_NODES, _NODES.c.uuid.in_(sa.bindparam("uuids", expanding=True))
)
_COMPUTE_SERVICES = sa.select(_SERVICES).where(
    _SERVICES.c.deleted == 0, _SERVICES.c.binary == "nova-compute"
)


class CellContents(NamedTuple):
    """A cell's tables, as one read found them. It does not change once it is made."""

    nodes: Mapping[str, ComputeNode] = {}  # The keys are UUIDs.
    services: Mapping[str, ComputeService] = {}  # The keys are hosts.
    read_at: datetime.datetime | None = None  # The read began at this time, in UTC.


class CellReader:
    """It is not thread-safe."""

    def __init__(
        self, cell: str, database: Connection, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._cell = cell
        self._database = database
        self._clock = clock
        self._nodes: dict[str, ComputeNode] = {}
        # For each row that may be saved again under its stamp, this is when the stamp appeared.
        self._recent: dict[str, float] = {}

    def read(self) -> CellContents:
        """Raises ``Unavailable``. The next read then makes up for this one."""
        now, began = _utc_now(), self._clock()
        stamps = {row.uuid: row.updated_at for row in self._database.query(_STAMPS)}
        nodes = {uuid: node for uuid, node in self._nodes.items() if uuid in stamps}
        due = [
            uuid
            for uuid, stamp in stamps.items()
            if uuid not in nodes or uuid in self._recent or _may_differ(nodes[uuid], stamp)
        ]
        recent = {}
        for node in self._fetch(due):
            old = nodes.get(node.uuid)
            if old is None or old.updated_at != node.updated_at:
                if node.updated_at and node.updated_at > now - _LONG_AGO:
                    recent[node.uuid] = self._clock()
            elif began - self._recent.get(node.uuid, began) < _STAMP_SHARED_FOR:
                recent[node.uuid] = self._recent.get(node.uuid, began)
            if node != old:
                nodes[node.uuid] = node
        services = self._services()
        self._nodes, self._recent = nodes, recent
        return CellContents(nodes, services, now)

    def _fetch(self, uuids: Sequence[str]) -> list[ComputeNode]:
        fetched = []
        for batch in batches(uuids, _ROWS_AT_ONCE):
            with self._database.transaction(write=False) as snapshot:
                rows = snapshot.query(_WHOLE_ROWS, {"uuids": batch})
                nodes = [_compute_node(self._cell, row._asdict()) for row in rows]
                fetched += with_servers(nodes, snapshot)
        return fetched

    def _services(self) -> dict[str, ComputeService]:
        return {
            row.host: ComputeService(
                bool(row.disabled),
                bool(row.forced_down),
                row.last_seen_up or row.created_at,
                row.version or 0,
            )
            for row in self._database.query(_COMPUTE_SERVICES)
        }


def _may_differ(node: ComputeNode, stamp: datetime.datetime | None) -> bool:
    servers = node.servers
    return node.updated_at != stamp or bool(servers.uncertain or servers.unbuilt or servers.resized)


def _compute_node(cell: str, columns: dict[str, Any]) -> ComputeNode:
    parsed = {name: _parsed(columns[name], kind) for name, kind in _JSON_COLUMNS.items()}
    return ComputeNode(cell, **columns | parsed)


def _parsed(text: str | None, kind: type) -> Any:
    """A column's JSON. Some drivers store nothing there, or words such as ``baremetal cpu``."""
    try:
        value = json.loads(text or "null")
    except ValueError:
        value = None
    return value if isinstance(value, kind) else kind()


def _utc_now() -> datetime.datetime:
    """The time, without a zone, as Nova stores it."""
    return datetime.datetime.now(datetime.timezone.utc).replace(tzinfo=None)
