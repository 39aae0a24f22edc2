"""Traits that an item requires or forbids."""

from operator import attrgetter

from scheduler.engine.arrays import Mask
from scheduler.engine.filters.base import Filter
from scheduler.engine.fleet.view import Hosts
from scheduler.model.request import Item

_traits = attrgetter("traits")


class TraitsFilter(Filter):
    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        if not item.traits:
            return None
        return hosts.table.category("traits", _traits).where(
            item.traits, lambda traits: not _faults(traits, item)
        )

    def why(self, host: Hosts, item: Item) -> str:
        return " and ".join(_faults(host.first.traits, item)[:5])


def _faults(traits: frozenset[str], item: Item) -> list[str]:
    return [
        f"has forbidden trait {wanted[1:]}" if wanted[0] == "!" else f"lacks trait {wanted}"
        for wanted in item.traits
        if (wanted[1:] in traits if wanted[0] == "!" else wanted not in traits)
    ]
