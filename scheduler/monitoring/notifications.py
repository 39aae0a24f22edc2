"""oslo.messaging notifications. They are queued, and sent by a thread that no caller waits for."""

import datetime
import functools
import time
from typing import Any, NamedTuple

import oslo_messaging
from oslo_config import cfg

from scheduler.common.send_queue import SendQueue
from scheduler.model import events
from scheduler.model.journal import Document
from scheduler.model.request import Item

# The limit on the queue, as a sum of _weight: about 18,000 notifications of one consumer each.
MOST_UNSENT = 200_000
_HOSTS_PER_NOTIFICATION = 1000


class HostsChanged(NamedTuple):
    state: str
    kind: str
    hosts: list[str]


Notification = events.Decided | events.Lapsed | HostsChanged


class Notifications:
    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._queue = SendQueue(conf, MOST_UNSENT)
        self._notifier: Any = None
        if self._queue.has_drivers:
            publisher = f"billet-scheduler.{conf.host}"
            self._notifier = oslo_messaging.Notifier(self._queue.transport, publisher)

    @property
    def enabled(self) -> bool:
        return self._notifier is not None

    @property
    def dropped(self) -> int:
        return self._queue.dropped

    def start(self) -> None:
        self._queue.start()

    def stop(self) -> None:
        self._queue.stop()

    def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.LostRace):
            self._put(event)

    def announce(self, state: str, kind: str, hosts: list[str]) -> None:
        for start in range(0, len(hosts), _HOSTS_PER_NOTIFICATION):
            self._put(HostsChanged(state, kind, hosts[start : start + _HOSTS_PER_NOTIFICATION]))

    def _put(self, notification: Notification) -> None:
        send = functools.partial(self._send, notification, time.time())
        self._queue.put(send, _weight(notification))

    def _send(self, notification: Notification, timestamp: float) -> None:
        name, payload = _describe(notification)
        payload["time"] = datetime.datetime.fromtimestamp(
            timestamp, datetime.timezone.utc
        ).isoformat()
        # All are sent as info: each priority has its own queue, and an unread queue grows for ever.
        self._notifier.info({}, f"billet.{name}", payload)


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
