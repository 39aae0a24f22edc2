"""From a history to the spans in which each consumer *certainly* held a host.

A span opens when a grant is acknowledged, and closes when the first thing that might end it is
*sent*. So a call with an unknown outcome never opens a span, and always closes one.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from tests.chaos.history import OK, UNKNOWN

FOREVER = math.inf
_GRANTS = {"select_destinations": "select", "move_claim": "move", "adopt_claims": "adoption"}


class Row(NamedTuple):
    """A claim in the final ledger. ``size`` is in GB, or 1 for a node."""

    host: str
    size: int
    state: str = "held"
    groups: tuple = ()
    moving_to: str | None = None

    @property
    def hosts(self):
        return [self.host, self.moving_to] if self.moving_to else [self.host]


@dataclass
class Hold:
    consumer: str
    host: str
    size: int
    groups: tuple
    how: str  # select, move, force, adoption or revival
    asked: float  # the grant came after this...
    since: float  # ...and before this
    until: float = FOREVER
    confirmed: bool = False


def consumers_of(call):
    arguments = call.arguments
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


class Story:
    """One consumer: selected or adopted once, moved at most once, and never reused."""

    def __init__(self):
        self.calls = []
        self.holds = []
        self.size, self.groups = 0, ()

    def add(self, consumer, call):
        self.consumer = consumer
        self.calls.append(call)
        getattr(self, f"_on_{call.method}")(call)

    def did(self, method, outcome=OK):
        return any((call.method, call.outcome) == (method, outcome) for call in self.calls)

    def stray(self, host, read_at):
        """The hold for a place in the ledger that no answer accounts for, if a call can."""
        for call in self.calls:
            brief = call.outcome == OK and "ttl" in call.arguments.get("request", {})
            if call.method in _GRANTS and (
                call.outcome == UNKNOWN or (brief and not self.did("release_claims"))
            ):
                # A late repeat for a deleted volume may be taken to be in its pool's figures.
                size = 0 if self.did("destroy") else self.size
                return Hold(self.consumer, host, size, self.groups, _how(call), call.start, read_at)
        return None

    def _open(self, call, host, how):
        asked = next(first.start for first in self.calls if first.method == call.method)
        self.holds.append(Hold(self.consumer, host, self.size, self.groups, how, asked, call.end))
        return self.holds[-1]

    def _close(self, call, holds):
        for hold in holds:
            hold.until = min(hold.until, call.start)

    def _describe(self, item, group=None):
        (self.size,) = item["resources"].values()
        self.groups = (*item.get("groups", ()), *([group] if group else ()))

    def _on_select_destinations(self, call):
        request = call.arguments["request"]
        item = next(item for item in request["items"] if self.consumer in item["consumers"])
        self._describe(item, request.get("group"))
        if call.outcome == OK and not self.holds:
            for selection in call.result:
                if selection["consumer"] == self.consumer:
                    hold = self._open(call, selection["host"], "select")
                    hold.until = hold.asked + request.get("ttl", FOREVER)

    def _on_adopt_claims(self, call):
        (claim,) = call.arguments["claims"]
        self._describe(claim)
        if call.outcome == OK:
            self._open(call, claim["host"], "adoption").confirmed = True

    def _on_move_claim(self, call):
        if call.outcome == OK:
            self._open(call, call.result["host"], _how(call))

    def _on_abort_move(self, call):
        self._close(call, self.holds[1:])

    def _on_build(self, call):
        # A report of the new copy may complete a move before the caller confirms it.
        self._close(call, [hold for hold in self.holds if hold.host != call.arguments["host"]])

    def _on_destroy(self, call):
        # Its room is free once a report says so, released or not.
        self._close(call, [hold for hold in self.holds if hold.host == call.arguments["host"]])

    def _on_confirm_claims(self, call):
        for hold in self.holds:
            if hold.host != call.arguments["hosts"][self.consumer]:
                self._close(call, [hold])
            elif call.outcome == OK:
                hold.confirmed = True

    def _on_release_claims(self, call):
        self._close(call, self.holds)

    def _on_get_claims(self, call):
        lapsed = self.holds and all(hold.until < call.start for hold in self.holds)
        if call.outcome == OK and lapsed and self.did("build") and not self.did("destroy"):
            for claim in call.result:
                if (claim["consumer"], claim["state"]) == (self.consumer, "confirmed"):
                    self._open(call, claim["host"], "revival").confirmed = True


def _how(call):
    return "force" if call.arguments.get("force") else _GRANTS[call.method]
