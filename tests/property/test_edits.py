"""After any run of reports and edits, what a manager has kept must be what it would rebuild."""

from functools import partial

from tests.property import oracle
from tests.property.columns import columns
from tests.property.examples import example, seeds
from tests.property.worlds import World
from tests.support.recording import Scheduler


def test_nothing_stale_is_kept():
    for seed in seeds(15):
        with example(seed, partial(World, subset_sizes=[1])) as world:
            items = [world.item() for _ in range(3)]  # the same ones, so that masks are reused
            for _ in range(12):
                world.change()
                for item, explained in zip(items, _explained(world.scheduler, items), strict=True):
                    assert sorted(explained) == sorted(oracle.hosts_for(world.cloud, item, "new"))

            rebuilt = Scheduler(
                world.scheduler.scenario["config"], world.scheduler.simulation.ledger
            )
            for name in world.cloud.hosts:
                world.report(name, rebuilt)
            assert columns(world.scheduler) == columns(rebuilt)
            assert _explained(world.scheduler, items) == _explained(rebuilt, items)


def _explained(scheduler, items):
    explanation = scheduler.explain(request={"items": items})
    return [{r["host"]: r["weight"] for r in item["ranking"]} for item in explanation["items"]]
