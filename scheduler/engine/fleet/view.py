"""What filters and weighers are given: some hosts, as they stand in one decision."""

import dataclasses
from collections.abc import Hashable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from scheduler.engine.arrays import Floats, Mask
from scheduler.engine.fleet.table import CONSUMERS, HostTable, charged
from scheduler.model.host import HostState

if TYPE_CHECKING:
    from scheduler.engine.context import Context


@dataclasses.dataclass(slots=True)
class Hosts:
    """Every host of one kind, or just one of them. Usage includes the request's earlier picks."""

    context: "Context"
    table: HostTable
    rows: slice
    overlay: Mapping[Hashable, Floats]
    # Those that no earlier filter refused. A slow filter need not judge the others.
    among: Mask | None = None

    def __len__(self) -> int:
        return int(self.rows.stop - self.rows.start)

    def one(self, row: int) -> "Hosts":
        return Hosts(self.context, self.table, slice(row, row + 1), self.overlay)

    def without_mover(self) -> "Hosts":
        """These hosts as they would be if the consumer that is moving held nothing on them."""
        if not self.context.own:
            return self
        overlay = dict(self.overlay)
        for name, held in self.context.own.items():
            for resource, amount in held.items() if name in self.table.rows else ():
                key = charged(resource)
                overlay[key] = overlay.get(key, self.table.read(key)).copy()
                overlay[key][self.table.rows[name]] -= amount
        return dataclasses.replace(self, overlay=overlay)

    def column(self, key: Hashable) -> Floats:
        column = self.overlay.get(key)
        return (self.table.read(key) if column is None else column)[self.rows]

    def charged(self, resource_class: str) -> Floats:
        """What claims take from each host, over and above its reported figures."""
        return self.column(charged(resource_class))

    @property
    def consumers(self) -> Floats:
        """How many claims each host has."""
        return self.charged(CONSUMERS)

    @property
    def first(self) -> HostState:
        """The host of a view of one, as reported."""
        host: HostState = self.table.states[self.rows.start]
        return host

    def each(self) -> Iterator[tuple[int, "Hosts"]]:
        """A view of each host still in the running, with its position in this view."""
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
