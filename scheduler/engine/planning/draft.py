"""A plan in the making. Its picks count against later ones, but the fleet is not touched."""

from collections.abc import Collection, Hashable, Mapping

from scheduler.engine.affinity.policies import Affinity, GroupPolicy, policy_for
from scheduler.engine.arrays import Floats, Mask
from scheduler.engine.context import Context
from scheduler.engine.fleet.table import CONSUMERS, charged
from scheduler.engine.fleet.view import Hosts
from scheduler.model.host import KINDS
from scheduler.model.request import Item


def charges(item: Item) -> list[tuple[Hashable, int]]:
    """The columns that one consumer adds to, and how much. The first counts consumers."""
    amounts = [(charged(name), amount) for name, amount in item.resources.items()]
    return [(charged(CONSUMERS), 1), *amounts]


class Draft:
    def __init__(self, context: Context, hardened: Collection[str] = ()) -> None:
        """The soft-affinity groups in ``hardened`` are treated as if they were hard as well."""
        self.context = context
        self.placed: dict[str, str] = {}  # consumer to host
        self._hardened = hardened
        self._overlays: dict[str, dict[Hashable, Floats]] = {kind: {} for kind in KINDS}
        self._policies: dict[str, list[GroupPolicy]] = {}
        # The item of the last pick, with its policies and what it charges.
        self._taking: tuple[Item, list[GroupPolicy], list[tuple[Floats, int]]] | None = None

    def carried_into(self, context: Context) -> "Draft":
        """A draft of another decision, in which the room that this one took is gone too."""
        draft = Draft(context)
        draft._overlays = self._overlays
        return draft

    def hosts(self, kind: str) -> Hosts:
        return self.context.hosts(kind, self._overlays[kind])

    def policies(self, item: Item) -> list[GroupPolicy]:
        return [policy for name in item.groups for policy in self.group(name)]

    def group(self, name: str) -> list[GroupPolicy]:
        if name not in self._policies:
            groups = [] if self.context.waive_groups else [self.context.fleet.groups[name]]
            if name in self._hardened:
                groups += [g._replace(policy=g.policy.replace("soft-", "")) for g in groups]
            self._policies[name] = [policy_for(self.context, group) for group in groups]
        return self._policies[name]

    def affinity(self, name: str) -> Affinity:
        """The hard policy of an affinity group, or of a hardened one."""
        policy = self.group(name)[-1]
        assert isinstance(policy, Affinity)
        return policy

    def start_within(self, openings: Mapping[str, dict[str, Mask]]) -> None:
        """Keep the first member of each of these affinity groups to the given hosts."""
        for name, by_kind in openings.items():
            self.affinity(name).openings = by_kind

    def take(self, consumer: str, item: Item, row: int) -> list[int]:
        """Put a consumer on a host. Returns the rows whose usage that changes."""
        self.placed[consumer] = self.context.fleet.tables[item.kind].states[row].name
        return self._count(item, row, 1)

    def remove(self, consumer: str, item: Item) -> None:
        """Undo ``take``. A shortlist made before this may still refuse the host."""
        self._count(item, self.context.fleet.tables[item.kind].rows[self.placed.pop(consumer)], -1)

    def _count(self, item: Item, row: int, step: int) -> list[int]:
        fleet = self.context.fleet
        table = fleet.tables[item.kind]
        name = table.states[row].name
        if self._taking is None or self._taking[0] is not item:
            columns = [(self._column(item.kind, key), amount) for key, amount in charges(item)]
            self._taking = item, self.policies(item), columns
        _, policies, columns = self._taking
        for policy in policies:
            policy.count((name,), step)
        for column, amount in columns:
            column[row] += step * amount
        rows = [row]
        for sibling in fleet.siblings(name):
            rows.append(table.rows[sibling])
            for column, amount in columns[1:]:
                column[rows[-1]] += step * amount
        return rows

    def _column(self, kind: str, key: Hashable) -> Floats:
        overlay = self._overlays[kind]
        if key not in overlay:
            table = self.context.fleet.tables[kind]
            overlay[key] = table.read(key)[: len(table)].copy()
        return overlay[key]
