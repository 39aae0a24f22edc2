"""All that differs between releases of oslo.service, whose older ones have only eventlet."""

from typing import Any


def choose(name: str) -> None:
    """Have oslo.service use ``threading`` or ``eventlet``, unless it has already chosen.

    Call this before importing oslo.messaging, whose older releases make oslo.service choose.
    A release that has only eventlet is left alone: it patches nothing, so threads stay native.
    """
    from oslo_service import backend

    if hasattr(backend, "register_backend_default_hook"):
        backend.register_backend_default_hook(lambda: backend.BackendType(name))


def service_base() -> Any:
    """oslo.service's ``ServiceBase``, found without choosing a backend where that is possible."""
    try:
        from oslo_service.backend.base import ServiceBase
    except ImportError:
        from oslo_service.service import ServiceBase
    return ServiceBase
