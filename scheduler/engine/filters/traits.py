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
        return hosts.table.category("traits", _traits, static=True).where(
            item.traits, lambda traits: not _mismatches(traits, item)
        )

    def why(self, host: Hosts, item: Item) -> str:
        return " and ".join(_mismatches(host.first.traits, item)[:5])


def _mismatches(traits: frozenset[str], item: Item) -> list[str]:
    reasons = []
    for wanted in item.traits:
        if wanted.startswith("!"):
            if wanted[1:] in traits:
                reasons.append(f"has forbidden trait {wanted[1:]}")
        elif wanted not in traits:
            reasons.append(f"lacks trait {wanted}")
    return reasons
