"""What a decision comes to."""

from typing import NamedTuple

from scheduler.engine.planning.candidates import Shortlist, Tally
from scheduler.engine.planning.scores import Weighing

# A host's name, its weight, and each weigher's share of that.
Standing = tuple[str, float, dict[str, float]]


class Pick(NamedTuple):
    host: str
    tally: Tally  # of its item, before the item's first pick
    ranking: list[Standing]  # the winner, then any runners-up


Plan = dict[str, Pick]  # by consumer


def standings(shortlist: Shortlist, weighing: Weighing, positions: list[int]) -> list[Standing]:
    states, found = shortlist.hosts.table.states, []
    for position in positions:
        shares = weighing.shares(position)
        found.append((states[weighing.rows.item(position)].name, sum(shares.values(), 0.0), shares))
    return found
