"""Many claims have the same project and flavor, so equal items are made once and shared."""

import cachetools

from scheduler.model.journal import Document
from scheduler.model.request import Item

# The items that are remembered add up to this much text. That is some 30,000 simple ones.
_MOST_CHARACTERS = 3_000_000


class SharedItems:
    def __init__(self) -> None:
        self._last: tuple[Document, Item] | None = None  # A batch repeats one item.
        # By the text of its document, an item and the length of that text.
        self._known = cachetools.FIFOCache[str, tuple[Item, int]](
            _MOST_CHARACTERS, getsizeof=lambda entry: min(entry[1], _MOST_CHARACTERS)
        )

    def read(self, document: Document) -> Item:
        if self._last is None or self._last[0] != document:
            text = repr(document)
            known = self._known.get(text)
            if known is None:
                known = self._known[text] = Item.from_document(document), len(text)
            self._last = document, known[0]
        return self._last[1]
