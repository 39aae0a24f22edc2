"""Loads an agent's driver or source by its entry point name."""

from typing import Any

from stevedore import named

from scheduler.model.errors import BadInput
from scheduler.model.text import quoted


def load(namespace: str, name: str, option: str) -> Any:
    """Return the plug-in's class. ``option`` is the one that named it, for error messages."""

    def failed(manager: Any, entry_point: Any, error: BaseException) -> None:
        raise BadInput(f"{option}: {quoted(name)} cannot be loaded: {error}") from None

    manager: named.NamedExtensionManager[Any] = named.NamedExtensionManager(
        namespace, [name], on_load_failure_callback=failed, on_missing_entrypoints_callback=None
    )
    if name not in manager.names():
        installed = ", ".join(sorted(set(manager.entry_points_names())))
        raise BadInput(f"{option} must be one of {installed}, not {quoted(name)}")
    plugin: Any = manager[name].plugin
    if missing := sorted(getattr(plugin, "__abstractmethods__", ())):
        raise BadInput(f"{option}: {plugin.__name__} does not implement {missing[0]}()")
    return plugin
