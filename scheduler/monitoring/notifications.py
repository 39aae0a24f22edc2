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
MOST_UNSENT = 200_000  # by weight: about 18,000 notifications of one consumer each
_HOSTS_AT_ONCE = 1000
_FLUSH_SECONDS = 2


class HostsChanged(NamedTuple):
    state: str
    kind: str
    hosts: list[str]


News = events.Decided | events.Lapsed | HostsChanged


class Notifications:
    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self.dropped = 0
        self._transport = _connect(conf)
        self._notifier = _notifier(conf, self._transport)
        self._queue: queue.Queue[tuple[News, float] | None] = queue.Queue()
        self._unsent = 0
        self._counting = threading.Lock()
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
        for start in range(0, len(hosts), _HOSTS_AT_ONCE):
            self._put(HostsChanged(state, kind, hosts[start : start + _HOSTS_AT_ONCE]))

    def _put(self, news: News) -> None:
        with self._counting:
            if self._unsent >= MOST_UNSENT:
                self.dropped += 1
                return
            self._unsent += _weight(news)
        self._queue.put((news, time.time()))

    def _send_all(self) -> None:
        mourned = 0
        while queued := self._queue.get():
            news, moment = queued
            try:
                self._send(news, moment)
            except Exception as error:  # one failure must not end all later notifications
                LOG.error("Cannot send a notification: %s", conf_check.safe_message(error))
            with self._counting:
                self._unsent -= _weight(news)
            if self.dropped > mourned and self._queue.empty():
                LOG.warning("Dropped %d notifications", self.dropped - mourned)
                mourned = self.dropped
        self._transport.cleanup()

    def _send(self, news: News, moment: float) -> None:
        name, payload = _describe(news)
        payload["time"] = datetime.datetime.fromtimestamp(moment, datetime.UTC).isoformat()
        # One priority for all: each has a queue, and one that nobody reads grows for ever.
        self._notifier.info({}, f"billet.{name}", payload)


def _connect(conf: cfg.ConfigOpts) -> Any:
    try:
        return oslo_messaging.get_notification_transport(conf)
    except (oslo_messaging.InvalidTransportURL, oslo_messaging.DriverLoadFailure, ValueError):
        conf_check.check(conf)
        # Their messages repeat the URL, password included.
        raise BadInput(f"[{GROUP}] transport_url is not a usable URL") from None


def _notifier(conf: cfg.ConfigOpts, transport: Any) -> Any:
    drivers = set(conf[GROUP].driver) - {"noop", ""}
    if not drivers:
        return None
    # oslo.messaging would pass over a name that it does not know, and send nothing.
    known = importlib.metadata.entry_points(group="oslo.messaging.notify.drivers").names
    for name in sorted(drivers - known):
        raise BadInput(f"[{GROUP}] driver: there is no {quoted(name)}{fields.guess(name, known)}")
    return oslo_messaging.Notifier(transport, f"billet-scheduler.{conf.host}")


def _weight(news: News) -> int:
    """Roughly the memory that it holds, in consumers."""
    if isinstance(news, events.Decided):
        return 10 + sum(len(item.consumers) for item in news.items)
    return 10 + (len(news.hosts) // 10 if isinstance(news, HostsChanged) else 0)


def _describe(news: News) -> tuple[str, Document]:
    if isinstance(news, HostsChanged):
        return f"host.{news.state}", {"kind": news.kind, "hosts": news.hosts}
    if isinstance(news, events.Lapsed):
        claim = news.claim
        where = {"host": claim.host, "moving_to": claim.moving_to, "owner": claim.owner}
        return "claim.lapsed", {**_consumer(claim.consumer, claim.item), **where}
    call = {"method": news.method, "request_id": news.request_id}
    asked = [_consumer(consumer, item) for item in news.items for consumer in item.consumers]
    if news.refusal:
        why = {"code": news.refusal.code, "message": news.refusal.detail}
        return "request.refused", {**call, **why, "consumers": asked}
    placed = [{**each, "host": news.hosts[each["consumer"]]} for each in asked]
    return "request.placed", {**call, "consumers": placed}


def _consumer(consumer: str, item: Item) -> Document:
    return {
        "consumer": consumer,
        "kind": item.kind,
        "resources": dict(item.resources),
        "project_id": item.project_id,
    }
