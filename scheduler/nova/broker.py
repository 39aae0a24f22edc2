"""Listens on Nova's broker, and keeps checking that Nova's messages can reach this scheduler.

oslo.messaging reconnects in silence, and has no public way to look at an exchange or a queue. So
this module borrows one of its connections, which has the same hosts and TLS settings.
"""

import contextlib
import logging
import math
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import amqp
import oslo_messaging
from oslo_utils import strutils

from scheduler.common.background import BackgroundLoop
from scheduler.common.conf_check import safe_message
from scheduler.common.faults import HealthCheck, NeedsOperator
from scheduler.model.errors import Unavailable

LOG = logging.getLogger(__name__)

CHECK_SECONDS = 10
# For so long a broker may have no conductor, as while a whole control plane restarts.
_NO_CONDUCTOR_SECONDS = 300
_CONDUCTORS = "conductor_fanout"
_QUORUM, _TRANSIENT_QUORUM = "rabbit_quorum_queue", "rabbit_transient_quorum_queue"
_CHECK_URL = "Check the broker, and that [nova] transport_url is the one of nova-api."
_MATCH_QUEUES = (
    f"Give {_QUORUM} and {_TRANSIENT_QUORUM} their values in nova.conf, and restart. For Nova's "
    f"defaults, end [nova] transport_url with ?{_QUORUM}=false&{_TRANSIENT_QUORUM}=false."
)


def with_classic_fanout(url: str | None) -> str | None:
    """A URL that turns quorum queues off does so for transient queues too, unless it names them."""
    query = dict(parse_qsl(urlsplit(url or "").query))
    if _TRANSIENT_QUORUM in query or strutils.bool_from_string(query.get(_QUORUM, "true")):
        return url
    return f"{url}&{_TRANSIENT_QUORUM}=false"


class NovaListener:
    """Runs an RPC server on ``target``. While it cannot, ``check`` says why."""

    def __init__(
        self,
        transport: Any,
        target: oslo_messaging.Target,
        new_server: Callable[[], Any],
        check: HealthCheck,
    ) -> None:
        self._transport = transport
        self._target = target
        self._new_server = new_server
        self._check = check
        self._server: Any = None
        self._borrowed: Any = None
        self._no_conductor_since = math.inf
        self._loop = BackgroundLoop(
            "Listening on Nova's broker", self._listen, CHECK_SECONDS, logging.ERROR
        )

    def run(self) -> None:
        """Listen until ``stop``."""
        self._loop.run()

    def stop(self) -> None:
        """Finish the calls under way."""
        self._loop.stop()
        if self._server:
            self._server.stop()
            self._server.wait()
            self._transport.cleanup()

    def _listen(self) -> None:
        with self._check.attempt("broker", _CHECK_URL):
            if self._transport._driver._url.transport != "rabbit":
                self._start_server()
                return
            try:
                self._listen_on_rabbitmq()
            except amqp.PreconditionFailed as error:
                problem = f"Billet's queue settings are not Nova's: {safe_message(error)}"
                raise NeedsOperator(problem, _MATCH_QUEUES) from None
            except Unavailable:
                raise
            except Exception as error:  # These come from kombu, amqp and sockets.
                self._disconnect()
                raise Unavailable(f"Nova's broker cannot be used: {safe_message(error)}") from None

    def _listen_on_rabbitmq(self) -> None:
        if self._borrowed is None:
            self._borrowed = self._transport._driver._get_connection("listen", retry=0)
        connection = self._borrowed.connection
        durable = connection.rabbit_transient_quorum_queue or connection.rabbit_stream_fanout
        channel = connection.channel
        if _exists(channel, _CONDUCTORS):
            self._no_conductor_since = math.inf
            # This fails unless Billet declares fanouts as Nova does. If it went on and made the
            # schedulers' fanout in its own way, every cast of Nova's to it would fail.
            channel.exchange_declare(_CONDUCTORS, "fanout", durable=durable, auto_delete=True)
            _keep_fanout(channel, f"{self._target.topic}_fanout", durable)
        else:
            self._no_conductor_since = min(self._no_conductor_since, time.monotonic())

        if self._server is None:
            self._start_server()
        elif not _is_consumed(channel, f"{self._target.topic}.{self._target.server}"):
            raise Unavailable("This scheduler has lost its connection to Nova's broker")
        if time.monotonic() - self._no_conductor_since > _NO_CONDUCTOR_SECONDS:
            raise Unavailable("No nova-conductor is on the broker on which Billet listens")

    def _start_server(self) -> None:
        if self._server:
            return
        server = self._new_server()  # A server that has failed ignores a second start.
        try:
            server.start()
        except oslo_messaging.MessagingException as error:
            cure = _MATCH_QUEUES if "PRECONDITION_FAILED" in str(error) else ""
            problem = f"Cannot listen on Nova's broker: {safe_message(error)}"
            raise NeedsOperator(problem, cure) from None
        self._server = server
        LOG.info("Serving Nova's scheduler RPC")

    def _disconnect(self) -> None:
        borrowed, self._borrowed = self._borrowed, None
        if borrowed:
            with contextlib.suppress(Exception):  # The connection is most likely dead already.
                borrowed.close()


def _keep_fanout(channel: Any, fanout: str, durable: bool) -> None:
    """Make the schedulers' fanout outlive its last listener.

    RabbitMQ deletes it with its last binding. nova-compute believes that it is still there, and
    its next cast fails the build that it was part of. A binding to another exchange prevents that,
    and unlike a queue it holds no messages and belongs to no node of a cluster.
    """
    keeper = f"billet.{fanout}"
    channel.exchange_declare(fanout, "fanout", durable=durable, auto_delete=True)
    channel.exchange_declare(keeper, "fanout", durable=True, auto_delete=False)
    channel.exchange_bind(destination=keeper, source=fanout)


def _exists(channel: Any, exchange: str) -> bool:
    try:
        channel.exchange_declare(exchange, "fanout", passive=True)
    except amqp.NotFound:
        return False
    return True


def _is_consumed(channel: Any, queue: str) -> bool:
    try:
        return bool(channel.queue_declare(queue, passive=True).consumer_count)
    except amqp.NotFound:
        return False
