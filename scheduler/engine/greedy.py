"""The usual way to a plan: each consumer in turn takes the best host left."""

from collections.abc import Sequence

from scheduler.engine.draft import Draft
from scheduler.engine.plan import Pick, Plan, standings
from scheduler.engine.shortlist import Shortlist
from scheduler.engine.ties import Ties
from scheduler.model.request import Item

RUNNERS_UP = 3
# Past this many consumers only winners are noted: finding the others would slow the batch down.
SMALL_BATCH = 100


def fill(draft: Draft, items: Sequence[Item], ties: Ties) -> Plan:
    """Pick until every consumer has a host, or until one finds none."""
    policy = draft.scene.policy
    shown = 1 + (RUNNERS_UP if len(draft.scene.batch) <= SMALL_BATCH else 0)
    plan: Plan = {}
    for item in items:
        shortlist = Shortlist(draft, item)
        tally = shortlist.tally()
        for consumer in item.consumers:
            weighing = shortlist.weigh(ties.mask(shortlist.hosts, consumer, draft.placed))
            best = weighing.best(max(shown, policy.host_subset_size))
            if not best:
                return plan
            if policy.host_subset_size > 1:
                winner = policy.chance.choice(weighing.top_rank(best[: policy.host_subset_size]))
                best = [winner, *(position for position in best if position != winner)]
            ranking = standings(shortlist, weighing, best[:shown])
            plan[consumer] = Pick(ranking[0][0], tally, ranking)
            if len(plan) < len(draft.scene.batch):
                shortlist.take(consumer, weighing.rows.item(best[0]))
            else:  # the last pick, which no later one needs to see
                draft.placed[consumer] = ranking[0][0]
        shortlist.drop_columns()
    return plan
