"""The next best hosts for each consumer of a plan."""

from collections.abc import Sequence

from scheduler.engine.affinity.batch_hints import BatchHints
from scheduler.engine.arrays import both, only
from scheduler.engine.planning import free_slots
from scheduler.engine.planning.candidates import Candidates
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.plan import Plan, planned_hosts
from scheduler.model.allocation import Allocation
from scheduler.model.request import Item


def find_alternates(
    base: Draft, items: Sequence[Item], plan: Plan, count: int
) -> dict[str, list[Allocation]]:
    """The hosts that each consumer could move to, if all the others stay where they are.

    ``items`` has the plan's consumers, and may have consumers that already have claims.
    """
    with_plan, planned = base.fork(), planned_hosts(plan)
    batch_hints = BatchHints(base.context.batch, items, base.hosts_of)
    for consumer, pick in plan.items():
        with_plan.add(consumer, pick.allocation)
    found = {}
    for item in items:
        draft, with_slots = free_slots.for_next_pick(with_plan, item)
        # These serve each consumer whose leaving changes no host but the ones that it leaves.
        shared = Candidates(draft, item, only_best=True)
        shared.weigh_now()
        shuffler = base.context.profile.of(item).tie_shuffler
        rows = shared.hosts.table.rows
        for consumer in item.consumers:
            with draft.without(consumer) as usage:
                frees_others = any(name not in usage.hosts for name, _ in usage.charges)
                if frees_others or (shared.parts and shared.parts.is_short_of_shared_room):
                    candidates = Candidates(draft, item, only_best=True)
                else:
                    candidates = shared
                elsewhere = ~only(len(rows), [rows[name] for name in usage.hosts if name in rows])
                hinted = batch_hints.mask(candidates.hosts, consumer, planned)
                best = free_slots.best_hosts(
                    candidates, with_slots, count, both(elsewhere, hinted), shuffler
                )
                found[consumer] = [candidates.allocation(rows[host]) for host, _, _ in best]
        shared.drop_columns()
    return found
