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
import threading
from collections.abc import Iterator
from typing import NamedTuple

from scheduler.common.conf_check import safe_message
from scheduler.model.errors import Unavailable
from scheduler.model.passwords import without_passwords
from scheduler.model.text import printable

LOG = logging.getLogger(__name__)

_LONGEST_TEXT = 500  # Faults travel in heartbeats, so a long message is cut.


class Fault(NamedTuple):
    check: str
    problem: str
    cure: str  # One or more whole sentences.
    warning: bool


class NeedsOperator(Unavailable):
    """An outage whose cure is known where it is raised, such as a password that was refused."""

    def __init__(self, problem: str, cure: str = "") -> None:
        super().__init__(problem)
        self.cure = cure


class Check:
    """One part's faults. Each subject has at most one, so causes come and go independently."""

    def __init__(self, name: str, warning: bool = False) -> None:
        self.name = name
        self.warning = warning
        self._faults: dict[str, Fault] = {}
        self._lock = threading.Lock()

    @property
    def faults(self) -> list[Fault]:
        with self._lock:
            return list(dict.fromkeys(self._faults.values()))

    def fail(self, problem: str, cure: str, subject: str = "") -> None:
        """Set the subject's fault. It is logged if it is new."""
        if fault := self._set(subject, problem, cure):
            LOG.warning("%s. %s", fault.problem, fault.cure)

    def clear(self, subject: str = "") -> None:
        with self._lock:
            self._faults.pop(subject, None)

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

    def _set(self, subject: str, problem: str, cure: str) -> Fault | None:
        """Returns the fault, unless the subject already had it."""
        fault = Fault(
            self.name, _fit_to_show(problem).rstrip("."), _fit_to_show(cure), self.warning
        )
        with self._lock:
            before, self._faults[subject] = self._faults.get(subject), fault
        return None if before == fault else fault


class Faults:
    """All the checks of one daemon."""

    def __init__(self) -> None:
        self._checks: dict[str, Check] = {}

    def check(self, name: str, warning: bool = False) -> Check:
        """The check with this name, which passes at first. The name is a label in the metrics."""
        return self._checks.setdefault(name, Check(name, warning))

    @property
    def checks(self) -> list[Check]:
        return list(self._checks.values())

    def current(self) -> list[Fault]:
        return [fault for check in self.checks for fault in check.faults]


def _fit_to_show(text: str) -> str:
    return printable(without_passwords(text))[:_LONGEST_TEXT]
