"""Who is told of a scheduler's events, such as decisions, lapsed claims and lost races."""

from collections.abc import Callable

from scheduler.model.events import Event


class Listeners(list[Callable[[Event], None]]):
    def notify(self, event: Event) -> None:
        for listener in self:
            listener(event)
