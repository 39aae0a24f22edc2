"""Extra specs, matched against a host's attributes and ``stats`` by Nova's rules."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from scheduler.engine import attributes
from scheduler.engine.arrays import Mask, both
from scheduler.engine.expressions.extra_specs import matches_as_nova
from scheduler.engine.filters.base import Filter
from scheduler.engine.fleet.view import Hosts
from scheduler.model.host import HostState
from scheduler.model.request import Item
from scheduler.model.text import quoted

_ADDRESS_BITS = ("cpu_info", "maxphysaddr", "bits")


class _Condition(NamedTuple):
    path: attributes.Path
    spec: str
    # A key without a scope is often meant for another filter. It binds only the hosts that have it.
    required: bool


class ComputeCapabilitiesFilter(Filter):
    """As in Nova, a request's own picks do not change its verdicts."""

    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        mask = None
        for condition in _conditions(item):
            mask = both(mask, _meeting(hosts, condition))
        return mask

    def why(self, host: Hosts, item: Item) -> str:
        reasons = []
        for condition in _conditions(item):
            path, name = condition.path, ":".join(condition.path)
            if attributes.is_column(path):
                text: str | None = str(int(attributes.column(host, path)[0]))
            else:
                text = _text(path, condition.required, host.first)
            if not _meets(condition, text):
                has = f"has {name} {quoted(text)}, not {quoted(condition.spec)}"
                reasons.append(f"reports no {name}" if text is None else has)
        return " and ".join(reasons[:5])


def _conditions(item: Item) -> Iterator[_Condition]:
    bits = item.extra_specs.get("hw:maxphysaddr_bits")
    if bits is not None:
        yield _Condition(_ADDRESS_BITS, f">= {bits}", required=True)
    for key, spec in item.extra_specs.items():
        scope, *path = key.split(":")
        if not path:
            yield _Condition((key,), spec, required=key in attributes.NAMES)
        elif scope == "capabilities" and (bits is None or tuple(path) != _ADDRESS_BITS):
            yield _Condition(tuple(path), spec, required=True)


def _meeting(hosts: Hosts, condition: _Condition) -> Mask | None:
    path, spec, required = condition
    if attributes.is_column(path):
        distinct, inverse = np.unique(attributes.column(hosts, path), return_inverse=True)
        verdicts = [matches_as_nova(str(int(value)), spec) for value in distinct.tolist()]
        return np.array(verdicts, bool)[inverse]
    texts = hosts.table.category(("attribute", path, required), partial(_text, path, required))
    return texts.where(spec, partial(_meets, condition))


def _text(path: attributes.Path, required: bool, host: HostState) -> str | None:
    value: Any = None
    # A node's own capabilities are what Nova's driver would put in its stats.
    if required or host.kind == "baremetal":
        value = attributes.fixed(host, path[0])
    if value is None:
        value = attributes.follow(host.capabilities.get("stats"), path[:1])
    value = attributes.follow(value, path[1:])
    return None if value is None else str(value)


def _meets(condition: _Condition, text: str | None) -> bool:
    return not condition.required if text is None else matches_as_nova(text, condition.spec)
