"""A pool's own ``goodness_function``."""

from typing import Any

import numpy as np

from scheduler.engine.arrays import Floats
from scheduler.engine.expressions import driver_columns, operations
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
        weights = driver_columns.ratings(hosts, item, _KEY, _rating)
        return None if weights is None else np.nan_to_num(weights)


def _rating(result: Any) -> Any:
    """True counts as 100. An error, or anything but a number from 0 to 100, counts as 0."""
    if operations.is_column(result):
        if result.dtype == bool:
            return 100 * result
        return np.where((result >= 0) & (result <= 100), result, 0)
    if isinstance(result, bool):
        return 100 if result else 0
    return result if isinstance(result, int | float) and 0 <= result <= 100 else 0
