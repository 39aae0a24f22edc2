"""Refuses the hosts that Placement rules out. ``scheduler.placement`` says which those are."""

from functools import partial

from scheduler.engine.arrays import Mask, both
from scheduler.engine.filters.base import Filter
from scheduler.engine.filters.hints import named
from scheduler.engine.fleet.view import Hosts
from scheduler.model.request import Item


class PlacementFilter(Filter):
    code = "no_capacity"

    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        if hosts.context.exclude is None:
            return None
        mask = None
        for names, _, _ in hosts.context.exclude(item):
            # The mask holds until hosts come or go, and a category's cache lasts no longer than
            # that. This category is used because every table has it.
            others = hosts.table.membership.cached(
                (self.name, names), partial(_others, hosts, names)
            )
            mask = both(mask, others)
        return mask

    def why(self, host: Hosts, item: Item) -> str:
        exclusions = host.context.exclude(item) if host.context.exclude else ()
        reasons = (reason for names, reason, _ in exclusions if host.first.name in names)
        return next(reasons, super().why(host, item))


def _others(hosts: Hosts, names: frozenset[str]) -> Mask:
    return ~named(hosts, names)
