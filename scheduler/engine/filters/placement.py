"""Hosts that the step around the scheduler rules out, because Placement does."""

from functools import partial

from scheduler.engine.arrays import Mask, both
from scheduler.engine.filters.base import Filter
from scheduler.engine.filters.hints import named
from scheduler.engine.fleet.view import Hosts
from scheduler.model.request import Item


class PlacementFilter(Filter):
    code = "no_capacity"

    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        mask = None
        for names, _ in hosts.context.exclude(item) if hosts.context.exclude else ():
            # Any category's cache lasts until rows come or go; this one is always there.
            others = hosts.table.membership.cached(
                (self.name, names), partial(_others, hosts, names)
            )
            mask = both(mask, others)
        return mask

    def why(self, host: Hosts, item: Item) -> str:
        exclusions = host.context.exclude(item) if host.context.exclude else ()
        reasons = (reason for names, reason in exclusions if host.first.name in names)
        return next(reasons, super().why(host, item))


def _others(hosts: Hosts, names: frozenset[str]) -> Mask:
    return ~named(hosts, names)
