"""Reports a fleet to the scheduler in small parts, and an unchanged part only now and then."""

from collections.abc import Collection

from scheduler.agent.parts import Splitter
from scheduler.model import limits
from scheduler.model.journal import Document
from scheduler.nova.scheduler_api import SchedulerAPI

_PART = 250  # No request waits long behind a part with this many hosts.
_TURNS = 3  # Every part is reported at least once in this many rounds.
_LIST_AND_NAME_KEYS = {"compute": ("hosts", "name"), "baremetal": ("nodes", "uuid")}


class FleetReporter:
    """Reports the hosts of one kind."""

    def __init__(self, scheduler: SchedulerAPI, kind: str) -> None:
        self._scheduler = scheduler
        self._kind = kind
        self._splitter = Splitter(kind, _PART)
        self._sent: dict[int, Document] = {}  # The keys are the parts' numbers.
        self._round = 0

    def report(self, capabilities: Document, interval: float, due: Collection[str]) -> None:
        """``due`` hosts are reported even if unchanged: a freed node waits for a report."""
        parts = self._splitter.split(capabilities)
        turns = min(_TURNS, len(parts))
        stated = {"report_interval": min(turns * interval, limits.REPORT_INTERVAL)}
        key, name = _LIST_AND_NAME_KEYS[self._kind]
        sent, self._sent = self._sent, {}  # If this round fails, the next sends what it did not.
        self._round += 1
        for index, part in enumerate(parts):
            if (
                (self._round + index) % turns == 0
                or part != sent.get(index)
                or any(host[name] in due for host in part[key])
            ):
                self._scheduler.report(self._kind, part | stated)
            self._sent[index] = part
