"""Serves Nova's scheduler RPC: exchange ``nova``, topic ``scheduler``."""

import functools
import logging
import threading
import time
from typing import Any

import oslo_messaging
from oslo_config import cfg

from scheduler.model.errors import BilletError, InvalidRequest, NotReady, NoValidHost, Unavailable
from scheduler.model.journal import Document
from scheduler.model.text import printable
from scheduler.nova import apis, options
from scheduler.nova.placing.attempt import ServerPlacer
from scheduler.nova.scheduler_api import LocalManager, SchedulerAPI
from scheduler.nova.sync.nova_sync import NovaSync
from scheduler.nova.translate import wire
from scheduler.nova.translate.request import Malformed, RequestSpec
from scheduler.rpc import transport

LOG = logging.getLogger(__name__)

TOPIC = "scheduler"
VERSION = "4.5"

# These are Nova's own words for a refusal, which people and tools look for.
_REFUSED = "No valid host was found."
_FAILED = "The scheduler could not handle this request. Try again later."
_RETRY_PAUSE = 1


class NovaFrontEnd:
    """It takes no call until it has read Nova, which leaves the calls to schedulers that have."""

    def __init__(self, conf: cfg.ConfigOpts, manager: LocalManager) -> None:
        settings = conf[options.GROUP]
        scheduler, clients = SchedulerAPI(manager), apis.connect(conf)
        self._sync = NovaSync(settings, scheduler, clients)
        self._stopping = threading.Event()
        self._server: Any = None
        self._transport = transport.connect(conf, settings.transport_url)
        self._new_server = functools.partial(
            oslo_messaging.get_rpc_server,
            self._transport,
            oslo_messaging.Target(settings.control_exchange, TOPIC, server=conf.host),
            [NovaEndpoint(settings, scheduler, clients, self._sync, self._stopping)],
            serializer=transport.RequestIds(),  # This drops the user's token.
        )

    def start(self) -> None:
        self._sync.start()
        threading.Thread(target=self._serve, name="Nova's RPC", daemon=True).start()

    def stop(self) -> None:
        """Finish the calls under way."""
        self._stopping.set()
        if self._server:
            self._server.stop()
            self._server.wait()
            self._transport.cleanup()
        self._sync.stop()

    def _serve(self) -> None:
        self._sync.ready.wait()
        self._server = transport.listen(self._new_server, "Nova's broker", self._stopping)
        if self._server:
            LOG.info("Serving Nova's scheduler RPC")


class NovaEndpoint:
    """Every public method is one of Nova's, with Nova's argument names."""

    target = oslo_messaging.Target(version=VERSION)

    def __init__(
        self,
        settings: Any,
        scheduler: SchedulerAPI,
        clients: apis.Apis,
        sync: NovaSync,
        stopping: threading.Event,
    ) -> None:
        self._settings = settings
        self._placer = ServerPlacer(settings, scheduler, clients, sync)
        self._sync = sync
        self._stopping = stopping

    @oslo_messaging.expected_exceptions(wire.NovaRefusal)  # type: ignore[untyped-decorator]
    def select_destinations(
        self,
        context: Any,
        spec_obj: Document | None = None,
        instance_uuids: list[str] | None = None,
        return_objects: bool = False,
        return_alternates: bool = False,
        **older_arguments: Any,
    ) -> list[list[Document]]:
        servers = printable(", ".join(map(str, instance_uuids or ()))[:400])
        try:
            if spec_obj is None or not return_objects:
                raise BilletError(f"Nova's [upgrade_levels] scheduler is below {VERSION}")
            return self._select(RequestSpec(spec_obj, instance_uuids), return_alternates)
        except InvalidRequest as error:
            failure: Exception = Malformed("The flavor, the image or a hint", error)
        except Exception as error:
            failure = error
        # The refusal is raised outside the except blocks. Inside them it would have a cause, whose
        # traceback would reach the tenant in the server's fault.
        if isinstance(failure, NoValidHost):
            LOG.warning("No valid host for %s: %s", servers, printable(failure))
            raise wire.NovaRefusal(f"{_REFUSED} {failure.public_message}")
        fault = None if isinstance(failure, BilletError) else failure
        LOG.error("Cannot schedule %s: %s", servers, printable(failure), exc_info=fault)
        raise wire.NovaRefusal(f"{_REFUSED} {_FAILED}")

    def update_aggregates(self, context: Any, aggregates: Any) -> None:
        # Casts arrive in any order, or not at all, so they only say when to ask Nova.
        self._sync.request_round()

    def delete_aggregate(self, context: Any, aggregate: Any) -> None:
        self._sync.request_round()

    def delete_instance_info(self, context: Any, host_name: str, instance_uuid: str) -> None:
        # The claim is not released here, because the host that a resize leaves sends this too.
        self._sync.mark_stale(self._sync.fleet.hosts_by_consumer.get(instance_uuid, ()))

    def update_instance_info(self, context: Any, host_name: str, instance_info: Any) -> None:
        """There is nothing to do, since Placement's allocations say the same."""

    def sync_instance_info(self, context: Any, host_name: str, instance_uuids: Any) -> None:
        """There is nothing to do, since Placement's allocations say the same."""

    def _select(self, spec: RequestSpec, with_alternates: bool) -> list[list[Document]]:
        deadline = time.monotonic() + self._settings.retry_timeout
        while True:
            try:
                return self._placer.attempt(spec, with_alternates)
            except (NotReady, Unavailable):
                if time.monotonic() >= deadline or self._stopping.wait(_RETRY_PAUSE):
                    raise
