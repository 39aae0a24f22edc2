"""``scheduler_driver = scheduler.cinder.driver.BilletScheduler``, for cinder.conf."""

import copy
import dataclasses
import functools
import logging
import threading
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from cinder import context as cinder_context
from cinder import exception, objects
from cinder.scheduler import filter_scheduler, weights
from cinder.volume import volume_types
from oslo_config import cfg
from oslo_serialization import jsonutils
from oslo_utils import timeutils

from scheduler.cinder import items, options, relay
from scheduler.cinder.claims import ClaimKeeper
from scheduler.cinder.database import CinderDatabase
from scheduler.cinder.operations import Operations
from scheduler.cinder.records import Backend, backend_of
from scheduler.cinder.reports import Completer, ServiceReport
from scheduler.client import SchedulerClient
from scheduler.model.errors import BadInput, BilletError, NoValidHost
from scheduler.model.text import printable

LOG = logging.getLogger(__name__)

CONF = cfg.CONF
CONF.register_opts(options.OPTS, options.GROUP)
CONF.import_opt("backend_stats_polling_interval", "cinder.volume.manager")
CONF.import_opt("periodic_interval", "cinder.service")

_BUILT_IN = {
    "AvailabilityZoneFilter",
    "CapabilitiesFilter",
    "CapacityFilter",
    "CapacityWeigher",
    "IgnoreAttemptedHostsFilter",
    *items.VOLUME_HINTS.values(),
}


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

    def __init__(self) -> None:
        super().__init__()
        try:
            self._owner = CONF.billet.owner
            self._sync_interval = CONF.billet.sync_interval
            self._broker = options.broker_conf(CONF.billet.config_files)
            self._client = SchedulerClient(self._broker)
        except (BadInput, cfg.Error) as error:
            LOG.critical("Cannot use Billet: %s", error)
            raise SystemExit(2) from None
        self._records = CinderDatabase()
        interval = max(CONF.backend_stats_polling_interval, CONF.periodic_interval)
        self._keeper = ClaimKeeper(self._client, self._records, self._owner, interval)
        defaults = {"max_over_subscription_ratio": CONF.max_over_subscription_ratio}
        completer = Completer(interval, defaults, CONF.billet.count_snapshots)
        self._forwarder = relay.Forwarder(self._client, self._records, completer)
        self._started = threading.Lock()
        self._billet_has_reports = False
        # The fields of a volume that some pool's function has read. It is replaced, never changed.
        self._volume_fields: frozenset[str] = frozenset()
        configured = {*CONF.scheduler_default_filters, *CONF.scheduler_default_weighers}
        if unused := sorted(configured - _BUILT_IN):
            LOG.warning("Billet's configuration decides, not cinder.conf's %s", ", ".join(unused))

    # Starting, and reports

    def is_first_receive(self) -> bool:
        """Polled at start. Requests wait until Billet too has the reports, or time is up."""
        self._start()
        try:
            self._billet_has_reports = super().is_ready() and self._forwarder.has_been_heard()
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
        if service_name == "volume" and capabilities:
            stamp = timestamp or timeutils.utcnow()
            # Copied first, because Cinder rewrites the pools in place.
            report = ServiceReport(host, cluster_name, stamp, copy.deepcopy(capabilities))
            read = report.volume_fields()
            self._volume_fields |= read
            self._forwarder.offer(report)
        super().update_service_capabilities(
            service_name, host, capabilities, cluster_name, timestamp
        )

    def _start(self) -> None:
        # This is not in __init__, because oslo.service may fork later and lose the threads.
        if not self._started.acquire(blocking=False):
            return
        watcher = relay.Watcher(self._keeper, self._records, self._ask_for_reports)
        name = f"{self._owner}.{CONF.host}"
        for work in (
            self._forwarder.run,
            functools.partial(watcher.run, self._sync_interval),
            functools.partial(relay.listen, self._broker, name, self._ask_for_reports),
        ):
            threading.Thread(target=work, daemon=True).start()

    def _ask_for_reports(self) -> None:
        self.volume_rpcapi.publish_service_capabilities(cinder_context.get_admin_context())

    # Scheduling

    def _schedule(self, context: Any, request_spec: Any, filter_properties: Any = None) -> Any:
        """Create, and each retry of a create."""
        properties = {} if filter_properties is None else filter_properties
        self._populate_retry(properties, request_spec)
        spec = jsonutils.to_primitive(request_spec)

        def create(billet: Operations) -> Destination:
            item = items.hinted(
                self._item(spec, spec["volume_id"], spec["volume_properties"]["size"]),
                properties.get("scheduler_hints") or {},
                CONF.scheduler_default_filters,
                self._records.volumes,
            )
            tried = properties.get("retry", {}).get("backends", [])
            pool = billet.create(item, spec.get("resource_backend"), tried)
            return Destination.of(pool, billet.backends)

        return weights.WeighedHost(
            self._ask(context, "create volume", spec["volume_id"], create), 1
        )

    def backend_passes_filters(
        self, context: Any, backend: str, request_spec: Any, filter_properties: Any
    ) -> Any:
        """Check or claim for any operation whose back end or pool Cinder has already chosen."""
        spec = jsonutils.to_primitive(request_spec)
        operation = spec.get("operation") or "place"
        subject = spec.get("volume_id") or spec.get("snapshot_id") or spec["group_id"]
        size = spec["volume_properties"]["size"]
        item = self._item(spec, subject, size)

        def migrate(billet: Operations) -> Any:
            return self._state(context, billet.migrate(item, backend))

        def extend(billet: Operations) -> Destination:
            grown = items.extension(spec, int(filter_properties["new_size"]), self._volume_fields)
            return Destination.of(billet.extend(grown, backend), billet.backends)

        def add(billet: Operations) -> Destination:
            """A snapshot or a group's copy is claimed. A managed volume already has its room."""
            item.setdefault("project_id", _project(context, spec))
            needs_room = size and not operation.startswith("manage_existing")
            place = billet.create if needs_room else billet.check
            return Destination.of(place(item, backend), billet.backends)

        work = {"migrate_volume": migrate, "extend_volume": extend}.get(operation, add)
        return self._ask(context, operation.replace("_", " "), subject, work)

    def find_retype_backend(
        self,
        context: Any,
        request_spec: Any,
        filter_properties: Any = None,
        migration_policy: str = "never",
    ) -> Any:
        spec = jsonutils.to_primitive(request_spec)
        volume = spec["volume_properties"]

        def retype(billet: Operations) -> Any:
            item = self._item(spec, spec["volume_id"], volume["size"])
            here = volume.get("cluster_name") or volume["host"]
            return self._state(context, billet.retype(item, here, migration_policy != "never"))

        return self._ask(context, "retype volume", spec["volume_id"], retype)

    def _schedule_generic_group(
        self,
        context: Any,
        group_spec: Any,
        request_spec_list: Any,
        group_filter_properties: Any = None,
        filter_properties_list: Any = None,
    ) -> Any:
        group_id = group_spec["group_id"]

        def place(billet: Operations) -> Destination:
            zoned = (
                {**s, "resource_properties": s["volume_properties"]} for s in request_spec_list
            )
            pool = billet.group(*(self._item(spec, group_id, 0) for spec in zoned))
            return Destination.of(pool, billet.backends)

        return weights.WeighedHost(self._ask(context, "create group", group_id, place), 1)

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

    def _item(self, spec: dict[str, Any], consumer: str, size: int) -> items.Item:
        return items.from_spec(spec, consumer, size, self._volume_fields)

    def _ask(
        self, context: Any, action: str, subject: str, work: Callable[[Operations], Any]
    ) -> Any:
        """Turn every error of Billet's into NoValidBackend, the only one that Cinder cleans up for.

        The explanation goes to the log. The exception travels further, and names no pool.
        """
        backends = self._records.backends()
        try:
            client = self._client.with_context(context)
            return work(Operations(client, self._keeper, self._owner, backends))
        except BilletError as caught:
            # It is logged outside this block, or oslo.log would add it to the line a second time.
            error = caught
        if not isinstance(error, NoValidHost):
            LOG.error("Could not ask Billet to %s %s: %s", action, subject, printable(error))
            raise exception.NoValidBackend(reason="The scheduler could not answer.")
        unusable = ", ".join(sorted(name for name, b in backends.items() if not b.in_service))
        note = f" (down or disabled in Cinder: {unusable})" if unusable else ""
        LOG.warning("Billet refused to %s %s: %s", action, subject, printable(f"{error}{note}"))
        raise exception.NoValidBackend(reason=error.public_message)

    def _state(self, context: Any, pool: str) -> Any:
        """Cinder's own state of a pool, whose capabilities a driver needs to migrate or retype."""
        for state in self.host_manager.get_all_backend_states(context.elevated()):
            if pool in (state.backend_id, backend_of(state.backend_id)):
                return state
        raise NoValidHost("hosts_down", f"this cinder-scheduler has no report of {pool}")


def _project(context: Any, spec: dict[str, Any]) -> Any:
    """The project of a snapshot or a group's copy, which its spec lacks and isolation needs."""
    if snapshot_id := spec.get("snapshot_id"):
        return objects.Snapshot.get_by_id(context.elevated(), snapshot_id).volume.project_id
    return context.project_id
