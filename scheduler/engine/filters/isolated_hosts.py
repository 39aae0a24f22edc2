"""Hosts and images that the options keep for each other."""

from functools import partial

from scheduler.engine import attributes
from scheduler.engine.arrays import Mask
from scheduler.engine.filters.base import Filter
from scheduler.engine.fleet.view import Hosts
from scheduler.model.host import HostState
from scheduler.model.request import Item


class IsolatedHostsFilter(Filter):
    run_on_rebuild = True

    def mask(self, hosts: Hosts, item: Item) -> Mask | None:
        isolated_image = self._is_isolated(item)
        if not (isolated_image or self.options["restrict_isolated_hosts_to_isolated_images"]):
            return None
        names = frozenset(self.options["isolated_hosts"])
        isolated = hosts.table.category(("isolated", names), partial(_is_among, names))
        return isolated.where(isolated_image, lambda host: host == isolated_image)

    def why(self, host: Hosts, item: Item) -> str:
        if self._is_isolated(item):
            return "is not among the isolated hosts, to which the image is kept"
        return "is kept for isolated images"

    def _is_isolated(self, item: Item) -> bool:
        return item.image_id in self.options["isolated_images"]


def _is_among(names: frozenset[str], host: HostState) -> bool:
    return str(attributes.fixed(host, "host")) in names
