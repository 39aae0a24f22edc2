"""Sending one message to the scheduler: versions, bounded waits, retries and plain errors."""

import logging
import random
import re
import threading
import time
from concurrent import futures
from typing import Any

import oslo_messaging
from kombu import exceptions as kombu_errors
from oslo_config import cfg

from scheduler.model import errors
from scheduler.model.text import printable, quoted
from scheduler.rpc import api
from scheduler.rpc.transport import RequestIds

LOG = logging.getLogger(__name__)

UPGRADE_OPTS = [
    cfg.StrOpt(
        "scheduler",
        help="The newest RPC version to send to Billet's scheduler, such as 1.0. Set it to the "
        "oldest running scheduler's during an upgrade. Unset, there is no cap.",
    )
]

CONNECT_SECONDS = 10.0
_CLOSE_SECONDS = 2.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 1.0
_DELETES = {"delete_host", "delete_aggregate", "delete_group"}
_BROKER_ERRORS = (oslo_messaging.MessagingException, kombu_errors.KombuError, OSError)


class Unreachable(errors.BilletError):
    """The broker or the scheduler did not answer. The call may or may not have taken effect."""


class UnsupportedVersion(errors.BilletError):
    """The version cap forbids this call, or the scheduler is too old to have it."""


class SchedulerFault(errors.BilletError):
    """The scheduler failed in a way that it should not. Its log has the traceback."""


def configured_cap(conf: cfg.ConfigOpts) -> str | None:
    """Read ``[upgrade_levels] scheduler``, unless the surrounding service owns that option."""
    try:
        conf.register_opts(UPGRADE_OPTS, group="upgrade_levels")
    except cfg.DuplicateOptError:
        # Nova's option of this name holds versions of Nova's own scheduler API.
        return None
    cap: str | None = conf.upgrade_levels.scheduler
    return cap or None


