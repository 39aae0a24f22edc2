"""Gives each heard request its verdict, as soon as Nova has shown what became of it."""

import functools
import logging
import math
import time
from collections.abc import Callable
from typing import Any

from scheduler.common.conf_check import safe_message
from scheduler.model import shadow
from scheduler.model.errors import BilletError, NotReady, Unavailable
from scheduler.model.journal import Document
from scheduler.nova.placing.attempt import ServerPlacer
from scheduler.nova.scheduler_api import SchedulerAPI
from scheduler.nova.shadow.backlog import HeardRequest, RequestBacklog
from scheduler.nova.shadow.earlier import EarlierSync
from scheduler.nova.shadow.outcomes import NoOutcome, OutcomeReader
from scheduler.nova.shadow.trial import ServerTrial
from scheduler.shadow.judging import Comparison, judge

LOG = logging.getLogger(__name__)

_GIVE_UP_SECONDS = 600
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 10  # These bound the time between looks at one request.


class RequestJudge:
    """``has_stalled`` is the listener's, and ``save`` stores the record of one request."""

    def __init__(
        self,
        settings: Any,
        scheduler: SchedulerAPI,
        sync: EarlierSync,
        backlog: RequestBacklog,
        outcomes: OutcomeReader,
        has_stalled: Callable[[float], bool],
        save: Callable[[Document], None],
    ) -> None:
        self._scheduler, self._sync = scheduler, sync
        self._backlog, self._outcomes = backlog, outcomes
        self._has_stalled, self._save = has_stalled, save
        self._placer = ServerPlacer(settings, scheduler, sync.apis, sync)
        self._read_at = -math.inf

    def step(self) -> None:
        """Judge every request that is ready. One that must wait holds up only its own servers."""
        due, earlier = [], set[str]()
        for request in self._backlog.requests():
            if earlier.isdisjoint(request.spec.servers) and request.ask_at <= time.monotonic():
                due.append(request)
            earlier.update(request.spec.servers)
        refused = []
        for request in due:
            if request.hosts is None:
                self._attempt(request, self._learn)
            if request.hosts:
                self._attempt(request, self._judge)
            elif request.hosts is not None:
                refused.append(request)
        # A request that came a moment later may have taken the room, so placements go first.
        for request in refused:
            self._attempt(request, self._judge)

    def _attempt(
        self, request: HeardRequest, work: Callable[[HeardRequest], Comparison | None]
    ) -> None:
        """Do some work on a request. If that gives a verdict, the request is finished."""
        waiting_for = "Nova to show its outcome"
        try:
            verdict = work(request)
        except (Unavailable, NotReady) as error:
            verdict, waiting_for = None, f"an outage to end: {safe_message(error)}"
        except Exception as error:
            if not isinstance(error, BilletError):
                LOG.exception("Cannot judge the request for %s", request.spec.servers[0])
            verdict = Comparison(shadow.UNJUDGED, safe_message(error), request.hosts or ())
        age = time.monotonic() - request.heard_at
        if verdict is None and age > _GIVE_UP_SECONDS:
            verdict = Comparison(shadow.UNJUDGED, f"it waited {age:.0f} s for {waiting_for}")
        if verdict:
            self._finish(request, verdict)
        else:
            request.ask_at = time.monotonic() + min(max(age / 4, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    def _learn(self, request: HeardRequest) -> Comparison | None:
        try:
            self._outcomes.look(request, self._sync.fleet)
        except NoOutcome as error:
            return Comparison(shadow.UNJUDGED, str(error))
        if request.hosts == []:
            self._sync.reveal_source(request)
        return None

    def _judge(self, request: HeardRequest) -> Comparison | None:
        read_again = functools.partial(self._read_again, request)
        trial = ServerTrial(request, self._placer, self._scheduler, self._sync, read_again)
        verdict = judge(trial, request.hosts or ())
        if verdict.outcome == shadow.WOULD_PLACE and self._may_have_lost_a_race(request):
            return None
        if request.turned_away:
            verdict = _of_turned_away(verdict)
        if verdict.outcome in shadow.DIFFERENCES and (doubt := self._doubt(request, verdict)):
            return verdict._replace(outcome=shadow.UNJUDGED, reason=f"{doubt} ({verdict.reason})")
        return verdict.unless_late(time.monotonic() - request.heard_at)

    def _may_have_lost_a_race(self, request: HeardRequest) -> bool:
        """Whether a request that overlapped this refused one may hold room that is still hidden."""
        own = set(request.spec.servers)
        return any(
            other.hosts != []
            and other.heard_at < request.known_at
            and not other.spec.is_rebuild
            and own.isdisjoint(other.spec.servers)
            for other in self._backlog.requests()
        )

    def _doubt(self, request: HeardRequest, verdict: Comparison) -> str | None:
        """Why a difference may not be a real one."""
        if self._has_stalled(request.heard_at):
            return "the shadow was paused, and the fleet may have changed meanwhile"
        if not request.certain:
            return "it got no host, but only an admin can read whether the scheduler refused it"
        misread = (self._sync.may_count_against(request, host) for host in verdict.hosts)
        if _lacks_room(verdict) and any(misread):
            return "its host could not be read as it was before the request"
        return None

    def _read_again(self, request: HeardRequest) -> None:
        """One reading serves all the requests whose outcomes were known when it began."""
        if self._read_at < request.known_at:
            self._read_at = time.monotonic()
            self._sync.read_again()

    def _finish(self, request: HeardRequest, verdict: Comparison) -> None:
        self._save(verdict.record(request.record))
        self._outcomes.close(request)
        self._backlog.remove(request)
        self._sync.reveal(request)
        if verdict.outcome not in shadow.AGREEMENTS and request.hosts != []:
            # No claim holds the real host, so the next request must wait for it to be read.
            self._sync.request_round()


def _of_turned_away(verdict: Comparison) -> Comparison:
    """The verdict on servers that no host would build, given the one on them as a refusal."""
    if verdict.outcome == shadow.BOTH_REFUSED and _lacks_room(verdict):
        reason = f"nova-compute turned it away from each host that it was given ({verdict.reason})"
        return verdict._replace(outcome=shadow.OVERCOMMITTED, reason=reason)
    reason = "its build failed on each host that it was given, perhaps for lack of room"
    return verdict._replace(outcome=shadow.UNJUDGED, reason=reason)


def _lacks_room(verdict: Comparison) -> bool:
    return verdict.reason.startswith("no_capacity")
