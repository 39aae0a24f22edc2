"""Judges a history and a final ledger. It shares no code with the scheduler.

A grant is judged with the other grants that were certainly held when it was acknowledged.
Whichever of them came last saw all the rest, at some moment during this call, so together they
must fit the most lenient limit in force during it. What may exceed a limit (revival, adoption,
``force``) is never judged, and counts only against grants that were asked for after it.
"""

from collections import Counter
from typing import NamedTuple

from tests.chaos.history import OK, UNKNOWN
from tests.chaos.holds import FOREVER, consumers_of, holds_in, stories

MAY_BE_REFUSED = ("select_destinations", "move_claim")


class Group(NamedTuple):
    policy: str  # one of the four hard ones; aggregates are racks
    max_per_domain: int = 1


class Layout(NamedTuple):
    """The fleet before any call: GB by pool, rack by node, and groups by name."""

    pools: dict
    racks: dict
    groups: dict


class Violation(NamedTuple):
    rule: str
    detail: str


def check(layout, calls, ledger):
    """Every violation. ``ledger`` maps consumers to rows, and was read after the last call."""
    told = stories(calls)
    holds = holds_in(told)
    strays, unexplained = _strays(told, ledger, max(call.end for call in calls) + 1)
    return [
        *check_limits(layout, calls, holds + strays),
        *_lost_on_the_way(told),
        *_lost_at_the_end(holds, ledger),
        *_half_batches(calls, ledger),
        *unexplained,
        *_wrong_errors(calls),
        *(
            Violation("not placeable", f"{host} was left with room for {left}")
            for host, left in room(layout, calls, ledger).items()
        ),
    ]


def check_limits(layout, calls, holds):
    """The violations of capacity and of groups' policies."""
    timeline = _Timeline(layout, calls)
    holds = [hold for hold in holds if hold.since < hold.until]
    for grant in holds:
        if grant.how not in ("adoption", "revival"):
            held = [hold for hold in holds if hold.since <= grant.since < hold.until]
            yield from _capacity(timeline, grant, held)
            for name in grant.groups if grant.how != "force" else ():
                yield from _policy(timeline, grant, name, held, holds)


def room(layout, calls, ledger):
    """What the ledger leaves free, for each host that has any room."""
    timeline = _Timeline(layout, calls)
    left = Counter({host: timeline.capacity(host, FOREVER) for host in layout.pools | layout.racks})
    for row in ledger.values():
        left.subtract(dict.fromkeys(row.hosts, row.size))
    return dict(+left)


class _Timeline:
    """Limits as they changed. A node changes rack, and a pool shrinks, at most once."""

    def __init__(self, layout, calls):
        self.layout = layout
        self._shrunk = {c.arguments["host"]: c for c in calls if c.method == "shrink"}
        self._left, self._joined = {}, {}
        for call in calls:
            for node in call.arguments.get("remove_hosts", ()):
                self._left.setdefault(node, call.start)
            for node in call.arguments.get("add_hosts", ()) if call.outcome == OK else ():
                self._joined.setdefault(node, call)

    def capacity(self, host, when):
        if host in self._shrunk and self._shrunk[host].end < when:
            return self._shrunk[host].arguments["size"]
        return self.layout.pools.get(host, 1)

    def edited(self, host, when):
        return self._left.get(host, FOREVER) < when

    def rack(self, host, grant):
        """The rack that a host was in throughout a grant, or None if that is not certain."""
        if not self.edited(host, grant.since):
            return self.layout.racks[host]
        joined = self._joined.get(host)
        return joined.arguments["name"] if joined and joined.end < grant.asked else None


def _seen_by(grant, holds, excused):
    return [hold for hold in holds if hold.how not in excused or hold.since < grant.asked]


def _capacity(timeline, grant, held):
    # An adopted volume is in its pool's figures, which a scheduler may not have heard yet.
    here = [hold for hold in held if hold.host == grant.host and hold.how != "adoption"]
    here = _seen_by(grant, here, {"revival"})
    if grant.host in timeline.layout.racks:
        if len(here) > 1:
            yield Violation("node given twice", f"{grant.host} went to {_names(here)}")
        return
    used, limit = sum(hold.size for hold in here), timeline.capacity(grant.host, grant.asked)
    if grant.size and used > limit:
        detail = f"{grant.host} has {limit} GB, and {used} went to {_names(here)}"
        yield Violation("pool over-committed", detail)


