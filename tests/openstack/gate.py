"""A proxy in front of a real peer, with which a test sees requests, and delays or loses them."""

import contextlib
import http.server
import threading

import requests

from tests.support.processes import LOOPBACK, PATIENCE
from tests.support.request_hooks import Lost, RequestHooks


class Gate(RequestHooks):
    """``auth`` is the peer's configuration section, pointed at the gate."""

    def __init__(self, peer):
        super().__init__()
        self.peer = peer
        self._server = _Server((LOOPBACK, 0), _Handler)
        self._server.gate = self
        self.url = f"http://{LOOPBACK}:{self._server.server_port}"
        self.auth = {key: value.replace(peer.url, self.url) for key, value in peer.auth.items()}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(http.server.BaseHTTPRequestHandler):
    def forward(self):
        gate = self.server.gate
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        gate.requests.append((self.command, self.path))
        with contextlib.suppress(Lost, OSError):
            gate.before(self.command, self.path)
            url = gate.peer.url + self.path
            # As Keystone would say of Billet's user, which is no admin.
            headers = {**self.headers, "X-Roles": "service"}
            answer = requests.request(
                self.command, url, data=body, headers=headers, timeout=PATIENCE
            )
            gate.after(self.command, self.path)
            self.send_response_only(answer.status_code)
            for header in answer.headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(answer.content)

    do_GET = do_PUT = do_POST = do_DELETE = forward
