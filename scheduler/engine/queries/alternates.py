"""The next best hosts for each consumer of a plan."""

import copy
import dataclasses
from collections.abc import Collection, Sequence

from scheduler.engine.affinity.batch_hints import BatchHints
from scheduler.engine.arrays import both, only
from scheduler.engine.context import Context
from scheduler.engine.planning.candidates import Candidates
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.plan import weighed_hosts
from scheduler.model.request import Item


def find_alternates(
    context: Context,
    items: Sequence[Item],
    hosts: dict[str, str],
    count: int,
    held: Collection[str] = (),
) -> dict[str, list[str]]:
    """The hosts that each consumer could move to, if the others stay on ``hosts``.

    ``hosts`` has the picks that are not yet claims; ``items`` may have claimed consumers too.
    The ``held`` ones would let go of their hosts in moving.
    """
    draft, batch_hints = Draft(context), BatchHints(context, items)
    for item in items:
        for consumer in item.consumers:
            if consumer in hosts:
                draft.take(consumer, item, context.fleet.tables[item.kind].rows[hosts[consumer]])
    found = {}
    for item in items:
        usual = Candidates(draft, item)
        rows = usual.hosts.table.rows
        for consumer in item.consumers:
            places = (hosts[consumer],) if consumer in hosts else context.fleet.places[consumer]
            # Moving within an array would free what it takes from the pools that share it.
            siblings = context.fleet.siblings(places[0]) if consumer in held else ()
            candidates = _crediting(draft, item, siblings) if siblings else usual
            elsewhere = ~only(len(rows), [rows[name] for name in places if name in rows])
            for policy in candidates.policies:
                policy.count(places, -1)
            weighing = candidates.weigh(
                both(elsewhere, batch_hints.mask(candidates.hosts, consumer, hosts))
            )
            found[consumer] = [
                s[0] for s in weighed_hosts(candidates, weighing, weighing.best(count))
            ]
            for policy in candidates.policies:
                policy.count(places)
        usual.drop_columns()
    return found


def _crediting(draft: Draft, item: Item, pools: Sequence[str]) -> Candidates:
    credited = copy.copy(draft)
    credited.context = dataclasses.replace(draft.context, own=dict.fromkeys(pools, item.resources))
    return Candidates(credited, item)
