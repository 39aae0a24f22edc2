"""The weigher of ``compute_strategy = pack``."""

from collections import Counter

import numpy as np

from scheduler.engine.arrays import Floats
from scheduler.engine.fleet.category import Category
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.kinds import compute
from scheduler.engine.weights.base import Weigher
from scheduler.model.host import HostState
from scheduler.model.request import Item

_Capacities = tuple[tuple[str, int], ...]


class BestFitWeigher(Weigher):
    """Prefers the host with the least room, summed over every resource class that it has.

    A class that the item does not ask for counts too, which keeps servers without a GPU off the
    hosts that have free ones. Each class is measured in units of the fleet's mean capacity, so a
    scarce one counts for more. A host's size is added to its room, so that small hosts fill first
    and large ones stay whole for the servers that fit nowhere else.
    """

    by_column = True
    none_is_final = True

    def weigh(self, hosts: Hosts, item: Item) -> Floats | None:
        if item.kind != "compute":
            return None
        capacities = hosts.table.category("capacities", _capacities)
        means = capacities.cached("means", lambda: _means(capacities))
        sizes = capacities.numbers("size", lambda own: sum(n / means[name] for name, n in own))
        total = np.full(len(hosts), -sizes) if isinstance(sizes, float) else -sizes[hosts.rows]
        for name, mean in means.items():
            total -= np.maximum(compute.room(hosts, name), 0) / mean
        return total


def _capacities(host: HostState) -> _Capacities:
    found = ((name, inventory.capacity) for name, inventory in host.figures.items())
    return tuple(sorted(entry for entry in found if entry[1] > 0))


def _means(capacities: Category[_Capacities]) -> dict[str, float]:
    """Each class's mean capacity. They are sorted, so that all schedulers add them up alike."""
    counts = np.bincount(capacities.codes).tolist()
    totals = Counter[str]()
    for code, own in capacities.values().items():
        for name, capacity in own:
            totals[name] += capacity * counts[code]
    return {name: totals[name] / len(capacities.codes) for name in sorted(totals)}
