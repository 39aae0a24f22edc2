"""The history, kept outside the journal: decisions, and all other events.

The table has its name from when it held only decisions. Those alone have a ``consumer``, so a
release of format 1 finds nothing else. Its own rows lack the columns that searches use, until
``index_old_rows`` fills them in.

An event that begins a period, such as a host being down, has that period's key in ``ongoing``
until another event ends it. The column is unique, so of all the schedulers that see a host go down
only one records it. Such a row is never trimmed, so it can always say "since when" and "by whom".
"""

import functools
import itertools
import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa

from scheduler.common.batches import batches
from scheduler.ledger import codec
from scheduler.ledger.backends import DatabaseTime
from scheduler.ledger.background import BackgroundWriter
from scheduler.ledger.connection import Transaction
from scheduler.ledger.tables import decisions
from scheduler.model import history, limits
from scheduler.model.history import HistoryQuery
from scheduler.model.journal import Document
from scheduler.model.text import quoted

LOG = logging.getLogger(__name__)

LARGEST_BYTES = 2 * 2**20  # The limit on one event, once it is compressed.
_PER_TRANSACTION = 200
_MOST_PROJECTS = 10_000
_TRIAL_KEY = "?" * 256  # No consumer's name is this long.

_COLUMN = decisions.c
_FIND = (
    sa.select(_COLUMN.body)
    .where(_COLUMN.consumer == sa.bindparam("consumer"))
    .order_by(_COLUMN.id.desc())
)
_EVENTS = sa.select(_COLUMN.id, _COLUMN.happened, _COLUMN.body)


class StoredEvent(NamedTuple):
    id: int
    happened: int
    document: Document


class _SearchKeys(NamedTuple):
    """The columns that are read off an event, so that it can be searched for."""

    happened: int | None = None
    outcome: str | None = None
    subject: bytes | None = None
    project: bytes | None = None
    host: bytes | None = None
    from_host: bytes | None = None
    request_id: bytes | None = None


class _PackedEvent(NamedTuple):
    position: int  # Its place among the events that ``save`` was given, from 1.
    consumer: str
    body: bytes
    keys: _SearchKeys = _SearchKeys()
    begins: str | None = None
    ends: Collection[str] = ()


_INSERTED = f"{decisions.name} (consumer, {', '.join(_SearchKeys._fields)}, ongoing, body)"


