"""As much of Keystone, Glance and Neutron as Nova and Billet ask for, on one loopback port."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.processes import LOOPBACK

PASSWORD = "not-for-the-logs"
IMAGE = {
    "name": "image",
    "status": "active",
    "visibility": "public",
    "owner": "admin",
    "container_format": "bare",
    "disk_format": "raw",
    "size": 1024,
    "min_ram": 0,
    "min_disk": 0,
}


class Stubs(ThreadingHTTPServer):
    """``catalog`` maps service types to URLs. ``auth`` is how Billet signs in."""

    def __init__(self):
        super().__init__((LOOPBACK, 0), _Handler)
        self.url = f"http://{LOOPBACK}:{self.server_port}"
        self.images = {}
        self.catalog = {"image": self.url}
        self.auth = {
            "auth_type": "v3password",
            "auth_url": f"{self.url}/v3",
            "user_id": "billet",
            "password": PASSWORD,
            "project_id": "admin",
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def image(self, **properties):
        """Add an image, and return its id."""
        image_id = str(uuid.uuid4())
        self.images[image_id] = {**IMAGE, **properties, "id": image_id}
        return image_id

    def answer(self, method, path, body):
        match method, path.strip("/").split("/"):
            case "POST", ["v3", "auth", "tokens"]:
                return self._token(body["auth"]["identity"]["password"]["user"]["password"])
            case "GET", ["v2", "schemas", "image"]:
                return 200, {"name": "image", "properties": {key: {} for key in [*IMAGE, "id"]}}
            case "POST", ["v2", "images"]:
                return 201, self.images[self.image(**body)]
            case "GET", ["v2", "images", image_id] if image_id in self.images:
                return 200, self.images[image_id]
            case "DELETE", ["v2", "images", image_id] if image_id in self.images:
                return 200, self.images.pop(image_id)
            case "GET", ["v2.0", "extensions"]:  # A move between cells needs this one.
                return 200, {"extensions": [{"alias": "binding-extended", "name": "Bindings"}]}
            case "GET", ["v2.0", collection]:
                return 200, {collection.replace("-", "_"): []}
        return 404, {}

    def _token(self, password):
        if password != PASSWORD:
            return 401, {"error": {"message": "The request you have made requires authentication."}}
        catalog = [
            {"type": service, "endpoints": [{"interface": "internal", "url": url}]}
            for service, url in self.catalog.items()
        ]
        token = {"expires_at": "2999-01-01T00:00:00Z", "methods": ["password"], "catalog": catalog}
        return 201, {"token": token}


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        path = self.path.partition("?")[0]
        status, answer = self.server.answer(self.command, path, json.loads(sent or "null"))
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("X-Subject-Token", "admin")
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_DELETE = _serve

    def log_message(self, *arguments):
        pass
