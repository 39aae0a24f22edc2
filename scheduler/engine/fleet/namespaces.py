"""Keeps the categories of each plug-in apart from the built-in ones and from other plug-ins'.

A plug-in chooses its own keys, and cannot know which are taken. So its methods run in a namespace
of their own, which ``HostTable.category`` makes part of each key.
"""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

# The namespace of the plug-in that is running, or None in Billet's own code.
NAMESPACE: ContextVar[object] = ContextVar("namespace", default=None)


def is_built_in(plugin: object) -> bool:
    return type(plugin).__module__.startswith("scheduler.engine.")


def give_namespace(plugin: object, *methods: str) -> None:
    """Make these methods of a plug-in, if it has them, run in one new namespace."""
    namespace = object()
    for name in methods:
        if method := getattr(plugin, name, None):
            setattr(plugin, name, functools.partial(_run_in, namespace, method))


def _run_in(namespace: object, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    token = NAMESPACE.set(namespace)
    try:
        return method(*args, **kwargs)
    finally:
        NAMESPACE.reset(token)