class DecisionStore:
    def __init__(self, writer: BackgroundWriter) -> None:
        self._writer = writer
        self._connection = writer.connection

    def save(
        self,
        made: Iterable[tuple[str, Document]],
        progress: Callable[[int], None] = lambda count: None,
    ) -> None:
        """Add (consumer, event) pairs, oldest first, except any that can never be written.

        The consumer is empty for an event that is no decision. A call that fails may have added
        some: ``progress`` is told how many need no repeating.
        """
        self._writer.write_records(
            codec.batches(_records(made), _PER_TRANSACTION),
            _write,
            _try_writing,
            describe=_describe,
            done=lambda record: progress(record.position),
        )

    def find(self, consumer: str, limit: int) -> list[Document]:
        """The consumer's latest decisions, newest first."""
        statement = _FIND.limit(min(limit, 2**31 - 1))
        found = self._connection.query(statement, {"consumer": codec.to_bytes(consumer)})
        return [codec.load(row.body, "decision on", consumer) for row in found]

    def search(self, query: HistoryQuery, limit: int) -> list[StoredEvent]:
        """The latest events that match, newest first."""
        newest_first = _COLUMN.happened.desc(), _COLUMN.id.desc()
        return self._read(_EVENTS.where(*_conditions(query)).order_by(*newest_first).limit(limit))

    def event(self, event_id: int) -> StoredEvent | None:
        return next(iter(self._read(_EVENTS.where(_COLUMN.id == event_id))), None)

    def beginnings(self, periods: Collection[str]) -> list[Document]:
        """The event that began each of these periods, if it is still going on."""
        wanted = _COLUMN.ongoing.in_([codec.to_bytes(key) for key in periods])
        return [event.document for event in self._read(_EVENTS.where(wanted))]

    def hosts_down(self) -> set[str]:
        """The hosts that have been recorded as down, and not as up since."""
        prefix = codec.to_bytes(history.period("down", "host", ""))
        down = _COLUMN.ongoing.between(prefix, prefix + b"\xff")
        found = self._connection.query(sa.select(_COLUMN.host).where(down))
        return {codec.to_text(row.host) for row in found if row.host}

    def end_periods(self, periods: Iterable[str]) -> None:
        """End periods without an event, so that the events that began them can be trimmed."""
        self._writer.write_batches(
            batches([codec.to_bytes(key) for key in periods], _PER_TRANSACTION),
            lambda transaction, keys: transaction.execute(
                decisions.update().where(_COLUMN.ongoing.in_(keys)).values(ongoing=None)
            ),
        )

    def projects(self) -> list[str]:
        named = sa.select(_COLUMN.project).where(_COLUMN.project.is_not(None))
        found = self._connection.query(named.distinct().limit(_MOST_PROJECTS))
        return [codec.to_text(row.project) for row in found]

    def index_old_rows(self, most: int) -> None:
        """Make searchable the newest rows that an earlier release or an import has added."""
        lacking = sa.select(_COLUMN.id, _COLUMN.written, _COLUMN.body)
        lacking = lacking.where(_COLUMN.outcome.is_(None), _COLUMN.happened.is_(None))
        update = decisions.update().where(_COLUMN.id == sa.bindparam("row"))

        def values(row: Any) -> dict[str, Any]:
            event = {
                "time": history.timestamp(row.written),
                **codec.load(row.body, "event", row.id),
            }
            return {"row": row.id, **_search_keys(history.completed(event))._asdict()}

        rows = self._connection.query(lacking.order_by(_COLUMN.id.desc()).limit(most))
        self._writer.write_batches(
            batches(list(rows), _PER_TRANSACTION),
            lambda transaction, some: transaction.execute(update, [values(row) for row in some]),
        )

    def trim(self, max_age: float, max_count: int) -> None:
        """Keep the newest ``max_count`` events, except those over ``max_age`` seconds old.

        The fleet's events are counted apart, or a busy hour of placements would push them out.
        """
        of_fleet = _COLUMN.outcome.in_(history.FLEET_OUTCOMES)
        for scope in (_COLUMN.outcome.is_(None) | ~of_fleet, of_fleet & _COLUMN.ongoing.is_(None)):
            self._writer.write_batches(
                self._unwanted(scope, max_age, max_count),
                lambda transaction, ids: transaction.execute(
                    decisions.delete().where(_COLUMN.id.in_(ids))
                ),
            )

    def _unwanted(
        self, scope: sa.ColumnElement[bool], max_age: float, max_count: int
    ) -> Iterator[list[int]]:
        """Lists of ids from the oldest on. Ids rise with time, so age needs no index."""
        id_ = _COLUMN.id
        surplus = self._connection.query(
            sa.select(id_).where(scope).order_by(id_.desc()).offset(max_count).limit(1)
        )
        unwanted = _COLUMN.written <= DatabaseTime() - max_age
        if surplus:
            unwanted |= id_ <= surplus[0].id
        oldest = sa.select(id_, unwanted).where(scope, id_ > sa.bindparam("after"))
        oldest = oldest.order_by(id_).limit(_PER_TRANSACTION)
        ids = [0]
        while True:
            found = self._connection.query(oldest, {"after": ids[-1]})
            ids = [number for number, is_unwanted in found if is_unwanted]
            if not ids:
                return
            yield ids

    def _read(self, statement: sa.Executable) -> list[StoredEvent]:
        return [
            StoredEvent(row.id, row.happened, codec.load(row.body, "event", row.id))
            for row in self._connection.query(statement)
        ]


def _conditions(query: HistoryQuery) -> Iterator[sa.ColumnElement[bool]]:
    yield _COLUMN.happened.is_not(None)
    for column, key in [
        (_COLUMN.project, query.project_id),
        (_COLUMN.request_id, query.request_id),
    ]:
        if key:
            yield column == codec.to_bytes(key)
    if query.consumer:
        decided = _COLUMN.consumer == codec.to_bytes(query.consumer)
        yield decided | _is_about("consumer", query.consumer)
    edited = {"aggregate": query.aggregate, "group": query.group}
    yield from (_is_about(about, name) for about, name in edited.items() if name)
    if query.host_names:
        yield _concerns_host(query)
    if query.outcomes:
        yield _COLUMN.outcome.in_(query.outcomes)
    if query.since is not None:
        yield _COLUMN.happened >= query.since
    if query.until is not None:
        yield _COLUMN.happened < query.until
    if query.before:
        happened, event_id = query.before
        yield _COLUMN.happened <= happened
        yield (_COLUMN.happened < happened) | (_COLUMN.id < event_id)


