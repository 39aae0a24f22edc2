"""Finds a plug-in by its entry point name: a filter, a weigher, a driver or a node source."""

from typing import Any

from stevedore import named

from scheduler.model import fields
from scheduler.model.errors import BadInput
from scheduler.model.text import printable, quoted


def load_class(namespace: str, name: str, option: str, base: type | None = None) -> Any:
    """Return the plug-in's class. ``option`` is the one that named it, for error messages."""

    def failed(manager: Any, entry_point: Any, error: BaseException) -> None:
        raise BadInput(f"{option}: {quoted(name)} cannot be loaded: {printable(error)}") from None

    manager: named.NamedExtensionManager[Any] = named.NamedExtensionManager(
        namespace, [name], on_load_failure_callback=failed, on_missing_entrypoints_callback=None
    )
    if name not in manager.names():
        installed = sorted(set(manager.entry_points_names()))
        raise BadInput(
            f"{option}: the name must be one of {', '.join(installed)}, "
            f"not {quoted(name)}{fields.guess(name, installed)}"
        )
    plugin: Any = manager[name].plugin
    if base and not (isinstance(plugin, type) and issubclass(plugin, base)):
        raise BadInput(f"{option}: {name} is not a subclass of {base.__module__}.{base.__name__}")
    if missing := sorted(getattr(plugin, "__abstractmethods__", ())):
        raise BadInput(f"{option}: {plugin.__name__} does not implement {missing[0]}()")
    return plugin
