"""What a decision comes to."""

from typing import NamedTuple

from scheduler.engine.planning.candidates import Candidates, FilterCounts
from scheduler.engine.planning.scores import Ranking

# A host's name, its weight, and each weigher's share of that.
WeighedHost = tuple[str, float, dict[str, float]]


class Pick(NamedTuple):
    host: str
    filter_counts: FilterCounts  # of its item, before the item's first pick
    ranking: list[WeighedHost]  # the winner, then any runners-up


Plan = dict[str, Pick]  # by consumer


def weighed_hosts(
    candidates: Candidates, weighing: Ranking, positions: list[int]
) -> list[WeighedHost]:
    states, found = candidates.hosts.table.states, []
    for position in positions:
        shares = weighing.shares(position)
        found.append((states[weighing.rows.item(position)].name, sum(shares.values(), 0.0), shares))
    return found
