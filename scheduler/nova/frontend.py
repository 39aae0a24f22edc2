"""Serves Nova's scheduler RPC: exchange ``nova``, topic ``scheduler``."""

import contextlib
import functools
import logging
import threading
import time
from typing import Any

import oslo_messaging
from oslo_config import cfg

from scheduler.common.conf_check import safe_message
from scheduler.common.faults import NeedsOperator
from scheduler.model import limits
from scheduler.model.errors import BilletError, InvalidRequest, NotReady, NoValidHost, Unavailable
from scheduler.model.journal import Document
from scheduler.model.text import printable
from scheduler.nova import apis, broker, configuration, options
from scheduler.nova.notifications import NovaNotifications
from scheduler.nova.placing.attempt import ServerPlacer
from scheduler.nova.scheduler_api import LocalManager, SchedulerAPI
from scheduler.nova.sync.nova_sync import CHECK, NovaSync
from scheduler.nova.sync.saved_providers import SavedProviders
from scheduler.nova.translate import refusals, wire
from scheduler.nova.translate.request import Malformed, RequestSpec
from scheduler.rest.placement_client import Refused
from scheduler.rpc import transport

LOG = logging.getLogger(__name__)

TOPIC = "scheduler"
VERSION = "4.5"

_FAILED = "The scheduler could not handle this request. Try again later."
_SERVICE_CURE = "Check that service. This fault ends when a request is placed."
_LOG_CURE = "See the scheduler's log. This fault ends when a request is placed."
_FAILED_SECONDS = 300  # It also ends after this long, in case no further request comes.
_RETRY_PAUSE = 1
_STARTING = "Nova's calls are not taken until Nova and Placement have been read"
_STARTING_CURE = "Wait, unless another fault is shown: a large cloud takes minutes."


class NovaFrontEnd:
    """It takes no call until it has read Nova, which leaves the calls to schedulers that have."""

    def __init__(self, conf: cfg.ConfigOpts, manager: LocalManager) -> None:
        settings = conf[options.GROUP]
        scheduler, clients = SchedulerAPI(manager), apis.connect(conf)
        self._sync = NovaSync(settings, scheduler, clients, saved=SavedProviders(conf.state_path))
        self._stopping = threading.Event()
        self._check = manager.faults.check(CHECK)
        self._check.fail(_STARTING, _STARTING_CURE, "broker", log=False)
        url = broker.with_classic_fanout(settings.transport_url)
        messaging = configuration.messaging(conf)
        novas = transport.connect(messaging, url)
        self._notifications = (
            NovaNotifications(messaging, conf.host) if settings.config_files else None
        )
        target = oslo_messaging.Target(settings.control_exchange, TOPIC, server=conf.host)
        new_server = functools.partial(
            oslo_messaging.get_rpc_server,
            novas,
            target,
            [
                NovaEndpoint(
                    settings, scheduler, clients, self._sync, self._stopping, self._notifications
                )
            ],
            serializer=transport.RequestIds(),  # This drops the user's token.
        )
        self._listener = broker.NovaListener(novas, target, new_server, self._check)

    def start(self) -> None:
        self._sync.start()
        if self._notifications:
            self._notifications.start()
        threading.Thread(target=self._serve, name="Nova's RPC", daemon=True).start()

    def stop(self) -> None:
        """Finish the calls under way."""
        self._stopping.set()
        self._listener.stop()
        self._sync.stop()
        if self._notifications:
            self._notifications.stop()

    def _serve(self) -> None:
        self._sync.ready.wait()
        self._listener.run()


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
        notifications: NovaNotifications | None = None,
    ) -> None:
        self._notifications = notifications
        self._settings = settings
        self._scheduler = scheduler
        self._check = scheduler.faults.check(CHECK)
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
        spec = None
        try:
            if spec_obj is None or not return_objects:
                problem = f"Nova's [upgrade_levels] scheduler is below {VERSION}"
                raise NeedsOperator(problem, "Remove that option, and restart Nova's services.")
            spec = RequestSpec(spec_obj, instance_uuids)
            self._announce("start", spec_obj)
            selections = self._select(spec, return_alternates)
            self._announce("end", spec_obj, spec.servers[-1])
            self._check.clear("requests")
            return selections
        except InvalidRequest as error:
            failure: Exception = Malformed("The flavor, the image or a hint", error)
        except Exception as error:
            failure = error
        # The refusal is raised outside the except blocks. Inside them it would have a cause, whose
        # traceback would reach the tenant in the server's fault.
        if isinstance(failure, NoValidHost):
            LOG.warning("No valid host for %s: %s", servers, printable(failure))
            if spec:
                self._record(spec, failure)
            raise wire.NovaRefusal(refusals.fault(failure, bool(self._settings.config_files)))
        # Reading may go well while every request fails, as when Billet may not allocate.
        is_elsewhere = isinstance(failure, Unavailable | Refused)
        cure = getattr(failure, "cure", "") or (_SERVICE_CURE if is_elsewhere else _LOG_CURE)
        problem = f"Nova's last request failed: {safe_message(failure)}"
        self._check.fail(problem, cure, "requests", log=False, seconds=_FAILED_SECONDS)
        fault = None if isinstance(failure, BilletError) else failure
        LOG.error("Cannot schedule %s: %s", servers, printable(failure), exc_info=fault)
        raise wire.NovaRefusal(f"{refusals.NO_VALID_HOST} {_FAILED}")

    def update_aggregates(self, context: Any, aggregates: Any) -> None:
        # Casts arrive in any order, or not at all, so they only say when to ask Nova.
        self._sync.request_round()

    def delete_aggregate(self, context: Any, aggregate: Any) -> None:
        self._sync.request_round()

    def delete_instance_info(self, context: Any, host_name: str, instance_uuid: str) -> None:
        # The claim is not released here, because the host that a resize leaves sends this too.
        self._sync.mark_stale(self._sync.fleet.hosts_by_consumer.get(instance_uuid, ()))

    def update_instance_info(self, context: Any, host_name: str, instance_info: Any) -> None:
        # A nova-compute that has just started sends all of its servers, and none of them is new.
        servers = wire.plain(instance_info)["objects"]
        if len(servers) == 1:
            with contextlib.suppress(NotReady, Unavailable):  # The next round finds it too.
                self._sync.check_arrival(host_name, [servers[0]["uuid"]])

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

    def _announce(self, phase: str, spec_obj: Document, server: str | None = None) -> None:
        if self._notifications:
            self._notifications.announce(phase, spec_obj, server)

    def _record(self, spec: RequestSpec, refusal: NoValidHost) -> None:
        # The amounts may be the very thing that is malformed, and an item needs at least one.
        valid = {name: min(amount, limits.AMOUNT) for name, amount in spec.resources.items()}
        item = {
            "consumers": spec.servers,
            "kind": self._sync.fleet.kind_for(valid),
            "resources": valid or {"VCPU": 1},
            "project_id": spec.project_id,
        }
        try:
            self._scheduler.record_refusal(item, refusal)
        except InvalidRequest as error:
            LOG.warning("Leaving a refusal out of the history: %s", printable(error))
