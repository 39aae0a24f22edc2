"""``billet topology show``: racks as rows, with how full each is."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from scheduler.cli import base, usage, words
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Table
from scheduler.model.errors import NotFound
from scheduler.model.text import quoted
from scheduler.rpc.results import Aggregate, Claim, Host

Rack = dict[str, Any]


class Show(base.Listing):
    """Show each rack's hosts, how full it is, and where a group's members are."""

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("--level", help="the level to show (default: the group's, or rack)")
        parser.add_argument("--group", metavar="NAME", help="mark this group's members")

    def take_action(self, args: Args) -> list[Rack]:
        aggregates = self.collect(self.client.iter_aggregates(), "aggregates")
        wanted, members = args.level, []
        if args.group is not None:
            group = self.client.get_groups(name=args.group)[0]
            wanted = wanted or group["level"]
            members = self.collect(self.client.iter_claims(group=args.group), "claims")
        self._level = _level(aggregates, wanted)
        racks = [aggregate for aggregate in aggregates if aggregate["level"] == self._level]
        return _survey(racks, self.collect(self.client.iter_hosts(), "hosts"), members)

    def present(self, racks: list[Rack], args: Args) -> Iterator[Block]:
        gauges = usage.in_order({name for rack in racks for name in rack["usage"]})
        drawing = usage.Drawing(self.app.stdout, plain=args.format != "table")
        columns = [self._level, "state", "up", *gauges, *(["members"] if args.group else [])]
        rows = []
        for rack in racks:
            row = [
                rack["name"] or "(none)",
                "enabled" if rack["enabled"] else "disabled",
                f"{rack['up']}/{rack['hosts']}",
                *(drawing.gauge(rack["usage"].get(name)) for name in gauges),
                drawing.marks(len(rack["members"])) + words.some(rack["members"], 3),
            ]
            rows.append(row[: len(columns)])
        yield Table(columns, rows)


def _level(aggregates: list[Aggregate], wanted: str | None) -> str:
    levels = sorted({aggregate["level"] for aggregate in aggregates if aggregate["level"]})
    if not levels:
        raise NotFound("no aggregate has a level; 'billet topology apply' sets racks")
    level = wanted or (levels[0] if len(levels) == 1 else "rack")
    if level not in levels:
        raise NotFound(f"no level {quoted(level)}; --level may be {words.some(levels, 10)}")
    return level


def _survey(racks: list[Aggregate], hosts: Iterable[Host], members: list[Claim]) -> list[Rack]:
    """Sum up each rack. Hosts that are in none come last, under no name."""
    enabled: dict[str | None, bool] = {rack["name"]: rack["enabled"] for rack in racks}
    rack_of, hosts_in, members_in = {}, defaultdict(list), defaultdict(list)
    for host in hosts:
        name = next((name for name in host["aggregates"] if name in enabled), None)
        rack_of[host["name"]] = name
        if host["status"] != "retired":
            hosts_in[name].append(host)
    for claim in members:
        members_in[rack_of.get(claim["host"])].append(claim["consumer"])
    if None in hosts_in or None in members_in:
        enabled[None] = True
    return [
        {
            "name": name,
            "enabled": enabled[name],
            "hosts": len(hosts_in[name]),
            "up": sum(host["up"] for host in hosts_in[name]),
            "usage": usage.totals(hosts_in[name]),
            "members": members_in[name],
        }
        for name in enabled
    ]