class Caller:
    """Calls and casts on one transport. Safe to share between threads."""

    def __init__(
        self, transport: Any, cap: str | None, timeout: float | None, retries: int, patience: float
    ) -> None:
        major = api.SCHEDULER_VERSION.partition(".")[0]
        if cap is not None and not re.fullmatch(rf"{major}\.[0-9]{{1,4}}", cap):
            raise errors.BadInput(
                f"[upgrade_levels] scheduler must be a version from {major}.0 to "
                f"{api.SCHEDULER_VERSION}, not {quoted(cap)}"
            )
        self._cap, self._retries, self._patience = cap, retries, patience
        self._transport, self._driver = transport, transport._driver
        self._brokers = self._driver._url.hosts
        addresses = sorted(f"{host.hostname}:{host.port or 5672}" for host in self._brokers)
        self.broker = ", ".join(addresses) or f"{self._driver._url.transport}://"
        self._client = oslo_messaging.get_rpc_client(
            transport,
            oslo_messaging.Target(exchange=api.EXCHANGE, topic=api.SCHEDULER_TOPIC),
            serializer=RequestIds(),
            version_cap=cap,
            # One more try of each broker. oslo.messaging's default is to try for ever.
            retry=max(1, len(self._brokers)),
        )
        self._timeout = timeout or transport.conf.rpc_response_timeout
        self._lock = threading.Lock()
        self._connection: futures.Future[None] | None = None

    def can_send(self, method: str) -> bool:
        """Whether the version cap allows a method."""
        return self._cap is None or self._client.can_send_version(api.METHOD_VERSIONS[method])

    def cast(self, context: Any, method: str, arguments: dict[str, Any]) -> None:
        """Send to every scheduler, and wait for none."""
        try:
            self._prepare(method, fanout=True).cast(context, method, **arguments)
        except _BROKER_ERRORS as error:
            raise self._broker_error(error) from None

    def call(self, context: Any, method: str, arguments: dict[str, Any], repeatable: bool) -> Any:
        """Send to one scheduler, trying again while that is safe and within the bounds."""
        client = self._prepare(method, timeout=self._timeout)
        self._connect()
        retries = self._retries if repeatable else 0
        give_up, pause, maybe_done = None, _FIRST_PAUSE, False
        while True:
            try:
                return self._call_once(client, context, method, arguments)
            except errors.NotFound:
                if maybe_done and method in _DELETES:
                    return None  # The attempt whose answer was lost deleted it.
                raise
            except Unreachable as error:
                if retries <= 0:
                    raise
                retries, maybe_done = retries - 1, True
                LOG.warning("Trying %s again: %s", method, error)
            except (errors.NotReady, errors.Unavailable) as error:
                give_up = give_up or time.monotonic() + self._patience
                if time.monotonic() >= give_up:
                    raise
                maybe_done |= isinstance(error, errors.Unavailable)
                LOG.debug("Trying %s again: %s", method, printable(error))
                time.sleep(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, _LONGEST_PAUSE)

    def close(self) -> None:
        """Close the connections. oslo.messaging would wait for ever for a broker that is away."""
        closing = threading.Thread(target=self._cleanup, daemon=True)
        closing.start()
        closing.join(_CLOSE_SECONDS)

    def _cleanup(self) -> None:
        try:
            self._transport.cleanup()
        except Exception as error:
            LOG.debug("Closing: %s", self._broker_error(error))

    def _prepare(self, method: str, **options: Any) -> Any:
        version = api.METHOD_VERSIONS[method]
        if not self.can_send(method):
            raise UnsupportedVersion(
                f"{method} needs RPC version {version}, but [upgrade_levels] scheduler "
                f"caps it at {self._cap}"
            )
        return self._client.prepare(version=version, **options)

    def _call_once(self, client: Any, context: Any, method: str, arguments: dict[str, Any]) -> Any:
        try:
            return client.call(context, method, **arguments)
        except errors.BilletError as error:
            # oslo.messaging raises a subclass whose text ends in the server's traceback.
            plain = getattr(errors, type(error).__name__.removesuffix("_Remote"))
            raise plain(*error.args, **getattr(error, "kwargs", {})) from None
        except oslo_messaging.RemoteError as error:
            raise _remote_error(method, error.exc_type, error.value) from None
        except oslo_messaging.MessagingTimeout:
            raise Unreachable(
                f"no scheduler answered {method} within {self._timeout:g} seconds "
                f"through the broker at {self.broker}"
            ) from None
        except _BROKER_ERRORS as error:
            raise self._broker_error(error) from None
        except Exception as error:
            # A built-in exception of the server's is rebuilt here, with its traceback as text.
            said, remote, _ = str(error).partition("Traceback (most recent call last)")
            if not remote:
                raise
            raise _remote_error(
                method, type(error).__name__, said.removesuffix("\\n").strip()
            ) from None

    def _connect(self) -> None:
        """Wait a bounded time for the reply queue.

        oslo.messaging opens it inside the first call, and there ignores both ``retry`` and
        ``timeout``. Opening it first, on a thread of its own, also means that a call which was
        given up is never sent when the broker returns.
        """
        with self._lock:
            connection = self._connection
            if connection is None or (connection.done() and connection.exception()):
                connection = self._connection = futures.Future()
                threading.Thread(target=self._open, args=[connection], daemon=True).start()
        try:
            connection.result(CONNECT_SECONDS)
        except Exception as error:
            raise self._broker_error(error) from None

    def _open(self, connection: "futures.Future[None]") -> None:
        try:
            if hasattr(self._driver, "_get_reply_q"):
                # The sending connection honours ``retry``, so it fails fast and says why.
                with self._driver._get_connection(retry=max(0, len(self._brokers) - 1)):
                    self._driver._get_reply_q()
        except Exception as error:
            connection.set_exception(error)
        else:
            connection.set_result(None)

    def _broker_error(self, error: Exception) -> Unreachable:
        reason = str(error) or f"no answer within {CONNECT_SECONDS:g} seconds"
        reason = re.sub(r"://\S*@", "://", reason)
        return Unreachable(f"cannot reach the broker at {self.broker}: {printable(reason)}")


def _remote_error(method: str, name: str, text: str) -> errors.BilletError:
    if name in ("UnsupportedVersion", "NoSuchMethod"):
        return UnsupportedVersion(
            f"the scheduler is too old for {method}, which needs RPC version "
            f"{api.METHOD_VERSIONS[method]}"
        )
    return SchedulerFault(f"the scheduler failed in {method} ({name}: {printable(text)})")
