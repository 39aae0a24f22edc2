"""Loads an agent's driver or source by its entry point name."""

from typing import Any

from scheduler.common.plugins import load_class


def load(namespace: str, name: str, option: str) -> Any:
    """Return the plug-in's class. ``option`` is the one that named it, for error messages."""
    return load_class(namespace, name, option)
