"""The hypervisors' parts as they would be in one draft."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING

from scheduler.engine.parts import free as free_parts
from scheduler.engine.parts import holds
from scheduler.engine.parts.fit import best_fit, shape_of
from scheduler.engine.parts.free import Fit, FreeProvider
from scheduler.engine.parts.holds import HostUse, PartsHold
from scheduler.engine.parts.shortfall import Shortfall
from scheduler.model.parts.host import ProviderInventory, ResourceProvider
from scheduler.model.parts.taken import PartsTaken
from scheduler.model.request import Item
from scheduler.model.reservation import Slot

if TYPE_CHECKING:
    from scheduler.engine.fleet.fleet import Fleet


class PartsView:
    def __init__(self, fleet: "Fleet") -> None:
        self._fleet = fleet
        self._changed: dict[str, HostUse] = {}
        self._shared_use = Counter[tuple[str, str]]()  # over and above the fleet's

    def fork(self) -> "PartsView":
        fork = PartsView(self._fleet)
        fork._changed, fork._shared_use = self._changed.copy(), self._shared_use.copy()
        return fork

    def use(self, host: str) -> HostUse:
        found = self._changed.get(host) or self._fleet.parts.use.get(host)
        return found or holds.use_of(self._fleet.hosts[host])

    def is_held(self, host: str, consumer: str) -> bool:
        return any(hold.consumer == consumer for hold in self.use(host).holds)

    def sharing(self, names: Iterable[str]) -> list[FreeProvider]:
        """What these sharing providers have left."""
        found = []
        for provider in map(self._fleet.parts.sharing.__getitem__, names):
            rooms = (free_parts.room_in(i, self._left(provider, i)) for i in provider.inventories)
            found.append(free_parts.sharing_provider(provider, rooms))
        return found

    def shared_room(self, resource_class: str) -> dict[str, int]:
        """What each sharing provider of a class has left of it."""
        return {
            provider.name: self._left(provider, each)
            for provider in self._fleet.parts.sharing.values()
            for each in provider.inventories
            if each.resource_class == resource_class
        }

    def scarce(
        self, amounts: Mapping[str, int], names: Iterable[str]
    ) -> frozenset[tuple[str, str, int]]:
        """Where these sharing providers lack these amounts: a name, a class and what is left."""
        return frozenset(
            (provider.name, each.resource_class, max(left, 0))
            for provider in map(self._fleet.parts.sharing.__getitem__, names)
            for each in provider.inventories
            if each.resource_class in amounts
            and (left := self._left(provider, each)) < amounts[each.resource_class]
        )

    def fit(self, host: str, item: Item) -> PartsTaken | Shortfall:
        """The parts that one more consumer would take. The host's totals are not checked."""
        free = self.use(host).free
        found = best_fit(shape_of(item), free, self.sharing(free.sharing))
        return free_parts.named(found, self._fleet.hosts[host]) if isinstance(found, Fit) else found

    def with_hold(self, host: str, consumer: str, item: Item, taken: PartsTaken | None) -> HostUse:
        """A host's use with one more hold. With no parts given, it takes the best that fit."""
        if taken is None and isinstance(found := self.fit(host, item), PartsTaken):
            taken = found
        hold = PartsHold(consumer, item, taken)
        return holds.with_new_hold(self.use(host), self._fleet.hosts[host], hold)

    def without_holds(self, host: str, consumer: str, keep_own: bool) -> HostUse:
        """A host's use without a consumer, or with ``keep_own``, without only its move's holds."""
        use = self.use(host)
        gone = tuple(
            hold
            for hold in use.holds
            if hold.consumer == consumer and (hold.destination or not keep_own)
        )
        if not gone:
            return use
        left = tuple(hold for hold in use.holds if hold not in gone)
        return holds.use_of(self._fleet.hosts[host], left, use.removed + gone)

    def without_slots(self, host: str, keys: Collection[str]) -> HostUse:
        """A host's use without the holds of these slots."""
        use = self.use(host)
        left = tuple(hold for hold in use.holds if not (hold.slot and hold.slot.key in keys))
        if len(left) == len(use.holds):
            return use
        return holds.use_of(self._fleet.hosts[host], left, use.removed)

    def with_slot(self, slot: Slot) -> HostUse:
        use = self.use(slot.host)
        with_it = (*use.holds, PartsHold.of_slot(slot))
        return holds.use_of(self._fleet.hosts[slot.host], with_it, use.removed)

    def set_use(self, host: str, use: HostUse) -> None:
        if use.free.sharing:
            self._shared_use.subtract(self.use(host).shared)
            self._shared_use.update(use.shared)
        self._changed[host] = use

    def _left(self, provider: ResourceProvider, inventory: ProviderInventory) -> int:
        key = provider.name, inventory.resource_class
        held = self._fleet.parts.shared_use.get(key, 0) + self._shared_use.get(key, 0)
        return inventory.capacity - (inventory.used or 0) - held
