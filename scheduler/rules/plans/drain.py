"""Empties hosts. Each way is tried only for what the one before it has left.

1. Each claim, the largest first, moves straight to the host that it fits best.
2. All of them are placed afresh as one request, which can call on the solver.
3. Other claims are moved aside.
4. On a small fleet, every sequence of steps is tried, for a plan or for a shorter one.
"""

from collections.abc import Collection, Sequence

from scheduler.engine.affinity.policies import AntiAffinity
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.planning.joint_moves import affinity_groups
from scheduler.model import limits
from scheduler.model.claim import SIZE_UNKNOWN
from scheduler.model.errors import NotFound, NoValidHost
from scheduler.model.journal import Document
from scheduler.model.request import Item
from scheduler.model.text import counted, printable, quoted
from scheduler.model.topology import covering_names
from scheduler.rules.plans import exact
from scheduler.rules.plans.direct import (
    Unit,
    as_step,
    destinations_but,
    direct_step,
    items_of,
    likeness,
    units_of,
    widenings,
)
from scheduler.rules.plans.layout import Layout, Step, rows_of
from scheduler.rules.plans.room import RoomMaker, might_fit
from scheduler.rules.plans.shortage import cannot_all_leave

# Each explanation costs as much as a refusal. Claims that are alike share one.
MOST_EXPLAINED = 1000


def hosts_named(layout: Layout, names: Sequence[str]) -> set[str]:
    """The hosts that these names stand for, with those that have claims but no report."""
    fleet = layout.fleet
    destinations = (claim.moving_to for claim in layout.state.claims.values() if claim.moving_to)
    unreported = {*layout.claimed, *destinations} - fleet.hosts.keys()
    unreported_under: dict[str, list[str]] = {}
    for host in unreported:
        for name in (*covering_names(host), *(a.name for a in fleet.aggregates_of(host))):
            unreported_under.setdefault(name, []).append(host)
    hosts: set[str] = set()
    for name in names:
        covered = [*fleet.covered(name), *unreported_under.get(name, ())]
        hosts.update(covered)
        if name in fleet.aggregates:
            hosts |= fleet.hosts_in(fleet.aggregates[name])
        elif not covered:
            raise NotFound(f"there is no host or aggregate {quoted(name)}")
    return hosts


