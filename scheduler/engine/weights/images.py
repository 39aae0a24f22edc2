"""Weighs hosts by how much their consumers' images have in common with the item's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from scheduler.engine.arrays import Floats
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.weights.base import Weigher, ratios
from scheduler.model.request import Item


class ImagePropertiesWeigher(Weigher):
    """Counts each standard property that a claim shares with the item, but no pick of a request."""

    by_column = True
    none_is_final = True
    multiplier_name = "image_props_weight_multiplier"

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self._ratios = dict(ratios(options["image_props_weight_setting"]))

    def weigh(self, hosts: Hosts, item: Item) -> Floats | None:
        # As in Nova, an aggregate's multiplier cannot turn on a weigher that the option has off.
        if not self.options[self.multiplier_name]:
            return None
        rows, index = hosts.table.rows, hosts.context.fleet.images
        values = np.zeros(len(hosts))
        for key, value in item.image.items():
            ratio = self._ratios.get(key, 0.0) if self._ratios else 1.0
            counts = index.hosts_with(key, value) if ratio else {}
            if len(hosts) == 1:
                values[0] += ratio * counts.get(hosts.first.name, 0)
            else:
                known = {rows[name]: count for name, count in counts.items() if name in rows}
                values[list(known)] += ratio * np.fromiter(known.values(), float)
        return values
