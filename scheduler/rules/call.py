"""What a rule is given besides the state and its arguments, and what it gives back."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from scheduler.engine.context import Context, Exclude, Profile
from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.plan import Plan, planned_hosts
from scheduler.engine.planning.searches import Searches
from scheduler.model.errors import NoValidHost
from scheduler.model.events import Decided
from scheduler.model.journal import Change, Document
from scheduler.model.request import Item


@dataclasses.dataclass(slots=True)
class Screening:
    """What a call knows of its request from one try to the next. See ``placing/screening.py``."""

    begun: bool = False
    suspect: Item | None = None  # The screening found no host for this item.


@dataclasses.dataclass(slots=True)
class Call:
    now: float
    profile: Profile
    searches: Searches
    exclude: Exclude | None = None
    # In a shared commit, the picks of the calls that were decided before this one.
    earlier_picks: Draft | None = None
    screening: Screening = dataclasses.field(default_factory=Screening)

    def context(self, fleet: Fleet, batch: Collection[str] = ()) -> Context:
        return Context(fleet, self.profile, self.now, batch, exclude=self.exclude)


class DecisionRecord(NamedTuple):
    """A placement or a refusal, for the history. It becomes documents after the answer is sent."""

    request: Any
    items: Sequence[Item]
    result: Plan | NoValidHost

    def event(self, method: str, seconds: float, request_id: str | None) -> Decided:
        if isinstance(self.result, NoValidHost):
            return Decided(method, self.items, {}, self.result, seconds, request_id)
        hosts = planned_hosts(self.result)
        return Decided(method, self.items, hosts, None, seconds, request_id)


class Replacement(NamedTuple):
    """A change, with what the state had in its place, for the history."""

    table: str
    key: str
    old: Any  # A claim, aggregate, group or reservation, or None if there was no such thing.
    new: Document | None


class Remainder(NamedTuple):
    """The rest of a rule, which runs without the lock and gives the outcome in the rule's place."""

    run: Callable[[], "Outcome"]
    has_third_party_plugins: bool


class Outcome(NamedTuple):
    """A rule's answer, which holds only once its changes are committed."""

    answer: Any = None
    changes: Sequence[Change] = ()
    # The history records this. If it is a refusal, that is raised in place of an answer.
    decision: DecisionRecord | None = None
    # The rule raised this.
    error: Exception | None = None
    # This reads the answer from the state once the changes are applied, still under the lock.
    afterwards: Callable[[], Any] | None = None
    # This is slow work on a copy of the state. It gives the outcome once the lock is released.
    remainder: Remainder | None = None
    # This is optional work on a copy of the state, after which the rule runs again.
    screening: Remainder | None = None
    # The changes that the history records. They are filled in after the rule has run.
    replaced: Sequence[Replacement] = ()

    @classmethod
    def later(cls, answer: Callable[[], Any]) -> "Outcome":
        """An answer that is worked out without the lock, from copies and with no plug-in."""
        return cls(remainder=Remainder(lambda: cls(answer()), has_third_party_plugins=False))

    def after_commit(self) -> "Outcome":
        if self.afterwards is None:
            return self
        return self._replace(answer=self.afterwards())
