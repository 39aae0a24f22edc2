"""What one consumer takes from the fleet."""

from typing import NamedTuple

from scheduler.model.parts.taken import PartsTaken
from scheduler.model.request import Item
from scheduler.model.reservation import Slot


class Allocation(NamedTuple):
    """A host, and the parts of it that are taken. The item has the resources and the groups."""

    host: str
    item: Item
    # This is None if the item takes no part, or if it is left to a draft to choose them.
    parts: PartsTaken | None = None
    # The slot of a reservation that the consumer takes, if any.
    slot: Slot | None = None

    @property
    def parts_text(self) -> str:
        """Words to follow the host's name, which are none if it gives no parts."""
        text = self.parts.describe(self.host) if self.parts else ""
        return text and f", with {text}"
