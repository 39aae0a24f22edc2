"""Where the claims would be after some steps, and which further steps are allowed."""

import copy
import dataclasses
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from scheduler.engine.arrays import Mask, only
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.parts.holds import takes_parts
from scheduler.engine.planning import free_slots, planner, slots_first
from scheduler.engine.planning.candidates import Candidates
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.joint_moves import find_separation, without_affinity
from scheduler.engine.planning.plan import planned_hosts
from scheduler.engine.planning.searches import Searches, SearchNeeded
from scheduler.model import limits
from scheduler.model.allocation import Allocation
from scheduler.model.claim import HELD
from scheduler.model.errors import NoValidHost, Unavailable
from scheduler.model.parts.taken import PartsTaken
from scheduler.model.request import Item
from scheduler.rules import snapshots
from scheduler.rules.call import Call
from scheduler.rules.placing.drafts import draft_for
from scheduler.state.state import State

# The destination of each consumer that moves in one step, in the order of the moves.
Step = dict[str, str]


@dataclasses.dataclass
class Budget:
    """What is left of one plan's work. Rules have no clock, so it is counted."""

    microseconds: float  # as ``snapshots`` estimates them
    solver_runs: int
    # Whether some search was cut short, so that a better plan may exist.
    cut_short: bool = False

    def spend(self, microseconds: float) -> None:
        self.microseconds -= microseconds
        self.cut_short |= self.exhausted

    @property
    def exhausted(self) -> bool:
        return self.microseconds <= 0


