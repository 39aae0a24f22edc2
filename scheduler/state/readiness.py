"""Whether the scheduler has heard enough to tell a caller that a request cannot be placed."""

import copy
import math
from collections.abc import Iterable

from scheduler.model.reports import Sender
from scheduler.model.text import counted
from scheduler.state.settings import Settings


class Readiness:
    def __init__(self) -> None:
        self._deaf = False
        self._awaited: set[Sender] = set()
        self._for_anyone = False
        self._until = -math.inf

    def snapshot(self) -> "Readiness":
        other = copy.copy(self)
        other._awaited = self._awaited.copy()
        return other

    def lose(self, were_up: Iterable[Sender]) -> None:
        """Reports cannot be heard: the scheduler is starting, or cut off, or far behind."""
        self._deaf = True
        self._awaited.update(were_up)

    def regain(self, now: float, settings: Settings) -> None:
        """Wait for those that were up; or if none is known, for whoever may come."""
        self._deaf, self._for_anyone = False, not self._awaited
        patience = settings.service_down_time if self._awaited else settings.report_interval
        self._until = now + patience

    def heard(self, sender: Sender) -> None:
        if not self._deaf:
            self._awaited.discard(sender)

    def awaited(self, now: float) -> list[str]:
        """The agents that it is waiting for."""
        if now >= self._until and not self._deaf:
            self._awaited.clear()
        return sorted({sender.agent for sender in self._awaited})

    def waiting(self, now: float) -> str | None:
        """Why it is not ready, or None if it is."""
        if self._deaf:
            return "the scheduler is not hearing agents' reports at present"
        if agents := self.awaited(now):
            return (
                f"the scheduler is waiting for {counted(len(agents), 'agent')}, such as {agents[0]}"
            )
        if self._for_anyone and now < self._until:
            return "the scheduler is waiting for agents' first reports"
        return None
