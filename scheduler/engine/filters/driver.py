"""A pool's own ``filter_function``."""

from typing import Any

from scheduler.engine.arrays import Mask
from scheduler.engine.expressions import driver_columns, driver_functions, operations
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
        verdicts = driver_columns.ratings(hosts, item, _KEY, _passes)
        return None if verdicts is None else verdicts != 0  # A pool without a function passes.

    def why(self, host: Hosts, item: Item) -> str:
        result = driver_functions.results(host, item, _KEY)[0]
        verdict = f"fails: {result}" if isinstance(result, FunctionError) else "is false"
        return f"has a filter_function, {quoted(host.first.capabilities[_KEY])}, that {verdict}"


def _passes(result: Any) -> Any:
    if operations.is_column(result):
        return result != 0
    return bool(result) and not isinstance(result, FunctionError)
