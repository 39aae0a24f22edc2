"""The usual way to a plan: each consumer in turn takes the best host left."""

from collections.abc import Callable, Sequence

from scheduler.engine.affinity.batch_hints import BatchHints
from scheduler.engine.arrays import Mask
from scheduler.engine.planning.candidates import Candidates
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.plan import Pick, Plan, weighed_hosts
from scheduler.model.request import Item

RUNNERS_UP = 3
# Past this many consumers only winners are noted: finding the others would slow the batch down.
SMALL_BATCH = 100

# Narrows the candidates for an item's next pick, given how many of its consumers are left. It
# comes after build failures and soft policies, and before the weighers. It keeps at least one.
Preference = Callable[[Candidates, Mask, int], Mask]


def fill(
    draft: Draft,
    items: Sequence[Item],
    batch_hints: BatchHints,
    preferences: Sequence[Preference] = (),
) -> Plan:
    """Pick until every consumer has a host, or until one finds none."""
    shown = 1 + (RUNNERS_UP if len(draft.context.batch) <= SMALL_BATCH else 0)
    plan: Plan = {}
    for item in items:
        profile = draft.context.profile.of(item)
        candidates = Candidates(draft, item, only_best=not preferences)
        filter_counts = candidates.filter_counts()
        for done, consumer in enumerate(item.consumers):
            allowed = batch_hints.mask(candidates.hosts, consumer, draft.placed)
            if preferences:
                allowed = _preferred(candidates, allowed, preferences, len(item.consumers) - done)
            count = max(shown, profile.host_subset_size)
            ranking, best = candidates.best(count, allowed, profile.tie_shuffler)
            if not best:
                return plan
            if profile.host_subset_size > 1:
                winner = profile.chance.choice(ranking.top_rank(best[: profile.host_subset_size]))
                best = [winner, *(position for position in best if position != winner)]
            allocation = candidates.allocation(ranking.rows.item(best[0]))
            leaders = weighed_hosts(candidates, ranking, best[:shown])
            plan[consumer] = Pick(allocation, filter_counts, leaders)
            # No later pick needs to see the last one, so a lone consumer copies no column.
            if len(plan) < len(draft.context.batch):
                candidates.take(consumer, allocation)
        candidates.drop_columns()
    return plan


def _preferred(
    candidates: Candidates, allowed: Mask | None, preferences: Sequence[Preference], left: int
) -> Mask | None:
    eligible = candidates.passing(allowed)
    if not eligible.any():
        return allowed
    if (failures := candidates.scores.failure_rank) is not None:
        eligible = eligible & (failures == failures[eligible].max())
    ranks = [policy.rank(candidates.item.kind) for policy in candidates.policies]
    soft = [rank for rank in ranks if rank is not None]
    if soft:
        total = sum(soft[1:], soft[0])
        eligible = eligible & (total == total[eligible].max())
    preferred = eligible
    for preference in preferences:
        preferred = preference(candidates, preferred, left)
    # Where no preference had a say, the lower-ranked hosts stay in as runners-up.
    return allowed if preferred is eligible else preferred
