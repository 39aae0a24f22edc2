"""A peer's WSGI application, wherever its release keeps it."""

import importlib.util
from pathlib import Path

# Before a service had its package ``wsgi``, it had a factory in another module.
_FACTORIES = {
    "nova.wsgi.osapi_compute": "nova.api.openstack.compute.wsgi",
    "placement.wsgi.api": "placement.wsgi",
}


def load(module):
    if module in _FACTORIES:
        # Nothing is imported to find out, since Nova must have eventlet patch things first.
        package = Path(importlib.util.find_spec(module.partition(".")[0]).origin).parent
        if not (package / "wsgi").is_dir():
            return importlib.import_module(_FACTORIES[module]).init_application()
    return importlib.import_module(module).application
