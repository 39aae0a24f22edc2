"""What the daemon starts and stops: the threads behind metrics, health and notifications."""

from oslo_config import cfg

from scheduler.common.background import BackgroundLoop
from scheduler.manager import Manager
from scheduler.model.errors import Unavailable
from scheduler.monitoring import census, health, options
from scheduler.monitoring.metrics import Metrics
from scheduler.monitoring.notifications import Notifications
from scheduler.monitoring.outages import Outages
from scheduler.monitoring.web import WebServer


class Monitor:
    """With nothing configured, it neither listens to the manager nor starts a thread."""

    def __init__(self, conf: cfg.ConfigOpts, manager: Manager) -> None:
        self._settings = conf[options.GROUP]
        self._manager = manager
        self._notifications = Notifications(conf)
        self._outages = Outages(conf.host)
        self._health = health.Health(manager)
        self._metrics = Metrics(manager, self._health, lambda: self._notifications.dropped)
        self._server: WebServer | None = None
        self._health_loop = BackgroundLoop(
            "Checking health", self._health.probe, health.PROBE_SECONDS
        )
        self._census_loop = BackgroundLoop(
            "Taking a census", self._take_census, self._settings.census_interval
        )
        if self._settings.enabled:
            manager.listen(self._metrics.hear)
        if self._notifications.enabled:
            manager.listen(self._notifications.hear)

    def start(self) -> None:
        """Raises BadInput if the address cannot be had."""
        settings = self._settings
        if settings.enabled:
            address = settings.bind_host, settings.bind_port
            self._server = WebServer(*address, self._metrics, self._health)
            self._health_loop.start()
        if self._notifications.enabled:
            self._notifications.start()
        if settings.enabled or self._notifications.enabled:
            self._census_loop.start()

    def stop(self) -> None:
        self._health_loop.stop()
        self._census_loop.stop()
        if self._server:
            self._server.close()
        self._notifications.stop()

    def _take_census(self) -> None:
        try:
            self._metrics.census = taken = census.take(self._manager)
        except Unavailable:
            self._metrics.census = None  # Old figures would pass for new ones.
            return
        if self._notifications.enabled:
            for change in self._outages.changes(taken, self._manager.link_status()["peers"]):
                self._notifications.announce(*change)
