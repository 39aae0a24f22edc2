"""oslo.messaging notifications. They are queued, and sent by a thread that no caller waits for."""

import datetime
import importlib.metadata
import logging
import queue
import threading
import time
from typing import Any, NamedTuple

import oslo_messaging
from oslo_config import cfg

from scheduler.common import concurrency, conf_check
from scheduler.model import events, fields
from scheduler.model.errors import BadInput
from scheduler.model.journal import Document
from scheduler.model.request import Item
from scheduler.model.text import quoted

LOG = logging.getLogger(__name__)

GROUP = "oslo_messaging_notifications"
# The limit on the queue, as a sum of _weight: about 18,000 notifications of one consumer each.
MOST_UNSENT = 200_000
_HOSTS_PER_NOTIFICATION = 1000
_FLUSH_SECONDS = 2


class HostsChanged(NamedTuple):
    state: str
    kind: str
    hosts: list[str]


Notification = events.Decided | events.Lapsed | HostsChanged


class Notifications:
    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self.dropped = 0
        self._transport = _connect(conf)
        self._notifier = _notifier(conf, self._transport)
        self._queue: queue.Queue[tuple[Notification, float] | None] = queue.Queue()
        self._unsent = 0
        self._unsent_lock = threading.Lock()
        self._sender = threading.Thread(target=self._send_all, name="notify", daemon=True)

    @property
    def enabled(self) -> bool:
        return self._notifier is not None

    def start(self) -> None:
        self._sender.start()

    def stop(self) -> None:
        """Send what is queued, unless the broker is away."""
        if self._sender.is_alive():
            self._queue.put(None)
            concurrency.join(self._sender, _FLUSH_SECONDS)

    def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.LostRace):
            self._put(event)

    def announce(self, state: str, kind: str, hosts: list[str]) -> None:
        for start in range(0, len(hosts), _HOSTS_PER_NOTIFICATION):
            self._put(HostsChanged(state, kind, hosts[start : start + _HOSTS_PER_NOTIFICATION]))

    def _put(self, notification: Notification) -> None:
        with self._unsent_lock:
            if self._unsent >= MOST_UNSENT:
                self.dropped += 1
                return
            self._unsent += _weight(notification)
        self._queue.put((notification, time.time()))

    def _send_all(self) -> None:
        drops_logged = 0
        while queued := self._queue.get():
            notification, timestamp = queued
            try:
                self._send(notification, timestamp)
            except Exception as error:  # One failure must not end all later notifications.
                LOG.error("Cannot send a notification: %s", conf_check.safe_message(error))
            with self._unsent_lock:
                self._unsent -= _weight(notification)
            if self.dropped > drops_logged and self._queue.empty():
                LOG.warning("Dropped %d notifications", self.dropped - drops_logged)
                drops_logged = self.dropped
        self._transport.cleanup()

    def _send(self, notification: Notification, timestamp: float) -> None:
        name, payload = _describe(notification)
        payload["time"] = datetime.datetime.fromtimestamp(
            timestamp, datetime.timezone.utc
        ).isoformat()
        # All are sent as info: each priority has its own queue, and an unread queue grows for ever.
        self._notifier.info({}, f"billet.{name}", payload)


def _connect(conf: cfg.ConfigOpts) -> Any:
    try:
        return oslo_messaging.get_notification_transport(conf)
    except (oslo_messaging.InvalidTransportURL, oslo_messaging.DriverLoadFailure, ValueError):
        conf_check.check(conf)
        # These errors' messages repeat the URL, with its password.
        raise BadInput(f"[{GROUP}] transport_url is not a usable URL") from None


def _notifier(conf: cfg.ConfigOpts, transport: Any) -> Any:
    drivers = set(conf[GROUP].driver) - {"noop", ""}
    if not drivers:
        return None
    # oslo.messaging would pass over a name that it does not know, and send nothing.
    known = importlib.metadata.entry_points(group="oslo.messaging.notify.drivers").names
    if unknown := drivers - known:
        name = min(unknown)
        raise BadInput(f"[{GROUP}] driver: there is no {quoted(name)}{fields.guess(name, known)}")
    return oslo_messaging.Notifier(transport, f"billet-scheduler.{conf.host}")


def _weight(notification: Notification) -> int:
    """Roughly how much memory a queued notification holds, where one consumer is 1."""
    if isinstance(notification, events.Decided):
        return 10 + sum(len(item.consumers) for item in notification.items)
    if isinstance(notification, HostsChanged):
        return 10 + len(notification.hosts) // 10
    return 10


def _describe(notification: Notification) -> tuple[str, Document]:
    if isinstance(notification, HostsChanged):
        return f"host.{notification.state}", {
            "kind": notification.kind,
            "hosts": notification.hosts,
        }
    if isinstance(notification, events.Lapsed):
        claim = notification.claim
        where = {"host": claim.host, "moving_to": claim.moving_to, "owner": claim.owner}
        return "claim.lapsed", {**_consumer(claim.consumer, claim.item), **where}
    call = {"method": notification.method, "request_id": notification.request_id}
    asked = [
        _consumer(consumer, item) for item in notification.items for consumer in item.consumers
    ]
    if notification.refusal:
        why = {"code": notification.refusal.code, "message": notification.refusal.detail}
        return "request.refused", {**call, **why, "consumers": asked}
    placed = [{**each, "host": notification.hosts[each["consumer"]]} for each in asked]
    return "request.placed", {**call, "consumers": placed}


def _consumer(consumer: str, item: Item) -> Document:
    return {
        "consumer": consumer,
        "kind": item.kind,
        "resources": dict(item.resources),
        "project_id": item.project_id,
    }
