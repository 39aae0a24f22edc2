"""The options that rules read, as plain values."""

from typing import NamedTuple

# A report heard while the scheduler's own heartbeat is older than this may have waited in a queue.
LIVE_LAG = 2.0


class Settings(NamedTuple):
    claim_ttl: float = 900
    service_down_time: float = 60
    report_interval: float = 10
    max_over_subscription_ratio: float = 20.0


class Arrival(NamedTuple):
    """When a report came, by the scheduler's clock."""

    at: float
    sent_after: float  # it cannot have been sent earlier

    @property
    def live(self) -> bool:
        return self.at - self.sent_after <= LIVE_LAG
