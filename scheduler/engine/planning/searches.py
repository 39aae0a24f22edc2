"""How a decision asks for a search without running one while the manager's lock is held.

The planner raises ``SearchNeeded``. The manager runs it, with the lock released, and then makes
the whole decision again. This time the planner finds the result waiting in ``Searches``.
"""

import dataclasses
from collections.abc import Hashable

from scheduler.engine.solver.model import Proposal, propose
from scheduler.engine.solver.problem import Overload, Problem


@dataclasses.dataclass
class Search:
    """What one call has learnt so far about one form of its request."""

    proposal: Proposal | None = None
    rounds: int = 0
    overloads: list[Overload] = dataclasses.field(default_factory=list)
    # The searches for the same request on another draft, which must not be taken for each other.
    nested: "Searches" = dataclasses.field(default_factory=dict)


Searches = dict[Hashable, Search]


class SearchNeeded(Exception):
    def __init__(self, search: Search, problem: Problem) -> None:
        super().__init__("the decision needs a search")
        self._search = search
        self._problem = problem

    def run(self) -> None:
        self._search.proposal = propose(self._problem)
        self._search.rounds += 1
