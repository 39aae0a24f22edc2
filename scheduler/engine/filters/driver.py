"""A pool's own ``filter_function``."""

import numpy as np

from scheduler.engine.arrays import Mask
from scheduler.engine.expressions import driver_functions
from scheduler.engine.expressions.functions import FunctionError
from scheduler.engine.filters.base import Filter
from scheduler.engine.fleet.view import Hosts
from scheduler.model.request import Item
from scheduler.model.text import quoted

_KEY = "filter_function"


class DriverFilter(Filter):
    reads_usage = True
    none_is_final = True

    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        if item.kind != "volume":
            return None
        pools = driver_functions.pools_with(hosts, _KEY)
        if pools is None:
            return None
        mask = np.ones(len(hosts), bool)
        for position, pool in pools:
            results = driver_functions.results(pool, item, _KEY)
            mask[position] = any(r and not isinstance(r, FunctionError) for r in results)
        return mask

    def why(self, host: Hosts, item: Item) -> str:
        result = driver_functions.results(host, item, _KEY)[0]
        verdict = f"fails: {result}" if isinstance(result, FunctionError) else "is false"
        return f"has a filter_function, {quoted(host.first.capabilities[_KEY])}, that {verdict}"
