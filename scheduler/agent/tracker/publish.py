"""The observers with which agents publish their nodes and pools in Placement."""

import contextlib
import functools
import math
import re
import time
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType

from oslo_config import cfg

from scheduler.agent import Observer, Reading
from scheduler.agent.tracker.provider import DesiredProvider, inventory
from scheduler.agent.tracker.tracker import ResourceTracker
from scheduler.model import limits
from scheduler.model.errors import InvalidRequest
from scheduler.model.host import DISK_GB, HostState
from scheduler.model.reports import baremetal, common, volume
from scheduler.model.reports.origin import Origin
from scheduler.model.topology import covering_names
from scheduler.rest import names, placement_client, placement_options

NAME_LENGTH = 200  # Placement allows no longer name for a provider.
# An allocation this old is assumed to be counted in its pool's reported usage.
SETTLE_SECONDS = 900

_CUSTOM_TRAIT = re.compile(r"CUSTOM_[A-Z0-9_]+")


def node_observers(conf: cfg.ConfigOpts) -> list[Observer]:
    """The bare metal agent's tracker, if it is configured."""
    if not (placement_options.is_configured(conf) and conf.placement.publish_nodes):
        return []
    tracker = ResourceTracker(
        placement_client.connect(conf), f"baremetal:{conf.host}", conf.placement.removal_delay
    )

    def publish_nodes(reading: Reading) -> None:
        nodes = list(_hosts(reading, baremetal))
        wanted = {node.name: node_provider(node) for node in nodes if names.is_uuid(node.name)}
        tracker.sync(wanted, source_is_empty=not nodes)

    return [publish_nodes]


def pool_observers(conf: cfg.ConfigOpts, backend: str) -> list[Observer]:
    """The tracker of one back end, ``host@backend``, if Placement is configured.

    It runs even with no ``shared_pools``, to remove the providers of pools taken off that list.
    """
    if not placement_options.is_configured(conf):
        return []
    placement = placement_client.connect(conf)
    tracker = ResourceTracker(placement, f"volume:{backend}", conf.placement.removal_delay)
    shared = set(conf.placement.shared_pools)
    usages: dict[str, PoolUsage] = {}

    def provider(pool: HostState) -> DesiredProvider:
        try:
            held = placement_client.amounts(placement.read(names.pool(pool.name), "allocations")[0])
        except placement_client.Refused as refusal:
            if refusal.status != 404:
                raise
            held = {}
        allocated = {consumer: amounts.get(DISK_GB, 0) for consumer, amounts in held.items()}
        usage = usages.setdefault(pool.name, PoolUsage())
        return pool_provider(pool, usage.included(pool, allocated))

    def publish_pools(reading: Reading) -> None:
        pools = {names.pool(pool.name): pool for pool in _hosts(reading, volume)}
        wanted = {u: provider(p) for u, p in pools.items() if shared & {*covering_names(p.name)}}
        tracker.sync(wanted, withdrawn=pools.keys() - wanted.keys(), source_is_empty=not pools)

    return [publish_pools]


def node_provider(node: HostState) -> DesiredProvider:
    free = not (node.figures.obstacle or node.consumers)
    # The provider's name is the node's UUID, as with Nova's driver, so that either can take over.
    return DesiredProvider(
        node.name,
        {node.offers[0].resource_class: inventory(1, reserved=0 if free else 1)},
        _valid_traits(node.traits),
    )


def pool_provider(pool: HostState, included: float) -> DesiredProvider:
    """A pool's provider, on which all the usage that no allocation explains is reserved.

    ``included`` is the GB of the provider's allocations that the pool's usage already counts.
    """
    room, provisioned = max(0, pool.figures.thin_fit), _provisioned(pool)
    total = math.floor(min(max(1, pool.figures.total, room + provisioned), limits.AMOUNT))
    capacity = 0 if pool.down else math.floor(min(total, room + min(included, provisioned)))
    name = pool.name if len(pool.name) <= NAME_LENGTH else names.pool(pool.name)
    return DesiredProvider(
        name, {DISK_GB: inventory(total, total - capacity)}, frozenset([names.SHARING_TRAIT])
    )


class PoolUsage:
    """Works out how much of a pool's usage is its allocations', so that none counts twice."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._provisioned = 0.0
        # This has, for each consumer from the oldest on, when its allocation was first seen and
        # how many GB of it the pool's usage counts.
        self._seen: dict[str, tuple[float, float]] = {}

    def included(self, pool: HostState, allocated: Mapping[str, int]) -> float:
        """The GB of ``allocated``, which is by consumer, that the pool's usage now counts.

        Growth in the usage is credited first to the consumers that the pool lists, and then to the
        oldest. A consumer counts in full once the pool lists it, or after ``SETTLE_SECONDS``.
        """
        now, provisioned = self._clock(), _provisioned(pool)
        growth = max(0, provisioned - self._provisioned)
        self._provisioned = provisioned
        if not allocated:
            self._seen = {}
            return 0
        listed = {names.consumer(name) for name in pool.consumers or ()}
        seen = {consumer: was for consumer, was in self._seen.items() if consumer in allocated}
        seen |= {consumer: (now, 0) for consumer in allocated if consumer not in seen}
        for consumer in sorted(seen, key=lambda consumer: consumer not in listed):
            (since, counted), size = seen[consumer], allocated[consumer]
            share = min(growth, max(0, size - counted))
            growth -= share
            if consumer in listed or now - since >= SETTLE_SECONDS:
                seen[consumer] = since, size
            else:
                seen[consumer] = since, min(size, counted + share)
        self._seen = seen
        return sum(counted for _, counted in seen.values())


def _provisioned(pool: HostState) -> float:
    return max(0, float(pool.capabilities.get("provisioned_capacity_gb", pool.figures.allocated)))


@functools.lru_cache(maxsize=1024)
def _valid_traits(traits: frozenset[str]) -> frozenset[str]:
    """The standard and ``CUSTOM_`` traits, since Placement accepts no others."""
    import os_traits

    standard, _ = os_traits.check_traits(traits)
    return frozenset(standard) | {t for t in traits if _CUSTOM_TRAIT.fullmatch(t)}


def _hosts(reading: Reading, parser: ModuleType) -> Iterator[HostState]:
    """Parse a reading's hosts as the scheduler does. Bad entries are left for it to report."""
    origin = Origin(reading.capabilities, reading.cluster_name or reading.host, None, 20.0)
    for entry in parser.entries(reading.capabilities):
        with contextlib.suppress(InvalidRequest):
            yield parser.parse(common.entry(entry), origin)