def _policy(timeline, grant, name, held, holds):
    policy, most = timeline.layout.groups[name]
    excused = {"adoption", "revival", "force"}

    def domain(hold):
        return timeline.rack(hold.host, grant) if policy.startswith("aggregate") else hold.host

    members = [hold for hold in _seen_by(grant, held, excused) if name in hold.groups]
    others = [hold for hold in members if hold.consumer != grant.consumer]
    if policy.endswith("anti-affinity"):
        clash = [hold for hold in others if domain(grant) and domain(hold) == domain(grant)]
        broken = len({hold.consumer for hold in clash}) >= most
    else:
        # Once something excused has split a group, there is no one domain to keep to.
        split = any(
            hold.how in excused or timeline.edited(hold.host, grant.since)
            for hold in holds
            if name in hold.groups and hold.asked < grant.since
        )
        clash = [hold for hold in others if domain(hold) != domain(grant)]
        broken = clash and not split
    if broken:
        detail = f"{grant.consumer} on {grant.host} breaks {policy} in {name} with {_names(clash)}"
        yield Violation("group rule broken", detail)


def _lost_on_the_way(told):
    for consumer, story in told.items():
        for call in story.calls:
            places = _places_in_answer(consumer, call)
            for hold in story.holds if places is not None else ():
                if hold.since <= call.start and call.end < hold.until and hold.host not in places:
                    detail = f"{consumer} held {hold.host}, but {call.method} said {places}"
                    yield Violation("claim lost", detail)


def _places_in_answer(consumer, call):
    if call.outcome != OK or call.method not in ("get_claims", "select_destinations"):
        return None
    own = [entry for entry in call.result if entry["consumer"] == consumer]
    return [entry[key] for entry in own for key in ("host", "moving_to") if entry.get(key)]


def _lost_at_the_end(holds, ledger):
    for hold in holds:
        row = ledger.get(hold.consumer)
        if hold.until == FOREVER and not (
            row
            and hold.host in row.hosts
            and (row.size, set(row.groups)) == (hold.size, set(hold.groups))
            and (not hold.confirmed or (row.host, row.state) == (hold.host, "confirmed"))
        ):
            yield Violation("claim lost", f"{hold} was acknowledged; the ledger has {row}")


def _half_batches(calls, ledger):
    """Callers list and release only whole batches, so every view has all of one or none."""
    for call in calls:
        if call.method not in ("select_destinations", "get_claims"):
            continue
        batch = consumers_of(call)
        if call.outcome == OK:
            answered = [entry["consumer"] for entry in call.result]
            may_be_empty = call.method == "get_claims"
            if sorted(answered) != sorted(batch) and (answered or not may_be_empty):
                yield Violation("half batch", f"{call.method} of {batch} gave {answered}")
        kept = [consumer for consumer in batch if consumer in ledger]
        if kept and kept != batch:
            yield Violation("half batch", f"of {batch}, the ledger has {kept}")


def _strays(told, ledger, read_at):
    """Holds for the claims that lost answers left in the ledger, and violations for any other."""
    holds, violations = [], []
    for consumer, row in ledger.items():
        story = told.get(consumer)
        known = [hold.host for hold in story.holds if hold.until == FOREVER] if story else []
        for host in set(row.hosts).difference(known):
            if hold := story and story.stray(host, read_at):
                holds.append(hold)
            else:
                detail = f"{consumer} on {host} was refused, released or never asked for"
                violations.append(Violation("claim from nowhere", detail))
    return holds, violations


def _wrong_errors(calls):
    for call in calls:
        refused = call.outcome == "NoValidHost" and call.method in MAY_BE_REFUSED
        if call.outcome not in (OK, UNKNOWN, "NotReady") and not refused:
            detail = f"{call.method}({call.arguments}) raised {call.outcome}: {call.result}"
            yield Violation("wrong error", detail)


def _names(holds):
    return sorted(hold.consumer for hold in holds)
