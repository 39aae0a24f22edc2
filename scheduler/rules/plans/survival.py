"""``get_survival``: whether each failure domain's claims would fit on the rest of the fleet.

A domain fails alone. Its claims are placed again as evacuations are: under their own filters and
groups, with spare reservations, and with no other claim moved aside.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from scheduler.model import fields, limits
from scheduler.model.claim import SIZE_UNKNOWN, Claim
from scheduler.model.errors import NotFound, NoValidHost
from scheduler.model.journal import Document
from scheduler.model.text import printable, quoted
from scheduler.rules import snapshots
from scheduler.rules.call import Call, Outcome
from scheduler.rules.plans.direct import (
    Unit,
    as_step,
    best_host,
    destinations_but,
    items_of,
    likeness,
    room_left,
    units_of,
)
from scheduler.rules.plans.layout import Budget, Layout, Step
from scheduler.rules.registry import rpc_method
from scheduler.state.state import State

HOST, ZONE = "host", "zone"
FITS, SHORT, UNKNOWN = "fits", "short", "unknown"
# An answer names this many of a domain's claims that would have no place.
_MOST_NAMED = 20


@rpc_method()
def get_survival(state: State, call: Call, level: object, marker: object = None) -> Outcome:
    name, after = fields.name(level, "level"), fields.optional(fields.name, marker, "marker")
    state.require_ready(call.now)
    return snapshots.on_snapshot(
        state, call, lambda snapshot, call: Outcome(_page(snapshot, call, name, after))
    )


def _page(state: State, call: Call, level: str, marker: str | None) -> Document:
    """The domains after the marker, until the page has had its share of the worker's time."""
    fleet_as_it_is = Layout(state, call, max_moves=0)
    fleet_as_it_is.uses_spare = True
    domains = _domains(fleet_as_it_is, level)
    waiting = sorted(name for name in domains if marker is None or name > marker)
    moving = [claim for claim in state.claims.values() if claim.moving_to]
    rows: list[Document] = []
    spent = 0.0
    for name in waiting:
        layout = fleet_as_it_is.fork()
        layout.budget = Budget(limits.PLAN_SECONDS * 1e6, limits.PLAN_SOLVER_RUNS)
        rows.append({"name": name, **_LostDomain(layout, domains[name], moving).verdict()})
        spent += limits.PLAN_SECONDS - layout.budget.microseconds / 1e6
        solved = layout.budget.solver_runs < limits.PLAN_SOLVER_RUNS
        if spent >= limits.SURVIVAL_PAGE_SECONDS or solved:
            break
    inside = {host for hosts in domains.values() for host in hosts}
    claimed = fleet_as_it_is.claimed
    return {
        "domains": rows,
        "next_marker": rows[-1]["name"] if len(rows) < len(waiting) else None,
        "total": len(domains),
        "claims_outside": sum(len(claimed[host]) for host in claimed.keys() - inside),
    }


def _domains(layout: Layout, level: str) -> dict[str, set[str]]:
    """The hosts of each domain. An aggregates' level comes before the two that are built in."""
    fleet = layout.fleet
    levels = {aggregate.level for aggregate in fleet.aggregates.values() if aggregate.level}
    found: dict[str, set[str]] = {}
    if level in levels:
        for host in fleet.hosts.keys() | layout.claimed.keys():
            for aggregate in fleet.aggregates_of(host):
                if aggregate.level == level:
                    found.setdefault(aggregate.name, set()).add(host)
    elif level == HOST:
        found = {host: {host} for host in layout.claimed}
    elif level == ZONE:
        for host, state in fleet.hosts.items():
            if state.zone:
                found.setdefault(state.zone, set()).add(host)
        if not found:
            raise NotFound("no host is in an availability zone")
    else:
        guess = fields.guess(level, [*levels, HOST, ZONE])
        raise NotFound(f"no aggregate has the level {quoted(level)}{guess}")
    return found


