"""What filters and weighers are given: some hosts, as they stand in one decision."""

import dataclasses
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from scheduler.engine.arrays import Floats, Mask
from scheduler.engine.fleet.table import CONSUMERS, HostTable, charged, reserved
from scheduler.model.host import HostState

if TYPE_CHECKING:
    from scheduler.engine.context import Context


@dataclasses.dataclass(slots=True)
class Hosts:
    """Every host of one kind, or just one of them. Usage includes the request's earlier picks."""

    context: "Context"
    table: HostTable
    rows: slice
    # The columns in which the decision's draft differs from the table.
    overlay: Mapping[Hashable, Floats]
    # Gives the hosts that a consumer counts on in that draft.
    hosts_of: Callable[[str], tuple[str, ...]]
    # The hosts that no earlier filter refused. A slow filter need not judge the others.
    among: Mask | None = None
    # Given a soft group and a kind, this says how much the group's policy prefers each host.
    soft_rank: Callable[[str, str], Floats | None] | None = None

    def __len__(self) -> int:
        return int(self.rows.stop - self.rows.start)

    @property
    def scene(self) -> "Context":
        """The name that older plug-ins use for ``context``."""
        return self.context

    def one(self, row: int) -> "Hosts":
        """A view of the host in one row of the table."""
        rows = slice(row, row + 1)
        return Hosts(
            self.context, self.table, rows, self.overlay, self.hosts_of, None, self.soft_rank
        )

    def column(self, key: Hashable) -> Floats:
        column = self.overlay.get(key)
        return (self.table.read(key) if column is None else column)[self.rows]

    def charged(self, resource_class: str) -> Floats:
        """What claims and reservations take from each host, over and above its figures."""
        return self.column(charged(resource_class))

    def reserved(self, resource_class: str) -> Floats:
        """The part of ``charged`` that reservations hold, and that no consumer is using."""
        return self.charged(reserved(resource_class))

    @property
    def consumers(self) -> Floats:
        """How many claims and free slots of reservations each host has."""
        return self.charged(CONSUMERS)

    @property
    def claims(self) -> Floats:
        """How many claims each host has."""
        if not self.context.fleet.slots:
            return self.consumers
        return self.consumers - self.reserved(CONSUMERS)

    @property
    def first(self) -> HostState:
        """The host of a view of one, as reported."""
        host: HostState = self.table.states[self.rows.start]
        return host

    def each(self) -> Iterator[tuple[int, "Hosts"]]:
        """A view of each host that no earlier filter refused, with its position in this view."""
        running = range(len(self)) if self.among is None else np.flatnonzero(self.among).tolist()
        for position in running:
            yield position, self.one(self.rows.start + position)

    def state(self) -> HostState:
        """The host of a view of one, with what is left after claims."""
        return dataclasses.replace(
            self.first,
            free=self.context.kind(self.table.kind).free(self),
            num_consumers=int(self.consumers[0]),
        )
