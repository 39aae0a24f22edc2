"""Sending one message to the scheduler: versions, bounded waits, retries and plain errors."""

import logging
import random
import re
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

import oslo_messaging
from oslo_config import cfg

from scheduler.common.conf_check import safe_message
from scheduler.model import errors
from scheduler.model.text import printable, quoted
from scheduler.rpc import api
from scheduler.rpc.broker_connection import CONNECT_SECONDS, BrokerConnection

LOG = logging.getLogger(__name__)

UPGRADE_OPTS = [
    cfg.StrOpt(
        "scheduler",
        help="The newest RPC version to send to Billet's scheduler, such as 1.0. Set it to the "
        "oldest running scheduler's during an upgrade. Unset, there is no cap.",
    )
]

_MOST_UNANSWERED = 2
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 1.0
_DELETES = {"delete_host", "delete_aggregate", "delete_group"}
# These errors mean that an argument is not JSON. Any other failure to send is the broker's.
_UNSENDABLE = (TypeError, ValueError, RecursionError)


class Unreachable(errors.BilletError):
    """The broker or the scheduler did not answer. If ``maybe_sent``, the call may have worked."""

    def __init__(self, message: str, maybe_sent: bool = True) -> None:
        super().__init__(message)
        self.maybe_sent = maybe_sent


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


class RpcCaller:
    """Calls and casts to the scheduler. Safe to share between threads."""

    def __init__(
        self,
        connect: Callable[[], Any],
        cap: str | None,
        timeout: float | None,
        retries: int,
        patience: float,
    ) -> None:
        major = api.SCHEDULER_VERSION.partition(".")[0]
        if cap is not None and not re.fullmatch(rf"{major}\.[0-9]{{1,4}}", cap):
            raise errors.BadInput(
                f"[upgrade_levels] scheduler must be a version from {major}.0 to "
                f"{api.SCHEDULER_VERSION}, not {quoted(cap)}"
            )
        self._cap, self._retries, self._patience = cap, retries, patience
        self._connect = connect
        self._lock = threading.Lock()
        self._connection = BrokerConnection(connect())
        self._abandoned: weakref.WeakSet[BrokerConnection] = weakref.WeakSet()
        self._timeout: float = timeout or self._connection.client.conf.rpc_response_timeout
        self.broker = self._connection.broker

    def can_send(self, method: str) -> bool:
        """Whether the version cap allows a method."""
        return self._allows(api.METHOD_VERSIONS[method])

    def cast(self, context: Any, method: str, arguments: dict[str, Any]) -> None:
        """Send to every scheduler, and wait for none."""
        client = self._connection.client.prepare(
            version=self._version(method, arguments), fanout=True
        )
        try:
            client.cast(context, method, **arguments)
        except _UNSENDABLE:
            raise
        except Exception as error:
            raise self._broker_error(error) from None

    def call(self, context: Any, method: str, arguments: dict[str, Any], repeatable: bool) -> Any:
        """Send to one scheduler, trying again while that is safe and within the bounds."""
        retries = self._retries if repeatable else 0
        deadline = None
        pause = _FIRST_PAUSE
        maybe_done = False  # Whether an earlier attempt may have taken effect.
        while True:
            try:
                return self._call_once(context, method, arguments)
            except errors.NotFound:
                if maybe_done and method in _DELETES:
                    return None  # The attempt whose answer was lost deleted it.
                raise
            except Unreachable as error:
                if retries <= 0:
                    raise
                retries -= 1
                maybe_done |= error.maybe_sent
                LOG.warning("Trying %s again: %s", method, error)
            except (errors.NotReady, errors.Unavailable) as error:
                if deadline is None:
                    deadline = time.monotonic() + self._patience
                # Unavailable can follow a commit whose acknowledgement was lost.
                maybe_done |= isinstance(error, errors.Unavailable)
                if time.monotonic() >= deadline or (maybe_done and not repeatable):
                    raise
                LOG.debug("Trying %s again: %s", method, printable(error))
                time.sleep(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, _LONGEST_PAUSE)

    def close(self) -> None:
        with self._lock:
            for connection in self._abandoned:
                connection.close_after(0)
        self._connection.close()

    def _allows(self, version: str) -> bool:
        return self._cap is None or _minor(version) <= _minor(self._cap)

    def _version(self, method: str, arguments: dict[str, Any]) -> str:
        version, feature = api.version_needed(method, arguments)
        if not self._allows(version):
            raise UnsupportedVersion(
                f"{feature} needs RPC version {version}, but [upgrade_levels] scheduler "
                f"caps it at {self._cap}"
            )
        return version

    def _call_once(self, context: Any, method: str, arguments: dict[str, Any]) -> Any:
        connection = self._connection
        client = connection.client.prepare(
            version=self._version(method, arguments), timeout=self._timeout
        )
        try:
            connection.open()
        except Exception as error:
            raise self._broker_error(error, maybe_sent=False) from None
        try:
            result = client.call(context, method, **arguments)
        except oslo_messaging.MessagingTimeout:
            self._count_timeout(connection)
            raise Unreachable(
                f"no scheduler answered {method} within {self._timeout:g} seconds "
                f"through the broker at {self.broker}"
            ) from None
        except Exception as error:
            if remote_error := _remote_error(method, arguments, error):
                connection.unanswered = 0
                raise remote_error from None
            if isinstance(error, _UNSENDABLE):
                raise
            raise self._broker_error(error) from None
        connection.unanswered = 0
        return result

    def _count_timeout(self, connection: BrokerConnection) -> None:
        """Reconnect after repeated timeouts, since a broker's crash can break a reply queue."""
        with self._lock:
            connection.unanswered += 1
            if connection is self._connection and connection.unanswered >= _MOST_UNANSWERED:
                self._connection = BrokerConnection(self._connect())
                self._abandoned.add(connection)
                # Other threads may still be waiting on it.
                connection.close_after(CONNECT_SECONDS + 2 * self._timeout)

    def _broker_error(self, error: Exception, maybe_sent: bool = True) -> Unreachable:
        reason = safe_message(error).removeprefix("(0, 0): ")
        if "no exchange" in reason:  # The broker deletes a fanout exchange that has no listener.
            return Unreachable(f"no scheduler is listening at {self.broker}", maybe_sent=False)
        return Unreachable(f"cannot reach the broker at {self.broker}: {reason}", maybe_sent)


def _minor(version: str) -> int:
    return int(version.partition(".")[2])


def _remote_error(
    method: str, arguments: dict[str, Any], error: Exception
) -> errors.BilletError | None:
    """The error to raise for one that the scheduler sent, without its traceback."""
    name = type(error).__name__.removesuffix("_Remote")
    if isinstance(error, errors.BilletError):
        plain: type[errors.BilletError] = getattr(errors, name)
        return plain(*error.args, **getattr(error, "kwargs", {}))
    if isinstance(error, oslo_messaging.RemoteError):
        name, text = error.exc_type, error.value
    else:
        # A built-in exception is rebuilt here, with the traceback added to its text.
        text, remote, _ = str(error).partition("Traceback (most recent call last)")
        if not remote:
            return None
    if name in ("UnsupportedVersion", "NoSuchMethod"):
        version, feature = api.version_needed(method, arguments)
        return UnsupportedVersion(
            f"the scheduler is too old for {feature}, which needs RPC version {version}"
        )
    return SchedulerFault(f"the scheduler failed in {method}: {name}: {printable(text.strip())}")
