"""The usual way to a plan: each consumer in turn takes the best host left."""

from collections.abc import Callable, Sequence

from scheduler.engine.affinity.batch_hints import Ties
from scheduler.engine.arrays import Mask
from scheduler.engine.planning.candidates import Shortlist
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.plan import Pick, Plan, standings
from scheduler.model.request import Item

RUNNERS_UP = 3
# Past this many consumers only winners are noted: finding the others would slow the batch down.
SMALL_BATCH = 100

# Narrows the candidates for an item's next pick, given how many of its consumers are left. It
# comes after the soft policies and before the weighers, and it keeps at least one candidate.
Preference = Callable[[Shortlist, Mask, int], Mask]


def fill(
    draft: Draft, items: Sequence[Item], ties: Ties, preferences: Sequence[Preference] = ()
) -> Plan:
    """Pick until every consumer has a host, or until one finds none."""
    policy = draft.scene.policy
    shown = 1 + (RUNNERS_UP if len(draft.scene.batch) <= SMALL_BATCH else 0)
    plan: Plan = {}
    for item in items:
        shortlist = Shortlist(draft, item)
        tally = shortlist.tally()
        for done, consumer in enumerate(item.consumers):
            allowed = ties.mask(shortlist.hosts, consumer, draft.placed)
            if preferences:
                allowed = _preferred(shortlist, allowed, preferences, len(item.consumers) - done)
            weighing = shortlist.weigh(allowed)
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


def _preferred(
    shortlist: Shortlist, allowed: Mask | None, preferences: Sequence[Preference], left: int
) -> Mask | None:
    candidates = shortlist.passing(allowed)
    if not candidates.any():
        return allowed
    ranks = [policy.rank(shortlist.item.kind) for policy in shortlist.policies]
    if soft := [rank for rank in ranks if rank is not None]:
        total = sum(soft[1:], soft[0])
        candidates = candidates & (total == total[candidates].max())
    preferred = candidates
    for preference in preferences:
        preferred = preference(shortlist, preferred, left)
    # Where no preference had a say, the lower-ranked hosts stay in as runners-up.
    return allowed if preferred is candidates else preferred
