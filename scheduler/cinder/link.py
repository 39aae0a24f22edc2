"""The driver's connection to Billet and its background work, whether it serves or shadows."""

import copy
import functools
import threading
from collections.abc import Callable
from datetime import datetime
from typing import Any

from oslo_config import cfg
from oslo_utils import timeutils

from scheduler.cinder import options, relay
from scheduler.cinder.claims import ClaimKeeper
from scheduler.cinder.operations import Operations
from scheduler.cinder.records import Records
from scheduler.cinder.reports import Completer, ServiceReport
from scheduler.cinder.requests import CinderSetup
from scheduler.client import SchedulerClient


class BilletLink:
    """``conf`` is Cinder's. Raises ``BadInput`` or ``cfg.Error`` if an option cannot be used."""

    def __init__(self, conf: cfg.ConfigOpts, records: Records) -> None:
        settings = conf[options.GROUP]
        self._conf, self.records = conf, records
        self.owner: str = settings.owner
        self._sync_interval = settings.sync_interval
        self._broker = options.broker_conf(settings.config_files)
        self.client = SchedulerClient(self._broker)
        interval = max(conf.backend_stats_polling_interval, conf.periodic_interval)
        self.keeper = ClaimKeeper(self.client, records, self.owner, interval)
        defaults = {"max_over_subscription_ratio": conf.max_over_subscription_ratio}
        completer = Completer(interval, defaults, settings.count_snapshots)
        self.forwarder = relay.Forwarder(self.client, records, completer)
        self._started = threading.Lock()
        # It is replaced, never changed, when a pool's function reads a further field of a volume.
        self.setup = CinderSetup(records, conf.scheduler_default_filters, frozenset())

    def start(self, ask_for_reports: Callable[[], None], *more: Callable[[], None]) -> None:
        """Start the threads, once. oslo.service may fork after a driver is made, and lose them."""
        if not self._started.acquire(blocking=False):
            return
        watcher = relay.Watcher(self.keeper, self.records, ask_for_reports)
        name = f"{self.owner}.{self._conf.host}"
        jobs: list[Callable[[], object]] = [
            self.forwarder.run,
            functools.partial(watcher.run, self._sync_interval),
            functools.partial(relay.listen, self._broker, name, ask_for_reports),
            *more,
        ]
        for job in jobs:
            threading.Thread(target=job, daemon=True).start()

    def offer_report(
        self,
        service_name: str,
        host: str,
        capabilities: dict[str, Any],
        cluster_name: str | None,
        timestamp: datetime | None,
    ) -> None:
        """Have a volume service's report forwarded. Call this before Cinder rewrites its pools."""
        if service_name == "volume" and capabilities:
            stamp = timestamp or timeutils.utcnow()
            report = ServiceReport(host, cluster_name, stamp, copy.deepcopy(capabilities))
            read = report.volume_fields()
            self.setup = self.setup._replace(volume_fields=read.union(self.setup.volume_fields))
            self.forwarder.offer(report)

    def operations(self, context: Any) -> Operations:
        """The operations for one request. Their calls carry the context's request ids."""
        client = self.client.with_context(context)
        return Operations(client, self.keeper, self.owner, self.records.backends())
