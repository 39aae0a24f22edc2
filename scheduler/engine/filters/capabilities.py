"""Extra specs, matched against the capabilities that a host reports."""

import json
from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from typing import Any

from scheduler.engine.arrays import Mask, both
from scheduler.engine.expressions import extra_specs
from scheduler.engine.filters.base import Filter
from scheduler.engine.fleet.view import Hosts
from scheduler.model.host import HostState
from scheduler.model.request import Item
from scheduler.model.text import quoted

Path = tuple[str, ...]

_MAPPINGS = (dict, Mapping)
_CONTAINERS = (list, dict)


class CapabilitiesFilter(Filter):
    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        mask = None
        for path, spec in _conditions(item):
            values = hosts.table.category(("capability", path), partial(_frozen, path))
            mask = both(mask, values.where(spec, partial(_meets, item.kind, spec)))
        return mask

    def why(self, host: Hosts, item: Item) -> str:
        reasons = []
        for path, spec in _conditions(item):
            value = _frozen(path, host.first)
            if value is None:
                reasons.append(f"reports no {':'.join(path)}")
            elif not _meets(item.kind, spec, value):
                shown = _shown(_thawed(value))
                reasons.append(f"has {':'.join(path)} {shown}, not {quoted(spec)}")
        return " and ".join(reasons[:5])


def _shown(value: Any) -> str:
    if type(value) is list:
        return ", ".join(map(quoted, value[:5])) or "empty"
    return quoted(value)


def _conditions(item: Item) -> Iterator[tuple[Path, str]]:
    """Each capability's path with its spec. A scope such as ``qos:`` is left for the driver."""
    for key, spec in item.extra_specs.items():
        scope, *path = key.split(":")
        if not path:
            yield (scope,), spec
        elif scope == "capabilities":
            yield tuple(path), spec


def _frozen(path: Path, host: HostState) -> Any:
    """A capability in hashable form, or None if it is missing.

    The type is kept, since true, 1 and 1.0 are equal in Python but meet different specs.
    """
    value: Any = host.capabilities
    for key in path:
        if not isinstance(value, _MAPPINGS):
            value = _nested_json(value) if host.kind == "compute" else {}
        if key not in value:
            return None
        value = value[key]
    if not isinstance(value, _CONTAINERS):
        return type(value), value
    if type(value) is list and set(map(type, value)) <= {str}:
        return tuple, tuple(value)
    return json, json.dumps(value)


def _nested_json(value: Any) -> dict[str, Any]:
    """As in Nova, a path goes on into text that holds a JSON object, such as ``cpu_info``."""
    try:
        parsed = json.loads(value) if isinstance(value, str) else None
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _thawed(frozen: Any) -> Any:
    """The capability that ``_frozen`` was given."""
    form, value = frozen
    if form is tuple:
        return list(value)
    if form is json:
        return json.loads(value)
    return value


def _meets(kind: str, spec: str, frozen: Hashable) -> bool:
    return frozen is not None and extra_specs.matches_for(kind, _thawed(frozen), spec)