class Drain:
    def __init__(self, start: Layout, hosts: Collection[str]) -> None:
        self._start = start
        self._hosts = hosts
        self._within = destinations_but(start, hosts)
        self._claims = sorted(
            consumer
            for consumer, claim in start.state.claims.items()
            if claim.host in hosts or claim.moving_to in hosts
        )

    def plan(self, *, exhaustive: bool = True) -> Layout:
        base = self._start.fork()
        self._repeat_open_moves(base)
        units = units_of(base, {c for c in self.remaining(base) if base.may_move(c)})
        layout = base.fork()
        left = self._move_directly(layout, units)
        if left:
            # A claim that no host could ever take must not make the searches below fail.
            units = self._hopeful(base, units)
            left = [unit for unit in units if unit[0] not in layout.moved]
        if left and (whole := self._place_as_one_request(base, units)):
            left_of_whole = [unit for unit in units if unit[0] not in whole.moved]
            if sum(map(len, left_of_whole)) < sum(map(len, left)):
                layout, left = whole, left_of_whole
        if left:
            layout = self._move_others_aside(layout, left)
        if not exhaustive:
            return layout
        return self._improve(base, layout, [consumer for unit in units for consumer in unit])

    def remaining(self, layout: Layout) -> list[str]:
        return [consumer for consumer in self._claims if consumer not in layout.moved]

    def _repeat_open_moves(self, layout: Layout) -> None:
        """A claim that is already on its way out goes in the first wave, to be confirmed."""
        claims = [layout.state.claims[consumer] for consumer in self._claims]
        leaving = [
            (claim.consumer, claim.moving_to)
            for claim in claims
            if claim.moving_to and claim.moving_to not in self._hosts
        ]
        del leaving[layout.max_moves :]
        for first in range(0, len(leaving), limits.MOVES_PER_CALL):
            layout.take(dict(leaving[first : first + limits.MOVES_PER_CALL]))

    def _move_directly(self, layout: Layout, units: list[Unit]) -> list[Unit]:
        """Returns the units that found no room. One move can free a domain, so this goes round."""
        while True:
            left, moves = [], layout.moves
            failed: set[object] = set()
            for unit in units:
                if unit[0] in layout.moved:
                    continue
                if failed and likeness(layout, unit) in failed:
                    left.append(unit)
                elif step := direct_step(layout, unit, self._within):
                    layout.take(step)
                else:
                    failed.add(likeness(layout, unit))
                    left.append(unit)
            if not left or layout.moves == moves:
                return left
            units = left

    def _hopeful(self, base: Layout, units: list[Unit]) -> list[Unit]:
        verdicts: dict[object, bool] = {}
        for unit in units:
            key = likeness(base, unit)
            if key not in verdicts:
                verdicts[key] = base.budget.exhausted or all(
                    might_fit(base, base.item(consumer), self._hosts) for consumer in unit
                )
        return [unit for unit in units if verdicts[likeness(base, unit)]]

    def _place_as_one_request(self, base: Layout, units: list[Unit]) -> Layout | None:
        """Place every unit that could move if it were the only one, with as few others as do."""
        narrow, wide = [], []
        for unit in units:
            if step := direct_step(base, unit, self._within):
                narrow.append(tuple(step))
                wide.append([*widenings(base, unit)][-1])
        for attempt in [narrow] if narrow == wide else [narrow, wide]:
            consumers = sorted({consumer for unit in attempt for consumer in unit})
            items = items_of(base, consumers, self._hosts)
            layout = self._move_as_placed(base, items)
            if layout and not layout.moved.keys() >= set(consumers):
                # Some were given each other's domains, so that neither can go first.
                return self._move_as_placed(base, _clear_of_members(base, items)) or layout
            if layout:
                return layout
        return None

    def _move_as_placed(self, base: Layout, items: list[Item]) -> Layout | None:
        consumers = {consumer for item in items for consumer in item.consumers}
        too_large = len(items) > limits.ITEMS_PER_REQUEST or not base.has_moves_for(len(consumers))
        if not items or too_large or base.budget.exhausted:
            return None
        try:
            hosts = base.place(items, self._within)
        except NoValidHost:
            return None
        return _in_any_order(base, [as_step(base, u, hosts) for u in units_of(base, consumers)])

    def _move_others_aside(self, layout: Layout, units: list[Unit]) -> Layout:
        room_maker, failed = RoomMaker(self._start, self._within), set()
        for unit in units:
            if unit[0] in layout.moved or likeness(layout, unit) in failed:
                continue
            for members in widenings(layout, unit):
                found = room_maker.clear_for(layout, items_of(layout, members))
                after = found and layout.after([*found[0], as_step(layout, members, found[1])])
                if after:
                    layout = after
                    break
            else:
                failed.add(likeness(layout, unit))
        return layout

    def _improve(self, base: Layout, layout: Layout, must_move: list[str]) -> Layout:
        is_done = all(consumer in layout.moved for consumer in must_move)
        most = layout.moves - 1 if is_done else base.max_moves
        if base.moves + len(must_move) > most:
            return layout
        if len(must_move) > limits.PLAN_EXACT_FLEET:
            base.budget.cut_short = True
            return layout
        if not is_done and cannot_all_leave(base, must_move, self._hosts):
            return layout
        tied = (c for name in must_move for unit in widenings(base, (name,)) for c in unit)
        kinds = {base.item(consumer).kind for consumer in tied}
        return exact.fewest_moves(base, kinds, most, must_move, self._hosts) or layout

    def stuck(self, layout: Layout) -> list[Document]:
        """Why each claim that is left cannot move."""
        remaining = self.remaining(layout)
        reasons: dict[str, str] = {}
        known: dict[object, str] = {}
        movable = {consumer for consumer in remaining if layout.may_move(consumer)}
        others = [(consumer,) for consumer in remaining if consumer not in movable]
        for unit in [*others, *units_of(layout, movable)]:
            claim = layout.state.claims[unit[0]]
            key = likeness(layout, unit), claim.state
            if claim.moving_to in self._hosts:
                reason = f"is moving to {claim.moving_to}; confirm or abort that, and plan again"
            elif claim.size_unknown and not claim.moving_to:
                reason = SIZE_UNKNOWN
            elif claim.moving_to or (unit[0] in movable and not layout.has_moves_for(len(unit))):
                reason = _past_max_moves(layout)
            elif key in known:
                reason = known[key]
            elif len(known) >= MOST_EXPLAINED:
                reason = f"cannot move; only the first {MOST_EXPLAINED} reasons are worked out"
            else:
                reason = known[key] = self._why_stuck(layout, unit)
            reasons.update(dict.fromkeys(unit, printable(reason)))
        return [{"consumer": consumer, "message": reasons[consumer]} for consumer in remaining]

    def _why_stuck(self, layout: Layout, unit: Unit) -> str:
        item = layout.item(unit[0])
        if layout.is_deployed(unit[0]):
            of_its_class = Item(item.kind, item.resources, item.consumers)
            free = int(layout.candidates(of_its_class, self._hosts).passing().sum())
            nodes = counted(free, f"free {KIND_RULES[item.kind].match(item)}")
            return f"is a deployed bare metal server, which cannot move; {nodes} elsewhere"
        members = [unit, *widenings(layout, unit)][-1]
        who = ""
        if len(members) > 1:
            who = f"with {counted(len(members) - 1, 'other claim')} tied to it, "
        items = [item.avoiding(self._hosts) for item in items_of(layout, members, self._hosts)]
        try:
            layout.place(items)
        except NoValidHost as refusal:
            return f"{who}{refusal.detail}{_held_back_by(layout, members)}"
        if not layout.has_moves_for(len(members)):
            return f"{who}{_past_max_moves(layout)}"
        if layout.budget.exhausted:
            return "was not planned, because the search reached its limit"
        return f"{who}would fit elsewhere, but no order of moves was found that keeps every rule"


