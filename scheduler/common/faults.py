"""How a part of the daemon says that something is wrong with it, and what an operator should do.

A part makes a check once, and then fails and clears it::

    check = manager.faults.check("nova")
    check.fail("Nova cannot be read", "Start nova-api.", subject="reading")
    check.clear(subject="reading")

While a check has a fault, ``/health`` answers 503, ``billet_health`` is 0, and ``billet status``
shows the fault with its cure. A check that is only a ``warning`` leaves ``/health`` alone, and is
counted in ``billet_warnings``. Each of those metrics has an alert.
"""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from scheduler.common.conf_check import safe_message
from scheduler.model.errors import Unavailable
from scheduler.model.passwords import without_passwords
from scheduler.model.text import printable

LOG = logging.getLogger(__name__)

_LONGEST_TEXT = 500  # Faults travel in heartbeats, so a long message is cut.


class CheckFault(NamedTuple):
    check: str
    problem: str
    cure: str  # One or more whole sentences.
    warning: bool


class NeedsOperator(Unavailable):
    """An outage whose cure may be known where it is raised, as for a refused password."""

    def __init__(self, problem: str, cure: str = "") -> None:
        super().__init__(problem)
        self.cure = cure


class HealthCheck:
    """One part's faults. Each subject has at most one, so causes come and go independently."""

    def __init__(self, name: str, warning: bool = False) -> None:
        self.name = name
        self.warning = warning
        self._faults: dict[str, CheckFault] = {}
        self._ends_at: dict[str, float] = {}
        self._lock = threading.Lock()

    @property
    def faults(self) -> list[CheckFault]:
        with self._lock:
            now = time.monotonic()
            for subject in [subject for subject in self._faults if self._ends_at[subject] <= now]:
                del self._faults[subject], self._ends_at[subject]
            return list(dict.fromkeys(self._faults.values()))

    def fail(
        self,
        problem: str,
        cure: str,
        subject: str = "",
        log: bool = True,
        seconds: float = math.inf,
    ) -> None:
        """Set the subject's fault, and log it if it is new.

        ``seconds`` ends a fault that nothing may come to clear, such as that of a failed request.
        """
        if (fault := self._set(subject, problem, cure, seconds)) and log:
            LOG.warning("%s. %s", fault.problem, fault.cure)

    def clear(self, subject: str = "") -> None:
        with self._lock:
            self._faults.pop(subject, None)
            self._ends_at.pop(subject, None)

    @contextlib.contextmanager
    def attempt(self, subject: str, cure: str) -> Iterator[None]:
        """Fail if the block raises, and clear if it does not. The caller logs the error.

        ``cure`` is for an error that brings none of its own.
        """
        try:
            yield
        except Exception as error:
            self._set(subject, safe_message(error), getattr(error, "cure", "") or cure)
            raise
        self.clear(subject)

    def _set(
        self, subject: str, problem: str, cure: str, seconds: float = math.inf
    ) -> CheckFault | None:
        """Returns the fault, unless the subject already had it."""
        fault = CheckFault(
            self.name, _fit_to_show(problem).rstrip("."), _fit_to_show(cure), self.warning
        )
        with self._lock:
            before, self._faults[subject] = self._faults.get(subject), fault
            self._ends_at[subject] = time.monotonic() + seconds
        return None if before == fault else fault


class Faults:
    """All the checks of one daemon."""

    def __init__(self) -> None:
        self._checks: dict[str, HealthCheck] = {}

    def check(self, name: str, warning: bool = False) -> HealthCheck:
        """The check with this name, which passes at first. The name is a label in the metrics."""
        return self._checks.setdefault(name, HealthCheck(name, warning))

    @property
    def checks(self) -> list[HealthCheck]:
        return list(self._checks.values())

    def current(self) -> list[CheckFault]:
        return [fault for check in self.checks for fault in check.faults]


def _fit_to_show(text: str) -> str:
    return printable(without_passwords(text))[:_LONGEST_TEXT]
