"""The WSGI application that answers /metrics and /health."""

import json
from collections.abc import Iterable
from http import HTTPStatus
from typing import TYPE_CHECKING

import prometheus_client
from webob import Request, Response

from scheduler.monitoring.health import Health

if TYPE_CHECKING:  # Python 3.10 has no wsgiref.types.
    from _typeshed.wsgi import StartResponse, WSGIEnvironment


class MonitoringApp:
    def __init__(self, registry: prometheus_client.CollectorRegistry, health: Health) -> None:
        self._metrics_app = prometheus_client.make_wsgi_app(registry)
        self._health = health

    def __call__(
        self, environ: "WSGIEnvironment", start_response: "StartResponse"
    ) -> Iterable[bytes]:
        return self._respond(environ)(environ, start_response)

    def _respond(self, environ: "WSGIEnvironment") -> Response:
        if environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
            return _plain_text(HTTPStatus.NOT_IMPLEMENTED, "Use GET or HEAD.")
        if environ["PATH_INFO"] == "/metrics":
            return self._metrics_page(environ)
        if environ["PATH_INFO"] == "/health":
            return self._health_page()
        return _plain_text(HTTPStatus.NOT_FOUND, "Try /metrics or /health.")

    def _metrics_page(self, environ: "WSGIEnvironment") -> Response:
        # prometheus_client refuses HEAD, so it is always asked with GET. WebOb drops the body.
        request = Request({**environ, "REQUEST_METHOD": "GET", "QUERY_STRING": ""})
        response = request.get_response(self._metrics_app)
        response.content_length = len(response.body)
        return response

    def _health_page(self) -> Response:
        problems = {check: why for check, why in self._health.problems().items() if why}
        status = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
        body = json.dumps({"healthy": not problems, "problems": problems})
        return Response(f"{body}\n".encode(), status.value, content_type="application/json")


def _plain_text(status: HTTPStatus, line: str) -> Response:
    return Response(f"{line}\n", status.value, content_type="text/plain")