def _clear_of_members(layout: Layout, items: list[Item]) -> list[Item]:
    """The items, each consumer kept out of the domains that its anti-affinity groups fill now."""
    found = []
    for item in items:
        if not item.groups:
            found.append(item)
            continue
        for alone in (item._replace(consumers=(consumer,)) for consumer in item.consumers):
            policies = layout.candidates(alone).policies
            masks = (p.mask(item.kind) for p in policies if isinstance(p, AntiAffinity))
            rows = {row for mask in masks if mask is not None for row in rows_of(~mask)}
            found.append(alone.avoiding([layout.name_of(item.kind, row) for row in sorted(rows)]))
    return found


def _in_any_order(base: Layout, steps: list[Step]) -> Layout:
    """Take each step once it is allowed. A request knows only where the claims should end up."""
    layout = base.fork()
    while not layout.budget.exhausted:
        later = []
        for step in steps:
            if layout.allows(step):
                layout.take(step)
            else:
                later.append(step)
        if len(later) == len(steps):
            break
        steps = later
    return layout


def _past_max_moves(layout: Layout) -> str:
    return f"would take the plan past {counted(layout.max_moves, 'move')}"


def _held_back_by(layout: Layout, unit: Unit) -> str:
    for consumer in unit:
        for group in affinity_groups(layout.fleet, layout.item(consumer)):
            fixed = [c for c in layout.fleet.group_members[group] if not layout.may_move(c)]
            if fixed:
                return f"; group {group} cannot move as a whole, because {min(fixed)} cannot"
    return ""
