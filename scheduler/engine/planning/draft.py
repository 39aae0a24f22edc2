"""The fleet as it would be, after some consumers are added to it and others are removed.

This is the only way to ask "what if". The fleet itself is never touched, so a draft that is
dropped leaves nothing to undo. Drafts stack: ``fork`` starts a new one from where another stands.

    a batch          adds each pick, so that the next pick sees it
    a shared commit  adds each call's picks, and decides the next call on a fork
    a move           removes the consumer, so that it does not count against itself
    alternates       add the whole plan, and then leave out one consumer at a time
    an audit         tries each move on a fork, and adds those that it suggests
    a reservation    gives its slots to consumers that are added, and has them back when they go
"""

import contextlib
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from scheduler.engine.affinity.policies import Affinity, GroupPolicy, policy_for
from scheduler.engine.arrays import Floats, Mask
from scheduler.engine.context import Amounts, Context
from scheduler.engine.fleet.table import CONSUMERS, charged, reserved, reserved_classes
from scheduler.engine.fleet.view import Hosts
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.parts.holds import HostUse, takes_parts
from scheduler.engine.parts.index import column_values
from scheduler.engine.parts.view import PartsView
from scheduler.engine.planning import slot_charges
from scheduler.engine.planning.slot_charges import holds_parts
from scheduler.model.allocation import Allocation
from scheduler.model.host import KINDS
from scheduler.model.request import Item
from scheduler.model.reservation import Slot


class ConsumerUsage(NamedTuple):
    """All that one consumer counts for."""

    # The hosts that it is on: its own first, and last the one where it will end up.
    hosts: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    # The hosts that would get room back if it left, each with the amounts.
    charges: Sequence[tuple[str, Amounts]] = ()
    # The slots that it uses. Their room is in its charges as negative amounts.
    slots: tuple[Slot, ...] = ()


NO_USAGE = ConsumerUsage()
# Up to this many members, to count a group afresh costs no more than to copy its columns.
_LARGE_GROUP = 50


