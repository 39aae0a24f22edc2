"""A client's connection to the broker, opened and closed in bounded time."""

import logging
import threading
from concurrent import futures
from typing import Any

import oslo_messaging

from scheduler.common import concurrency
from scheduler.common.conf_check import safe_message
from scheduler.rpc import api, messaging_options
from scheduler.rpc.transport import RequestIds

LOG = logging.getLogger(__name__)

CONNECT_SECONDS = 10.0
_CLOSE_SECONDS = 2.0


class BrokerConnection:
    """One transport and its reply queue. No other class uses oslo.messaging's private names."""

    def __init__(self, transport: Any) -> None:
        messaging_options.register(transport.conf)  # The caller may have made the transport.
        self._transport = transport
        self._driver = transport._driver
        url = self._driver._url
        addresses = sorted(f"{host.hostname}:{host.port or 5672}" for host in url.hosts)
        self._brokers = max(1, len(addresses))
        self._lock = threading.Lock()
        self._opening: futures.Future[None] | None = None
        unnamed = "localhost:5672" if url.transport == "rabbit" else url.transport
        self.broker = ", ".join(addresses) or unnamed
        self.client = oslo_messaging.get_rpc_client(
            transport,
            oslo_messaging.Target(exchange=api.EXCHANGE, topic=api.SCHEDULER_TOPIC),
            serializer=RequestIds(),
            # Each broker is tried once more. oslo.messaging's default is to try for ever.
            retry=self._brokers,
        )
        self.unanswered = 0  # Calls that have timed out since the last answer.

    def open(self) -> None:
        """Wait for the reply queue, or raise why there is none.

        oslo.messaging opens it inside the first call, and there ignores both ``retry`` and
        ``timeout``. Opening it first, on a thread of its own, also means that a call which was
        given up is never sent when the broker returns.
        """
        with self._lock:
            opening = self._opening
            if opening is None or (opening.done() and opening.exception()):
                opening = self._opening = futures.Future()
                threading.Thread(target=self._open, args=[opening], daemon=True).start()
        try:
            opening.exception(CONNECT_SECONDS)
        except futures.TimeoutError:
            raise TimeoutError(f"no answer within {CONNECT_SECONDS:g} seconds") from None
        opening.result()

    def close(self) -> None:
        """Close, but wait only briefly: oslo.messaging waits for ever on an absent broker."""
        concurrency.join(self.close_after(0), _CLOSE_SECONDS)

    def close_after(self, seconds: float) -> threading.Thread:
        closing = threading.Timer(seconds, self._close)
        closing.daemon = True
        closing.start()
        return closing

    def _open(self, opening: "futures.Future[None]") -> None:
        try:
            if hasattr(self._driver, "_get_reply_q"):
                # The sending connection honours ``retry``, so it fails fast and says why.
                with self._driver._get_connection(retry=self._brokers - 1):
                    self._driver._get_reply_q()
        except Exception as error:
            opening.set_exception(error)
        else:
            opening.set_result(None)

    def _close(self) -> None:
        try:
            self._transport.cleanup()
        except Exception as error:
            LOG.debug("Cannot close the connection: %s", safe_message(error))
