"""One sender's latest report, and for how long it counts as current."""

import dataclasses
import datetime
import math

from scheduler.model.host import HostState
from scheduler.model.reports import Report
from scheduler.state.settings import Arrival, Settings

_REMEMBERED_TIMESTAMPS = 8


def lifetime(report: Report, settings: Settings) -> float:
    """For how many seconds a report counts as current."""
    return max(settings.service_down_time, 3 * (report.interval or 0))


@dataclasses.dataclass(slots=True, eq=False)
class LatestReport:
    report: Report  # It is kept without its hosts.
    hosts: dict[str, HostState] = dataclasses.field(default_factory=dict)
    rejected: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    interval: float = 0
    received_at: float = -math.inf
    up_until: float = -math.inf
    ignored_at: float = -math.inf  # when a report was last ignored for its old timestamp
    unusable_at: float = -math.inf  # when a report was last rejected as a whole
    sequence: int = 0  # This orders reports that came in the same instant.
    timestamps: tuple[datetime.datetime, ...] = ()  # The newest is last.

    def snapshot(self) -> "LatestReport":
        return LatestReport(
            self.report,
            self.hosts.copy(),
            self.rejected,
            self.interval,
            self.received_at,
            self.up_until,
        )

    def check_order(self, report: Report, arrival: Arrival) -> bool:
        """Whether a report should replace this one. If it is too old, that is noted."""
        if report.timestamp is None or not self.timestamps:
            return arrival.at >= self.received_at  # Threads can overtake each other.
        if report.timestamp in self.timestamps:
            return False
        if report.timestamp > self.timestamps[-1]:
            return True
        # An agent whose clock was set back must not go down for it. So an old report is taken
        # after all if the next one would come too late.
        gap = arrival.at - self.ignored_at if self.ignored_at > self.received_at else 0
        self.ignored_at = arrival.at
        return arrival.live and arrival.at + max(gap, self.interval) > self.up_until

    def renew(self, report: Report, arrival: Arrival, settings: Settings, sequence: int) -> None:
        """Take everything from a newer report but its hosts."""
        self.report, self.sequence = report._replace(hosts=None), sequence
        self.received_at = arrival.at
        self.interval = report.interval or settings.report_interval
        seconds = lifetime(report, settings)
        if arrival.live:
            self.up_until = arrival.at + seconds
        elif self.up_until > arrival.at:
            # A report that waited in a queue keeps an agent up, but does not bring one back.
            self.up_until = max(self.up_until, arrival.sent_after + seconds)
        if report.timestamp:
            self.timestamps = (*self.timestamps, report.timestamp)[-_REMEMBERED_TIMESTAMPS:]
