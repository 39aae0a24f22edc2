"""The options that rules read, and the time at which a report came, as plain values."""

from typing import NamedTuple

# A report may have waited in a queue if the scheduler's own last heartbeat is older than this.
LIVE_LAG = 2.0


class Settings(NamedTuple):
    claim_ttl: float = 900
    service_down_time: float = 60
    report_interval: float = 10
    max_over_subscription_ratio: float = 20.0


class Arrival(NamedTuple):
    """When a report came, by the scheduler's clock."""

    at: float
    sent_after: float  # The report cannot have been sent before this.

    @property
    def live(self) -> bool:
        """Whether the report is sure not to have waited in a queue."""
        return self.at - self.sent_after <= LIVE_LAG
