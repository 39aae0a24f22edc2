"""Pools that share capacity, with caps, groups and a per-host filter, against every order."""

import functools
import itertools
from collections import Counter

from scheduler.engine.filters.base import HostFilter
from scheduler.model.errors import NoValidHost
from tests.property.examples import example, seeds
from tests.support.recording import Scheduler


class Headroom(HostFilter):
    """A pool takes a volume only while it has so much free, whatever the volume's size."""

    def host_passes(self, host_state, item):
        return host_state.free["DISK_GB"] >= host_state.capabilities["headroom"]


class Arrays:
    """Two to four pools, most of them on one array, with their own sizes, reserves and caps."""

    def __init__(self, chance):
        self.chance = chance
        self.scheduler = Scheduler({"filter_scheduler": {"search_time_limit": 60}})
        self.filtered = chance.random() < 0.5
        if self.filtered:
            self.scheduler.manager.policy.filters["volume"].append(Headroom({}))
        self.pools = [f"p{n}@x#p" for n in range(chance.randint(2, 4))]
        self.array = chance.sample(self.pools, chance.randint(2, len(self.pools)))
        self.room, self.headroom, self.caps = {}, {}, {}
        for pool in self.pools:
            self._add_pool(pool)
        metadata = {"shared_capacity": "true"}
        self.scheduler.set_aggregate(name="array", hosts=self.array, metadata=metadata)
        self.per_pool = chance.choice([1, 2])
        self.scheduler.set_group(name="g", policy="anti-affinity", max_per_domain=self.per_pool)

    def _add_pool(self, pool):
        free, reserved = self.chance.randint(5, 20), self.chance.choice([0, 0, 10, 20])
        self.room[pool] = free - 20 * reserved // 100
        self.headroom[pool] = self.chance.choice([0, 4, 8]) if self.filtered else 0
        self.caps[pool] = self.chance.choice([1, 2, 2, 9])
        figures = {
            "pool_name": "p",
            "total_capacity_gb": 20,
            "free_capacity_gb": free,
            "reserved_percentage": reserved,
            "headroom": self.headroom[pool],
        }
        self.scheduler.report("volume", pool.partition("#")[0], {"pools": [figures]})
        metadata = {"max_instances_per_host": str(self.caps[pool])}
        self.scheduler.set_aggregate(name=f"cap-{pool[:2]}", hosts=[pool], metadata=metadata)

    def shape(self):
        """A volume's size, and whether it is in the group."""
        return self.chance.randint(2, 6), self.chance.random() < 0.3

    def may_take(self, picks, shape, pool):
        size, grouped = shape
        sharers = self.array if pool in self.array else [pool]
        free = self.room[pool] - sum(taken for (taken, _), host in picks if host in sharers)
        there = [member for (_, member), host in picks if host == pool]
        return (
            free >= max(size, self.headroom[pool])
            and len(there) < self.caps[pool]
            and not (grouped and sum(there) >= self.per_pool)
        )

    def fits(self, shapes, pools=None):
        """Whether some order of picks places them all, anywhere or each on its given pool."""
        choices = [self.pools] * len(shapes) if pools is None else [[pool] for pool in pools]

        @functools.cache
        def extend(picks, waiting):
            return not waiting or any(
                extend(tuple(sorted([*picks, (shapes[n], pool)])), waiting - {n})
                for n in waiting
                for pool in choices[n]
                if self.may_take(picks, shapes[n], pool)
            )

        return extend((), frozenset(range(len(shapes))))


def items_of(shapes):
    names = (f"v{n}" for n in itertools.count())
    return [
        {
            "consumers": [next(names) for _ in alike],
            "kind": "volume",
            "resources": {"DISK_GB": size},
            "groups": ["g"] if grouped else [],
        }
        for (size, grouped), alike in itertools.groupby(shapes)
    ]


def test_a_batch_on_an_array_is_placed_if_and_only_if_some_order_of_picks_fits():
    placed = Counter()
    for seed in seeds(80):
        with example(seed, Arrays) as world:
            kinds = [world.shape() for _ in range(world.chance.choice([1, 2, 3]))]
            shapes, fits = [], True
            while fits and len(shapes) < 6:
                shapes = sorted([*shapes, world.chance.choice(kinds)], key=kinds.index)
                request = {"items": items_of(shapes)}
                plan = world.scheduler.would_place("select_destinations", request=request)
                fits = not isinstance(plan, NoValidHost)
                if fits:
                    assert world.fits(shapes, [plan[f"v{n}"] for n in range(len(shapes))])
                else:
                    assert not world.fits(shapes), plan
                    # The solver learns of a per-host filter from a limited number of proposals.
                    assert plan.code != "search_limit" or "per-host filter refused" in plan.detail
                placed[fits] += 1
    assert placed[False] >= 0.1 * placed.total()


def test_a_count_on_an_array_fits_and_is_called_exact_only_if_one_more_does_not():
    exact = Counter()
    for seed in seeds(60):
        with example(seed, Arrays) as world:
            shape = world.shape()
            answer = world.scheduler.get_capacity(request={"items": items_of([shape])})
            if answer["count"] < 7:  # beyond that, trying every order takes too long
                assert world.fits([shape] * answer["count"])
                assert answer["exact"] or world.filtered
                assert not (answer["exact"] and world.fits([shape] * (answer["count"] + 1)))
                exact[answer["exact"]] += 1
    assert exact[True] >= 0.5 * exact.total() > 0
