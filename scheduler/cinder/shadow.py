"""Judges the requests that Cinder's own scheduler has answered, on a thread of its own."""

import contextlib
import datetime
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from scheduler.cinder.link import BilletLink
from scheduler.cinder.records import Backend, Records, Volume
from scheduler.cinder.requests import VolumeRequest
from scheduler.client import Unreachable
from scheduler.common.background import BackgroundLoop
from scheduler.common.conf_check import safe_message
from scheduler.model import limits, shadow
from scheduler.model.errors import (
    BilletError,
    InvalidRequest,
    NotFound,
    NotReady,
    NoValidHost,
    Unavailable,
)
from scheduler.model.journal import Document
from scheduler.shadow.judging import LATE_SECONDS, Comparison, judge

LOG = logging.getLogger(__name__)

MOST_WAITING = 1000  # Beyond this many requests, the oldest are recorded as missed.
MOST_UNSENT = 50_000  # Beyond this many records, the oldest are only counted.
_QUIET_SECONDS = 60  # An idle shadow tells Billet this often that it is still running.
_RETRY_SECONDS = 5
_TRIES = 3
_REPORT_SECONDS = 0.5  # A forwarded report is a cast, and is given this long to arrive.
_FIRST_REPORTS_SECONDS = 30
# A claim can outlive its volume by sync_interval, which is at most half of this.
_RECENT_SECONDS = 600


class AnsweredRequest(NamedTuple):
    request: VolumeRequest
    pool: str | None  # This is None if Cinder's scheduler refused.
    record: Document
    answered_at: float


class Backlog:
    """What has yet to be judged or sent. Adding to it never waits for Billet, and it is bounded."""

    def __init__(self) -> None:
        self.dropped = 0
        self._waiting = deque[AnsweredRequest]()
        self._unsent = deque[Document]()
        self._changed = threading.Condition()

    def add(self, request: VolumeRequest, pool: str | None, request_id: str | None) -> None:
        record = shadow.new_request(_now(), request.action, [request.subject], request_id)
        with self._changed:
            self._waiting.append(AnsweredRequest(request, pool, record, time.monotonic()))
            if len(self._waiting) > MOST_WAITING:
                reason = f"over {MOST_WAITING} requests were waiting for Billet"
                self.finish(self._waiting[0], Comparison(shadow.MISSED, reason))
            self._changed.notify()

    def add_unjudged(self, request: VolumeRequest, reason: str, request_id: str | None) -> None:
        record = shadow.new_request(_now(), request.action, [request.subject], request_id)
        with self._changed:
            self._unsent.append(Comparison(shadow.UNJUDGED, reason).record(record))
            self._drop_surplus()
            self._changed.notify()

    def oldest(self, timeout: float) -> AnsweredRequest | None:
        """The next request to judge. This waits only while there is nothing to send either."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._unsent, timeout)
            return self._waiting[0] if self._waiting else None

    def finish(self, answered: AnsweredRequest, verdict: Comparison) -> None:
        """Give the oldest request its verdict, unless it has been recorded as missed meanwhile."""
        with self._changed:
            if self._waiting and self._waiting[0] is answered:
                self._waiting.popleft()
                self._unsent.append(verdict.record(answered.record))
            self._drop_surplus()

    def send(self, deliver: Callable[[list[Document]], None]) -> None:
        """Deliver one call's worth of records. If that raises, they are kept."""
        with self._changed:
            count = min(len(self._unsent), limits.SHADOWED_PER_CALL)
            records = [self._unsent.popleft() for _ in range(count)]
        try:
            deliver(records)
        except Exception:
            with self._changed:
                self._unsent.extendleft(reversed(records))
                self._drop_surplus()
            raise

    def first_requests(self) -> dict[str, VolumeRequest]:
        """The earliest waiting request of each volume, snapshot or group."""
        with self._changed:
            return {each.request.subject: each.request for each in reversed(self._waiting)}

    def _drop_surplus(self) -> None:
        while len(self._unsent) > MOST_UNSENT:
            self._unsent.popleft()
            self.dropped += 1


class EarlierRecords:
    """Cinder's database as it was before the waiting requests, so that none counts against itself.

    Implements ``records.Records``.
    """

    def __init__(self, records: Records, backlog: Backlog) -> None:
        self._records, self._backlog = records, backlog

    def volumes(self, ids: Sequence[str] | None = None) -> list[Volume]:
        return self._undone(self._records.volumes(ids))

    def volumes_on(self, backend: str) -> list[Volume]:
        return self._undone(self._records.volumes_on(backend))

    def backends(self) -> Mapping[str, Backend]:
        return self._records.backends()

    def members(self, group_ids: Sequence[str]) -> list[str]:
        return self._records.members(group_ids)

    def changed_since(self, seconds_ago: float) -> list[str]:
        return self._records.changed_since(seconds_ago)

    def extra_specs(self, volume_type_id: str | None) -> Mapping[str, str]:
        return self._records.extra_specs(volume_type_id)

    def set_pools(self, backend: str, pools: Sequence[str]) -> None:
        self._records.set_pools(backend, pools)

    def _undone(self, volumes: list[Volume]) -> list[Volume]:
        requests = self._backlog.first_requests()
        return [requests[v.id].undone(v) if v.id in requests else v for v in volumes]


