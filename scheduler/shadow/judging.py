"""Compares Billet's answer to one request with the real scheduler's."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from scheduler.model import limits, shadow
from scheduler.model.errors import NoValidHost
from scheduler.model.journal import Document

# After this many seconds the fleet may have changed too much for a difference to mean anything.
LATE_SECONDS = 60


class Trial(Protocol):
    """One request, as Billet can try it. Hosts are in the order of the request's consumers."""

    # If the real host is refused with one of these codes, the real scheduler was at fault.
    outcome_by_code: Mapping[str, str]

    def choose(self) -> list[str]:
        """Claim the hosts that Billet prefers, or claim none and raise ``NoValidHost``."""

    def place_on(self, hosts: Sequence[str]) -> None:
        """Claim these hosts under the same rules, or claim none and raise ``NoValidHost``."""

    def take_back(self) -> None:
        """Undo ``choose`` or ``place_on``."""

    def read_again(self) -> None:
        """Catch up with whatever happened in the cloud shortly before the request."""


class Comparison(NamedTuple):
    outcome: str
    reason: str = ""
    hosts: Sequence[str] = ()
    billet_hosts: Sequence[str] = ()
    seconds: float | None = None

    def unless_late(self, age: float) -> "Comparison":
        """This verdict, unless it is a difference found ``age`` seconds after the request."""
        if self.outcome not in shadow.DIFFERENCES or age <= LATE_SECONDS:
            return self
        reason = f"it was judged {age:.0f} s late, too late to trust ({self.reason})"
        return self._replace(outcome=shadow.UNJUDGED, reason=reason)

    def record(self, request: Document) -> Document:
        """The record of a request, whose other fields are from ``shadow.new_request``."""
        return {
            **request,
            "outcome": self.outcome,
            "reason": self.reason[: limits.VALUE_LENGTH],
            "hosts": list(self.hosts),
            "billet_hosts": list(self.billet_hosts),
            "seconds": self.seconds,
        }


def judge(trial: Trial, real_hosts: Sequence[str]) -> Comparison:
    """``real_hosts`` is empty if the real scheduler refused the request.

    Billet's view of the fleet is a little older than the request, and a fresh one is a little
    newer. So a difference counts only if it shows in both. Unless there is one, a request that was
    placed is left with claims on its real hosts.
    """
    verdict = _compare(trial, real_hosts)
    if verdict.outcome in shadow.DIFFERENCES:
        trial.read_again()
        verdict = _compare(trial, real_hosts)
    return verdict


def _compare(trial: Trial, real: Sequence[str]) -> Comparison:
    began, refusal = time.monotonic(), None
    try:
        chosen = trial.choose()
    except NoValidHost as error:
        chosen, refusal = [], error
    seconds = time.monotonic() - began

    def verdict(outcome: str, reason: object = "") -> Comparison:
        return Comparison(outcome, str(reason), real, chosen, seconds)

    if refusal and not real:
        return verdict(shadow.BOTH_REFUSED, refusal)
    if chosen == list(real):
        return verdict(shadow.SAME_HOST)
    if chosen:
        trial.take_back()
    if not real:
        return verdict(shadow.WOULD_PLACE, "it fits, within every rule that Billet has")
    try:
        trial.place_on(real)
    except NoValidHost as objection:
        if outcome := trial.outcome_by_code.get(objection.code):
            return verdict(outcome, objection)
        return verdict(shadow.WOULD_REFUSE if refusal else shadow.RULED_OUT, objection)
    if refusal:
        trial.take_back()
        return verdict(shadow.WOULD_REFUSE, refusal)
    # The servers of a batch are alike, so it does not matter which of them got which host.
    return verdict(shadow.SAME_HOST if sorted(chosen) == sorted(real) else shadow.OTHER_HOST)
