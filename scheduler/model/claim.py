"""One consumer's hold on one host, as the ledger keeps it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from scheduler.model.journal import Document
from scheduler.model.request import Item

HELD = "held"
CONFIRMED = "confirmed"


class Claim(NamedTuple):
    consumer: str
    host: str
    item: Item  # the resources and rules, without consumers
    state: str = HELD
    owner: str | None = None
    # Seconds that a held claim, or a move, lasts. A new lease starts them again.
    ttl: float | None = None
    lease: int = 0
    moving_to: str | None = None
    moving_item: Item | None = None
    # Hosts that it left while held, and does not go back to unless they are named.
    left: tuple[str, ...] = ()
    # Its own host has listed it, so that host's silence about it means that it is gone.
    seen: bool = False
    # It was there before its claim, so the host's figures include it.
    adopted: bool = False
    # Its amounts before it grew. A restarted scheduler cannot tell whether reports show the rest.
    grown_from: Mapping[str, int] | None = None
    # Kept for the steps around the scheduler, such as Placement's. No rule reads it.
    notes: Document | None = None
    # While it was held, a move gave it a new item and chose the host that it was already on. This
    # tells a repeat of that move from a new one, until its caller confirms it or it changes again.
    moved_in_place: bool = False

    @property
    def groups(self) -> tuple[str, ...]:
        return (self.moving_item or self.item).groups

    @property
    def lapses(self) -> bool:
        return self.state == HELD or self.moving_to is not None

    def staying(self) -> "Claim":
        """The claim without its move."""
        return self._replace(moving_to=None, moving_item=None, ttl=None)

    def at(self, host: str, item: Item) -> "Claim":
        """The claim once it is on ``host`` as ``item``."""
        if (host, item) == (self.host, self.item):
            return self
        claim = self._replace(item=item, moved_in_place=False)
        if host != self.host:
            return claim._replace(host=host, seen=False, adopted=False, grown_from=None)
        before = self.item.resources
        if any(amount > before.get(name, 0) for name, amount in item.resources.items()):
            earliest = self.grown_from or before
            least = {name: min(amount, before.get(name, 0)) for name, amount in earliest.items()}
            return claim._replace(grown_from=least)
        return claim

    def to_document(self, item: Document | None = None) -> Document:
        """The ledger's row. The claims of a batch can share one ``item`` document."""
        document: dict[str, Any] = {
            "host": self.host,
            "item": item or self.item.to_document(),
            "state": self.state,
        }
        for key, value in zip(self._fields[4:], self[4:], strict=True):
            if value:
                document[key] = value
        if self.moving_item:
            document["moving_item"] = self.moving_item.to_document()
        if self.left:
            document["left"] = list(self.left)
        return document

    @classmethod
    def from_document(
        cls,
        consumer: str,
        document: Document,
        read_item: Callable[[Document], Item] = Item.from_document,
    ) -> "Claim":
        get = document.get
        return cls(
            consumer,
            document["host"],
            read_item(document["item"]),
            document["state"],
            get("owner"),
            get("ttl"),
            get("lease", 0),
            get("moving_to"),
            Item.from_document(document["moving_item"]) if "moving_item" in document else None,
            tuple(get("left", ())),
            get("seen", False),
            get("adopted", False),
            get("grown_from"),
            get("notes"),
            get("moved_in_place", False),
        )