class Draft:
    def __init__(
        self, context: Context, usage_of_claim: Callable[[str], ConsumerUsage] = lambda _: NO_USAGE
    ) -> None:
        """``usage_of_claim`` says what a consumer counts for in the fleet as it is."""
        self.context = context
        # The host of each consumer that was added since this draft was made or forked.
        self.placed: dict[str, str] = {}
        self._usage_of_claim = usage_of_claim
        self._hardened: Collection[str] = ()
        # The consumers that differ from the fleet's, and which of those are in each group.
        self._changed: dict[str, ConsumerUsage] = {}
        self._members: dict[str, set[str]] = {}
        # By key, the slots that consumers have taken or left, and whether each is now free.
        self._slots: dict[str, tuple[Slot, bool]] = {}
        # By kind, the columns that differ from the fleet's. Forks share one until it is written.
        self._columns: dict[str, dict[Hashable, Floats]] = {kind: {} for kind in KINDS}
        self._writable: dict[str, dict[Hashable, Floats]] = {}  # by kind, and by column
        self._parts: PartsView | None = None
        self._policies: dict[str, list[GroupPolicy]] = {}  # by group, made on first use
        self._followed: Collection[str] = ()  # Forks copy the policies of these groups.
        self._last_amounts: tuple[Item | None, Amounts] = None, {}  # A batch repeats one item.

    def fork(self, context: Context | None = None, hardened: Collection[str] = ()) -> "Draft":
        """A draft that starts where this one stands. From then on neither affects the other.

        The soft-affinity groups in ``hardened`` are treated as if they were hard as well.
        """
        fork = Draft(context or self.context, self._usage_of_claim)
        fork._hardened = hardened
        if self._changed:
            fork._changed = self._changed.copy()
            fork._slots = self._slots.copy()
            fork._members = {group: members.copy() for group, members in self._members.items()}
        if any(self._columns.values()):
            fork._columns = {kind: columns.copy() for kind, columns in self._columns.items()}
            self._writable.clear()
        if self._parts:
            fork._parts = self._parts.fork()
        if self._followed and not (hardened or fork.context.waive_groups):
            fork._followed = self._followed
            fork._policies = {name: [p.fork() for p in self.group(name)] for name in self._followed}
        return fork

    def follow_groups(self, item: Item) -> None:
        """Have forks copy the counts of this item's groups, and not count their members again.

        This pays where each member of a large group is tried on a fork of its own.
        """
        members = self.context.fleet.group_members
        self._followed = [name for name in item.groups if len(members.get(name, ())) > _LARGE_GROUP]
        for name in self._followed:
            for policy in self.group(name):
                policy.mask(item.kind)  # This builds the column that forks will copy.
                policy.rank(item.kind)

    # Changing it

    def add(self, consumer: str, allocation: Allocation) -> list[str]:
        """Put a consumer on a host, and return the hosts whose usage that changes.

        A consumer that is already on other hosts keeps them too, as it does during a move.
        """
        host, item = allocation.host, allocation.item
        before = self._usage(consumer)
        charges, slots = before.charges, before.slots
        changed: list[str] = []
        # A consumer that already counts on this host is not charged for it again.
        if host not in before.hosts:
            amounts = self._amounts(item)
            self._charge(host, amounts, 1)
            charges, changed = (*charges, (host, amounts)), [host]
            if host in self.context.fleet.parts.use:
                self._add_parts(consumer, allocation)
            if self.context.fleet.sharing_aggregates:
                # A pool that shares the host's capacity loses the room, but gains no consumer.
                siblings = self.context.fleet.siblings(host)
                for sibling in siblings:
                    self._charge(sibling, item.resources, 1)
                charges = (*charges, *((sibling, item.resources) for sibling in siblings))
                changed += siblings
            if slot := allocation.slot:
                drawn = slot_charges.drawing(self.context.fleet, slot, item.resources)
                self.adjust(drawn)
                self._mark([slot], free=False)
                charges, slots = (*charges, *drawn), (*slots, slot)
        elif self._with_parts([host]) and not self.parts.is_held(host, consumer):
            self._add_parts(consumer, allocation)  # The host only lists it, which holds no parts.
        after = ConsumerUsage((*before.hosts, host), item.groups, charges, slots)
        self._record(consumer, before, after)
        self.placed[consumer] = host
        return changed

    def remove(
        self, consumer: str, *, keep_room: bool = False, keep_parts: bool = False
    ) -> ConsumerUsage:
        """Take a consumer off its hosts and out of its groups. Returns what it counted for.

        With ``keep_room``, the room that it took stays taken. With ``keep_parts``, the parts that
        it has on its own host do.
        """
        before = self._usage(consumer)
        if not keep_room:
            self.adjust(before.charges, -1)
            self._mark(before.slots, free=True)
            for name in self._with_parts(before.hosts):
                self._set_use(name, self.parts.without_holds(name, consumer, keep_parts))
        self._record(consumer, before, NO_USAGE)
        self.placed.pop(consumer, None)
        return before

    @contextlib.contextmanager
    def without(self, consumer: str) -> Iterator[ConsumerUsage]:
        """Remove a consumer until the block ends. Unlike a fork, this recounts no group."""
        placed_on = self.placed.get(consumer)
        uses = {name: self.parts.use(name) for name in self._with_parts(self.hosts_of(consumer))}
        usage = self.remove(consumer)
        try:
            yield usage
        finally:
            self.adjust(usage.charges)
            self._mark(usage.slots, free=False)
            for name, use in uses.items():
                self._set_use(name, use)
            self._record(consumer, NO_USAGE, usage)
            if placed_on:
                self.placed[consumer] = placed_on

    def adjust(self, charges: Iterable[tuple[str, Amounts]], sign: int = 1) -> None:
        """Charge hosts these amounts, or with a sign of -1 give them back."""
        for name, amounts in charges:
            self._charge(name, amounts, sign)

    def count_in(self, consumer: str, host: str, groups: tuple[str, ...]) -> None:
        """Let a new consumer count on a host for groups and hints. It takes no room."""
        self._record(consumer, NO_USAGE, ConsumerUsage((host,), groups))

    def ignore_reservations(self, kind: str, among: Mask | None = None) -> None:
        """Give hosts back all that reservations hold on them. No slot may be taken afterwards."""
        hosts = self.hosts(kind)
        for resource_class in reserved_classes([*hosts.table.columns, *self._columns[kind]]):
            held = hosts.reserved(resource_class) * (True if among is None else among)
            for name in (resource_class, reserved(resource_class)) if held.any() else ():
                column = self._own_column(kind, charged(name))
                column -= held

    def release_parts(self, slots: Iterable[Slot]) -> None:
        """Give hosts back the parts that these slots hold. ``adjust`` gives back their totals."""
        known, keys = self.context.fleet.parts.use, dict[str, set[str]]()
        for slot in slots if known else ():
            if slot.host in known:
                keys.setdefault(slot.host, set()).add(slot.key)
        for host, on_host in keys.items():
            self._set_use(host, self.parts.without_slots(host, on_host))

    def add_to_every_host(self, item: Item, counts: Floats) -> None:
        """Charge each host for so many more of an item's consumers, which join no group."""
        for resource_class, amount in self._amounts(item).items():
            column = self._own_column(item.kind, charged(resource_class))
            column += counts * amount

    def start_within(self, openings: Mapping[str, dict[str, Mask]]) -> None:
        """Keep the first member of each of these affinity groups to the given hosts."""
        for name, by_kind in openings.items():
            self.affinity(name).openings = by_kind

    # Reading it

    def hosts(self, kind: str) -> Hosts:
        """The hosts of a kind. The view follows later changes to the draft."""
        table = self.context.fleet.tables[kind]
        rows, columns = slice(0, len(table)), self._columns[kind]
        return Hosts(self.context, table, rows, columns, self.hosts_of, None, self._soft_rank)

    @property
    def parts(self) -> PartsView:
        if self._parts is None:
            self._parts = PartsView(self.context.fleet)
        return self._parts

    def hosts_of(self, consumer: str) -> tuple[str, ...]:
        usage = self._changed.get(consumer)
        return self.context.hosts_of(consumer) if usage is None else usage.hosts

    def free_slots(self, project_id: str | None) -> list[Slot]:
        """The free slots of a project's reservations, or with None the spare ones."""
        in_fleet = self.context.fleet.slots.free.get(project_id, {})
        left = (slot for slot, free in self._slots.values() if free)
        return [
            *(slot for key, slot in in_fleet.items() if key not in self._slots),
            *(slot for slot in left if slot.project_id == project_id),
        ]

    def policies(self, item: Item) -> list[GroupPolicy]:
        groups = self.context.unweighed_groups(item)
        return [policy for name in groups for policy in self.group(name)]

    def group(self, name: str) -> list[GroupPolicy]:
        """The policies in force for a group: none if waived, and two if hardened."""
        if name not in self._policies:
            fleet = self.context.fleet
            groups = [] if self.context.waive_groups else [fleet.groups[name]]
            if name in self._hardened:
                groups += [g._replace(policy=g.policy.replace("soft-", "")) for g in groups]
            self._policies[name] = [policy_for(fleet, g, self._member_hosts(name)) for g in groups]
        return self._policies[name]

    def affinity(self, name: str) -> Affinity:
        """The hard policy of an affinity group, or of a hardened one."""
        policy = self.group(name)[-1]
        assert isinstance(policy, Affinity)
        return policy

    def _soft_rank(self, group: str, kind: str) -> Floats | None:
        policies = self.group(group)
        return policies[0].rank(kind) if policies else None

    def _member_hosts(self, group: str) -> list[tuple[str, ...]]:
        fleet, changed = self.context.fleet, self._changed
        unchanged = [
            fleet.consumer_hosts[c] for c in fleet.group_members.get(group, ()) if c not in changed
        ]
        return unchanged + [changed[consumer].hosts for consumer in self._members.get(group, ())]

    def _usage(self, consumer: str) -> ConsumerUsage:
        usage = self._changed.get(consumer)
        return self._usage_of_claim(consumer) if usage is None else usage

    def _record(self, consumer: str, before: ConsumerUsage, after: ConsumerUsage) -> None:
        """Note a consumer's new usage, and count it out of its old groups and into its new."""
        self._changed[consumer] = after
        for group in before.groups:
            self._members.get(group, set()).discard(consumer)
            for policy in self._policies.get(group, ()):
                policy.count(before.hosts, -1)
        for group in after.groups:
            self._members.setdefault(group, set()).add(consumer)
            for policy in self._policies.get(group, ()):
                policy.count(after.hosts, 1)

    def _mark(self, slots: Iterable[Slot], *, free: bool) -> None:
        for slot in slots:
            self._slots[slot.key] = slot, free

    def _amounts(self, item: Item) -> Amounts:
        """What one consumer takes from its own host. A host that is taken whole only counts it."""
        if self._last_amounts[0] is not item:
            resources = {} if KIND_RULES[item.kind].exclusive else item.resources
            self._last_amounts = item, {CONSUMERS: 1, **resources}
        return self._last_amounts[1]

    def _charge(self, name: str, amounts: Amounts, sign: int) -> None:
        """Amounts are whole numbers, so taking them off again leaves no rounding error."""
        fleet = self.context.fleet
        host = fleet.hosts.get(name)
        if host is None:  # A claim can be on a host that no agent reports.
            return
        row = fleet.tables[host.kind].rows[name]
        writable = self._writable.get(host.kind, {})
        for resource_class, amount in amounts.items():
            key = charged(resource_class)
            column = writable.get(key)
            if column is None:
                column = self._own_column(host.kind, key)
            column[row] += sign * amount

    def _with_parts(self, hosts: Sequence[str]) -> Collection[str]:
        known = self.context.fleet.parts.use
        return known.keys() & hosts if known else ()

    def _add_parts(self, consumer: str, allocation: Allocation) -> None:
        host, item, taken = allocation.host, allocation.item, allocation.parts
        fleet = self.context.fleet
        if not takes_parts(item, fleet.hosts[host]):
            return
        slot = allocation.slot if allocation.slot and holds_parts(fleet, allocation.slot) else None
        if slot:
            self.release_parts([slot])
        self._set_use(host, self.parts.with_hold(host, consumer, item, taken))
        if slot:
            self._set_use(host, self.parts.with_slot(slot._replace(consumer=consumer)))

    def _set_use(self, host: str, use: HostUse) -> None:
        before = self.parts.use(host)
        self.parts.set_use(host, use)
        if use.free is not before.free:
            hosts = self.hosts("compute")
            row = hosts.table.rows[host]
            for key, value in column_values(use.free).items():
                if hosts.column(key).item(row) != value:
                    self._own_column("compute", key)[row] = value

    def _own_column(self, kind: str, key: Hashable) -> Floats:
        """A column, in an array that no other draft has."""
        writable = self._writable.setdefault(kind, {})
        if key not in writable:
            copy = self.hosts(kind).column(key).copy()
            writable[key] = self._columns[kind][key] = copy
        return writable[key]
