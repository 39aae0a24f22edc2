"""Judges a history and a final ledger. It shares no code with the scheduler.

A grant is judged with the other grants that were certainly held when it was acknowledged.
Whichever of them came last saw all the rest, at some moment during this call, so together they
must fit the most lenient limit in force during it. What may exceed a limit (revival, adoption,
``force``) is never judged, and counts only against grants that were asked for after it.
Growth is a grant of the resource classes that grew. A reservation's slot is a grant too, and covers
one consumer of its project.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from tests.chaos.history import OK, UNKNOWN
from tests.chaos.holds import FOREVER, consumers_of, holds_in, slots_in, stories

MAY_BE_REFUSED = (
    *("select_destinations", "move_claim", "move_claims"),
    *("resize_claim", "set_reservation"),
)


class Group(NamedTuple):
    policy: str  # one of the four hard ones; aggregates are racks
    max_per_domain: int = 1


class Layout(NamedTuple):
    """The fleet before any call: GB by pool, rack by node, and inventories by hypervisor."""

    pools: dict
    racks: dict
    hypervisors: dict
    groups: dict

    @property
    def hosts(self):
        return [*self.pools, *self.racks, *self.hypervisors]

    def capacity(self, host):
        if host in self.pools:
            return {"DISK_GB": self.pools[host]}
        if host in self.racks:
            return {"CUSTOM_GOLD": 1}
        return {name: _usable(**inventory) for name, inventory in self.hypervisors[host].items()}


def _usable(total, reserved=0, allocation_ratio=1.0, used=None):
    return int((total - reserved) * allocation_ratio)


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
        *_lost_at_the_end(told, ledger),
        *_half_batches(calls, ledger),
        *_half_moves(told),
        *_lost_slots(calls),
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
    holds = [hold for hold in [*holds, *slots_in(calls)] if hold.since < hold.until]
    by_host = defaultdict(list)
    for hold in holds:
        by_host[hold.host].append(hold)
    for hold in holds:
        if hold.how in ("adoption", "revival"):
            continue
        for grant in hold.grants:
            held = _outside_slots(_held(by_host[hold.host], grant))
            if any(other is hold for other in held):
                yield from _capacity(timeline, hold.host, grant, held)
        if hold.how == "force":
            continue
        for name in hold.groups:
            yield from _policy(timeline, hold, name, _held(holds, hold), holds)


def room(layout, calls, ledger):
    """The amounts that the ledger leaves free, for each host that has any room."""
    timeline = _Timeline(layout, calls)
    left = {host: Counter(timeline.capacity(host, FOREVER)) for host in layout.hosts}
    for row in ledger.values():
        for host, amounts in row.places.items():
            left[host] -= Counter(amounts)
    return {host: dict(amounts) for host, amounts in left.items() if amounts}


class _Timeline:
    """Limits as they changed. A node changes rack, and a pool shrinks, at most once."""

    def __init__(self, layout, calls):
        self.layout = layout
        self._shrunk = {c.arguments["host"]: c for c in calls if c.method == "shrink"}
        self._left, self._joined = {}, {}
        self.groups = dict(layout.groups)
        for call in calls:
            if call.method == "set_group":
                self.groups.setdefault(call.arguments["name"], Group(call.arguments["policy"]))
            for node in call.arguments.get("remove_hosts", ()):
                self._left.setdefault(node, call.start)
            if call.outcome == OK:
                for node in call.arguments.get("add_hosts", ()):
                    self._joined.setdefault(node, call)

    def capacity(self, host, when):
        if host in self._shrunk and self._shrunk[host].end < when:
            return {"DISK_GB": self._shrunk[host].arguments["size"]}
        return self.layout.capacity(host)

    def edited(self, host, when):
        return self._left.get(host, FOREVER) < when

    def rack(self, host, grant):
        """The rack that a host was in throughout a grant, or None if that is not certain."""
        if not self.edited(host, grant.since):
            return self.layout.racks[host]
        joined = self._joined.get(host)
        return joined.arguments["name"] if joined and joined.end < grant.asked else None


def _held(holds, grant):
    return [hold for hold in holds if hold.since <= grant.since < hold.until]


def _outside_slots(held):
    """One host's holds, less the first consumer of each slot's project, which the slot covers."""
    free = {hold.project for hold in held if hold.how == "slot"}
    outside = []
    for hold in sorted(held, key=lambda hold: hold.since):
        if hold.how != "slot" and hold.project in free:
            free.remove(hold.project)
        else:
            outside.append(hold)
    return outside


def _seen_by(grant, holds, excused):
    return [hold for hold in holds if hold.how not in excused or hold.since < grant.asked]


def _capacity(timeline, host, grant, held):
    # An adopted volume is in its pool's figures, which a scheduler may not have heard yet.
    here = _seen_by(grant, [hold for hold in held if hold.how != "adoption"], {"revival"})
    if host in timeline.layout.racks:
        if len(here) > 1:
            yield Violation("node given twice", f"{host} went to {_names(here)}")
        return
    noun = "pool" if host in timeline.layout.pools else "hypervisor"
    for name in grant.classes:
        used = sum(hold.amounts_at(grant.since).get(name, 0) for hold in here)
        limit = timeline.capacity(host, grant.asked).get(name, 0)
        if used > limit:
            detail = f"{host} has {limit} {name}, and {used} went to {_names(here)}"
            yield Violation(f"{noun} over-committed", detail)


def _policy(timeline, grant, name, held, holds):
    policy, most = timeline.groups[name]
    excused = {"adoption", "revival", "force"}

    def domain(hold):
        return timeline.rack(hold.host, grant) if policy.startswith("aggregate") else hold.host

    members = [hold for hold in _seen_by(grant, held, excused) if name in hold.groups]
    others = [hold for hold in members if hold.consumer != grant.consumer]
    if policy.endswith("anti-affinity"):
        clash = [hold for hold in others if domain(grant) and domain(hold) == domain(grant)]
        broken = len({hold.consumer for hold in clash}) >= most
    else:
        # Members that move in one call are judged at their destinations.
        jointly = {hold.consumer for hold in others if _in_one_call(hold, grant)}
        others = [h for h in others if h.consumer not in jointly or _in_one_call(h, grant)]
        # Once something has split a group, there is no one domain to keep to.
        split = any(
            hold.how in excused
            or (hold.how == "joint move" and not _in_one_call(hold, grant))
            or timeline.edited(hold.host, grant.since)
            for hold in holds
            if name in hold.groups and hold.asked < grant.since
        )
        clash = [hold for hold in others if domain(hold) != domain(grant)]
        broken = clash and not split
    if broken:
        detail = f"{grant.consumer} on {grant.host} breaks {policy} in {name} with {_names(clash)}"
        yield Violation("group rule broken", detail)


def _in_one_call(hold, other):
    return hold.how == other.how == "joint move" and hold.asked == other.asked


def _lost_on_the_way(told):
    for consumer, story in told.items():
        for call in story.calls:
            if call.outcome != OK or call.method not in ("get_claims", "select_destinations"):
                continue
            entry = next((entry for entry in call.result if entry["consumer"] == consumer), {})
            for hold in story.holds:
                throughout = hold.since <= call.start and call.end < hold.until
                if throughout and not _answer_shows(entry, story, hold, call.start):
                    detail = f"{hold} was acknowledged, but {call.method} said {entry}"
                    yield Violation("claim lost", detail)


def _answer_shows(entry, story, hold, when):
    if hold.host not in (entry.get("host"), entry.get("moving_to")):
        return False
    # A selection gives no amounts, and a listing gives none for the destination of a move.
    if "resources" not in entry or entry.get("moving_to"):
        return True
    return story.may_have(hold, entry["resources"], when)


def _lost_at_the_end(told, ledger):
    for hold in holds_in(told):
        row = ledger.get(hold.consumer)
        if hold.until == FOREVER and not (
            row
            and hold.host in row.places
            and told[hold.consumer].may_have(hold, row.places[hold.host], FOREVER)
            and set(row.groups) == set(hold.groups)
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


def _half_moves(told):
    """A listing straight after ``move_claims`` has all of its moves, or none."""
    for consumer, story in told.items():
        attempts = []
        for call in story.calls:
            if call.method == "move_claims":
                attempts.append(call)
            elif call.method != "get_claims":
                attempts = []
            elif attempts and call.outcome == OK and consumer == consumers_of(attempts[0])[0]:
                shown = {claim["consumer"]: claim["moving_to"] for claim in call.result}
                moves = attempts[0].arguments["moves"]
                made = [shown.get(move["consumer"]) == move["host"] for move in moves]
                may_have_run = any(attempt.outcome in (OK, UNKNOWN) for attempt in attempts)
                if any(made) and not (all(made) and may_have_run):
                    yield Violation("half move", f"after {attempts[-1]}, the moves are {shown}")


def _lost_slots(calls):
    slots = slots_in(calls)
    for call in calls:
        if call.method == "get_reservations" and call.outcome == OK:
            shown = {(each["name"], slot["host"]) for each in call.result for slot in each["slots"]}
            for slot in slots:
                throughout = slot.since <= call.start and call.end < slot.until
                if throughout and (slot.consumer, slot.host) not in shown:
                    yield Violation("slot lost", f"{slot} was acknowledged, but is not in {shown}")


def _strays(told, ledger, read_at):
    """Holds for the claims that lost answers left in the ledger, and violations for any other."""
    holds, violations = [], []
    for consumer, row in ledger.items():
        story = told.get(consumer)
        known = [hold.host for hold in story.holds if hold.until == FOREVER] if story else []
        for host in set(row.places).difference(known):
            if hold := story and story.stray(host, row.places[host], read_at):
                holds.append(hold)
            else:
                detail = f"{consumer} on {host} was refused, released or never asked for"
                violations.append(Violation("claim from nowhere", detail))
    return holds, violations


def _wrong_errors(calls):
    for call in calls:
        refused = call.outcome == "NoValidHost" and call.method in MAY_BE_REFUSED
        # The broker may deliver a deletion twice, and the caller may hear the second answer.
        refused |= (call.method, call.outcome) == ("delete_reservation", "NotFound")
        if call.outcome not in (OK, UNKNOWN, "NotReady") and not refused:
            detail = f"{call.method}({call.arguments}) raised {call.outcome}: {call.result}"
            yield Violation("wrong error", detail)


def _names(holds):
    return sorted(hold.consumer for hold in holds)
