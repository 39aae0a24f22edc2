"""Recent decisions, refusals included, for ``billet why``."""

import datetime
import itertools
import logging
import threading
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from scheduler.ledger.decisions import DecisionStore
from scheduler.model import fields, limits
from scheduler.model.errors import NoValidHost
from scheduler.model.journal import Document
from scheduler.model.request import Item
from scheduler.model.text import printable
from scheduler.rules.call import DecisionRecord

LOG = logging.getLogger(__name__)

# Each consumer's record repeats the request, so a long request is cut to these sizes.
_SHOWN_ITEMS = 10
_SHOWN_NAMES = 20
# By default a client tries a call this many times, and each try may leave a record.
_TRIES = 3
_ROWS_PER_WRITE = 2000


class _QueuedDecision(NamedTuple):
    method: str
    decision: DecisionRecord
    request_id: str | None
    time: datetime.datetime
    consumers: int


class History:
    """Calls only queue their decisions. ``flush`` turns them into rows and writes those."""

    def __init__(self, store: DecisionStore, scheduler: str) -> None:
        self.max_age: float = 7 * 24 * 3600
        self.max_count = 100_000
        self._store = store
        self._scheduler = scheduler
        self._waiting = deque[_QueuedDecision]()
        self._backlog = 0  # This counts the consumers of the waiting decisions.
        self._dropped = 0  # A full backlog has dropped this many since the last warning.
        self._unwritten: list[tuple[str, Document]] = []  # These rows have left the queue.
        self._queue_lock = threading.Lock()
        self._flushing = threading.Lock()

    def record(self, method: str, decision: DecisionRecord, request_id: str | None) -> None:
        if isinstance(decision.result, NoValidHost):
            LOG.info("Refused %s", printable(_refusal_line(decision, decision.result)))
        count = sum(len(item.consumers) for item in decision.items)
        now = datetime.datetime.now(datetime.timezone.utc)
        with self._queue_lock:
            self._waiting.append(_QueuedDecision(method, decision, request_id, now, count))
            self._backlog += count
            while self._backlog > limits.UNWRITTEN_DECISIONS:
                dropped = self._waiting.popleft().consumers
                self._backlog -= dropped
                self._dropped += dropped

    def flush(self) -> None:
        """Write what is waiting. After a failure, the next call goes on from where this ended."""
        with self._flushing:
            self._write()
            for _ in range(len(self._waiting)):
                with self._queue_lock:
                    batch = self._take(most=_ROWS_PER_WRITE)
                    dropped, self._dropped = self._dropped, 0
                if dropped:
                    LOG.warning("The history lacks %d decisions: too many were waiting", dropped)
                if not batch:
                    return
                for queued in batch:
                    try:
                        self._unwritten.extend(self._rows(queued))
                    except Exception:  # One decision must not take the others with it.
                        LOG.exception("Leaving a decision out of the history")
                self._write()

    def trim(self) -> None:
        self._store.trim(self.max_age, self.max_count)

    def find(self, consumer: object, limit: object = 10) -> list[Document]:
        name = fields.name(consumer, "consumer")
        most = fields.whole(10 if limit is None else limit, "limit", most=1000)
        self.flush()
        found = self._store.find(name, most * _TRIES)
        return [next(alike) for _, alike in itertools.groupby(found, _identity)][:most]

    def _write(self) -> None:
        rows = self._unwritten

        def keep_after(count: int) -> None:
            self._unwritten = rows[count:]

        if rows:
            self._store.save(rows, keep_after)
            self._unwritten = []

    def _take(self, most: int) -> list[_QueuedDecision]:
        batch, count = [], 0
        while self._waiting and count < most:
            batch.append(self._waiting.popleft())
            count += batch[-1].consumers
        self._backlog -= count
        return batch

    def _rows(self, queued: _QueuedDecision) -> Iterator[tuple[str, Document]]:
        request, items, _ = queued.decision
        common = {
            "time": queued.time.isoformat(timespec="milliseconds"),
            "scheduler": self._scheduler,
            "request_id": queued.request_id,
            "method": queued.method,
        }
        whole = _abridged(request)
        has_many_items = len(whole.get("items", ())) >= _SHOWN_ITEMS
        for index, item in enumerate(items):
            shown = whole
            if has_many_items:
                shown = {**whole, "items": [_abridged(item.to_document())]}
            for consumer in item.consumers:
                outcome = _outcome(queued.decision, index, consumer)
                yield consumer, {"consumer": consumer, **common, "request": shown, **outcome}


def _identity(row: Document) -> object:
    """Equal for the records of one refusal, which a client repeats if the answer was lost."""
    if row["placed"] or not row["request_id"]:
        return object()
    return [row[key] for key in ("request_id", "method", "request", "code")]


def _outcome(decision: DecisionRecord, index: int, consumer: str) -> Document:
    result = decision.result
    if isinstance(result, NoValidHost):
        counts = {k: v for k, v in result.explanation["items"][index].items() if k != "ranking"}
        verdict = {"placed": False, "code": result.code, "message": result.detail}
        return {**verdict, **counts, "ranking": []}
    allocation, filter_counts, weighed_hosts = result[consumer]
    ranking = [{"host": name, "weight": w, "shares": shares} for name, w, shares in weighed_hosts]
    verdict = {"placed": True, "code": None, "message": printable(f"placed on {allocation.host}")}
    return {**verdict, **filter_counts._asdict(), "ranking": ranking}


def _abridged(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _abridged(entry) for key, entry in value.items()}
    if isinstance(value, list):
        more = [f"and {len(value) - _SHOWN_NAMES} more"] if len(value) > _SHOWN_NAMES else []
        return [*map(_abridged, value[:_SHOWN_NAMES]), *more]
    return value


def _refusal_line(decision: DecisionRecord, refusal: NoValidHost) -> str:
    items: list[Item] = list(decision.items)
    count = sum(len(item.consumers) for item in items)
    who = items[0].consumers[0] + (f" and {count - 1} more" if count > 1 else "")
    summaries = (
        f"{item.kind}: {counts['passed']} of {counts['hosts']} passed"
        + "".join(f", {name} removed {n}" for name, n in counts["rejected"].items())
        for item, counts in zip(items[:3], refusal.explanation["items"], strict=False)
    )
    return f"{who}: {refusal} [{'; '.join(summaries)}]"
