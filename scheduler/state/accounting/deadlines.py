"""When held claims and moves lapse, by this scheduler's monotonic clock."""

import heapq


class Deadlines:
    def __init__(self) -> None:
        self._at: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []  # Some of its pairs may be outdated.

    def snapshot(self) -> "Deadlines":
        other = Deadlines()
        other._at = self._at.copy()
        return other

    def get(self, consumer: str) -> float | None:
        return self._at.get(consumer)

    def set(self, consumer: str, moment: float) -> None:
        self._at[consumer] = moment
        heapq.heappush(self._heap, (moment, consumer))
        if len(self._heap) > 2 * len(self._at) + 1000:
            self._heap = [(moment, consumer) for consumer, moment in self._at.items()]
            heapq.heapify(self._heap)

    def clear(self, consumer: str) -> None:
        self._at.pop(consumer, None)

    def newly_due(self, now: float) -> list[str]:
        """The consumers whose deadlines have passed since this was last called."""
        due = []
        while self._heap and self._heap[0][0] <= now:
            moment, consumer = heapq.heappop(self._heap)
            if self._at.get(consumer) == moment:
                due.append(consumer)
        return due
