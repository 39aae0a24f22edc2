"""Sends ``scheduler.select_destinations.start`` and ``.end``, wherever ``nova.conf`` says."""

import functools
from collections.abc import Callable
from typing import Any

import oslo_messaging
from oslo_config import cfg
from oslo_context import context

from scheduler.common.send_queue import SendQueue
from scheduler.model.journal import Document
from scheduler.nova.translate import payloads
from scheduler.rpc import transport

_MOST_UNSENT = 5000  # Each holds a request, of some tens of kilobytes.


class NovaNotifications:
    """``nova_conf`` has Nova's options. With no notification driver there, this sends nothing."""

    def __init__(self, nova_conf: cfg.ConfigOpts, host: str) -> None:
        self._queue = SendQueue(nova_conf, _MOST_UNSENT)
        self._formats: list[tuple[Any, Callable[[Document], Document]]] = []
        if not self._queue.has_drivers:
            return
        settings = nova_conf.notifications
        # The serializer passes on the request's ids, and never the user's token.
        notifier = functools.partial(
            oslo_messaging.Notifier, self._queue.transport, serializer=transport.RequestIds()
        )
        if settings.notification_format != "versioned":
            self._formats.append((notifier(f"scheduler.{host}"), payloads.legacy))
        if settings.notification_format != "unversioned":
            topics = settings.versioned_notifications_topics
            versioned = notifier(f"nova-scheduler:{host}", topics=topics)
            self._formats.append((versioned, payloads.versioned))

    def start(self) -> None:
        self._queue.start()

    def stop(self) -> None:
        self._queue.stop()

    def announce(self, phase: str, spec_obj: Document, server: str | None = None) -> None:
        """``server`` takes the place of the request's own: Nova ends on the last one of a batch."""
        if not self._formats:
            return
        if server:
            fields = spec_obj["nova_object.data"] | {"instance_uuid": server}
            spec_obj = spec_obj | {"nova_object.data": fields}
        caller = context.get_current() or context.RequestContext(overwrite=False)
        self._queue.put(functools.partial(self._send, caller, phase, spec_obj))

    def _send(self, caller: context.RequestContext, phase: str, spec_obj: Document) -> None:
        for notifier, payload in self._formats:
            notifier.info(caller, f"scheduler.select_destinations.{phase}", payload(spec_obj))
