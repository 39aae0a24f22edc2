"""The next best hosts for each consumer of a plan."""

import copy
import dataclasses
from collections.abc import Collection, Sequence

from scheduler.engine.affinity.batch_hints import Ties
from scheduler.engine.arrays import both, only
from scheduler.engine.context import Scene
from scheduler.engine.planning.candidates import Shortlist
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.plan import standings
from scheduler.model.request import Item


def find_alternates(
    scene: Scene,
    items: Sequence[Item],
    hosts: dict[str, str],
    count: int,
    held: Collection[str] = (),
) -> dict[str, list[str]]:
    """The hosts that each consumer could move to, if the others stay on ``hosts``.

    ``hosts`` has the picks that are not yet claims; ``items`` may have claimed consumers too.
    The ``held`` ones would let go of their hosts in moving.
    """
    draft, ties = Draft(scene), Ties(scene, items)
    for item in items:
        for consumer in item.consumers:
            if consumer in hosts:
                draft.take(consumer, item, scene.fleet.tables[item.kind].rows[hosts[consumer]])
    found = {}
    for item in items:
        usual = Shortlist(draft, item)
        rows = usual.hosts.table.rows
        for consumer in item.consumers:
            places = (hosts[consumer],) if consumer in hosts else scene.fleet.places[consumer]
            # Moving within an array would free what it takes from the pools that share it.
            siblings = scene.fleet.siblings(places[0]) if consumer in held else ()
            shortlist = _crediting(draft, item, siblings) if siblings else usual
            elsewhere = ~only(len(rows), [rows[name] for name in places if name in rows])
            for policy in shortlist.policies:
                policy.count(places, -1)
            weighing = shortlist.weigh(both(elsewhere, ties.mask(shortlist.hosts, consumer, hosts)))
            found[consumer] = [s[0] for s in standings(shortlist, weighing, weighing.best(count))]
            for policy in shortlist.policies:
                policy.count(places)
        usual.drop_columns()
    return found


def _crediting(draft: Draft, item: Item, pools: Sequence[str]) -> Shortlist:
    credited = copy.copy(draft)
    credited.scene = dataclasses.replace(draft.scene, own=dict.fromkeys(pools, item.resources))
    return Shortlist(credited, item)