class Layout:
    def __init__(self, state: State, call: Call, max_moves: int) -> None:
        self.state = state
        self.fleet = state.fleet
        self.draft = draft_for(state, call)
        self.max_moves = max_moves
        # Whether a move may take a spare slot, where it would otherwise be refused.
        self.uses_spare = False
        self.budget = Budget(limits.PLAN_SECONDS * 1e6, limits.PLAN_SOLVER_RUNS)
        self.steps: list[Step] = []
        self.moves = 0
        # The host of each consumer that a step has moved.
        self.moved: dict[str, str] = {}
        # By host, the consumers whose claims were on it before any step.
        self.claimed: dict[str, list[str]] = {}
        for consumer, claim in state.claims.items():
            self.claimed.setdefault(claim.host, []).append(consumer)
        self._filtering_cost = {
            kind: snapshots.cost_of_filtering(state, call.profile, [Item(kind, {})])
            for kind in self.fleet.tables
        }

    def fork(self) -> "Layout":
        """A layout that starts where this one stands. The two share one budget."""
        other = copy.copy(self)
        other.draft = self.draft.fork()
        other.steps = self.steps.copy()
        other.moved = self.moved.copy()
        return other

    # Reading it

    def item(self, consumer: str) -> Item:
        """What a consumer needs at its next host."""
        claim = self.state.claims[consumer]
        return (claim.moving_item or claim.item)._replace(consumers=(consumer,))

    def host_of(self, consumer: str) -> str:
        return self.moved.get(consumer) or self.state.claims[consumer].host

    def unmoved_on(self, host: str) -> list[str]:
        return sorted(c for c in self.claimed.get(host, ()) if c not in self.moved)

    def is_deployed(self, consumer: str) -> bool:
        """Whether a consumer has a whole node, and runs on it or will by the next wave."""
        claim = self.state.claims[consumer]
        confirmed = claim.state != HELD or consumer in self.moved
        return confirmed and KIND_RULES[claim.item.kind].exclusive

    def may_move(self, consumer: str) -> bool:
        """A plan moves no deployed server or claim of unknown size, and redirects no move."""
        claim = self.state.claims[consumer]
        return not (self.is_deployed(consumer) or claim.moving_to or claim.size_unknown)

    def empty_hosts(self, kind: str) -> int:
        """How many hosts of a kind have no claim and no slot of a reservation."""
        return int(np.count_nonzero(self.draft.hosts(kind).consumers <= 0))

    def has_moves_for(self, count: int) -> bool:
        return self.moves + count <= self.max_moves

    def candidates(
        self, item: Item, avoid: Collection[str] = (), *, spare: bool = True
    ) -> Candidates:
        """The hosts, other than those to avoid, for an item's one consumer."""
        self.budget.spend(self._filtering_cost[item.kind])
        within = self.all_but(item.kind, avoid)
        draft, _ = free_slots.for_next_pick(self.draft, item, spare=spare and self.uses_spare)
        if item.groups:
            return Candidates(_for_mover(draft, item, within), item)
        # Without a fork, the next step need not copy the draft's columns.
        candidates = Candidates(draft, item)
        candidates.open &= within
        return candidates

    def all_but(self, kind: str, names: Iterable[str]) -> Mask:
        rows = self.fleet.tables[kind].rows
        return ~only(len(rows), [rows[name] for name in names if name in rows])

    def name_of(self, kind: str, row: int) -> str:
        return self.fleet.tables[kind].states[row].name

    def place(self, items: Sequence[Item], within: dict[str, Mask] | None = None) -> Step:
        """Hosts for all of these consumers, as a selection would choose. Raises NoValidHost."""
        batch = {consumer for item in items for consumer in item.consumers}
        context = dataclasses.replace(self.draft.context, batch=batch, within=within)
        searches: Searches = {}
        while True:
            self.budget.spend(sum(2 * self._filtering_cost[item.kind] for item in items))
            self.budget.spend(snapshots.cost_of_picks(len(batch)))
            draft = self.draft.fork(context)
            for consumer in batch & self.state.claims.keys():
                draft.remove(consumer, keep_room=True)
            try:
                if self.uses_spare:
                    draft = free_slots.with_room_of_slots(draft, items, spare=True)
                    return planned_hosts(planner.place(draft, items, searches))
                return planned_hosts(slots_first.place(draft, items, searches))
            except SearchNeeded as search:
                if not self.budget.solver_runs:
                    break
                self.budget.solver_runs -= 1
                search.run()  # A plan is made off the lock already.
            except Unavailable:
                break
            except NoValidHost as refusal:
                self.budget.cut_short |= refusal.code == "search_limit"
                raise
        self.budget.cut_short = True
        raise NoValidHost("search_limit", "may fit, but the search reached its limit")

    def opened(self, draft: Draft, step: Step) -> Draft | None:
        """``draft`` with a step's moves holding both ends, or None if a move would be refused."""
        moves = [Allocation(host, self.item(consumer)) for consumer, host in step.items()]
        if find_separation(draft, moves):
            return None
        draft = draft.fork()
        for move in moves:
            (consumer,) = move.item.consumers
            allowed = None if move.host == self.host_of(consumer) else self._judged(draft, move)
            if allowed is None:
                return None
            draft.add(consumer, allowed)
        return draft

    def allocation(self, item: Item, host: str, draft: Draft | None = None) -> Allocation:
        """What an item's one consumer takes on a host that accepts it: any slot, and any parts."""
        (consumer,) = item.consumers
        draft, claim = draft or self.draft, self.state.claims.get(consumer)
        if claim and claim.moving_to == host and consumer not in self.moved:
            # A move that is open already keeps what it was given.
            slots = (slot for slot in self.fleet.slots.used_by(consumer) if slot.host == host)
            return Allocation(host, item, claim.moving_parts, next(slots, None))
        bare = Allocation(host, item)
        if self.fleet.slots.on(host):
            return self._judged(draft, bare) or bare
        if host in self.fleet.parts.use and takes_parts(item, self.fleet.hosts[host]):
            parts = draft.parts.fit(host, item)
            return bare._replace(parts=parts if isinstance(parts, PartsTaken) else None)
        return bare

    def _judged(self, draft: Draft, move: Allocation) -> Allocation | None:
        """The move with any slot that it takes, or None if its host refuses it."""
        item, table = without_affinity(self.fleet, move.item), self.fleet.tables[move.item.kind]
        row = table.rows.get(move.host)
        if row is None:
            return None
        trial = _for_mover(draft, item, only(len(table), [row]))
        if not self.fleet.slots.on(move.host):
            return move if Candidates(trial, item).passing()[row] else None
        pick = slots_first.pick_move(trial, item, spare=self.uses_spare)
        return pick and pick.allocation._replace(item=move.item)

    def allows(self, step: Step) -> bool:
        self.budget.spend(sum(self._filtering_cost[self.item(c).kind] for c in step))
        return self.has_moves_for(len(step)) and self.opened(self.draft, step) is not None

    # Changing it

    def take(self, step: Step) -> None:
        """Make a step's moves, and confirm them."""
        # Slots and parts are handed out while every move still holds both of its ends.
        hands_out = any(h in self.fleet.parts.use or self.fleet.slots.on(h) for h in step.values())
        both_ends = self.draft.fork() if hands_out else None
        for consumer, host in step.items():
            allocation = self.allocation(self.item(consumer), host, both_ends)
            if both_ends:
                both_ends.add(consumer, allocation)
            self.draft.remove(consumer)
            self.draft.add(consumer, allocation)
        self.moved.update(step)
        self.steps.append(step)
        self.moves += len(step)

    def after(self, steps: Iterable[Step]) -> "Layout | None":
        """A fork that has taken these steps, or None if one of them is not allowed."""
        layout = self.fork()
        for step in steps:
            if not layout.allows(step):
                return None
            layout.take(step)
        return layout


def _for_mover(base: Draft, item: Item, within: Mask) -> Draft:
    """The consumer does not count against itself in its groups, but its room stays taken."""
    context = dataclasses.replace(base.context, batch=item.consumers, within={item.kind: within})
    draft = base.fork(context)
    draft.remove(item.consumers[0], keep_room=True)
    return draft


def rows_of(mask: Mask) -> list[int]:
    return list(np.flatnonzero(mask).tolist())
