"""From a history to the spans in which each consumer *certainly* held a host, and how much of it.

A span opens when a grant is acknowledged, and closes when the first thing that might end it is
*sent*. So a call with an unknown outcome never opens a span, and always closes one. Likewise,
growth counts from its acknowledgement, and shrinking from when it is sent.

Amounts map resource classes to numbers, as a request's ``resources`` do.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.chaos.history import OK, UNKNOWN

FOREVER = math.inf
_GRANTS = {
    "select_destinations": "select",
    "move_claim": "move",
    "move_claims": "joint move",
    "adopt_claims": "adoption",
}


def larger(one, other):
    """The larger amount of each resource class."""
    return dict(Counter(one) | Counter(other))


def smaller(one, other):
    """The smaller amount of each resource class."""
    return dict(Counter(one) & Counter(other))


class Row(NamedTuple):
    """A claim in the final ledger."""

    host: str
    amounts: dict
    state: str = "held"
    groups: tuple = ()
    moving_to: str | None = None
    moving_amounts: dict | None = None  # if the move has a new item

    @property
    def places(self):
        """Amounts by host. A move to the claim's own host takes the larger of each."""
        places = {self.host: self.amounts}
        if self.moving_to:
            there = self.moving_amounts or self.amounts
            places[self.moving_to] = larger(places.get(self.moving_to, {}), there)
        return places


class Grant(NamedTuple):
    """Room in these resource classes was given after ``asked`` and before ``since``."""

    asked: float
    since: float
    classes: tuple


@dataclass
class Hold:
    consumer: str
    host: str
    amounts: dict  # as first granted
    groups: tuple
    how: str  # select, move, joint move, force, adoption, revival or slot
    asked: float  # the grant came after this...
    since: float  # ...and before this
    until: float = FOREVER
    confirmed: bool = False
    project: str | None = None
    resizes: list = field(default_factory=list)  # pairs of a time and the amounts from then on
    growths: list = field(default_factory=list)

    @property
    def grants(self):
        """The hold's own grant and each growth, if they were acknowledged before it ended."""
        grants = [Grant(self.asked, self.since, tuple(self.amounts)), *self.growths]
        return [grant for grant in grants if grant.since < self.until]

    def amounts_at(self, when):
        """The least that the consumer can have held then."""
        return next((new for at, new in reversed(self.resizes) if at <= when), self.amounts)

    def shrink(self, sent, amounts):
        self.resizes.append((sent, smaller(self.amounts_at(sent), amounts)))

    def grow(self, asked, acknowledged, amounts):
        before = self.amounts_at(acknowledged)
        if growth := Counter(amounts) - Counter(before):
            self.growths.append(Grant(asked, acknowledged, tuple(growth)))
            self.resizes.append((acknowledged, larger(before, amounts)))


def consumers_of(call):
    arguments = call.arguments
    if call.method == "set_reservation":
        return []  # Its request names slots.
    if "moves" in arguments:
        return [move["consumer"] for move in arguments["moves"]]
    if "request" in arguments:
        return [name for item in arguments["request"]["items"] for name in item["consumers"]]
    if "claims" in arguments:
        return [claim["consumer"] for claim in arguments["claims"]]
    return [arguments["consumer"]] if "consumer" in arguments else arguments.get("consumers", [])


def stories(calls):
    """Each consumer's story. One caller owns a consumer, so its calls do not overlap."""
    told = defaultdict(Story)
    for call in sorted(calls, key=lambda call: call.start):
        for consumer in consumers_of(call):
            told[consumer].add(consumer, call)
    return dict(told)


def holds_in(told):
    return [hold for story in told.values() for hold in story.holds]


def slots_in(calls):
    """A hold for each reservation. It has one slot, which no other host would suit."""
    asked, slots = {}, {}
    for call in sorted(calls, key=lambda call: call.start):
        name = call.arguments.get("name")
        if call.method == "set_reservation":
            asked.setdefault(name, call.start)
            if call.outcome == OK and name not in slots:
                (slot,) = call.result["slots"]
                place = name, slot["host"], slot["resources"], ()
                project = call.arguments["project_id"]
                slots[name] = Hold(*place, "slot", asked[name], call.end, project=project)
        elif call.method == "delete_reservation" and name in slots:
            slots[name].until = min(slots[name].until, call.start)
    return list(slots.values())