def _concerns_host(query: HistoryQuery) -> sa.ColumnElement[bool]:
    names = [codec.to_bytes(name) for name in query.host_names]
    found = _COLUMN.host.in_(names) | _COLUMN.from_host.in_(names)
    found |= _is_about("host", *query.host_names)
    if query.host_aggregates:
        switched = _COLUMN.outcome.in_(["disabled", "enabled"])
        found |= _is_about("aggregate", *query.host_aggregates) & switched
    return found


def _is_about(about: str, *names: str) -> sa.ColumnElement[bool]:
    return _COLUMN.subject.in_([codec.to_bytes(history.subject(about, name)) for name in names])


def _write(transaction: Transaction, records: list[_PackedEvent]) -> None:
    for is_plain, run in itertools.groupby(records, lambda r: not (r.begins or r.ends)):
        if is_plain:
            _insert(transaction, run)
        else:
            for record in run:
                _write_period_change(transaction, record)


def _write_period_change(transaction: Transaction, record: _PackedEvent) -> None:
    """Write an event that begins or ends a period, unless another scheduler has written it.

    Schedulers write at their own pace, so the events' own times decide which is the later.
    """
    happened, outcome = record.keys.happened, record.keys.outcome
    ended = sum(
        transaction.write(
            f"UPDATE {decisions.name} SET ongoing = NULL WHERE ongoing = ? AND happened <= ?",
            [codec.to_bytes(key), happened],
        )
        for key in record.ends
    )
    if outcome == "up" and not ended:
        return
    if record.begins and transaction.query(_IS_ONGOING, {"key": codec.to_bytes(record.begins)}):
        if outcome == "down":
            return
        record = record._replace(begins=None)
    later = {"host": record.keys.host, "happened": happened}
    if outcome == "down" and transaction.query(_CAME_UP_LATER, later):
        return
    _insert(transaction, [record])


_IS_ONGOING = sa.select(_COLUMN.id).where(_COLUMN.ongoing == sa.bindparam("key"))
_CAME_UP_LATER = sa.select(_COLUMN.id).where(
    _COLUMN.host == sa.bindparam("host"),
    _COLUMN.happened > sa.bindparam("happened"),
    _COLUMN.outcome == "up",
)


def _insert(transaction: Transaction, records: Iterable[_PackedEvent]) -> None:
    values = ((codec.to_bytes(r.consumer), *r.keys, _bytes(r.begins), r.body) for r in records)
    transaction.insert(_INSERTED, values, width=len(_SearchKeys._fields) + 3)


def _try_writing(transaction: Transaction) -> None:
    _insert(transaction, [_PackedEvent(0, _TRIAL_KEY, b"{}")])
    transaction.execute(decisions.delete().where(_COLUMN.consumer == codec.to_bytes(_TRIAL_KEY)))


def _records(made: Iterable[tuple[str, Document]]) -> Iterator[tuple[_PackedEvent, int]]:
    for position, (consumer, event) in enumerate(made, 1):
        body = codec.pack_or_warn(event, "decision on", consumer)
        if body is None:
            continue
        record = _PackedEvent(position, consumer, body, _search_keys(event))
        if not consumer:
            begins, ends = history.period_begun(event), history.periods_ended(event)
            record = record._replace(begins=begins, ends=ends)
        if len(body) > LARGEST_BYTES:
            LOG.warning("Leaving out %s: it is too large for the history.", _describe(record))
        else:
            yield record, len(body)


def _search_keys(event: Document) -> _SearchKeys:
    if "outcome" not in event:
        return _SearchKeys()
    about, name = event.get("about"), event.get("name")
    if about == "host":  # A node can then be found by its name when no agent reports it any more.
        name = event.get("node_names", {}).get(name)
    return _SearchKeys(
        _milliseconds(event["time"]),
        event["outcome"],
        _bytes(history.subject(about, name)) if about and name else None,
        _bytes(event.get("project_id")),
        _bytes(event.get("host")),
        _bytes(event.get("from_host")),
        _bytes((event.get("request_id") or "")[: limits.NAME_LENGTH]),
    )


@functools.lru_cache(maxsize=1)  # The events of one call have one time.
def _milliseconds(time: str) -> int:
    return history.milliseconds(time, "time")


def _bytes(text: str | None) -> bytes | None:
    return codec.to_bytes(text) if text else None


def _describe(record: _PackedEvent) -> str:
    if record.consumer:
        return f"the decision on {quoted(record.consumer)}"
    return f"an event with the outcome {record.keys.outcome}"
