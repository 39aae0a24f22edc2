"""A mapping's keys in order, so that one page of a listing need not look at them all."""

import bisect
from collections.abc import Collection, Iterator

# Up to this many new names, to insert each is quicker than to sort again.
_FEW = 100


class SortedNames:
    """The order is brought up to date only when it is read, so an addition costs next to nothing.

    A removed name stays in the list for a while, and is passed over.
    """

    def __init__(self) -> None:
        self._sorted: list[str] | None = None
        self._added: list[str] = []

    def add(self, name: str) -> None:
        if self._sorted is not None:
            self._added.append(name)
            if len(self._added) > len(self._sorted) + _FEW:  # Nobody has listed them for long.
                self._sorted, self._added = None, []

    def after(self, marker: str | None, present: Collection[str]) -> Iterator[str]:
        """The names in ``present`` that follow the marker. Use them up before anything changes."""
        names = self._up_to_date(present)
        start = 0 if marker is None else bisect.bisect_right(names, marker)
        return filter(present.__contains__, map(names.__getitem__, range(start, len(names))))

    def _up_to_date(self, present: Collection[str]) -> list[str]:
        names, added, self._added = self._sorted, self._added, []
        if names is None:
            names = sorted(present)
        elif len(added) > _FEW or len(names) > 2 * len(present) + _FEW:
            # The old names are one run, which the sort only has to merge with the new.
            names = sorted(dict.fromkeys(filter(present.__contains__, [*names, *added])))
        else:
            for name in added:
                place = bisect.bisect_left(names, name)
                if names[place : place + 1] != [name]:
                    names.insert(place, name)
        self._sorted = names
        return names
