"""/metrics and /health, from the real server on loopback."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import sys

import pytest

from scheduler.common import http_server
from scheduler.model.errors import BadInput
from scheduler.monitoring.app import MonitoringApp
from scheduler.monitoring.health import Health
from scheduler.monitoring.metrics import Metrics
from tests.support.processes import LOOPBACK, PATIENCE

# Serves one request while another client is half-way through its own, and then stops.
SERVE_AND_STOP = """
from scheduler.common import concurrency
concurrency.start()
import http.client, socket
import prometheus_client
from scheduler.monitoring.app import MonitoringApp
from scheduler.common.http_server import WebServer

app = MonitoringApp(prometheus_client.CollectorRegistry(), None)
server = WebServer("127.0.0.1", 0, app, "monitoring")
server.start_in_background()
slow = socket.create_connection(server.bind_addr)
slow.sendall(b"GET /met")
client = http.client.HTTPConnection(*server.bind_addr)
client.request("GET", "/metrics")
print(client.getresponse().status)
server.close()
"""


@pytest.fixture
def health(cloud):
    return Health(cloud.manager)


@pytest.fixture
def app(cloud, health):
    return MonitoringApp(Metrics(cloud.manager, health, lambda: 0).registry, health)


@pytest.fixture
def server(app):
    server = http_server.WebServer(LOOPBACK, 0, app, "monitoring")
    server.start_in_background()
    yield server
    server.close()


def ask(server, path, method="GET"):
    connection = http.client.HTTPConnection(*server.bind_addr, PATIENCE)
    with contextlib.closing(connection):
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.getheader("Content-Type"), response.read()


def send(server, request):
    with socket.create_connection(server.bind_addr, PATIENCE) as client:
        client.sendall(request)
        with client.makefile("rb") as answer:
            return answer.read()


def test_routes_and_statuses(server, health):
    status, content_type, body = ask(server, "/health")
    assert (status, content_type) == (503, "application/json")
    assert set(json.loads(body)["problems"]) == {"ledger", "reports"}
    health.probe()
    assert ask(server, "/health?x")[::2] == (200, b'{"healthy": true, "problems": {}}\n')

    status, content_type, body = ask(server, "/metrics?name[]=other")
    assert (status, content_type) == (200, "text/plain; version=0.0.4; charset=utf-8")
    assert b'billet_health{check="ledger"} 1.0' in body

    for path in ("/", "/metrics/", "/favicon.ico", "/%ff"):
        assert ask(server, path)[::2] == (404, b"Try /metrics or /health.\n")
    for method in ("POST", "OPTIONS"):
        assert ask(server, "/metrics", method)[0] == 501
    assert send(server, b"nonsense\r\n").startswith(b"HTTP/1.1 400 ")

    for path in (b"/metrics", b"/health"):
        headers, _, body = send(server, b"HEAD %s HTTP/1.1\r\n\r\n" % path).partition(b"\r\n\r\n")
        assert headers.startswith(b"HTTP/1.1 200 ")
        assert b"Content-Length: " in headers
        assert body == b""


def test_silent_clients_take_no_worker(server):
    server.timeout = 10 * PATIENCE
    with contextlib.ExitStack() as clients:
        for _ in range(2 * http_server.WORKERS):
            clients.enter_context(socket.create_connection(server.bind_addr))
        assert ask(server, "/metrics")[0] == 200


def test_a_failing_page_is_a_500_and_is_logged(server, health, caplog):
    health.problems = lambda: 1 / 0
    assert ask(server, "/health")[0] == 500
    assert "Cannot answer a monitoring request: ZeroDivisionError" in caplog.text


def test_a_port_in_use_is_named(app):
    with socket.create_server((LOOPBACK, 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(BadInput, match=f"{LOOPBACK} port {port}: Address already in use$"):
            http_server.WebServer(LOOPBACK, port, app, "monitoring").start_in_background()


@pytest.mark.parametrize("concurrency", ["threading", "eventlet"])
def test_it_serves_and_stops_cleanly(concurrency):
    environment = {**os.environ, "BILLET_CONCURRENCY": concurrency}
    command = [sys.executable, "-c", SERVE_AND_STOP]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "200\n"), done.stderr
    assert "Traceback" not in done.stderr


def test_the_libraries_are_not_imported_until_monitoring_is_enabled():
    script = (
        "import sys, scheduler.monitoring.monitor\n"
        "print({'cheroot', 'prometheus_client'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "set()\n", done.stderr
