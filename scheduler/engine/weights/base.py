"""The weigher interfaces."""

import abc
import contextlib
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from scheduler.engine.arrays import Floats
from scheduler.engine.fleet import namespaces
from scheduler.engine.fleet.view import Hosts
from scheduler.model import fields, limits
from scheduler.model.errors import InvalidRequest
from scheduler.model.host import HostState
from scheduler.model.request import Item
from scheduler.model.topology import Aggregate


class Weigher(abc.ABC):
    """Gives each host a number. The engine scales these from 0 to 1 over the hosts that pass."""

    # The option, and the aggregate metadata key, that holds its multiplier. A plug-in's own
    # multiplier is set under this name in the ``weight_multipliers`` option.
    multiplier_name = ""
    default_multiplier = 1.0
    # These two attributes mean the same as in ``Filter``.
    by_column = False
    none_is_final = False
    # Whether 0, and not the lowest value, scales to 0. A value below 0 then counts as 0. Like the
    # two above, it counts only on a plug-in's own class.
    scales_from_zero = False

    def __init__(self, options: Mapping[str, Any]) -> None:
        """``options`` are the ``[filter_scheduler]`` values. A change makes new weighers."""
        self.options = options
        self.name = type(self).__name__
        if not namespaces.is_built_in(self):
            namespaces.give_namespace(self, "weigh", "multiplier")

    @abc.abstractmethod
    def weigh(self, hosts: Hosts, item: Item) -> Floats | None:
        """A number for each host in view, or None if they are all alike.

        NaN means unknown, and comes last whatever the multiplier. After a pick, the weigher is
        asked again about that host alone, unless it is ``by_column``. If it answers None, it is
        then asked about every host.
        """

    def multiplier(self, hosts: Hosts) -> Floats | float:
        name = self.multiplier_name
        configured = self.options.get(name, self.options["weight_multipliers"].get(name))
        default = self.default_multiplier if configured is None else configured
        return aggregate_setting(hosts, name, default)


class HostWeigher(Weigher):
    """Weighs one host at a time, as Nova's and Cinder's weighers do, and at their speed."""

    @abc.abstractmethod
    def host_weight(self, host_state: HostState, item: Item) -> float:
        """Higher is better."""

    def weigh(self, hosts: Hosts, item: Item) -> Floats | None:
        weights = np.zeros(len(hosts))
        for position, host in hosts.each():
            try:
                weight = float(self.host_weight(host.state(), item))
            except Exception:  # One host's odd value must not fail the request.
                weight = math.nan
            weights[position] = weight if abs(weight) <= limits.FIGURE else math.nan
        return weights


def ratios(setting: Iterable[str]) -> list[tuple[str, float]]:
    """The ``NAME=RATIO`` entries of an option. As in Nova, any other entry is passed over."""
    found = []
    for entry in setting:
        name, _, text = entry.partition("=")
        with contextlib.suppress(InvalidRequest):
            if name:
                found.append((name, fields.figure(text, name)))
    return found


def aggregate_count(hosts: Hosts, key: str, default: float) -> Floats | float:
    """The same as ``aggregate_setting``, for a setting that must be a whole number."""
    return aggregate_setting(hosts, key, default, _whole)


def _whole(text: str, key: str) -> float:
    return fields.figure(int(text), key)


def aggregate_setting(
    hosts: Hosts, key: str, default: float, parse: Callable[[str, str], float] = fields.figure
) -> Floats | float:
    """A number that aggregates may override for their hosts.

    As in Nova, the least one counts, and a host with one that is not a number gets the default.
    """
    if not hosts.context.fleet.metadata:
        return float(default)

    def least(aggregates: tuple[Aggregate, ...]) -> float:
        try:
            values = [parse(a.metadata[key], key) for a in aggregates if key in a.metadata]
        except (InvalidRequest, ValueError):
            return float(default)
        return min(values, default=float(default))

    found = hosts.table.membership.numbers((key, default, parse), least)
    return found if isinstance(found, float) else found[hosts.rows]
