"""Finds the boots and moves that Nova scheduled while no copy reached the shadow."""

import datetime
from collections.abc import Collection, Iterable

from scheduler.model import limits, shadow
from scheduler.model.journal import Document
from scheduler.nova.shadow.activity import NODE, NovaActivity, made_at
from scheduler.nova.shadow.outcomes import OPERATIONS
from scheduler.shadow.judging import Comparison

# A request may take this long to get from nova-api to the scheduler, so searches overlap by it.
_WINDOW = datetime.timedelta(minutes=5)
_NO_BOOT = "no copy of its request was heard"
_NO_MOVE = f"{_NO_BOOT}; a forced move has none"


class MissedRequests:
    """Every request before ``checked_until`` has a record, or was before the first shadow."""

    def __init__(self, nova: NovaActivity, checked_until: datetime.datetime) -> None:
        self._nova = nova
        self.checked_until = max(
            checked_until, _now() - datetime.timedelta(seconds=limits.SHADOWED_SECONDS)
        )
        # For each booted server and each migration that has a record, this is the record's time.
        self._recorded: dict[str, datetime.datetime] = {}

    @property
    def records_needed_since(self) -> datetime.datetime:
        return self.checked_until - _WINDOW

    def note(self, records: Iterable[Document]) -> None:
        for record in records:
            keys = record["consumers"] if record["operation"] == "boot" else [record["id"]]
            self._recorded |= dict.fromkeys(keys, shadow.parse_time(record["time"], "time"))

    def candidates(self) -> list[Document]:
        """A record for each boot and move since ``checked_until`` that has none."""
        since, batches = self.checked_until, dict[str, list[Document]]()
        for server in self._nova.servers_changed(since):
            # The servers of a cell that is away have hardly any fields.
            scheduled = server.get(NODE) or server["status"] == "ERROR"
            is_new = scheduled and made_at(server["created"]) >= since
            if is_new and server["id"] not in self._recorded:
                batch = server.get("OS-EXT-SRV-ATTR:reservation_id") or server["id"]
                batches.setdefault(batch, []).append(server)
        moves = (
            migration
            for migration in self._nova.migrations(since)
            if migration["uuid"] not in self._recorded
            and (migration["dest_node"] or migration["status"] == "error")
        )
        return [*map(_boot_record, batches.values()), *map(_move_record, moves)]

    def still_missing(self, candidates: list[Document], waiting: Collection[str]) -> list[Document]:
        """Those that are neither recorded by now nor about one of the ``waiting`` servers."""
        return [
            record
            for record in candidates
            if record["id"] not in self._recorded
            and not any(server in waiting for server in record["consumers"])
        ]

    def advance(self, began: datetime.datetime) -> None:
        """Note that a search which began then has been recorded."""
        self.checked_until = max(self.checked_until, began - _WINDOW)
        oldest = self.records_needed_since
        self._recorded = {key: time for key, time in self._recorded.items() if time >= oldest}


def _boot_record(servers: list[Document]) -> Document:
    uuids = sorted(server["id"] for server in servers)[: limits.CONSUMERS_PER_REQUEST]
    request = shadow.new_request(made_at(servers[0]["created"]), "boot", uuids, None)
    hosts = sorted({server[NODE] for server in servers if server.get(NODE)})
    return Comparison(shadow.MISSED, _NO_BOOT, hosts).record(request | {"id": uuids[0]})


def _move_record(migration: Document) -> Document:
    operation = OPERATIONS.get(migration["migration_type"], "move")
    time, server = made_at(migration["created_at"]), migration["instance_uuid"]
    request = shadow.new_request(time, operation, [server], None) | {"id": migration["uuid"]}
    hosts = [migration["dest_node"]] if migration["dest_node"] else []
    return Comparison(shadow.MISSED, _NO_MOVE, hosts).record(request)


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.timezone.utc)
