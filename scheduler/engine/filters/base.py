"""The filter interfaces."""

import abc
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from scheduler.engine.arrays import Mask, both
from scheduler.engine.fleet import namespaces
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.kinds import Limit
from scheduler.model.host import HostState
from scheduler.model.request import Item


class Filter(abc.ABC):
    """Judges all hosts of a kind at once."""

    # Whether a pick can change its verdict on the host picked. If so, it is asked again about that
    # host alone, and must heed ``hosts.rows``. Otherwise ``mask`` is always given every host.
    reads_usage = False
    # Whether it reads usage only as columns, and each host's only for that host. A large batch can
    # then ask ahead of time how every host would fare after a pick. A subclass does not inherit it.
    by_column = False
    # Whether no pick can change an answer of None, so that a batch need not ask again. A subclass
    # does not inherit it.
    none_is_final = False
    # The code of a refusal that it alone stands behind: no_match, no_capacity or hosts_down.
    code = "no_match"
    # Whether it can refuse the new image when Nova rebuilds a server on its own host.
    run_on_rebuild = False

    def __init__(self, options: Mapping[str, Any]) -> None:
        """``options`` are the ``[filter_scheduler]`` values. A change makes new filters."""
        self.options = options
        self.name = type(self).__name__
        if not namespaces.is_built_in(self):
            self.why = functools.partial(_failure_or, self.name, self.why)  # type: ignore[method-assign]
            namespaces.give_namespace(self, "mask", "why", "raw_limits")

    @abc.abstractmethod
    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        """True for each host that passes, or None if the filter has nothing against any."""

    def why(self, host: Hosts, item: Item) -> str:
        """Why it refused the one host in view, in words that follow that host's name."""
        return f"is refused by {self.name}"


def _failure_or(name: str, why: Callable[[Hosts, Item], str], host: Hosts, item: Item) -> str:
    """A plug-in's reason, unless the host made the plug-in fail."""
    if failure := host.table.failure(host.rows.start):
        return f"made {name} fail with {failure.error}"
    try:
        return why(host, item)
    except Exception as error:
        return f"made {name} fail with {error!r}"


class HostFilter(Filter):
    """Judges one host at a time, as Nova's and Cinder's filters do, and at their speed."""

    reads_usage = True

    @abc.abstractmethod
    def host_passes(self, host_state: HostState, item: Item) -> bool:
        """Whether a host can take one more of the item's consumers."""

    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        mask = np.ones(len(hosts), bool)
        for position, host in hosts.each():
            mask[position] = self._refusal(host, item) is None
        return mask

    def why(self, host: Hosts, item: Item) -> str:
        return self._refusal(host, item) or super().why(host, item)

    def _refusal(self, host: Hosts, item: Item) -> str | None:
        try:
            return None if self.host_passes(host.state(), item) else super().why(host, item)
        except Exception as error:  # one host's odd value must not fail the request
            return f"made {self.name} fail with {error!r}"


class LimitFilter(Filter):
    """Hands out something of which hosts have a fixed amount, so the solver can count with it."""

    reads_usage = True
    code = "no_capacity"

    @abc.abstractmethod
    def raw_limits(self, hosts: Hosts, item: Item) -> list[Limit]:
        """The room left on each host, in arrays that the caller may change."""

    def limits(self, hosts: Hosts, item: Item) -> list[Limit]:
        """The room for this request. On its own host, a consumer may always keep what it has."""
        if hosts.context.ignore_capacity:
            return []
        limits = self.raw_limits(hosts, item)
        for name, held in hosts.context.homes.items():
            position = hosts.table.rows.get(name, -1) - hosts.rows.start
            if 0 <= position < len(hosts):
                for resource, _, room in limits:
                    room[position] = max(room[position], held.get(resource, 0))
        return limits

    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        mask = None
        for limit in self.limits(hosts, item):
            mask = both(mask, limit.room >= limit.demand)
        return mask
