"""Whether the scheduler has had enough reports to tell a caller that a request cannot be placed."""

import copy
import math
from collections.abc import Iterable

from scheduler.model.reports import Sender
from scheduler.model.text import counted
from scheduler.state.settings import Settings


class Readiness:
    def __init__(self) -> None:
        self._interrupted = False
        self._awaited: set[Sender] = set()
        self._awaits_anyone = False
        self._until = -math.inf

    def snapshot(self) -> "Readiness":
        other = copy.copy(self)
        other._awaited = self._awaited.copy()
        return other

    def interrupt(self, were_up: Iterable[Sender]) -> None:
        """Note that reports cannot arrive: the scheduler is starting, cut off or far behind."""
        self._interrupted = True
        self._awaited.update(were_up)

    def resume(self, now: float, settings: Settings) -> None:
        """Wait a while for the senders that were up. If none is known, wait for any."""
        self._interrupted, self._awaits_anyone = False, not self._awaited
        seconds = settings.service_down_time if self._awaited else settings.report_interval
        self._until = now + seconds

    def note_report(self, sender: Sender) -> None:
        if not self._interrupted:
            self._awaited.discard(sender)

    def awaited(self, now: float) -> list[str]:
        """The agents that the scheduler is waiting for."""
        if now >= self._until and not self._interrupted:
            self._awaited.clear()
        return sorted({sender.agent for sender in self._awaited})

    def waiting(self, now: float) -> str | None:
        """Why the scheduler is not ready, or None if it is."""
        if self._interrupted:
            return "the scheduler is not hearing agents' reports at present"
        if agents := self.awaited(now):
            return (
                f"the scheduler is waiting for {counted(len(agents), 'agent')}, such as {agents[0]}"
            )
        if self._awaits_anyone and now < self._until:
            return "the scheduler is waiting for agents' first reports"
        return None
