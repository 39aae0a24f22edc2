"""Whether a host has the resource classes asked for, in amounts that one consumer may take."""

from operator import attrgetter

from scheduler.engine.arrays import Mask
from scheduler.engine.filters.base import Filter
from scheduler.engine.fleet.view import Hosts
from scheduler.model.host import Offer
from scheduler.model.request import Item

_offers = attrgetter("offers")


class ResourceClassFilter(Filter):
    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        return hosts.table.category("offers", _offers, static=True).where(
            tuple(item.resources.items()), lambda offers: _mismatch(offers, item) is None
        )

    def why(self, host: Hosts, item: Item) -> str:
        return _mismatch(host.first.offers, item) or super().why(host, item)


def _mismatch(offers: tuple[Offer, ...], item: Item) -> str | None:
    by_class = {offer.resource_class: offer for offer in offers}
    for name, amount in item.resources.items():
        offer = by_class.get(name)
        if offer is None:
            return f"has {', '.join(by_class) or 'nothing'} but no {name}"
        if amount < offer.min_unit:
            return f"gives no less than {offer.min_unit} {name}"
        if amount > offer.max_unit:
            return f"gives no more than {offer.max_unit} {name} to one consumer"
        if amount % offer.step_size:
            return f"gives {name} only in steps of {offer.step_size}"
    return None
