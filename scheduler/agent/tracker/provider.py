"""Brings one resource provider to the state that an agent wants, with the fewest writes.

Placement does not record who owns a provider or a trait, so an agent records that in aggregates,
which are called marks here. A provider is in its agent's mark, and in one more mark for each trait
that an agent set. An agent removes only the traits that are marked.
"""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from scheduler.rest import names
from scheduler.rest.placement_client import Placement, Refused

LOG = logging.getLogger(__name__)

NOVA_TRAITS = frozenset(["COMPUTE_NODE", "OWNER_NOVA"])

Inventories = Mapping[str, Mapping[str, Any]]


class DesiredProvider(NamedTuple):
    name: str
    inventories: Inventories
    traits: frozenset[str]


def inventory(total: int, reserved: int) -> dict[str, Any]:
    units = {"min_unit": 1, "max_unit": total, "step_size": 1}
    return {"total": total, "reserved": reserved, **units, "allocation_ratio": 1.0}


class ProviderEditor:
    """One provider as just read. A write raises ``Refused`` if anyone has changed it since."""

    def __init__(self, placement: Placement, uuid: str, agent_mark: str) -> None:
        self._placement = placement
        self._uuid = uuid
        self._mark = agent_mark
        # Writes use the generation of the first read, so a change between the reads is noticed.
        aggregates, self.generation = placement.read(uuid, "aggregates")
        self._aggregates = set(aggregates)
        self._traits = set(placement.read(uuid, "traits")[0])
        self._inventories: Inventories = placement.read(uuid, "inventories")[0]
        self._our_traits = {t for t in self._traits if _trait_mark(t) in self._aggregates}

    @property
    def is_marked(self) -> bool:
        """Whether this agent keeps the provider."""
        return self._mark in self._aggregates

    @property
    def is_novas(self) -> bool:
        """Whether Nova's Ironic driver keeps the provider."""
        return bool(NOVA_TRAITS & (self._traits - self._our_traits))

    @property
    def other_agents(self) -> set[str]:
        """The marks of the other agents that keep the provider."""
        return self._marks(names.AGENT_MARK) - {self._mark}

    def has_inventories(self, wanted: DesiredProvider) -> bool:
        return self._inventories == wanted.inventories

    def apply(self, wanted: DesiredProvider, *, take_over: bool) -> None:
        """Write whatever differs. With ``take_over``, remove other agents' marks too."""
        # A trait's mark is added before the trait and removed after it, so that a crash leaves no
        # trait unmarked. A sharing provider gets no trait marks: they are aggregates, so it would
        # share with every node that has the same trait.
        shares = names.SHARING_TRAIT in wanted.traits
        marks = set() if shares else {_trait_mark(trait) for trait in wanted.traits}
        replaced = self.other_agents if take_over else set()
        self._set_aggregates((self._aggregates - replaced) | marks | {self._mark})
        self._set_traits((self._traits - self._our_traits) | wanted.traits)
        self._set_aggregates((self._aggregates - self._marks(names.TRAIT_MARK)) | marks)
        self._set_inventories(self._with_classes_in_use(wanted.inventories))

    def leave(self) -> None:
        """Remove this agent's mark, and so leave the provider to another agent or to Nova."""
        stale = self._marks(names.TRAIT_MARK) if self.is_novas else set()
        self._set_aggregates(self._aggregates - stale - {self._mark})

    def stop_sharing(self) -> None:
        self._set_traits(self._traits - {names.SHARING_TRAIT})

    def reserve(self) -> None:
        """Reserve the whole inventory, so that nothing more can be allocated."""
        self._set_inventories(_reserved(self._inventories))

    def delete_if_unused(self) -> bool:
        allocations, generation = self._placement.read(self._uuid, "allocations")
        # DELETE takes no generation, so this read is the last chance to notice a takeover.
        if allocations or generation != self.generation:
            return False
        self._placement.request("DELETE", f"/resource_providers/{self._uuid}")
        return True

    def _with_classes_in_use(self, wanted: Inventories) -> Inventories:
        """The inventories to write, given that a class cannot be dropped while it is in use.

        A node whose class changed under an allocation has both classes, and both are reserved.
        """
        dropped = self._inventories.keys() - wanted.keys()
        if not dropped:
            return wanted
        used, _ = self._placement.read(self._uuid, "usages")
        in_use = {name: self._inventories[name] for name in dropped if used.get(name)}
        if not in_use:
            return wanted
        return _reserved({**in_use, **wanted})

    def _marks(self, purpose: str) -> set[str]:
        return {uuid for uuid in self._aggregates if uuid.startswith(purpose)}

    def _set_aggregates(self, aggregates: set[str]) -> None:
        if aggregates != self._aggregates:
            self._write("aggregates", sorted(aggregates))
            self._aggregates = aggregates

    def _set_traits(self, traits: set[str]) -> None:
        if traits != self._traits:
            self._write_creating_names("traits", sorted(traits), "traits")
            self._traits = traits

    def _set_inventories(self, inventories: Inventories) -> None:
        if inventories != self._inventories:
            self._write_creating_names("inventories", inventories, "resource_classes")
            self._inventories = inventories

    def _write_creating_names(self, part: str, value: Any, collection: str) -> None:
        """If Placement does not know a custom trait or class, create it and write again."""
        try:
            self._write(part, value)
        except Refused as refusal:
            if refusal.status != 400:
                raise
            self._placement.create_names(collection, value)
            self._write(part, value)

    def _write(self, part: str, value: Any) -> None:
        self.generation = self._placement.write(self._uuid, part, value, self.generation)
        LOG.debug("Wrote the %s of provider %s", part, self._uuid)


def _trait_mark(trait: str) -> str:
    return names.aggregate(names.TRAIT_MARK, trait)


def _reserved(inventories: Inventories) -> Inventories:
    return {name: {**entry, "reserved": entry["total"]} for name, entry in inventories.items()}
