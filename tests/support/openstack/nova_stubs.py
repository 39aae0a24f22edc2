"""As much of Keystone, Glance and Neutron as Nova and Billet ask for, on one loopback port."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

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
    "updated_at": "2020-01-01T00:00:00Z",
}


class Stubs(ThreadingHTTPServer):
    """``catalog`` maps service types to URLs. ``auth`` is how Billet signs in."""

    def __init__(self):
        super().__init__((LOOPBACK, 0), _Handler)
        self.url = f"http://{LOOPBACK}:{self.server_port}"
        self.images = {}
        self.requests = []
        self.request_ids = []  # Each is a path, and the request id that came with it.
        self.password, self.roles = PASSWORD, ["admin"]
        self.neutron = {"networks": [], "subnets": [], "ports": []}
        self.catalog = {"image": self.url, "network": self.url}
        self.auth = {
            "auth_type": "v3password",
            "auth_url": f"{self.url}/v3",
            "user_id": "billet",
            "password": PASSWORD,
            "project_id": "admin",
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def image(self, **properties):
        """Add an image, and return its id."""
        image_id = str(uuid.uuid4())
        self.images[image_id] = {**IMAGE, **properties, "id": image_id}
        return image_id

    def network(self, *segments):
        """Add a network with a subnet on each segment, and return its id."""
        network = self._add("networks", name="network", shared=True, subnets=["any"])
        for segment in segments:
            self._add("subnets", network_id=network, segment_id=segment)
        return network

    def subnets_of(self, network):
        return _matching(self.neutron["subnets"], {"network_id": [network]})

    def port(self, network, subnet=None):
        """Add a port, whose address is deferred unless it has a subnet, and return its id."""
        addresses = [{"subnet_id": subnet, "ip_address": "192.0.2.1"}] if subnet else []
        allocation = "immediate" if subnet else "deferred"
        return self._add("ports", network_id=network, fixed_ips=addresses, ip_allocation=allocation)

    def _add(self, collection, **fields):
        self.neutron[collection].append({"id": str(uuid.uuid4()), "tenant_id": "blue", **fields})
        return self.neutron[collection][-1]["id"]

    def answer(self, method, path, query, body):
        self.requests.append((method, path))
        match method, path.strip("/").split("/"):
            case "POST", ["v3", "auth", "tokens"]:
                return self._token(body["auth"]["identity"]["password"]["user"]["password"])
            case "GET", ["v2", "schemas", "image"]:
                return 200, {"name": "image", "properties": {key: {} for key in [*IMAGE, "id"]}}
            case "POST", ["v2", "images"]:
                return 201, self.images[self.image(**body)]
            case "GET", ["v2", "images"]:
                return 200, {"images": _matching(list(self.images.values()), query)}
            case "GET", ["v2", "images", image_id] if image_id in self.images:
                return 200, self.images[image_id]
            case "DELETE", ["v2", "images", image_id] if image_id in self.images:
                return 200, self.images.pop(image_id)
            case "GET", ["v2.0", *rest]:
                return self._neutron(rest, query)
        return 404, {}

    def _neutron(self, path, query):
        match path:
            case ["extensions"]:  # A move between cells needs this one.
                return 200, {"extensions": [{"alias": "binding-extended", "name": "Bindings"}]}
            case ["quotas", _]:
                return 200, {"quota": {"port": -1}}
            case [collection]:
                listed = _matching(self.neutron.get(collection, []), query)
                return 200, {collection.replace("-", "_"): listed}
            case [collection, name]:
                for found in _matching(self.neutron.get(collection, []), {"id": [name]}):
                    return 200, {collection[:-1]: found}
        return 404, {}

    def _token(self, password):
        if password != self.password:
            return 401, {"error": {"message": "The request you have made requires authentication."}}
        catalog = [
            {"type": service, "endpoints": [{"interface": "internal", "url": url}]}
            for service, url in self.catalog.items()
        ]
        token = {"expires_at": "2999-01-01T00:00:00Z", "methods": ["password"], "catalog": catalog}
        return 201, {"token": token | {"roles": [{"name": role} for role in self.roles]}}


def _matching(entries, query):
    filters = {key: values for key, values in query.items() if key not in ("fields", "limit")}
    return [e for e in entries if all(e.get(key) in values for key, values in filters.items())]


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        path, _, query = self.path.partition("?")
        self.server.request_ids.append((path, self.headers.get("X-OpenStack-Request-ID")))
        body = json.loads(sent or "null")
        status, answer = self.server.answer(self.command, path, parse_qs(query), body)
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
