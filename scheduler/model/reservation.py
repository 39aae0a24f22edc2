"""A reservation: room that is held for a project, or as spare, in slots of one consumer each."""

from collections.abc import Mapping
from typing import NamedTuple

from scheduler.model.journal import Document
from scheduler.model.parts.taken import PartsTaken
from scheduler.model.request import Item


class Reservation(NamedTuple):
    name: str
    # The request, whose consumers are the names of the slots.
    items: tuple[Item, ...]
    # With None, the room is spare: only a move that would otherwise be refused may use it.
    project_id: str | None = None
    # The seconds for which it lasts, counted from when its row was written. None is for ever.
    ttl: float | None = None

    def slot_items(self) -> dict[str, Item]:
        """What each slot holds room for, by the slot's name."""
        found = {}
        for item in self.items:
            found.update(dict.fromkeys(item.consumers, item._replace(consumers=())))
        return found

    def to_document(self) -> Document:
        items = [item.to_document() for item in self.items]
        return {"items": items, "project_id": self.project_id, "ttl": self.ttl}

    @classmethod
    def from_document(cls, name: str, document: Document) -> "Reservation":
        items = tuple(map(Item.from_document, document["items"]))
        return cls(name, items, document["project_id"], document["ttl"])


def slot_key(reservation: str, name: str) -> str:
    """The key of a slot's row. Names may have any characters, so the first's length is given."""
    return f"{len(reservation)}/{reservation}/{name}"


class Slot(NamedTuple):
    """Room for one consumer on one host.

    A slot has a row of its own, so that using or moving it leaves its reservation's age alone.
    """

    reservation: str
    name: str
    # These two come from the reservation, and are not in the slot's row.
    item: Item
    project_id: str | None
    host: str
    # The consumer whose claim is using the slot.
    consumer: str | None = None
    # The NUMA cells, devices and providers that it holds on its host, if its item takes any.
    parts_taken: PartsTaken | None = None

    @property
    def key(self) -> str:
        return slot_key(self.reservation, self.name)

    def holds(self, resources: Mapping[str, int]) -> bool:
        """Whether the slot has at least this much of each class."""
        own = self.item.resources
        return all(amount <= own.get(name, 0) for name, amount in resources.items())

    def is_filled_by(self, item: Item) -> bool:
        """Whether an item takes just what the slot holds. The slot then follows it to its parts."""
        return (item.resources, item.parts) == (self.item.resources, self.item.parts)

    def to_document(self) -> Document:
        document: Document = {
            "reservation": self.reservation,
            "name": self.name,
            "host": self.host,
            "consumer": self.consumer,
        }
        if self.parts_taken:
            document["parts_taken"] = self.parts_taken.to_document()
        return document

    @classmethod
    def from_document(cls, document: Document, item: Item, project_id: str | None) -> "Slot":
        names = document["reservation"], document["name"]
        parts = document.get("parts_taken") and PartsTaken.from_document(document["parts_taken"])
        return cls(*names, item, project_id, document["host"], document["consumer"], parts)
