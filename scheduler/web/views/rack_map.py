"""The map: hosts in their racks, and racks in their rows."""

import itertools
from collections import defaultdict
from collections.abc import Container

from typing_extensions import TypedDict

from scheduler import summaries
from scheduler.model.text import natural
from scheduler.rpc import results
from scheduler.web import parameters
from scheduler.web.reading import FleetReading, ListedHost
from scheduler.web.route import Route
from scheduler.web.sources import Sources
from scheduler.web.views import hosts, paging

HOSTS_PER_PAGE = 12_000
_MOST_MARKED = 2000


class MapHost(TypedDict):
    name: str
    label: str
    kind: str
    state: str
    fullness: float | None
    reserved: bool
    members: list[str]


class MapRack(TypedDict):
    summary: results.RackSummary
    hosts: list[MapHost]


class MapRow(TypedDict):
    name: str | None
    racks: list[MapRack]


class MapView(paging.Paged):
    read_at: str
    level: str | None
    within: str
    group: results.Group | None
    marked: int
    rows: list[MapRow]


def show_map(
    sources: Sources,
    level: str | None = None,
    within: str | None = None,
    group: str | None = None,
    page: int = 1,
    **filters: str,
) -> MapView:
    """Each host's state and fullness, by rack and row, and where a group's members are."""
    fleet = sources.fleet
    shown = hosts.matching(fleet, **filters)
    marked, members = None, []
    if group is not None:
        members = sources.client.find_claims(limit=_MOST_MARKED, group=group)
        marked = sources.client.get_groups(name=group)[0]
    level, within = _levels(fleet, level, within, marked["level"] if marked else None)

    racks = _at_level(fleet, level)
    hosts_in = defaultdict(list)
    for host in shown:
        hosts_in[_first_in(host, racks)].append(host)
    names = {host["name"] for host in shown}
    members = [claim for claim in members if claim["host"] in names]
    totals = {rack["name"]: rack for rack in summaries.by_rack(racks.values(), shown, members)}
    rows = _at_level(fleet, within)

    def row_of(host: ListedHost) -> str | None:
        return host["availability_zone"] if within == "zone" else _first_in(host, rows)

    # A rack whose hosts are in several rows goes in the first of those.
    in_order = [
        (next(filter(None, map(row_of, hosts_in[name])), None) if name else None, name)
        for name in totals
    ]
    in_order.sort(key=lambda place: (place[0] is None, natural(place[0] or "")))
    places = [(row, rack, host) for row, rack in in_order for host in hosts_in[rack]]
    places, paged = paging.cut(places, page, HOSTS_PER_PAGE)
    return {
        "read_at": fleet.read_at,
        "level": level,
        "within": within,
        "group": marked,
        "marked": len(members),
        "rows": _nested(places, totals, members),
        **paged,
    }


def _levels(
    fleet: FleetReading, level: str | None, within: str | None, of_group: str | None
) -> tuple[str | None, str]:
    """What a box stands for, and what the boxes are gathered by."""
    if level is not None:
        fleet.require("level", level)
    if within not in (None, "zone"):
        fleet.require("level", str(within))
    # A group that is kept to rows is best seen in the racks of those rows.
    level = level or next((n for n in ("rack", of_group, *fleet.levels) if n in fleet.levels), None)
    outer = (name for name in (of_group, "row") if name in fleet.levels and name != level)
    return level, within or next(outer, None) or "zone"


def _at_level(fleet: FleetReading, level: str | None) -> dict[str, results.Aggregate]:
    return {n: each for n, each in fleet.aggregates.items() if level and each["level"] == level}


def _first_in(host: ListedHost, aggregates: Container[str]) -> str | None:
    return next((name for name in host["aggregates"] if name in aggregates), None)


def _nested(
    places: list[tuple[str | None, str | None, ListedHost]],
    totals: dict[str | None, results.RackSummary],
    members: list[results.Claim],
) -> list[MapRow]:
    members_on = defaultdict(list)
    for claim in members:
        members_on[claim["host"]].append(claim["consumer"])

    def on_map(host: ListedHost) -> MapHost:
        return {
            "name": host["name"],
            "label": host["label"],
            "kind": host["kind"],
            "state": host["state"],
            "fullness": host["fullness"],
            "reserved": "reserved" in host,
            "members": members_on.get(host["name"], []),
        }

    return [
        {
            "name": row,
            "racks": [
                {"summary": totals[rack], "hosts": [on_map(host) for *_, host in in_rack]}
                for rack, in_rack in itertools.groupby(in_row, lambda place: place[1])
            ],
        }
        for row, in_row in itertools.groupby(places, lambda place: place[0])
    ]


ROUTES = [
    Route(
        "map",
        show_map,
        [
            parameters.text("group", "Mark this group's members."),
            hosts.KIND,
            hosts.AGGREGATE,
            hosts.ZONE,
            parameters.text("level", "The level that a box stands for; by default, rack."),
            parameters.text("within", "The level that gathers boxes, or zone; by default, row."),
            parameters.PAGE,
        ],
    )
]
