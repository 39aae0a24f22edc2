"""The HTTP server for /metrics and /health."""

import http.server
import json
import logging
import socket
import socketserver
import threading
from http import HTTPStatus
from typing import Any

from scheduler.model.errors import BadInput
from scheduler.monitoring.health import Health
from scheduler.monitoring.metrics import Metrics

LOG = logging.getLogger(__name__)

_PLAIN = "text/plain; version=0.0.4; charset=utf-8"


class WebServer(socketserver.ThreadingTCPServer):
    """Not http.server's own, which looks its address up in DNS before it listens."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 32

    def __init__(self, host: str, port: int, metrics: Metrics, health: Health) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.metrics = metrics
        self.health = health
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            reason = error.strerror
            raise BadInput(
                f"[monitoring] bind_host, bind_port: cannot listen on {host} port {port}: {reason}"
            ) from None
        threading.Thread(target=self.serve_forever, name="monitoring", daemon=True).start()
        LOG.info("Serving /metrics and /health on %s port %d", host, port)

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    server: WebServer
    timeout = 10  # so that a silent client gives its thread back

    def handle(self) -> None:
        try:
            super().handle()
        except OSError as error:
            LOG.debug("A monitoring client went away: %s", error)

    def do_GET(self) -> None:
        status, content_type, body = self._page(self.path.partition("?")[0])
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes are not news."""

    def _page(self, path: str) -> tuple[HTTPStatus, str, bytes]:
        if path == "/metrics":
            return HTTPStatus.OK, _PLAIN, self.server.metrics.render()
        if path == "/health":
            problems = {check: why for check, why in self.server.health.problems().items() if why}
            status = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
            body = json.dumps({"healthy": not problems, "problems": problems})
            return status, "application/json", f"{body}\n".encode()
        return HTTPStatus.NOT_FOUND, _PLAIN, b"Try /metrics or /health.\n"
