"""A pool's own ``goodness_function``."""

import numpy as np

from scheduler.engine.arrays import Floats
from scheduler.engine.expressions import driver_functions
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.weights.base import Weigher
from scheduler.model.request import Item

_KEY = "goodness_function"


class GoodnessWeigher(Weigher):
    none_is_final = True
    multiplier_name = "goodness_weight_multiplier"

    def weigh(self, hosts: Hosts, item: Item) -> Floats | None:
        if item.kind != "volume":
            return None
        pools = driver_functions.pools_with(hosts, _KEY)
        if pools is None:
            return None
        weights = np.zeros(len(hosts))
        for position, pool in pools:
            weights[position] = max(map(_rating, driver_functions.results(pool, item, _KEY)))
        return weights


def _rating(result: object) -> float:
    """True counts as 100. An error, or anything but a number from 0 to 100, counts as 0."""
    if isinstance(result, bool):
        return 100 if result else 0
    return result if isinstance(result, int | float) and 0 <= result <= 100 else 0
