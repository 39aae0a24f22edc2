"""Heartbeats, which each scheduler casts on the fanout that carries reports.

A scheduler's own heartbeats come back through the same queue as the reports, and so show how far
behind it is. The heartbeats of its peers show whether they all share one ledger, and carry their
faults, so that ``billet status`` shows those whichever scheduler answers.
"""

import logging
import math
import threading
import uuid
from collections.abc import Callable
from typing import Any

import cachetools

from scheduler.common.faults import CheckFault
from scheduler.manager import Manager
from scheduler.model import fields
from scheduler.model.errors import BilletError, InvalidRequest
from scheduler.model.journal import Document
from scheduler.model.text import printable
from scheduler.state.settings import LIVE_LAG

LOG = logging.getLogger(__name__)

BEAT_SECONDS = 0.5
# Before it serves, a starting scheduler listens this long for a peer with another ledger.
LISTEN_SECONDS = 1.2
_PEER_SECONDS = 10
_MOST_PEERS = 1000


class Heartbeat:
    def __init__(
        self,
        manager: Manager,
        name: str,
        refuse_to_serve: Callable[[BilletError], None],
    ) -> None:
        # The newest heartbeat to come back was sent then. Any message behind it was sent later.
        self.caught_up_to = -math.inf
        self.serving = threading.Event()
        # This is set when reports can arrive again, and cleared once the agents have been asked.
        self.wants_reports = False
        self.most_lag = LIVE_LAG  # Past this lag, reports count as lost.
        self._manager = manager
        self._name = name
        self._refuse_to_serve = refuse_to_serve
        self._id = uuid.uuid4().hex
        self._first_received = math.inf
        self._reports_lost = True
        # For each peer, these are the faults in its last heartbeat.
        self._peers = cachetools.TTLCache[str, list[CheckFault]](
            _MOST_PEERS, _PEER_SECONDS, manager.clock
        )
        self._peers_lock = threading.Lock()
        self._changing = threading.Lock()

    def beat(self) -> Document:
        """The arguments of the next heartbeat."""
        ledger, entry = self._manager.position
        return {
            "sender": self._id,
            "host": self._name,
            "sent": self._manager.clock(),
            "ledger": ledger,
            "entry": max(entry, 0),
            "serving": self.serving.is_set(),
            "faults": [fault._asdict() for fault in self._manager.faults.current()],
        }

    def receive(self, beat: dict[str, Any]) -> None:
        try:
            if beat.get("sender") == self._id:
                self._receive_own(fields.figure(beat.get("sent"), "sent"))
            elif self.caught_up_to > -math.inf:
                # Before its own first one, a stream replays heartbeats of schedulers long gone.
                self._receive_from_peer(beat)
        except InvalidRequest as error:
            LOG.warning("Ignoring a heartbeat: %s", printable(error))

    def check(self) -> None:
        """Notice that heartbeats have stopped coming back. This runs before each answer."""
        if not self._is_newly_late():
            return
        with self._changing:
            if self._is_newly_late():
                LOG.warning("Reports are not being heard: the broker is away, or work is queued")
                self._manager.lose_reports(self.caught_up_to)
                self._reports_lost = True

    def status(self) -> Document:
        now = self._manager.clock()
        with self._peers_lock:
            peers = sorted(self._peers)
        return {
            "lag": round(now - self.caught_up_to, 2) if self.caught_up_to > -math.inf else None,
            "peers": peers,
        }

    def peer_faults(self) -> list[Document]:
        with self._peers_lock:
            peers = sorted(self._peers.items())
        return [{"scheduler": peer, **each._asdict()} for peer, faults in peers for each in faults]

    def _is_newly_late(self) -> bool:
        return not self._reports_lost and self._manager.clock() - self.caught_up_to > self.most_lag

    def _receive_own(self, sent: float) -> None:
        self.check()
        now = self._manager.clock()
        with self._changing:
            regained = self._reports_lost and now - sent <= LIVE_LAG
            if regained:
                self._manager.regain_reports()
            self.caught_up_to = max(self.caught_up_to, min(sent, now))
            self._first_received = min(self._first_received, now)
            if regained:
                self._reports_lost = False
                self.wants_reports = True
        if sent >= self._first_received + LISTEN_SECONDS:
            self.serving.set()

    def _receive_from_peer(self, beat: dict[str, Any]) -> None:
        host, ledger = (fields.name(beat.get(key), key) for key in ("host", "ledger"))
        entry = fields.whole(beat.get("entry"), "entry", 0, 2**63)
        own_ledger, own_entry = self._manager.position
        if ledger == own_ledger:
            with self._peers_lock:
                self._peers[host] = _faults_in(beat)
            return
        # The scheduler that is already serving stays. Otherwise the one with more entries does.
        peer_rank = (beat.get("serving") is True, entry, ledger)
        own_rank = (self.serving.is_set(), own_entry, own_ledger)
        if peer_rank > own_rank:
            self._refuse_to_serve(
                BilletError(
                    f"Refusing to serve: scheduler {printable(host)} is on this topic with a "
                    f"separate ledger ({printable(ledger)}; this one is {own_ledger}), and the two "
                    "would double-book. Give all schedulers the same [database] connection."
                )
            )


def _faults_in(beat: dict[str, Any]) -> list[CheckFault]:
    """An earlier release sends none, and a later one may send more fields."""
    listed = beat.get("faults")
    return [
        CheckFault(
            check=printable(entry.get("check")),
            problem=printable(entry.get("problem")),
            cure=printable(entry.get("cure")),
            warning=entry.get("warning") is True,
        )
        for entry in (listed if isinstance(listed, list) else ())
        if isinstance(entry, dict)
    ]
