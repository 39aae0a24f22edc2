"""What the daemon starts and stops: the threads behind metrics, health and notifications."""

import logging
from typing import TYPE_CHECKING

from oslo_config import cfg

from scheduler.common.background import BackgroundLoop
from scheduler.manager import Manager
from scheduler.model.errors import Unavailable
from scheduler.monitoring import census, health, options
from scheduler.monitoring.notifications import Notifications
from scheduler.monitoring.outages import Outages

if TYPE_CHECKING:
    from scheduler.common.http_server import WebServer
    from scheduler.monitoring.metrics import Metrics

LOG = logging.getLogger(__name__)


class Monitor:
    """With nothing configured, it neither listens to the manager nor starts a thread."""

    def __init__(self, conf: cfg.ConfigOpts, manager: Manager) -> None:
        self._settings = conf[options.GROUP]
        self._manager = manager
        self._notifications = Notifications(conf)
        self._outages = Outages(conf.host)
        self._health = health.Health(manager)
        self._metrics: Metrics | None = None
        self._server: WebServer | None = None
        self._health_loop = BackgroundLoop(
            "Checking health", self._health.probe, health.PROBE_SECONDS
        )
        self._census_loop = BackgroundLoop(
            "Taking a census", self._take_census, self._settings.census_interval
        )
        if self._settings.enabled:
            self._set_up_metrics()
        if self._notifications.enabled:
            manager.listen(self._notifications.on_event)

    def start(self) -> None:
        """Raises BadInput if the address cannot be used."""
        if self._server:
            self._server.start_in_background()
            LOG.info("Serving /metrics and /health on %s port %s", *self._server.bind_addr[:2])
            self._health_loop.start()
        if self._notifications.enabled:
            self._notifications.start()
        if self._server or self._notifications.enabled:
            self._census_loop.start()

    def stop(self) -> None:
        self._health_loop.stop()
        self._census_loop.stop()
        if self._server:
            self._server.close()
        self._notifications.stop()

    def _set_up_metrics(self) -> None:
        # Imported here, so that a scheduler with monitoring off never loads their libraries.
        from scheduler.common.http_server import WebServer
        from scheduler.monitoring.app import MonitoringApp
        from scheduler.monitoring.metrics import Metrics

        self._metrics = Metrics(self._manager, self._health, lambda: self._notifications.dropped)
        self._manager.listen(self._metrics.on_event)
        app = MonitoringApp(self._metrics.registry, self._health)
        host, port = self._settings.bind_host, self._settings.bind_port
        self._server = WebServer(host, port, app, options.GROUP)

    def _take_census(self) -> None:
        try:
            latest = census.take(self._manager)
        except Unavailable:
            latest = None  # The last census is dropped, or its figures would pass for new ones.
        if self._metrics:
            self._metrics.census = latest
        if latest and self._notifications.enabled:
            for change in self._outages.changes(latest, self._manager.link_status()["peers"]):
                self._notifications.announce(*change)
