"""The web page as a service: its client, its reading of the fleet, and its HTTP server."""

import logging
import threading

from oslo_config import cfg

from scheduler.client import SchedulerClient
from scheduler.common import service_backend
from scheduler.common.background import BackgroundLoop
from scheduler.common.http_server import TlsAdapter, WebServer
from scheduler.model.errors import BadInput
from scheduler.nova import configuration
from scheduler.web import access, options
from scheduler.web.app import WebApp
from scheduler.web.sources import Sources

LOG = logging.getLogger(__name__)

# A plan may wait 15 seconds for its turn, and then search for as long again.
_TIMEOUT_SECONDS = 35


class WebService(service_backend.service_base()):  # type: ignore[misc]
    """Raises BadInput for options with which it would be unsafe or unable to serve."""

    def __init__(self, conf: cfg.ConfigOpts, client: SchedulerClient | None = None) -> None:
        self._settings = settings = conf[options.GROUP]
        if client is None:
            configuration.share_broker(conf)
            client = SchedulerClient(conf, timeout=_TIMEOUT_SECONDS, retries=0, patience=0)
        self._client = client
        self._sources = Sources(client, settings.scheduler_share)
        app = access.protect(WebApp(self._sources), conf)
        self._server = WebServer(settings.bind_host, settings.bind_port, app, options.GROUP)
        self._server.ssl_adapter = self._read_certificate()
        self._refresh = BackgroundLoop("Reading the fleet", self._sources.refresh, self._pause)
        self._stopped = threading.Event()

    @property
    def url(self) -> str:
        host, port = self._server.bind_addr[:2]
        scheme = "https" if self._server.ssl_adapter else "http"
        return f"{scheme}://{f'[{host}]' if ':' in str(host) else host}:{port}/"

    def start(self) -> None:
        self._server.start_in_background()
        self._refresh.start()
        LOG.info("Serving the web page at %s", self.url)
        if not (self._server.ssl_adapter or access.is_loopback(self._settings.bind_host)):
            LOG.warning("Passwords and tokens cross the network as they are: set ssl_cert_file")

    def stop(self) -> None:
        self._stopped.set()
        self._refresh.stop()
        self._server.close()
        self._client.close()

    def wait(self) -> None:
        self._stopped.wait()

    def reset(self) -> None:
        """Take up a renewed certificate."""
        self._server.ssl_adapter = self._read_certificate()

    def _pause(self) -> float:
        """A large fleet is read less often, so that reading it keeps to its share."""
        earned_in = self._sources.reading_seconds * (1 / self._settings.scheduler_share - 1)
        return float(
            max(self._settings.refresh_interval, 0 if self._sources.failure else earned_in)
        )

    def _read_certificate(self) -> TlsAdapter | None:
        certificate, key = self._settings.ssl_cert_file, self._settings.ssl_key_file
        if key and not certificate:
            raise BadInput("[web] ssl_key_file is set, but ssl_cert_file is not")
        if not certificate:
            return None
        try:
            return TlsAdapter(certificate, key or certificate)
        except OSError as error:
            files = " and ".join(filter(None, [certificate, key]))
            raise BadInput(
                f"[web] ssl_cert_file, ssl_key_file: cannot use {files} as a PEM certificate "
                f"and its key: {error.strerror}"
            ) from None
