"""Sends notifications from a thread of its own, so that no caller waits for a broker."""

import importlib.metadata
import logging
import queue
import threading
from collections.abc import Callable
from typing import Any

import oslo_messaging
from oslo_config import cfg

from scheduler.common import concurrency, conf_check
from scheduler.model import fields
from scheduler.model.errors import BadInput
from scheduler.model.text import quoted

LOG = logging.getLogger(__name__)

GROUP = "oslo_messaging_notifications"
_FLUSH_SECONDS = 2


class SendQueue:
    """Each entry has a weight. While the unsent ones weigh ``limit``, new ones are dropped."""

    def __init__(self, conf: cfg.ConfigOpts, limit: int) -> None:
        self.dropped = 0
        self.transport = _connect(conf)
        self.has_drivers = _has_drivers(conf)
        self._limit = limit
        self._queue: queue.Queue[tuple[Callable[[], None], int] | None] = queue.Queue()
        self._unsent = 0
        self._unsent_lock = threading.Lock()
        self._sender = threading.Thread(target=self._send_all, name="notify", daemon=True)

    def start(self) -> None:
        self._sender.start()

    def stop(self) -> None:
        """Send what is queued, unless the broker is away."""
        if self._sender.is_alive():
            self._queue.put(None)
            concurrency.join(self._sender, _FLUSH_SECONDS)

    def put(self, send: Callable[[], None], weight: int = 1) -> None:
        with self._unsent_lock:
            if self._unsent >= self._limit:
                self.dropped += 1
                return
            self._unsent += weight
        self._queue.put((send, weight))

    def _send_all(self) -> None:
        drops_logged = 0
        while queued := self._queue.get():
            send, weight = queued
            try:
                send()
            except Exception as error:  # One failure must not end all later notifications.
                LOG.error("Cannot send a notification: %s", conf_check.safe_message(error))
            with self._unsent_lock:
                self._unsent -= weight
            if self.dropped > drops_logged and self._queue.empty():
                LOG.warning("Dropped %d notifications", self.dropped - drops_logged)
                drops_logged = self.dropped
        self.transport.cleanup()


def _connect(conf: cfg.ConfigOpts) -> Any:
    try:
        return oslo_messaging.get_notification_transport(conf)
    except (oslo_messaging.InvalidTransportURL, oslo_messaging.DriverLoadFailure, ValueError):
        conf_check.check(conf)
        # These errors' messages repeat the URL, with its password.
        raise BadInput(f"[{GROUP}] transport_url is not a usable URL") from None


def _has_drivers(conf: cfg.ConfigOpts) -> bool:
    drivers = set(conf[GROUP].driver) - {"noop", ""}
    if not drivers:
        return False
    # oslo.messaging would pass over a name that it does not know, and send nothing.
    known = importlib.metadata.entry_points(group="oslo.messaging.notify.drivers").names
    if unknown := drivers - known:
        name = min(unknown)
        raise BadInput(f"[{GROUP}] driver: there is no {quoted(name)}{fields.guess(name, known)}")
    return True
