"""The only part of the client that the views are given."""

from scheduler.client import SchedulerClient
from scheduler.web.budget import TimeBudget


class ReadOnlyClient:
    """Has the client's methods that change nothing, each within a budget, and no other.

    Costly questions have a budget of their own, so they can never keep anyone from a host's page.
    """

    def __init__(self, client: SchedulerClient, share: float) -> None:
        lookup = TimeBudget("lookups", share, places=6).limit
        self.find_claims = lookup(client.find_claims)
        self.get_claims = lookup(client.get_claims)
        self.get_event = lookup(client.get_event)
        self.get_groups = lookup(client.get_groups)
        self.get_history = lookup(client.get_history)
        self.get_host = lookup(client.get_host)
        self.get_reservations = lookup(client.get_reservations)

        costly = TimeBudget("costly questions", share, places=2).limit
        self.explain = costly(client.explain)
        self.explain_host = costly(client.explain_host)
        self.get_capacity = costly(client.get_capacity)
        self.get_shadow_report = costly(client.get_shadow_report)
        self.plan_moves = costly(client.plan_moves)
