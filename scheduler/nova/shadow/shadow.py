"""The shadow's threads: one hears the calls, one judges them, and one looks for missed ones."""

import datetime
import logging
import threading
from collections.abc import Sequence
from typing import Protocol

from oslo_config import cfg

from scheduler.common.background import BackgroundLoop
from scheduler.common.batches import batches
from scheduler.model import limits, shadow
from scheduler.model.journal import Document
from scheduler.nova import apis, configuration, options
from scheduler.nova.scheduler_api import LocalManager, SchedulerAPI
from scheduler.nova.shadow.activity import NovaActivity
from scheduler.nova.shadow.backlog import HeardRequest, RequestBacklog
from scheduler.nova.shadow.earlier import EarlierSync, ReadOnlyPlacement
from scheduler.nova.shadow.judge import RequestJudge
from scheduler.nova.shadow.listener import CopyListener, Message
from scheduler.nova.shadow.missed import MissedRequests
from scheduler.nova.shadow.outcomes import OutcomeReader
from scheduler.nova.sync.nova_sync import CHECK
from scheduler.nova.translate.request import RequestSpec
from scheduler.rest import auth
from scheduler.rpc import transport

LOG = logging.getLogger(__name__)

SERVICE = "nova"
_JUDGING_PAUSE = 0.1
_ON_ITS_WAY_SECONDS = 2  # A copy may still be in the queue while Nova already lists its server.
_STARTING = "Nova's calls are not heard until Nova and Placement have been read"
_STARTING_CURE = "Wait, unless another fault is shown: a large cloud takes minutes."


class ShadowRecords(Protocol):
    """What this package needs of the manager's ``shadow_log``."""

    def record(
        self, service: str, requests: object, notes: object, checked_until: object
    ) -> None: ...

    def checked_until(self, service: str) -> datetime.datetime | None: ...

    def since(self, service: str, moment: datetime.datetime) -> list[Document]: ...


class NovaShadow:
    """``notes`` are for the report. Of the schedulers with one ``ledger_id``, only one hears."""

    def __init__(
        self,
        conf: cfg.ConfigOpts,
        manager: LocalManager,
        records: ShadowRecords,
        ledger_id: str,
        notes: Sequence[str] = (),
    ) -> None:
        settings = conf[options.GROUP]
        scheduler, real = SchedulerAPI(manager), apis.connect(conf)
        self._records, self._notes = records, list(notes)
        self._nova = NovaActivity(real.nova.adapter)
        self._backlog = RequestBacklog()
        self._sync = EarlierSync(settings, scheduler, real, self._backlog)
        self._check = manager.faults.check(CHECK)
        self._check.fail(_STARTING, _STARTING_CURE, "broker", log=False)
        novas = transport.connect(configuration.messaging(conf), settings.transport_url)
        self._listener = CopyListener(
            novas, settings.control_exchange, f"billet-shadow.{ledger_id}", self._hear, self._check
        )
        outcomes = OutcomeReader(self._nova, ReadOnlyPlacement(real.placement.adapter))
        self._judge = RequestJudge(
            *(settings, scheduler, self._sync, self._backlog, outcomes),
            self._listener.has_stalled,
            lambda record: self._save([record]),
        )
        self._missed: MissedRequests | None = None
        self._lock = threading.Lock()  # It guards what ``_missed`` knows of the records.
        self._stopping = threading.Event()
        self._judging = BackgroundLoop("Judging Nova's requests", self._step, _JUDGING_PAUSE)
        self._searching = BackgroundLoop(
            "Looking for missed requests", self._search, min(60, 6 * settings.poll_interval)
        )

    def start(self) -> None:
        self._sync.start()
        threading.Thread(target=self._begin, name="Starting Nova's shadow", daemon=True).start()

    def stop(self) -> None:
        """The requests that are still waiting will be found to have been missed."""
        self._stopping.set()
        for part in (self._judging, self._searching, self._listener, self._sync):
            part.stop()

    def _begin(self) -> None:
        self._sync.ready.wait()
        self._listener.start()
        self._listener.listening.wait()
        self._judging.start()
        self._searching.start()

    def _hear(self, message: Message) -> None:
        arguments = message.arguments
        match message.method:
            case "select_destinations":
                spec = RequestSpec(arguments["spec_obj"], arguments.get("instance_uuids"))
                alternates = bool(arguments.get("return_alternates"))
                request = HeardRequest.of(spec, alternates, message.request_id, message.timestamp)
                self._backlog.add(request)
                self._sync.expect(request)
            case "update_aggregates" | "delete_aggregate":
                self._sync.request_round()
            case "delete_instance_info":
                listing = self._sync.fleet.hosts_by_consumer
                self._sync.mark_stale(listing.get(arguments["instance_uuid"], ()))

    def _step(self) -> None:
        self._recent()
        self._judge.step()

    def _search(self) -> None:
        missed, began = self._recent(), datetime.datetime.now(datetime.timezone.utc)
        with self._check.attempt("activity", auth.POLICY_CURE):
            candidates = missed.candidates()
        if candidates and self._stopping.wait(_ON_ITS_WAY_SECONDS):
            return
        # A request is recorded before it leaves the backlog, so the backlog is read first.
        waiting = {server for each in self._backlog.requests() for server in each.spec.servers}
        with self._lock:
            records = missed.still_missing(candidates, waiting)
        for some in batches(records, limits.SHADOWED_PER_CALL):
            self._save(some)
        with self._lock:
            missed.advance(began)
        self._save([])

    def _recent(self) -> MissedRequests:
        """What has been recorded lately. At first, that is read from the ledger."""
        with self._lock:
            if self._missed is None:
                now = datetime.datetime.now(datetime.timezone.utc)
                missed = MissedRequests(self._nova, self._records.checked_until(SERVICE) or now)
                missed.note(self._records.since(SERVICE, missed.records_needed_since))
                self._missed = missed
            return self._missed

    def _save(self, records: list[Document]) -> None:
        missed = self._recent()
        checked_until = shadow.time_text(missed.checked_until)
        self._records.record(SERVICE, records, self._notes, checked_until)
        with self._lock:
            missed.note(records)
