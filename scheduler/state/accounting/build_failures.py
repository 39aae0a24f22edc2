"""The builds that each hypervisor or node has failed since a claim was last confirmed on it.

Failures are not in the ledger. Each scheduler reads them off the entries and reports that it
applies, so one that has just started knows only those that hosts report.
"""

import math
from typing import NamedTuple

from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.fleet.table import FAILED_AT, FAILED_BUILDS
from scheduler.model.claim import CONFIRMED, HELD, Claim
from scheduler.model.host import HostState


class _Failures(NamedTuple):
    """How many failures the journal and the host's reports show, and when the last of each was."""

    moved: int = 0
    moved_at: float = -math.inf
    reported: int = 0
    reported_at: float = -math.inf


_NONE = _Failures()


class BuildFailures:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        # By host. An entry may name a host that has not reported to this scheduler yet.
        self._failures: dict[str, _Failures] = {}

    def follow_claim(self, old: Claim, new: Claim, now: float) -> None:
        """Take a journal entry's change to a claim."""
        if self._failures and new.state == CONFIRMED and (old.state == HELD or _arrived(old, new)):
            self.discard(new.host)
        if old.host != new.host and _is_retry(old, new):
            known = self._failures.get(old.host, _NONE)
            self._set(old.host, known._replace(moved=known.moved + 1, moved_at=now))

    def follow_report(self, old: HostState | None, new: HostState, now: float) -> None:
        """Take a host's ``failed_builds``. The same count again is not a new failure."""
        if new.failed_builds != (old.failed_builds if old else 0):
            known = self._failures.get(new.name, _NONE)
            moment = now if new.failed_builds else -math.inf
            self._set(new.name, known._replace(reported=new.failed_builds, reported_at=moment))
        elif old is None and new.name in self._failures:
            self._set(new.name, self._failures[new.name])

    def discard(self, name: str) -> None:
        if name in self._failures:
            self._set(name, _NONE)

    def _set(self, name: str, failures: _Failures) -> None:
        # A failure may be both reported and seen in the journal, so the counts are not added.
        count = max(failures.moved, failures.reported)
        if count:
            self._failures[name] = failures
        else:
            self._failures.pop(name, None)
        if host := self._fleet.hosts.get(name):
            table = self._fleet.tables[host.kind]
            moment = max(failures.moved_at, failures.reported_at) if count else 0
            table.write(table.rows[name], (FAILED_BUILDS, FAILED_AT), (count, moment))
            if count:
                table.last_failed_at = max(table.last_failed_at, moment)
            elif not table.read(FAILED_BUILDS).any():
                table.last_failed_at = -math.inf


def _arrived(old: Claim, new: Claim) -> bool:
    """Whether the change completes a move to another host."""
    return old.moving_to == new.host != old.host


def _is_retry(old: Claim, new: Claim) -> bool:
    """Whether a claim that changed hosts was held, and is to be built elsewhere as it was."""
    if old.state != HELD or old.item.kind == "volume" or old.item != new.item:
        return False
    # A claim that only takes its node's UUID in place of its name stays held, and leaves no host.
    return old.host in new.left or new.state == CONFIRMED
