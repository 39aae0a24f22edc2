"""One thing that an audit found."""

from typing import NamedTuple

from scheduler.engine.affinity.domains import DomainSet
from scheduler.model.topology import Group


class Finding(NamedTuple):
    type: str
    consumer: str | None
    host: str
    message: str
    # For a member that strayed: its group, and the domains that a move must bring it back to.
    toward: tuple[Group, DomainSet] | None = None
    # For a consumer that is not where its claim is: the host that lists it.
    listed_on: str | None = None
