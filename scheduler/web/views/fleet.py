"""The fleet at a glance."""

import heapq

from typing_extensions import TypedDict

from scheduler.rpc import results
from scheduler.web.reading import ListedHost
from scheduler.web.route import Route
from scheduler.web.sources import Sources

_SHOWN = 8
# The states that ask for an operator come first.
_URGENCY = {"down": 0, "error": 1, "retired": 2}


class FleetView(TypedDict):
    read_at: str
    status: results.Status
    summary: results.Summary
    out_of_service: list[ListedHost]
    fullest: list[ListedHost]


def show_fleet(sources: Sources) -> FleetView:
    """Hosts by state, capacity, and what to fix, with the first few hosts that need a look."""
    fleet = sources.fleet
    out = (host for host in fleet.hosts if host["state"] != "up")
    # A node is either empty or full, so the fullest nodes are no news.
    shared = (h for h in fleet.hosts if h["up"] and h["fullness"] and h["kind"] != "baremetal")
    return {
        "read_at": fleet.read_at,
        "status": fleet.status,
        "summary": fleet.summary,
        "out_of_service": heapq.nsmallest(_SHOWN, out, lambda h: _URGENCY.get(h["state"], 3)),
        "fullest": heapq.nlargest(_SHOWN, shared, lambda host: host["fullness"] or 0),
    }


ROUTES = [Route("fleet", show_fleet)]
