"""The next best hosts for each consumer of a plan."""

from collections.abc import Sequence

from scheduler.engine.arrays import both, only
from scheduler.engine.draft import Draft
from scheduler.engine.plan import standings
from scheduler.engine.scene import Scene
from scheduler.engine.shortlist import Shortlist
from scheduler.engine.ties import Ties
from scheduler.model.request import Item


def find_alternates(
    scene: Scene, items: Sequence[Item], hosts: dict[str, str], count: int
) -> dict[str, list[str]]:
    """The hosts that each consumer could move to, if the others stay on ``hosts``.

    ``hosts`` has the picks that are not yet claims; ``items`` may have claimed consumers too.
    """
    draft, ties = Draft(scene), Ties(scene, items)
    for item in items:
        for consumer in item.consumers:
            if consumer in hosts:
                draft.take(consumer, item, scene.fleet.tables[item.kind].rows[hosts[consumer]])
    found = {}
    for item in items:
        shortlist = Shortlist(draft, item)
        rows = shortlist.hosts.table.rows
        for consumer in item.consumers:
            places = (hosts[consumer],) if consumer in hosts else scene.fleet.places[consumer]
            elsewhere = ~only(len(rows), [rows[name] for name in places if name in rows])
            for policy in shortlist.policies:
                policy.count(places, -1)
            weighing = shortlist.weigh(both(elsewhere, ties.mask(shortlist.hosts, consumer, hosts)))
            found[consumer] = [s[0] for s in standings(shortlist, weighing, weighing.best(count))]
            for policy in shortlist.policies:
                policy.count(places)
        shortlist.drop_columns()
    return found