class CinderShadow:
    """``link`` must read ``EarlierRecords`` of the same backlog. The report shows ``notes``."""

    def __init__(self, link: BilletLink, backlog: Backlog, notes: Sequence[str] = ()) -> None:
        self._link, self._backlog, self._notes = link, backlog, notes
        self._read_at: float | None = None
        self._pause: float = 0
        self._quiet_seconds: float = 0  # The first round tells Billet at once that it has begun.

    def run(self) -> None:
        BackgroundLoop("Shadowing Cinder", self.step, lambda: self._pause).run()

    def step(self) -> None:
        """Judge the oldest request, and send what is unsent. If Billet is away, this raises."""
        self._pause = _RETRY_SECONDS
        if answered := self._backlog.oldest(self._quiet_seconds):
            self._backlog.finish(answered, self._judge(answered))
        self._backlog.send(self._deliver)
        self._pause, self._quiet_seconds = 0, _QUIET_SECONDS

    def read_again(self, since: float) -> None:
        """Give Billet the latest reports and deletions, unless it has had them since then."""
        if self._read_at is not None and self._read_at > since:
            return
        began, link = time.monotonic(), self._link
        if self._read_at is None:  # Cinder's scheduler does not wait for Billet when it starts.
            deadline = began + _FIRST_REPORTS_SECONDS
            while not link.forwarder.has_been_heard() and time.monotonic() < deadline:
                time.sleep(_REPORT_SECONDS)
            link.keeper.review_all()
        link.keeper.follow(link.records.changed_since(_RECENT_SECONDS))
        link.forwarder.wait_until_idle(_RETRY_SECONDS)
        time.sleep(_REPORT_SECONDS)
        self._read_at = began

    def _judge(self, answered: AnsweredRequest) -> Comparison:
        real = [answered.pool] if answered.pool else []
        if time.monotonic() - answered.answered_at > LATE_SECONDS:
            return Comparison(shadow.MISSED, f"Billet did not answer within {LATE_SECONDS} s", real)
        try:
            verdict = judge(VolumeTrial(self, self._link, answered), real)
        except (Unreachable, Unavailable, NotReady):
            raise  # The request stays first in the backlog, and is tried again.
        except Exception as error:
            if not isinstance(error, BilletError):
                LOG.exception("Cannot judge the request for %s", answered.request.subject)
            return Comparison(shadow.UNJUDGED, safe_message(error), real)
        return verdict.unless_late(time.monotonic() - answered.answered_at)

    def _deliver(self, records: list[Document]) -> None:
        notes = list(self._notes)
        if dropped := self._backlog.dropped:
            notes.append(f"{dropped} more requests were missed, and are in no count.")
        self._link.client.record_shadowed_requests("cinder", records, notes)


class VolumeTrial:
    """Implements ``judging.Trial``."""

    outcome_by_code: Mapping[str, str] = {
        "no_capacity": shadow.OVERCOMMITTED,
        "group_policy": shadow.BROKE_GROUP,
    }

    def __init__(self, owner: CinderShadow, link: BilletLink, answered: AnsweredRequest) -> None:
        self._shadow, self._link, self._answered = owner, link, answered
        self._request = answered.request
        self._billet = link.operations({"request_id": answered.record["request_id"]})

    def choose(self) -> list[str]:
        return [self._place(None)]

    def place_on(self, hosts: Sequence[str]) -> None:
        self._place(hosts[0])

    def take_back(self) -> None:
        request, client = self._request, self._link.client
        if request.makes_claim:
            client.release_claims([request.subject], owner=self._link.owner)
        elif request.moves_claim:
            with contextlib.suppress(NotFound):
                client.abort_move(request.subject)

    def read_again(self) -> None:
        self._shadow.read_again(self._answered.answered_at)

    def _ask(self, pool: str | None) -> str:
        """The driver refuses a request that Billet finds malformed, so that is a refusal here."""
        try:
            return self._request.place(self._billet, pool)
        except InvalidRequest as error:
            raise NoValidHost("unsupported", str(error)) from None

    def _place(self, pool: str | None) -> str:
        request = self._request
        if not request.makes_claim:
            return self._ask(pool)
        # Another cinder-scheduler may adopt the new volume at any moment. Billet would then take
        # this for a repeat, and answer with the adopted claim's pool without checking it.
        for _ in range(_TRIES):
            self.take_back()
            placed = self._ask(pool)
            if self._link.client.get_claims(consumers=[request.subject], state="held"):
                break
        return placed


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.timezone.utc)
