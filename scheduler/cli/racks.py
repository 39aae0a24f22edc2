"""``billet topology show``: racks as rows, with how full each is."""

from collections.abc import Iterator

from scheduler import summaries
from scheduler.cli import base, gauges, words
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Figures, Table
from scheduler.model.errors import NotFound
from scheduler.model.text import quoted, some
from scheduler.rpc.results import Aggregate, Amounts, RackSummary


class Show(base.Listing):
    """Show each rack's hosts, how full it is, and where a group's members are."""

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("--level", help="the level to show (default: the group's, or rack)")
        parser.add_argument("--group", metavar="NAME", help="mark this group's members")

    def take_action(self, args: Args) -> list[RackSummary]:
        aggregates = self.collect(self.client.iter_aggregates(), "aggregates")
        wanted = args.level
        if args.group is not None:
            group = self.named("group", args.group)
            wanted = wanted or group["level"]
        self._level = _level(aggregates, wanted)
        return self.summary(self._level, args.group)["racks"]

    def present(self, racks: list[RackSummary], args: Args) -> Iterator[Block]:
        labels = summaries.in_display_order({name for rack in racks for name in rack["usage"]})
        drawing = gauges.Drawing(self.app.stdout, plain=args.format != "table")
        rows = []
        for rack in racks:
            row: dict[str, object] = {
                self._level: rack["name"] or "(none)",
                "state": "enabled" if rack["enabled"] else "disabled",
                "up": Figures(
                    f"{rack['up']}/{rack['hosts']}", {"": rack["up"], "of": rack["hosts"]}
                ),
                **{name: _promised(rack["usage"].get(name), drawing) for name in labels},
            }
            if args.group:
                row["members"] = drawing.marks(len(rack["members"])) + some(rack["members"], 3)
            rows.append(row)
        table = Table(list(rows[0]), [list(row.values()) for row in rows])
        # Scripts read the other formats by position, so those gain no columns unasked.
        if args.format == "table" or args.column or args.numbers:
            table = _with_details(table, racks, drawing, always=bool(args.column))
        yield table


def _promised(amounts: Amounts | None, drawing: gauges.Drawing) -> str | None:
    if amounts is None:
        return None
    text = drawing.gauge(summaries.promised_share(amounts)) or ""
    return Figures(text, {"free": amounts["free"], "total": amounts["total"]})


def _written(pools: Amounts | None, drawing: gauges.Drawing) -> str | None:
    if pools is None:
        return None
    text = drawing.gauge(summaries.written_share(pools)) or ""
    return Figures(text, {"GB": pools["written"], "of GB": pools["size"]})


def _with_details(
    table: Table, racks: list[RackSummary], drawing: gauges.Drawing, always: bool
) -> Table:
    """Add how written the pools are, where any is thin, and which hosts are out of service."""
    pools = [rack["usage"].get(summaries.VOLUME_GB) for rack in racks]
    if always or any(each and _is_thin(each) for each in pools):
        table = table.with_column("written", (_written(each, drawing) for each in pools))
    away = [words.counts({**rack["states"], "up": 0}) for rack in racks]
    return table.with_column("out of service", away) if always or any(away) else table


def _is_thin(pools: Amounts) -> bool:
    return pools["total"] > pools["size"] or pools["free"] > pools["size"] - (pools["written"] or 0)


def _level(aggregates: list[Aggregate], wanted: str | None) -> str:
    levels = sorted({aggregate["level"] for aggregate in aggregates if aggregate["level"]})
    if not levels:
        raise NotFound("no aggregate has a level; 'billet topology apply' sets racks")
    level = wanted or (levels[0] if len(levels) == 1 else "rack")
    if level not in levels:
        raise NotFound(f"no level {quoted(level)}; --level may be {some(levels, 10)}")
    return level
