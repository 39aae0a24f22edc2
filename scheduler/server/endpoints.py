"""The scheduler's side of its RPC API."""

import functools
import logging
import threading
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import oslo_messaging
from oslo_context import context

from scheduler.manager import Manager
from scheduler.manager.history import acting_as
from scheduler.model.errors import BilletError, NotReady, Unavailable
from scheduler.model.text import printable
from scheduler.rpc import api, transport
from scheduler.server.heartbeat import Heartbeat

LOG = logging.getLogger(__name__)

_START_SECONDS = 5
# Only this many calls wait for the start, so that threads are free for the heartbeats that end it.
_MOST_WAITING = 16


class CallHandler(Protocol):
    """The manager, or the Placement step around it."""

    def call(self, method: str, arguments: Mapping[str, Any], *, request_id: str | None) -> Any: ...


class SchedulerEndpoint:
    """Has a method for each name in ``api.METHOD_VERSIONS``. Its public names are the API."""

    target = oslo_messaging.Target(version=api.SCHEDULER_VERSION)

    def __init__(
        self,
        manager: Manager,
        handler: CallHandler,
        heartbeat: Heartbeat,
        stopping: Callable[[], bool],
    ):
        self._manager = manager
        self._handler = handler
        self._heartbeat = heartbeat
        self._stopping = stopping
        self._waiting_slots = threading.Semaphore(_MOST_WAITING)
        for method in api.METHOD_VERSIONS.keys() - {"update_service_capabilities"}:
            setattr(self, method, functools.partial(self._serve, method))

    def update_service_capabilities(self, ctxt: Any, /, **arguments: Any) -> None:
        method = "update_service_capabilities"
        sent_after = self._heartbeat.caught_up_to
        try:
            self._manager.signatures[method].check(method, arguments)
        except BilletError as error:
            LOG.warning("Ignoring a report: %s", printable(error))  # A cast has no caller to tell.
            raise oslo_messaging.ExpectedException from None
        self._manager.report(**arguments, sent_after=sent_after)

    def heartbeat(self, ctxt: Any, /, **beat: Any) -> None:
        self._heartbeat.receive(beat)

    def _serve(self, method: str, ctxt: context.RequestContext, /, **arguments: Any) -> Any:
        try:
            if not self._heartbeat.serving.is_set():
                self._wait_to_serve()
            if self._stopping():
                raise Unavailable("this scheduler is stopping")
            self._heartbeat.check()
            with acting_as(transport.actor_of(ctxt)):
                return self._handler.call(method, arguments, request_id=ctxt.request_id)
        except BilletError:
            # oslo.messaging then sends the error being handled to the caller, and does not log it.
            raise oslo_messaging.ExpectedException from None

    def _wait_to_serve(self) -> None:
        if self._waiting_slots.acquire(blocking=False):
            for _ in range(_START_SECONDS * 10):
                if self._heartbeat.serving.wait(0.1) or self._stopping():
                    break
            self._waiting_slots.release()
        if not self._heartbeat.serving.is_set():
            raise NotReady("the scheduler is starting")


class AccessPolicy(oslo_messaging.RPCAccessPolicyBase):  # type: ignore[misc]
    def is_allowed(self, endpoint: object, method: str) -> bool:
        return method in api.METHOD_VERSIONS or method in ("heartbeat", "oslo_rpc_server_ping")
