"""A claim: the ledger's record that one consumer has resources on one host."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from scheduler.model.allocation import Allocation
from scheduler.model.journal import Document
from scheduler.model.parts.taken import PartsTaken
from scheduler.model.request import Item

HELD = "held"
CONFIRMED = "confirmed"
SIZE_UNKNOWN = "was adopted without its size, and cannot move until it is adopted again with one"
_NEW_CLAIMS_FIELDS = frozenset(["host", "item", "state", "owner", "ttl"])  # Most have no others.


class Claim(NamedTuple):
    consumer: str
    host: str
    # The consumer's resources and rules. The item's own list of consumers is empty.
    item: Item
    state: str = HELD
    owner: str | None = None
    # The seconds after which a held claim, or a move, lapses.
    ttl: float | None = None
    # Each renewal raises this number, which tells every scheduler to count ``ttl`` afresh.
    lease: int = 0
    # During a move, these are the destination and any new item that the consumer will have there.
    moving_to: str | None = None
    moving_item: Item | None = None
    # The hosts that the claim left while held. It goes back to one only if the caller names it.
    left: tuple[str, ...] = ()
    # Whether the host has listed the consumer. If so, a list without it means that it is gone.
    seen: bool = False
    # Whether the consumer existed before its claim, so that the host's figures include it.
    adopted: bool = False
    # The amounts before the claim grew. They are kept because a restarted scheduler cannot tell
    # whether reports include the growth.
    grown_from: Mapping[str, int] | None = None
    # Data that the Placement step keeps with the claim. No rule reads it.
    notes: Document | None = None
    # Whether a move gave the held claim a new item, and chose the host that it was already on. This
    # tells a repeat of that move from a new one, until the claim is confirmed or changes again.
    moved_in_place: bool = False
    # Whether the claim was adopted from a list that gives no sizes. Its amounts are then stand-ins,
    # so it cannot move until it is given real ones.
    size_unknown: bool = False
    # The parts that it takes on its host, and during a move on its destination. A claim that came
    # to a host without being placed there has none, and is taken to be wherever its item fits.
    parts_taken: PartsTaken | None = None
    moving_parts: PartsTaken | None = None
    # Whether ``move_claims`` opened the move. Its affinity groups have then been judged with all
    # the members that move, and Nova or Cinder may not have been asked to make the move yet.
    planned_move: bool = False

    @property
    def groups(self) -> tuple[str, ...]:
        return (self.moving_item or self.item).groups

    @property
    def lapses(self) -> bool:
        """Whether the claim, or its move, ends when ``ttl`` has passed."""
        return self.state == HELD or self.moving_to is not None

    @property
    def destination(self) -> Allocation:
        """What the claim will have once its move, if it has one, is over."""
        if self.moving_to is None:
            return Allocation(self.host, self.item, self.parts_taken)
        return Allocation(self.moving_to, self.moving_item or self.item, self.moving_parts)

    def staying(self) -> "Claim":
        """The claim without its move."""
        return self._replace(
            moving_to=None, moving_item=None, moving_parts=None, ttl=None, planned_move=False
        )

    def at(self, host: str, item: Item) -> "Claim":
        """The claim once it is on ``host`` as ``item``."""
        if (host, item) == (self.host, self.item):
            return self
        claim = self._replace(item=item, moved_in_place=False)
        if self.size_unknown and (host, item.resources) != (self.host, self.item.resources):
            claim = claim._replace(size_unknown=False)
        if host != self.host:
            claim = claim._replace(parts_taken=None)
            return claim._replace(host=host, seen=False, adopted=False, grown_from=None)
        if claim.parts_taken and item.parts != self.item.parts:
            claim = claim._replace(parts_taken=None)
        elif claim.parts_taken and item.resources != self.item.resources:
            claim = claim._replace(parts_taken=claim.parts_taken._replace(providers=()))
        before = self.item.resources
        if any(amount > before.get(name, 0) for name, amount in item.resources.items()):
            earliest = self.grown_from or before
            least = {name: min(amount, before.get(name, 0)) for name, amount in earliest.items()}
            return claim._replace(grown_from=least)
        return claim

    def ending_on(self, host: str) -> "Claim":
        """The claim once its consumer is on ``host`` alone. That may be its move's destination."""
        if host != self.moving_to:
            return self.at(host, self.item).staying()
        arrived = self.at(host, self.moving_item or self.item)
        return arrived._replace(parts_taken=self.moving_parts).staying()

    def to_document(self, item: Document | None = None) -> Document:
        """The ledger's row. ``item`` is the item's document, if the caller has it already."""
        document: dict[str, Any] = {
            "host": self.host,
            "item": item or self.item.to_document(),
            "state": self.state,
        }
        # The fields after ``state`` are written only if they are set.
        for key, value in zip(self._fields[4:], self[4:], strict=True):
            if value:
                document[key] = value
        if self.moving_item:
            document["moving_item"] = self.moving_item.to_document()
        if self.parts_taken:
            document["parts_taken"] = self.parts_taken.to_document()
        if self.moving_parts:
            document["moving_parts"] = self.moving_parts.to_document()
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
        first = consumer, document["host"], read_item(document["item"]), document["state"]
        if _NEW_CLAIMS_FIELDS.issuperset(document):
            return cls(*first, get("owner"), get("ttl"))
        return cls(
            *first,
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
            get("size_unknown", False),
            get("parts_taken") and PartsTaken.from_document(document["parts_taken"]),
            get("moving_parts") and PartsTaken.from_document(document["moving_parts"]),
            get("planned_move", False),
        )
