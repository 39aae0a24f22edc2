"""What a decision comes to."""

from typing import NamedTuple

from scheduler.engine.planning.candidates import Candidates, FilterCounts
from scheduler.engine.planning.scores import Ranking
from scheduler.model.allocation import Allocation

# A host's name, its weight, and each weigher's share of that weight.
WeighedHost = tuple[str, float, dict[str, float]]


class Pick(NamedTuple):
    """One consumer's allocation, with what ``billet why`` shows of how it was chosen."""

    allocation: Allocation
    filter_counts: FilterCounts  # of its item, before the item's first pick
    ranking: list[WeighedHost]  # the winner, then any runners-up

    @property
    def host(self) -> str:
        return self.allocation.host


Plan = dict[str, Pick]  # by consumer


def planned_hosts(plan: Plan) -> dict[str, str]:
    return {consumer: pick.allocation.host for consumer, pick in plan.items()}


def weighed_hosts(
    candidates: Candidates, ranking: Ranking, positions: list[int]
) -> list[WeighedHost]:
    states, found = candidates.hosts.table.states, []
    for position in positions:
        shares = ranking.shares(position)
        found.append((states[ranking.rows.item(position)].name, sum(shares.values(), 0.0), shares))
    return found
