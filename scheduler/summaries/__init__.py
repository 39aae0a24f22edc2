"""Summaries of the fleet: counts by state, capacity, and what to fix.

The commands, the metrics and the web page all count here. Each function is pure and takes rows in
the shape of the listings. The scheduler makes them from its state (``rules/summary_rows.py``), and
a client can use the listings themselves, so nothing here may need NumPy.
"""

from scheduler.summaries.capacity import (
    NODES,
    VOLUME_GB,
    ClassInZone,
    add_to,
    by_rack,
    capacity_by_zone,
    fullness,
    host_amounts,
    in_display_order,
    no_amounts,
    promised_share,
    thin_pool_written,
    used_share,
    written_share,
)
from scheduler.summaries.counts import (
    HOST_STATES,
    AgentRow,
    AgentSummary,
    ClaimRow,
    HostRow,
    StateCounts,
    across_kinds,
    count_agents,
    count_claims,
    host_state,
)
from scheduler.summaries.problems import NEARLY_FULL, what_to_fix
from scheduler.summaries.summary import summarize

__all__ = [
    "HOST_STATES",
    "NEARLY_FULL",
    "NODES",
    "VOLUME_GB",
    "AgentRow",
    "AgentSummary",
    "ClaimRow",
    "ClassInZone",
    "HostRow",
    "StateCounts",
    "across_kinds",
    "add_to",
    "by_rack",
    "capacity_by_zone",
    "count_agents",
    "count_claims",
    "fullness",
    "host_amounts",
    "host_state",
    "in_display_order",
    "no_amounts",
    "promised_share",
    "summarize",
    "thin_pool_written",
    "used_share",
    "what_to_fix",
    "written_share",
]
