"""``scheduler_driver = scheduler.cinder.driver.BilletScheduler``, for cinder.conf."""

import dataclasses
import logging
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from cinder import context as cinder_context
from cinder import exception
from cinder.scheduler import filter_scheduler, weights
from cinder.volume import volume_types
from oslo_config import cfg
from oslo_serialization import jsonutils

from scheduler.cinder import items, options, requests
from scheduler.cinder.database import CinderDatabase
from scheduler.cinder.link import BilletLink
from scheduler.cinder.operations import Operations
from scheduler.cinder.records import Backend, backend_of
from scheduler.cinder.shadow_driver import ShadowScheduler
from scheduler.model.errors import BadInput, BilletError, NoValidHost
from scheduler.model.text import printable

LOG = logging.getLogger(__name__)

CONF = cfg.CONF
CONF.register_opts(options.OPTS, options.GROUP)
CONF.import_opt("backend_stats_polling_interval", "cinder.volume.manager")
CONF.import_opt("periodic_interval", "cinder.service")


@dataclasses.dataclass
class Destination:
    """What Cinder reads from a chosen pool's state."""

    backend_id: str
    host: str
    cluster_name: str | None
    service: dict[str, str]

    @classmethod
    def of(cls, pool: str, backends: Mapping[str, Backend]) -> "Destination":
        backend = backends[backend_of(pool)]
        return cls(
            pool,
            backend.host + pool.removeprefix(backend.name),
            pool if backend.cluster_name else None,
            {"availability_zone": backend.zone},
        )

    def consume_from_volume(self, volume: Any) -> None:
        """Billet does the counting."""


class BilletScheduler(filter_scheduler.FilterScheduler):  # type: ignore[misc]
    """Asks Billet wherever Cinder would filter and weigh.

    Cinder's own cache of reports stays, for the capabilities that it lists and for backups.
    """

    def __new__(cls) -> Any:
        """In shadow mode the driver is of another class, so ``scheduler_driver`` never changes."""
        return ShadowScheduler() if CONF.billet.shadow else super().__new__(cls)

    def __init__(self) -> None:
        super().__init__()
        try:
            self._link = BilletLink(CONF, CinderDatabase())
        except (BadInput, cfg.Error) as error:
            LOG.critical("Cannot use Billet: %s", error)
            raise SystemExit(2) from None
        self._billet_has_reports = False
        if unused := options.unused_plugins(CONF):
            LOG.warning("Billet's configuration decides, not cinder.conf's %s", ", ".join(unused))

    # Starting, and reports

    def is_first_receive(self) -> bool:
        """Polled at start. Requests wait until Billet too has the reports, or time is up."""
        self._link.start(self._ask_for_reports)
        try:
            self._billet_has_reports = super().is_ready() and self._link.forwarder.has_been_heard()
        except BilletError as error:
            LOG.warning("Starting without Billet: %s", printable(error))
            return True
        return self._billet_has_reports and bool(super().is_first_receive())

    def is_ready(self) -> bool:
        return self._billet_has_reports

    def update_service_capabilities(
        self,
        service_name: str,
        host: str,
        capabilities: dict[str, Any],
        cluster_name: str | None,
        timestamp: datetime | None,
    ) -> None:
        report = (service_name, host, capabilities, cluster_name, timestamp)
        self._link.offer_report(*report)
        super().update_service_capabilities(*report)

    def _ask_for_reports(self) -> None:
        self.volume_rpcapi.publish_service_capabilities(cinder_context.get_admin_context())

    # Scheduling

    def _schedule(self, context: Any, request_spec: Any, filter_properties: Any = None) -> Any:
        """Create, and each retry of a create."""
        properties = {} if filter_properties is None else filter_properties
        self._populate_retry(properties, request_spec)
        spec = jsonutils.to_primitive(request_spec)
        request = requests.CreateRequest(self._link.setup, spec, properties)
        return weights.WeighedHost(self._answer(context, request), 1)

    def backend_passes_filters(
        self, context: Any, backend: str, request_spec: Any, filter_properties: Any
    ) -> Any:
        """Check or claim for any operation whose back end or pool Cinder has already chosen."""
        spec = jsonutils.to_primitive(request_spec)
        setup, project_id = self._link.setup, context.project_id
        request = requests.for_backend(setup, spec, backend, filter_properties, project_id)
        return self._answer(context, request)

    def find_retype_backend(
        self,
        context: Any,
        request_spec: Any,
        filter_properties: Any = None,
        migration_policy: str = "never",
    ) -> Any:
        spec = jsonutils.to_primitive(request_spec)
        request = requests.RetypeRequest(self._link.setup, spec, migration_policy)
        return self._answer(context, request)

    def _schedule_generic_group(
        self,
        context: Any,
        group_spec: Any,
        request_spec_list: Any,
        group_filter_properties: Any = None,
        filter_properties_list: Any = None,
    ) -> Any:
        request = requests.GroupRequest(self._link.setup, group_spec["group_id"], request_spec_list)
        return weights.WeighedHost(self._answer(context, request), 1)

    def get_pools(self, context: Any, filters: dict[str, Any] | None) -> Any:
        """Cinder's own listing, but Billet says which of the pools suit a volume type."""
        filters = dict(filters or {})
        type_name = filters.pop("volume_type", None)
        pools = super().get_pools(context, filters)
        if not type_name:
            return pools
        spec = {
            "volume_type": volume_types.get_by_name_or_id(context, type_name),
            "volume_properties": {"project_id": context.project_id},
        }
        item, names = items.from_spec(spec, "any", 0), [pool["name"] for pool in pools]
        type_id = spec["volume_type"]["id"]
        suiting = self._ask(context, "list pools for", type_id, lambda b: b.suiting(item, names))
        return [pool for pool in pools if pool["name"] in suiting]

    def _answer(self, context: Any, request: requests.VolumeRequest) -> Any:
        """Place a request, and give Cinder the state of its pool."""

        def place(billet: Operations) -> Any:
            pool = request.place(billet)
            if isinstance(request, requests.MigrateRequest | requests.RetypeRequest):
                return self._state(context, pool)
            return Destination.of(pool, billet.backends)

        return self._ask(context, request.action, request.subject, place)

    def _ask(
        self, context: Any, action: str, subject: str, work: Callable[[Operations], Any]
    ) -> Any:
        """Turn every error of Billet's into NoValidBackend, the only one that Cinder cleans up for.

        The explanation goes to the log. The exception travels further, and names no pool.
        """
        billet = self._link.operations(context)
        try:
            return work(billet)
        except BilletError as caught:
            # It is logged outside this block, or oslo.log would add it to the line a second time.
            error = caught
        if not isinstance(error, NoValidHost):
            LOG.error("Could not ask Billet to %s %s: %s", action, subject, printable(error))
            raise exception.NoValidBackend(reason="The scheduler could not answer.")
        unusable = ", ".join(sorted(n for n, b in billet.backends.items() if not b.in_service))
        note = f" (down or disabled in Cinder: {unusable})" if unusable else ""
        LOG.warning("Billet refused to %s %s: %s", action, subject, printable(f"{error}{note}"))
        raise exception.NoValidBackend(reason=error.public_message)

    def _state(self, context: Any, pool: str) -> Any:
        """Cinder's own state of a pool, whose capabilities a driver needs to migrate or retype."""
        for state in self.host_manager.get_all_backend_states(context.elevated()):
            if pool in (state.backend_id, backend_of(state.backend_id)):
                return state
        raise NoValidHost("hosts_down", f"this cinder-scheduler has no report of {pool}")
