"""``billet topology apply`` and ``export``."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from scheduler import files
from scheduler.cli import base, topology_file
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Table
from scheduler.model.errors import BadInput
from scheduler.model.text import counted, some
from scheduler.rpc.results import TopologyResult


class Apply(base.Listing):
    """Set many aggregates in one commit, from YAML, JSON or a spreadsheet's CSV.

    The CSV has a host column, and a column for each level: host,rack,row.
    """

    timeout = 60

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("file", metavar="FILE")
        parser.add_argument("--dry-run", action="store_true", help="only show the changes")
        parser.add_argument(
            "--prune", action="store_true", help="delete other aggregates of the file's levels"
        )
        parser.add_argument(
            "--level",
            action="append",
            default=[],
            help="read this CSV column and pass over the others; repeatable",
        )

    def take_action(self, args: Args) -> TopologyResult:
        if files.is_table(args.file):
            entries, warnings = topology_file.read_table(args.file, args.level)
        elif args.level:
            raise BadInput("--level picks the columns of a CSV file")
        else:
            entries, warnings = topology_file.read_document(args.file), []
        known = self._known_levels().union(args.level)
        if files.is_table(args.file):
            topology_file.restore_level_spellings(entries, known)
        warnings += topology_file.likely_mistakes(entries, known)
        result = self.client.apply_topology(entries, args.prune, args.dry_run)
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

    def _known_levels(self) -> set[str]:
        levels = [aggregate["level"] for aggregate in self.client.iter_aggregates()]
        levels += [group["level"] for group in self.client.iter_groups()]
        return set(filter(None, levels))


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
        yield topology_file.as_table(entries)
        if left_out := [e["name"] for e in entries if not (e.get("level") and e["hosts"])]:
            self.warn(f"warning: left out for want of a level or of hosts: {some(left_out)}")
