"""What the manager tells its listeners, such as metrics and notifications."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scheduler.model.claim import Claim
from scheduler.model.errors import NoValidHost
from scheduler.model.request import Item


class Decided(NamedTuple):
    """A call placed consumers, or was refused."""

    method: str
    items: Sequence[Item]
    # The host of each consumer. This is empty for a refusal.
    hosts: Mapping[str, str]
    refusal: NoValidHost | None
    # The time from when the call reached the manager to its answer, including the commit.
    seconds: float
    request_id: str | None


class Lapsed(NamedTuple):
    """This scheduler, and no other, ended a held claim or a move whose time ran out."""

    # The claim as it was before it lapsed.
    claim: Claim


class LostRace(NamedTuple):
    """Another scheduler committed first, so a decision is made again."""


Event = Decided | Lapsed | LostRace
