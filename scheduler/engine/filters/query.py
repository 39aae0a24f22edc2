"""The hint ``query``: a condition on a host's attributes, written in JSON."""

import numpy as np

from scheduler.engine import attributes
from scheduler.engine.arrays import Mask
from scheduler.engine.expressions import json_query
from scheduler.engine.filters.base import Filter
from scheduler.engine.fleet.view import Hosts
from scheduler.model.request import Item


class JsonFilter(Filter):
    reads_usage = True
    by_column = True
    none_is_final = True

    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        if "query" not in item.scheduler_hints:
            return None
        text = item.scheduler_hints["query"]
        try:
            query = json_query.parse(text)
        except ValueError:
            return np.zeros(len(hosts), bool)
        return attributes.where(hosts, query.paths, text, query.holds)

    def why(self, host: Hosts, item: Item) -> str:
        try:
            json_query.parse(item.scheduler_hints["query"])
        except ValueError as error:
            return f"cannot be judged by the hint query: {error}"
        return "does not meet the hint query"
