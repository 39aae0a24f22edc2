"""Heartbeats, which each scheduler casts on the fanout that carries reports.

Its own come back through the same queue as the reports, and so tell how far behind it is. Those of
other schedulers tell whether they all share one ledger.
"""

import logging
import math
import threading
import uuid
from collections.abc import Callable
from typing import Any

from scheduler.manager import Manager
from scheduler.model import fields
from scheduler.model.errors import BilletError, InvalidRequest
from scheduler.model.journal import Document
from scheduler.model.text import printable
from scheduler.state.settings import LIVE_LAG

LOG = logging.getLogger(__name__)

BEAT_SECONDS = 0.5
# How long a starting scheduler listens for one with another ledger before it serves.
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
        # When the newest heartbeat that has come back was cast. Any message behind it is newer.
        self.heard = -math.inf
        self.serving = threading.Event()
        self.wants_reports = False  # set when they can be heard again; cleared by whoever asks
        self.patience = LIVE_LAG  # the lag past which reports count as lost
        self._manager = manager
        self._name = name
        self._refuse_to_serve = refuse_to_serve
        self._id = uuid.uuid4().hex
        self._first_heard = math.inf
        self._lost = True
        self._peers: dict[str, float] = {}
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
        }

    def hear(self, beat: dict[str, Any]) -> None:
        try:
            if beat.get("sender") == self._id:
                self._hear_own(fields.figure(beat.get("sent"), "sent"))
            elif self.heard > -math.inf:  # A stream replays heartbeats of schedulers long gone.
                self._hear_peer(beat)
        except InvalidRequest as error:
            LOG.warning("Ignoring a heartbeat: %s", printable(error))

    def check(self) -> None:
        """Notice that heartbeats have stopped coming back. Called before each answer."""
        if not self._lost and self._manager.clock() - self.heard > self.patience:
            with self._changing:
                if not self._lost and self._manager.clock() - self.heard > self.patience:
                    LOG.warning(
                        "Reports are not being heard: the broker is away, or work is queued"
                    )
                    self._manager.lose_reports(self.heard)
                    self._lost = True

    def status(self) -> Document:
        now = self._manager.clock()
        peers = sorted(name for name, at in list(self._peers.items()) if now - at < _PEER_SECONDS)
        return {
            "lag": round(now - self.heard, 2) if self.heard > -math.inf else None,
            "peers": peers,
        }

    def _hear_own(self, sent: float) -> None:
        self.check()
        now = self._manager.clock()
        with self._changing:
            regained = self._lost and now - sent <= LIVE_LAG
            if regained:
                self._manager.regain_reports()
            self.heard = max(self.heard, min(sent, now))
            self._lost &= not regained
            self._first_heard = min(self._first_heard, now)
            self.wants_reports |= regained
        if sent >= self._first_heard + LISTEN_SECONDS:
            self.serving.set()

    def _hear_peer(self, beat: dict[str, Any]) -> None:
        host, ledger = (fields.name(beat.get(key), key) for key in ("host", "ledger"))
        entry = fields.whole(beat.get("entry"), "entry", 0, 2**63)
        own_ledger, own_entry = self._manager.position
        if ledger == own_ledger:
            if len(self._peers) > _MOST_PEERS:
                self._peers.clear()
            self._peers[host] = self._manager.clock()
        # The one already serving stays; between equals, the ledger that holds more.
        elif (beat.get("serving") is True, entry, ledger) > (
            self.serving.is_set(),
            own_entry,
            own_ledger,
        ):
            self._refuse_to_serve(
                BilletError(
                    f"Refusing to serve: scheduler {printable(host)} is on this topic with a "
                    f"separate ledger ({printable(ledger)}; this one is {own_ledger}), and the two "
                    "would double-book. Give all schedulers the same [database] connection."
                )
            )
