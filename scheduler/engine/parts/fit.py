"""Finds cells, providers and devices for one consumer on one host."""

import functools
from collections.abc import Generator, Sequence

from scheduler.engine.parts import cells, devices
from scheduler.engine.parts.free import Fit, FreeParts, FreeProvider, Share
from scheduler.engine.parts.providers import ProviderSearch, pieces_of
from scheduler.engine.parts.shortfall import OutOfSteps, Shortfall, Stage, Steps
from scheduler.model.parts.request import NO_PARTS, UNNAMED, PartsRequest
from scheduler.model.request import Item
from scheduler.model.text import counted


class ItemShape:
    """All that the fit reads of an item. Items of the same shape share one of these."""

    def __init__(self, request: PartsRequest, resources: tuple[tuple[str, int], ...]) -> None:
        self.request = request
        self.resources = dict(resources)
        self.pieces = pieces_of(request, self.resources)
        self.cells = [cells.CellRules(request, at) for at in range(len(request.numa_cells))]
        self._from_root = (Share(UNNAMED, 0, tuple(sorted(resources))),)

    def only_shares(self, free: FreeParts) -> tuple[Share, ...] | None:
        """The shares on a host that leaves no choice of providers. Its totals judge their room."""
        if len(free.providers) > 1 or free.sharing or self.request.request_groups:
            return None
        return self._from_root

    @property
    def without_devices(self) -> "ItemShape":
        """The shape with nothing but its request groups."""
        return _shape(self.request._replace(numa_cells=(), pci=()), tuple(self.resources.items()))


def shape_of(item: Item) -> ItemShape:
    return _shape(item.parts or NO_PARTS, tuple(item.resources.items()))


_shape = functools.lru_cache(maxsize=1024)(ItemShape)


def best_fit(
    shape: ItemShape,
    free: FreeParts,
    sharing: Sequence[FreeProvider],
    shares: tuple[Share, ...] | None = None,
) -> Fit | Shortfall:
    """The fit that the host is likeliest to choose itself, or what is lacking."""
    try:
        return next(every_fit(shape, free, sharing, Steps(), shares))
    except StopIteration as end:
        shortfall: Shortfall = end.value
        return shortfall
    except OutOfSteps:
        return Shortfall(Stage.SEARCH_LIMIT, "parts that the search could not find")


def every_fit(
    shape: ItemShape,
    free: FreeParts,
    sharing: Sequence[FreeProvider],
    steps: Steps,
    shares: tuple[Share, ...] | None = None,
) -> Generator[Fit, None, Shortfall]:
    """Yields each fit, and returns what the other ways lacked. ``shares`` fixes the providers."""
    request = shape.request
    options = cells.options(shape.cells, request, free) if shape.cells else []
    if isinstance(options, Shortfall):
        return options
    shares = shape.only_shares(free) if shares is None else shares
    search = ProviderSearch(request, shape.pieces, free, sharing) if shares is None else None
    if search and (lacking := search.shortfall()):
        return lacking
    pci = [devices.DeviceRules(each, free) for each in request.pci]
    if lacking := next(filter(None, (rules.shortfall() for rules in pci)), None):
        return lacking
    devices_of = functools.partial(devices.of_provider, pci, free)
    closest = Shortfall(Stage.CELLS_TOGETHER, f"room in {counted(len(options), 'NUMA cell')}")
    for arrangement in cells.arrangements(options, steps):
        ids = {share.id for share in arrangement}
        if network := ids and cells.unreached_network(request, free, ids):
            closest = max(closest, Shortfall(Stage.NETWORKS, f"room in a NUMA cell of {network}"))
            continue
        served = None
        for chosen in search.assignments(steps, devices_of) if search else [shares or ()]:
            steps.take(len(pci))
            providers = {group: provider for group, provider, _ in chosen}
            served = devices.serve(pci, free, ids, providers) if pci else ()
            if not isinstance(served, Shortfall):
                yield Fit(chosen, arrangement, served)
                continue
            closest = served
            if not any(each.groups for each in request.pci):
                break  # Other providers would not change which devices there are.
        if search and served is None:
            return search.together()  # Other cells would not change which providers there are.
    return closest
