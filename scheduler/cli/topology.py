"""``billet topology apply`` and ``export``."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from scheduler import files
from scheduler.cli import arguments, base, columns, topology_file, topology_sheet
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Table
from scheduler.model.errors import BadInput
from scheduler.model.text import counted, some
from scheduler.rpc.results import Aggregate, TopologyResult


class Apply(base.Listing):
    """Set many aggregates in one commit, from YAML, JSON or a spreadsheet's CSV.

    The CSV has a host column, and a column for each level: host,rack,row.
    """

    takes_reason = True

    timeout = 60

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("file", metavar="FILE")
        parser.add_argument("--dry-run", action="store_true", help="only show the changes")
        others = parser.add_mutually_exclusive_group()
        others.add_argument(
            "--prune", action="store_true", help="delete other aggregates of the file's levels"
        )
        others.add_argument(
            "--add", action="store_true", help="keep the hosts and metadata that the file omits"
        )
        parser.add_argument(
            "--level",
            action="append",
            default=[],
            help="read this CSV column and pass over the others; repeatable",
        )
        columns.add_map_argument(parser, "Device=host or Cabinet=rack")

    def take_action(self, args: Args) -> TopologyResult:
        entries, warnings = self._read(args)
        result = self.client.apply_topology(entries, args.prune, args.dry_run, args.add)
        unmatched = defaultdict(list)
        for member in result["unmatched"]:
            unmatched[member["host"]].append(member["aggregate"])
        if unmatched:
            names = [f"{host} ({', '.join(where)})" for host, where in unmatched.items()]
            warnings.append(f"no known host matches {some(names, 20)}")
        for warning in [*warnings, *result["warnings"]]:
            self.warn(f"warning: {warning}")
        return result

    def present(self, result: TopologyResult, args: Args) -> Iterator[Block]:
        changes = result["changes"]
        show = some if args.format == "table" else list
        if changes or args.format != "table" or args.column:
            yield Table(
                ["aggregate", "action", "added", "removed", "changed"],
                [
                    [c["name"], c["action"], show(c["added"]), show(c["removed"]), c["changed"]]
                    for c in changes
                ],
            )
            yield ""
        if not changes:
            yield "Nothing to change."
        elif args.dry_run:
            yield f"Dry run: {counted(len(changes), 'aggregate')} would change."
        else:
            yield f"Changed {counted(len(changes), 'aggregate')}."

    def _read(self, args: Args) -> tuple[list[topology_sheet.Entry], list[str]]:
        column_map = arguments.mapping(args.map, "--map")
        if files.is_table(args.file):
            # The sheet is checked first, so that a bad one is refused without a broker.
            sheet = topology_sheet.read(args.file, args.level, column_map)
            existing, known = self._aggregates_and_levels(args)
            entries, warnings = topology_sheet.as_aggregates(sheet, existing, known)
            topology_file.restore_level_spellings(entries, known)
        elif args.level or column_map:
            raise BadInput("--level and --map pick the columns of a CSV file")
        else:
            entries, warnings = topology_file.read_document(args.file), []
            _, known = self._aggregates_and_levels(args)
        return entries, [*warnings, *topology_file.likely_mistakes(entries, known)]

    def _aggregates_and_levels(self, args: Args) -> tuple[list[Aggregate], set[str]]:
        aggregates = self.collect(self.client.iter_aggregates(), "aggregates")
        levels = [aggregate["level"] for aggregate in aggregates]
        levels += [group["level"] for group in self.client.iter_groups()]
        return aggregates, set(filter(None, [*levels, *args.level]))


class Export(base.ClientCommand):
    """Write the aggregates as a file for 'billet topology apply'."""

    formats = ("yaml", "json", "csv", "table", "value")

    def take_action(self, args: Args) -> dict[str, Any]:
        found = self.collect(self.client.iter_aggregates(), "aggregates")
        entries = []
        for aggregate in found:
            entry: dict[str, Any] = {"name": aggregate["name"]}
            if aggregate["level"]:
                entry["level"] = aggregate["level"]
            entries.append(entry | {"hosts": aggregate["hosts"], "metadata": aggregate["metadata"]})
        return {"aggregates": entries}

    def present(self, document: dict[str, Any], args: Args) -> Iterator[Block]:
        entries = document["aggregates"]
        yield topology_sheet.as_table(entries)
        if left_out := [e["name"] for e in entries if not (e.get("level") and e["hosts"])]:
            self.warn(f"warning: left out for want of a level or of hosts: {some(left_out)}")
