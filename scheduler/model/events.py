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
    hosts: Mapping[str, str]  # by consumer; empty for a refusal
    refusal: NoValidHost | None
    seconds: float  # from the call reaching the manager to its answer, the commit included
    request_id: str | None


class Lapsed(NamedTuple):
    """This scheduler, and no other, ended a held claim or a move whose time ran out."""

    claim: Claim  # as it was


class LostRace(NamedTuple):
    """Another scheduler committed first, so a decision is made again."""


Event = Decided | Lapsed | LostRace
