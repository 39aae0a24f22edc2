"""As much of Glance as Cinder asks for when its driver can clone an image."""

import contextlib
import http.server
import json
import threading

from tests.support.processes import LOOPBACK

IMAGE = {
    "id": "0c9f2f4e-6f0b-4c53-9a54-3b1d6f1c2a77",
    "name": "tiny",
    "status": "active",
    "visibility": "public",
    "disk_format": "raw",
    "container_format": "bare",
    "size": 1024,
    "min_disk": 0,
}
_PAGES = {
    "/versions": {"versions": []},
    "/v2/schemas/image": {"name": "image", "properties": {key: {} for key in IMAGE}},
    f"/v2/images/{IMAGE['id']}": IMAGE,
}


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.dumps(_PAGES.get(self.path, {})).encode()
        self.send_response(200 if self.path in _PAGES else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serve():
    """Yields its URL."""
    with http.server.ThreadingHTTPServer((LOOPBACK, 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()
