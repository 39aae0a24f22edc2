"""Hosts, one host, and one rack or other aggregate."""

from typing_extensions import TypedDict

from scheduler import summaries
from scheduler.model.host import KINDS
from scheduler.rpc import results
from scheduler.web import parameters
from scheduler.web.reading import FleetReading, ListedHost
from scheduler.web.route import Route
from scheduler.web.sources import Sources
from scheduler.web.views import paging
from scheduler.web.views.claims import ClaimList, list_claims

KIND = parameters.choice("kind", "Only hosts of this kind.", KINDS)
AGGREGATE = parameters.text("aggregate", "Only the hosts of this rack or other aggregate.")
ZONE = parameters.text("zone", "Only the hosts of this availability zone.")


class HostList(paging.Paged):
    read_at: str
    hosts: list[ListedHost]


class HostView(TypedDict):
    host: results.HostDetail
    state: str
    capacity: dict[str, results.Amounts]
    claims: ClaimList
    history: results.HistoryPage


class AggregateView(HostList):
    aggregate: results.Aggregate
    summary: results.RackSummary
    history: results.HistoryPage


def list_hosts(sources: Sources, page: int = 1, sort: str = "name", **filters: str) -> HostList:
    """Hosts that match every filter."""
    fleet = sources.fleet
    hosts = matching(fleet, **filters)
    if sort == "fullness":
        hosts = sorted(hosts, key=lambda host: -(host["fullness"] or 0))
    hosts, paged = paging.cut(hosts, page)
    return {"read_at": fleet.read_at, "hosts": hosts, **paged}


def show_host(sources: Sources, name: str) -> HostView:
    """One host as it is now, with its first claims and its latest history."""
    host = sources.client.get_host(name)
    return {
        "host": host,
        "state": summaries.host_state(host),
        "capacity": summaries.host_amounts(host),
        "claims": list_claims(sources, host=host["name"]),
        "history": sources.client.get_history(host=host["name"], limit=paging.RECENT_EVENTS),
    }


def show_aggregate(sources: Sources, name: str, page: int = 1) -> AggregateView:
    """One rack or other aggregate, with a page of its hosts and its latest edits."""
    fleet = sources.fleet
    listed = list_hosts(sources, page, aggregate=name)
    aggregate = fleet.aggregates[name]
    return {
        **listed,
        "aggregate": aggregate,
        "summary": summaries.by_rack([aggregate], fleet.hosts_in.get(name, []))[0],
        "history": sources.client.get_history(aggregate=name, limit=paging.RECENT_EVENTS),
    }


def matching(
    fleet: FleetReading,
    kind: str | None = None,
    state: str | None = None,
    aggregate: str | None = None,
    zone: str | None = None,
    agent: str | None = None,
) -> list[ListedHost]:
    for noun, name in [("aggregate", aggregate), ("zone", zone), ("agent", agent)]:
        if name is not None:
            fleet.require(noun, name)
    return [
        host
        for host in (fleet.hosts if aggregate is None else fleet.hosts_in.get(aggregate, []))
        if kind in (None, host["kind"])
        and state in (None, host["state"])
        and zone in (None, host["availability_zone"])
        and agent in (None, host["agent"])
    ]


ROUTES = [
    Route(
        "hosts",
        list_hosts,
        [
            KIND,
            parameters.choice("state", "Only hosts in this state.", summaries.HOST_STATES),
            AGGREGATE,
            ZONE,
            parameters.text("agent", "Only the hosts that this agent reports."),
            parameters.choice("sort", "By name, or the fullest first.", ("name", "fullness")),
            parameters.PAGE,
        ],
    ),
    Route("host", show_host, [parameters.text("name", "A host's name or UUID.", required=True)]),
    Route(
        "aggregate",
        show_aggregate,
        [parameters.text("name", "A rack or other aggregate.", required=True), parameters.PAGE],
    ),
]