class Story:
    """One consumer: selected or adopted, then perhaps resized, and moved at most once.

    Its caller begins no resize or move after a call that went unanswered. A consumer that was
    never built may be selected again after its release.
    """

    def __init__(self):
        self.calls = []
        self.holds = []
        self.amounts, self.groups, self.project = {}, (), None
        self._released_at = -FOREVER  # when the last release was sent
        self._move = None  # the move that was acknowledged

    def add(self, consumer, call):
        self.consumer = consumer
        self.calls.append(call)
        getattr(self, f"_on_{call.method}")(call)

    def did(self, method, outcome=OK):
        return any((call.method, call.outcome) == (method, outcome) for call in self.calls)

    def may_have(self, hold, amounts, when):
        """Whether the claim can have had these amounts then. A lost answer can hide growth."""
        least = hold.amounts_at(when)
        if self.did("resize_claim", UNKNOWN) or self.did("move_claim", UNKNOWN):
            return smaller(least, amounts) == least
        return amounts == least

    def stray(self, host, amounts, read_at):
        """The hold for a place in the ledger that no answer accounts for, if a call can."""
        for call in self.calls:
            # A selection is not certain to last if its ttl is short, or a release may yet run.
            uncertain = call.outcome == OK and call.start > self._released_at
            uncertain &= "ttl" in call.arguments.get("request", {}) or self._release_is_pending()
            if call.method in _GRANTS and (call.outcome == UNKNOWN or uncertain):
                # A late repeat for a deleted consumer may be taken to be in its host's figures.
                taken = {} if self.did("destroy") else amounts
                return Hold(
                    self.consumer, host, taken, self.groups, _how(call), call.start, read_at
                )
        return None

    def _release_is_pending(self):
        return self.did("release_claims", UNKNOWN)

    def _current_holds(self):
        return [hold for hold in self.holds if hold.since > self._released_at]

    def _first_sent(self, call):
        """When the first attempt at this call was sent. Any attempt may be the one that ran."""
        return next(
            attempt.start
            for attempt in self.calls
            if (attempt.method, attempt.arguments) == (call.method, call.arguments)
            and (attempt.start > self._released_at or attempt.outcome == UNKNOWN)
        )

    def _open(self, call, host, how, amounts):
        asked = self._first_sent(call)
        self.holds.append(Hold(self.consumer, host, amounts, self.groups, how, asked, call.end))
        self.holds[-1].project = self.project
        return self.holds[-1]

    def _close(self, call, holds):
        for hold in holds:
            hold.until = min(hold.until, call.start)

    def _describe(self, item, group=None):
        self.amounts, self.project = item["resources"], item.get("project_id")
        self.groups = (*item.get("groups", ()), *([group] if group else ()))

    def _amounts_after(self, move):
        return move.arguments.get("item", {}).get("resources", self.amounts)

    def _on_select_destinations(self, call):
        request = call.arguments["request"]
        item = next(item for item in request["items"] if self.consumer in item["consumers"])
        if self._current_holds():
            return
        self._describe(item, request.get("group"))
        if call.outcome == OK and not self._release_is_pending():
            for selection in call.result:
                if selection["consumer"] == self.consumer:
                    hold = self._open(call, selection["host"], "select", self.amounts)
                    hold.until = hold.asked + request.get("ttl", FOREVER)

    def _on_adopt_claims(self, call):
        (claim,) = call.arguments["claims"]
        self._describe(claim)
        if call.outcome == OK:
            self._open(call, claim["host"], "adoption", self.amounts).confirmed = True

    def _on_resize_claim(self, call):
        amounts = self.amounts | call.arguments["resources"]
        for hold in self._current_holds():
            if call.outcome in (OK, UNKNOWN):
                hold.shrink(call.start, amounts)
            if call.outcome == OK:
                hold.grow(self._first_sent(call), call.end, amounts)
                self.amounts = amounts

    def _on_move_claim(self, call):
        if call.outcome != OK:
            return
        self._move = call
        source = self._current_holds()[0]
        if call.result["host"] == source.host:
            source.grow(self._first_sent(call), call.end, self._amounts_after(call))
        else:
            self._open(call, call.result["host"], _how(call), self._amounts_after(call))

    def _on_move_claims(self, call):
        if call.outcome == OK:
            self._move = call
            hosts = {selection["consumer"]: selection["host"] for selection in call.result}
            self._open(call, hosts[self.consumer], _how(call), self.amounts)

    def _on_abort_move(self, call):
        source, *destinations = self._current_holds()
        source.shrink(call.start, self.amounts)
        self._close(call, destinations)

    def _on_build(self, call):
        for hold in self.holds:
            if hold.host == call.arguments["host"]:
                # What a consumer gives up is free once a report says so, whatever its claim says.
                hold.shrink(call.start, call.arguments["amounts"])
            else:
                # A report of the new copy may complete a move before the caller confirms it.
                self._close(call, [hold])

    def _on_destroy(self, call):
        # Its room is free once a report says so, released or not.
        self._close(call, [hold for hold in self.holds if hold.host == call.arguments["host"]])

    def _on_confirm_claims(self, call):
        for hold in self._current_holds():
            if hold.host != call.arguments["hosts"][self.consumer]:
                self._close(call, [hold])
                continue
            if self._move:
                hold.shrink(call.start, self._amounts_after(self._move))
            if call.outcome == OK:
                hold.confirmed = True

    def _on_release_claims(self, call):
        self._close(call, self.holds)
        self._released_at, self._move = call.start, None

    def _on_get_claims(self, call):
        lapsed = self.holds and all(hold.until < call.start for hold in self.holds)
        if call.outcome == OK and lapsed and self.did("build") and not self.did("destroy"):
            for claim in call.result:
                if (claim["consumer"], claim["state"]) == (self.consumer, "confirmed"):
                    self._open(call, claim["host"], "revival", self.amounts).confirmed = True


def _how(call):
    return "force" if call.arguments.get("force") else _GRANTS[call.method]
