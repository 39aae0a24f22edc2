"""Recording the history. Calls only queue what happened, and ``flush`` writes it out later."""

import contextlib
import contextvars
import functools
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from scheduler.ledger.decisions import DecisionStore
from scheduler.manager import history_events
from scheduler.manager.report_gate import ReportGate
from scheduler.model import limits
from scheduler.model.claim import Claim
from scheduler.model.errors import NoValidHost
from scheduler.model.history import Actor, timestamp
from scheduler.model.journal import Document
from scheduler.model.request import Item
from scheduler.model.text import printable
from scheduler.rules.call import DecisionRecord, Replacement

LOG = logging.getLogger(__name__)

# Who is making this thread's call. It is not an argument, because it must pass through whatever
# lies between the endpoint and the manager, and none of that has any use for it.
_ACTOR = contextvars.ContextVar[Actor]("actor")
_NOBODY = Actor()

_ROWS_PER_WRITE = 2000
_OLD_ROWS_PER_TRIM = 20_000
# A flush in the background gives way to calls, until it has taken this long or this much waits.
_PATIENT_SECONDS = 2
_PATIENT_BACKLOG = limits.UNWRITTEN_DECISIONS // 4
_LOOK_AGAIN_SECONDS = 0.02
_ANSWER_SECONDS = 20e-6  # It takes about this long, for each consumer, to send a call's answer.


@contextlib.contextmanager
def acting_as(actor: Actor) -> Iterator[None]:
    """Attribute to this actor what this thread's calls to a manager do."""
    token = _ACTOR.set(actor)
    try:
        yield
    finally:
        _ACTOR.reset(token)


class _Queued(NamedTuple):
    describe: Callable[[], Iterable[Document]]
    weight: int  # This is about the number of events.
    time: float
    method: str | None
    request_id: str | None
    actor: Actor


class History:
    def __init__(
        self,
        store: DecisionStore,
        scheduler: str,
        node_name: Callable[[str], str | None],
        gate: ReportGate,
    ) -> None:
        self._gate = gate
        self.max_age: float = 7 * 24 * 3600
        self.max_count = 100_000
        self.wall_clock: Callable[[], float] = time.time
        self.store = store
        self._scheduler = scheduler
        self._node_name = node_name
        self._waiting = deque[_Queued]()
        self._backlog = 0  # This is the weight of all that is waiting.
        self._dropped = 0  # A full backlog has dropped this many since the last warning.
        self._unwritten: list[tuple[str, Document]] = []  # These rows have left the queue.
        self._queue_lock = threading.Lock()
        self._flushing = threading.Lock()
        self._urgent_flushes = 0  # Someone waits for this many.
        self._patient_until = 0.0
        self._answered_at = 0.0  # By then, the last call that was recorded has had its answer.

    def record(
        self,
        method: str,
        decision: DecisionRecord,
        request_id: str | None,
        replaced: Sequence[Replacement] = (),
    ) -> None:
        """Record a placement, a move or a refusal. A move has the claims that it ``replaced``."""
        if isinstance(decision.result, NoValidHost):
            LOG.info("Refused %s", printable(_refusal_line(decision, decision.result)))
        count = sum(len(item.consumers) for item in decision.items)
        describe = functools.partial(history_events.of_decision, decision, replaced)
        self._put(describe, count, method, request_id, _ACTOR.get(_NOBODY))

    def record_changes(
        self, method: str | None, replaced: Sequence[Replacement], request_id: str | None
    ) -> None:
        """Record what a call that decided nothing has committed."""
        describe = functools.partial(history_events.of_changes, replaced)
        self._put(describe, len(replaced), method, request_id, _ACTOR.get(_NOBODY))

    def record_reconciliation(
        self, replaced: Sequence[Replacement], lapsed: Sequence[Claim]
    ) -> None:
        """Record what time and reports have made this scheduler, and no other, commit."""
        describe = functools.partial(history_events.of_reconciliation, replaced, lapsed)
        self.record_own(describe, len(replaced))

    def record_own(self, describe: Callable[[], Iterable[Document]], count: int) -> None:
        """Record what no caller asked for. The lock may be held, since ``describe`` runs later."""
        self._put(describe, count, None, None, _NOBODY)

    def flush(self) -> None:
        """Write what is waiting, at once."""
        with self._queue_lock:
            self._urgent_flushes += 1
        try:
            self.flush_between_calls()
        finally:
            with self._queue_lock:
                self._urgent_flushes -= 1

    def flush_between_calls(self) -> None:
        """Write what is waiting. After a failure, the next flush goes on from where this ended."""
        with self._flushing:
            self._patient_until = time.monotonic() + _PATIENT_SECONDS
            self._write()
            for _ in range(len(self._waiting)):
                with self._queue_lock:
                    batch = self._take(most=_ROWS_PER_WRITE)
                    dropped, self._dropped = self._dropped, 0
                if dropped:
                    LOG.warning("The history lacks %d events: too many were waiting", dropped)
                if not batch:
                    return
                for queued in batch:
                    try:
                        self._unwritten.extend(self._rows(queued))
                    except Exception:  # One event must not take the others with it.
                        LOG.exception("Leaving an event out of the history")
                self._write()

    def trim(self) -> None:
        self.store.index_old_rows(_OLD_ROWS_PER_TRIM)
        self.store.trim(self.max_age, self.max_count)

    def _put(
        self,
        describe: Callable[[], Iterable[Document]],
        count: int,
        method: str | None,
        request_id: str | None,
        actor: Actor,
    ) -> None:
        queued = _Queued(describe, count, self.wall_clock(), method, request_id, actor)
        self._answered_at = time.monotonic() + count * _ANSWER_SECONDS
        with self._queue_lock:
            self._waiting.append(queued)
            self._backlog += count
            while self._backlog > limits.UNWRITTEN_DECISIONS:
                dropped = self._waiting.popleft().weight
                self._backlog -= dropped
                self._dropped += dropped

    def _write(self) -> None:
        rows = self._unwritten

        def keep_after(count: int) -> None:
            self._unwritten = rows[count:]
            self._give_way()

        if rows:
            self.store.save(rows, keep_after)
            self._unwritten = []

    def _give_way(self) -> None:
        """Calls come first, for as long as the history keeps up and nobody waits for it."""
        while not self._urgent_flushes and self._backlog < _PATIENT_BACKLOG:
            now = time.monotonic()
            if now >= self._patient_until:
                return
            if self._gate.has_calls:
                self._gate.wait_for_calls(now + _LOOK_AGAIN_SECONDS)
            elif now < self._answered_at:
                time.sleep(min(self._answered_at - now, _LOOK_AGAIN_SECONDS))
            else:
                return

    def _take(self, most: int) -> list[_Queued]:
        batch, count = [], 0
        while self._waiting and count < most:
            batch.append(self._waiting.popleft())
            count += batch[-1].weight
        self._backlog -= count
        return batch

    def _rows(self, queued: _Queued) -> Iterable[tuple[str, Document]]:
        common: Document = {
            "time": timestamp(queued.time),
            "scheduler": self._scheduler,
            "request_id": queued.request_id,
            "method": queued.method,
        }
        if any(queued.actor):
            common["actor"], common["reason"] = queued.actor
        for described in queued.describe():
            self._give_way()
            event = {**common, **described}
            # A node's name is kept with the event, which may outlast the node.
            hosts = [event.get("host"), event.get("from_host")]
            hosts += [entry["host"] for entry in event.get("ranking", ())]
            if names := {host: name for host in hosts if host and (name := self._node_name(host))}:
                event["node_names"] = names
            yield event.get("consumer", ""), event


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
