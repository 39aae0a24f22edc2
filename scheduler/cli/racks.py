"""``billet topology show``: racks as rows, with how full each is."""

from collections.abc import Iterator

from scheduler import summaries
from scheduler.cli import base, gauges
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Table
from scheduler.model.errors import NotFound
from scheduler.model.text import quoted, some
from scheduler.rpc.results import Aggregate
from scheduler.summaries import RackSummary


class Show(base.Listing):
    """Show each rack's hosts, how full it is, and where a group's members are."""

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("--level", help="the level to show (default: the group's, or rack)")
        parser.add_argument("--group", metavar="NAME", help="mark this group's members")

    def take_action(self, args: Args) -> list[RackSummary]:
        aggregates = self.collect(self.client.iter_aggregates(), "aggregates")
        wanted, members = args.level, []
        if args.group is not None:
            group = self.client.get_groups(name=args.group)[0]
            wanted = wanted or group["level"]
            members = self.collect(self.client.iter_claims(group=args.group), "claims")
        self._level = _level(aggregates, wanted)
        racks = [aggregate for aggregate in aggregates if aggregate["level"] == self._level]
        return summaries.by_rack(racks, self.collect(self.client.iter_hosts(), "hosts"), members)

    def present(self, racks: list[RackSummary], args: Args) -> Iterator[Block]:
        resources = summaries.in_display_order({name for rack in racks for name in rack["usage"]})
        drawing = gauges.Drawing(self.app.stdout, plain=args.format != "table")
        columns = [self._level, "state", "up", *resources]
        if args.group:
            columns.append("members")
        rows = []
        for rack in racks:
            row = [
                rack["name"] or "(none)",
                "enabled" if rack["enabled"] else "disabled",
                f"{rack['up']}/{rack['hosts']}",
                *(drawing.gauge(rack["usage"].get(name)) for name in resources),
            ]
            if args.group:
                row.append(drawing.marks(len(rack["members"])) + some(rack["members"], 3))
            rows.append(row)
        yield Table(columns, rows)


def _level(aggregates: list[Aggregate], wanted: str | None) -> str:
    levels = sorted({aggregate["level"] for aggregate in aggregates if aggregate["level"]})
    if not levels:
        raise NotFound("no aggregate has a level; 'billet topology apply' sets racks")
    level = wanted or (levels[0] if len(levels) == 1 else "rack")
    if level not in levels:
        raise NotFound(f"no level {quoted(level)}; --level may be {some(levels, 10)}")
    return level
