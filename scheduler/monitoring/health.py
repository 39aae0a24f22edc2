"""Whether this scheduler can serve.

A background loop probes the ledger, so that a request for /health never waits for it.
"""

import math
from typing import NamedTuple

from scheduler.common.conf_check import safe_message
from scheduler.manager import Manager
from scheduler.model.errors import Unavailable
from scheduler.state.settings import LIVE_LAG

PROBE_SECONDS = 1
_STALE_SECONDS = 10

Problems = dict[str, str | None]  # Each check's problem, or None if the check passes.


class _Probe(NamedTuple):
    at: float
    ledger_problem: str | None
    waiting_for_reports: str | None


class Health:
    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        self._last = _Probe(-math.inf, None, "it is starting")

    def probe(self) -> None:
        manager = self._manager
        try:
            waiting = manager.read(lambda state: state.readiness.waiting(manager.clock()))
        except Unavailable as error:
            self._last = _Probe(
                manager.clock(), safe_message(error), self._last.waiting_for_reports
            )
        else:
            self._last = _Probe(manager.clock(), None, waiting)

    def problems(self) -> Problems:
        probed_at, ledger, waiting = self._last
        if self._manager.clock() - probed_at > _STALE_SECONDS:
            ledger = "the ledger has not answered lately"
        lag = self._manager.link_status()["lag"]
        broker = None
        if lag is None:
            broker = "nothing has been heard from the broker yet"
        elif lag > LIVE_LAG:
            broker = f"the scheduler is {lag:.0f} seconds behind on reports"
        problems = {"ledger": ledger, "broker": broker, "reports": waiting}
        for check in self._manager.faults.checks:
            if not check.warning:
                faults = (f"{fault.problem}. {fault.cure}" for fault in check.faults)
                problems[check.name] = " ".join(faults) or None
        return problems
