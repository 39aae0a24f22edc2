"""Hears copies of the messages for nova-scheduler, which still gets every one of them.

The queues are exclusive, so the broker deletes them when this process goes. They are short, and
drop their oldest message when full, so a process that is slow or frozen holds up no sender.
"""

import contextlib
import functools
import json
import logging
import math
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import amqp

from scheduler.common.background import BackgroundLoop
from scheduler.common.conf_check import safe_message
from scheduler.common.faults import HealthCheck, NeedsOperator
from scheduler.model.journal import Document
from scheduler.model.text import printable

LOG = logging.getLogger(__name__)

TOPIC = "scheduler"
QUEUE_LIMITS = {
    "x-queue-type": "classic",
    "x-max-length": 1000,
    "x-max-length-bytes": 32 * 2**20,
    "x-message-ttl": 60_000,
    # This overrides any policy of the broker's that would refuse Nova's message instead.
    "x-overflow": "drop-head",
}
_PREFETCH = 16  # The limits do not count the messages that have been delivered.
_RETRY_SECONDS = 5
_TICK_SECONDS = 0.5
_STALL_SECONDS = 5
_CHECK_URL = "Check the broker, and that Billet has the transport_url of nova-api."


class Message(NamedTuple):
    """A call or a cast. Of its context, which has the user's token, only these two fields are kept.

    Never log the arguments, which hold the URLs of a cell's database and broker.
    """

    method: str
    arguments: Document
    request_id: str | None
    timestamp: str | None  # This is when nova-api took the user's request.


def read_message(body: bytes | str) -> Message:
    fields = json.loads(json.loads(body)["oslo.message"])
    request_id = fields.get("_context_request_id")
    return Message(
        fields["method"],
        fields.get("args") or {},
        printable(request_id[:80]) if request_id else None,
        fields.get("_context_timestamp"),
    )


class CopyListener:
    """Passes each message to ``take``, which must not block. ``name`` is for its queues."""

    def __init__(
        self,
        transport: Any,
        exchange: str,
        name: str,
        take: Callable[[Message], None],
        check: HealthCheck,
    ) -> None:
        self.listening = threading.Event()
        self._transport, self._exchange, self._name = transport, exchange, name
        self._take, self._check = take, check
        self._stopping = threading.Event()
        self._standing_by = False
        self._ticked_at = self._resumed_at = -math.inf
        self._loop = BackgroundLoop("Hearing Nova's calls", self._listen, _RETRY_SECONDS)

    def start(self) -> None:
        self._loop.start()

    def stop(self) -> None:
        self._stopping.set()
        self._loop.stop()
        self._loop.join(_STALL_SECONDS)

    def has_stalled(self, since: float) -> bool:
        """Whether the listener has paused since then, or was still catching up after a pause."""
        paused = time.monotonic() - self._ticked_at > _STALL_SECONDS
        return paused or self._resumed_at > since - _STALL_SECONDS

    def _listen(self) -> None:
        with self._check.attempt("broker", _CHECK_URL):
            try:
                self._listen_on_rabbitmq()
            except amqp.ResourceLocked:
                if not self._standing_by:
                    LOG.info("Standing by: another scheduler of this ledger is shadowing Nova")
                self._standing_by = True
            except amqp.NotFound as error:
                problem = f"No nova-scheduler is on Nova's broker: {safe_message(error)}"
                raise NeedsOperator(problem, f"Start nova-scheduler. {_CHECK_URL}") from None
            except Exception as error:  # These come from kombu, amqp and sockets.
                raise NeedsOperator(f"Cannot hear Nova's calls: {safe_message(error)}") from None
            finally:
                self.listening.clear()

    def _listen_on_rabbitmq(self) -> None:
        # This connection is oslo.messaging's, so that it has Nova's hosts and TLS settings.
        borrowed = self._transport._driver._get_connection("listen", retry=0)
        try:
            connection = borrowed.connection.connection
            self._consume(connection.channel())
            self._check.clear("broker")
            self._tick()
            self.listening.set()
            LOG.info("Shadowing Nova's scheduler")
            while not self._stopping.is_set():
                with contextlib.suppress(TimeoutError):
                    connection.drain_events(timeout=_TICK_SECONDS)
                connection.heartbeat_check()
                self._tick()
        finally:
            with contextlib.suppress(Exception):  # The connection may be dead already.
                borrowed.close()

    def _consume(self, channel: Any) -> None:
        # The exchanges are Nova's, so they are not declared. The casts have a queue of their own,
        # where the many that computes send cannot push out a call.
        bindings = {"calls": (self._exchange, TOPIC), "casts": (f"{TOPIC}_fanout", "")}
        channel.basic_qos(prefetch_size=0, prefetch_count=_PREFETCH, a_global=False)
        for suffix, (exchange, key) in bindings.items():
            name = f"{self._name}.{suffix}"
            channel.queue_declare(name, exclusive=True, auto_delete=True, arguments=QUEUE_LIMITS)
            channel.queue_bind(name, exchange, key)
            channel.basic_consume(name, callback=functools.partial(self._hear, channel))

    def _hear(self, channel: Any, raw: amqp.Message) -> None:
        delivered = channel.message_to_python(raw)  # This undoes any compression.
        self._tick()
        try:
            self._take(read_message(delivered.body))
        except Exception as error:
            # Only the type is logged, since the error's text may quote the message.
            LOG.warning("Cannot read a message for nova-scheduler: %s", type(error).__name__)
        delivered.ack()

    def _tick(self) -> None:
        now = time.monotonic()
        if 0 < self._ticked_at < now - _STALL_SECONDS:
            self._resumed_at = now
        self._ticked_at = now
