"""Extra specs, matched against the capabilities that a host reports."""

from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from typing import Any

from scheduler.engine import attributes
from scheduler.engine.arrays import Mask, both
from scheduler.engine.expressions import extra_specs
from scheduler.engine.filters.base import Filter
from scheduler.engine.fleet.view import Hosts
from scheduler.model.host import HostState
from scheduler.model.reports import volume
from scheduler.model.request import Item
from scheduler.model.text import quoted

Path = tuple[str, ...]

_MAPPINGS = (dict, Mapping)


class CapabilitiesFilter(Filter):
    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        mask = None
        for path, spec in _conditions(item):
            static = path[0] not in volume.FIGURE_KEYS
            values = hosts.table.category(
                ("capability", path), partial(_frozen, path), static=static
            )
            mask = both(mask, values.where(spec, partial(_meets, item.kind, spec)))
        return mask

    def why(self, host: Hosts, item: Item) -> str:
        reasons = []
        for path, spec in _conditions(item):
            value = _frozen(path, host.first)
            if value is None:
                reasons.append(f"reports no {':'.join(path)}")
            elif not _meets(item.kind, spec, value):
                shown = _shown(attributes.thawed(value))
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
    """A capability in hashable form, or None if it is missing."""
    value: Any = host.capabilities
    if host.kind == "compute":
        value = attributes.follow(value, path)
    elif host.kind == "baremetal" and path == ("hypervisor_type",):
        value = attributes.fixed(host, path[0])
    else:
        for key in path:
            value = value.get(key) if isinstance(value, _MAPPINGS) else None
    return None if value is None else attributes.frozen(value)


def _meets(kind: str, spec: str, frozen: Hashable) -> bool:
    return frozen is not None and extra_specs.matches_for(kind, attributes.thawed(frozen), spec)