class _LostDomain:
    """The loss of some hosts. It changes the layout that it is given."""

    def __init__(self, layout: Layout, hosts: Collection[str], moving: Iterable[Claim]) -> None:
        self._layout, self._hosts = layout, hosts
        claims = layout.state.claims
        on_them = (claims[consumer] for host in hosts for consumer in layout.claimed.get(host, ()))
        # A claim that is on its way out has its room at the other end.
        self._lost = sorted(c.consumer for c in on_them if (c.moving_to or c.host) in hosts)
        self._within = destinations_but(layout, hosts)
        for consumer in self._lost:
            layout.draft.remove(consumer, keep_room=True)
        # A move that loses one of its ends counts for its groups only at the other.
        for claim in moving:
            ends = [host for host in (claim.host, claim.destination.host) if host not in hosts]
            if len(ends) == 1:
                layout.draft.remove(claim.consumer, keep_room=True)
                layout.draft.count_in(claim.consumer, ends[0], claim.groups)

    def verdict(self) -> Document:
        claims = self._layout.state.claims
        unsized = [consumer for consumer in self._lost if claims[consumer].size_unknown]
        sized = [consumer for consumer in self._lost if not claims[consumer].size_unknown]
        fits_whole = self._fits_as_one_request(sized)
        left = [] if fits_whole else self._place_one_by_one(sized)
        unplaced = [consumer for unit in left for consumer in unit]
        if left:
            verdict = SHORT if fits_whole is False else UNKNOWN
            message = f"{left[0][0]} {self._why_not(left[0])}"
        elif unsized:
            verdict, message = UNKNOWN, f"{unsized[0]} {SIZE_UNKNOWN}"
        else:
            verdict, message = FITS, ""
        return {
            "hosts": len(self._hosts),
            "claims": len(self._lost),
            "verdict": verdict,
            "unplaced": len(unplaced) + len(unsized),
            "consumers": [*unplaced, *unsized][:_MOST_NAMED],
            "short": self._add_up(unplaced),
            "message": printable(message) or None,
        }

    def _fits_as_one_request(self, consumers: Sequence[str]) -> bool | None:
        """None if that is not known. A part that is proved not to fit settles it for the whole."""
        items = items_of(self._layout, consumers[: limits.CONSUMERS_PER_REQUEST], self._hosts)
        part = items[: limits.ITEMS_PER_REQUEST]
        try:
            if part and not self._has_its_slots(self._layout.place(part, dict(self._within))):
                return None
        except NoValidHost as refusal:
            return None if refusal.code == "search_limit" else False
        return True if sum(len(item.consumers) for item in part) == len(consumers) else None

    def _has_its_slots(self, hosts: Step) -> bool:
        """Whether each consumer that needs a slot's room gets a slot of its own that it may take.

        ``Layout.place`` counts that room as anybody's, so only its refusals are exact.
        """
        layout, fleet = self._layout, self._layout.fleet
        if not fleet.slots:
            return True
        beside_slots = tuple(
            consumer
            for consumer, host in hosts.items()
            if any(map(fleet.slots.on, (host, *fleet.siblings(host))))
        )
        return layout.opened(layout.draft, as_step(layout, beside_slots, hosts)) is not None

    def _place_one_by_one(self, consumers: Sequence[str]) -> list[Unit]:
        """Place as many as a best fit can, the largest first. Returns the others."""
        layout, left, failed = self._layout, [], set()
        for unit in units_of(layout, set(consumers)):
            key = likeness(layout, unit)
            if layout.budget.exhausted or key in failed or not self._place(unit):
                failed.add(key)
                left.append(unit)
        return left

    def _place(self, unit: Unit) -> bool:
        layout = self._layout
        if len(unit) == 1:
            item = layout.item(unit[0])
            candidates = layout.candidates(item)
            row = best_host(candidates, self._within[item.kind], room_left(candidates))
            if row is not None:
                layout.take({unit[0]: layout.name_of(item.kind, row)})
            return row is not None
        try:
            hosts = layout.place(items_of(layout, unit, self._hosts), dict(self._within))
        except NoValidHost:
            return False
        if not self._has_its_slots(hosts):
            return False
        layout.take(as_step(layout, unit, hosts))
        return True

    def _why_not(self, unit: Unit) -> str:
        items = [
            item._replace(hints={**item.hints, "ignore_hosts": tuple(self._hosts)})
            for item in items_of(self._layout, unit, self._hosts)
        ]
        try:
            self._layout.place(items)
        except NoValidHost as refusal:
            return refusal.detail
        if self._layout.budget.exhausted:
            return "was not tried, because the search reached its limit"
        return "may fit, but no free slot of a reservation was found for it"

    def _add_up(self, consumers: Iterable[str]) -> dict[str, dict[str, int]]:
        totals: dict[str, Counter[str]] = {}
        for item in map(self._layout.item, consumers):
            totals.setdefault(item.kind, Counter()).update(item.resources)
        return {kind: dict(amounts) for kind, amounts in totals.items()}
