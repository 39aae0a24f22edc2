"""``billet simulate`` and ``billet snapshot``."""

import base64
import json
import zlib
from collections.abc import Iterator
from typing import Any

from scheduler import files
from scheduler.cli import base, output, words
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Table
from scheduler.files.source import fault
from scheduler.model.errors import BadInput
from scheduler.model.text import some

_WIDEST_OUTCOME = 200


class Simulate(base.Command):
    """Play scenarios, each against a new, empty scheduler. Needs no broker."""

    formats = base.LISTING_FORMATS
    has_columns = True

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("files", metavar="FILE", nargs="+", help="a scenario in JSON or YAML")

    def take_action(self, args: Args) -> list[dict[str, Any]]:
        self._scenarios = [files.read_document(path) for path in args.files]
        from scheduler import simulate  # This loads NumPy, which billet snapshot does not need.

        played: list[dict[str, Any]] = []
        for path, scenario in zip(args.files, self._scenarios, strict=True):
            self.progress.text = f"Playing {len(played) + 1} of {len(args.files)}: {path}"
            try:
                played.append({"file": path, "steps": simulate.play(scenario)})
            except BadInput as error:
                raise fault(path, str(error)) from None
        return played

    def present(self, played: list[dict[str, Any]], args: Args) -> Iterator[Block]:
        rows = [
            [entry["file"], number, _method(step), _outcome(outcome)]
            for entry, scenario in zip(played, self._scenarios, strict=True)
            for number, (step, outcome) in enumerate(
                zip(scenario["steps"], entry["steps"], strict=True), 1
            )
        ]
        table = Table(["file", "step", "method", "outcome"], rows)
        alone = len(played) == 1 and args.format == "table" and not args.column
        yield table.pick(table.columns[1:]) if alone else table


class Snapshot(base.ClientCommand):
    """Write the live fleet and ledger as a scenario for 'billet simulate'."""

    formats = ("json", "yaml", "table", "value")
    timeout = 120

    def take_action(self, args: Args) -> Any:
        # Uncompressed, a large fleet's snapshot would exceed the broker's limit on a message.
        packed = str(self.client.get_snapshot(compressed=True))
        return json.loads(zlib.decompress(base64.b64decode(packed)))

    def present(self, scenario: dict[str, Any], args: Args) -> Iterator[Block]:
        methods = [_method(step) for step in scenario["steps"]]
        yield Table(["method", "steps"], [[m, methods.count(m)] for m in dict.fromkeys(methods)])


def _method(step: dict[str, Any]) -> str:
    return next(key for key in step if key != "expect")


def _outcome(outcome: dict[str, Any]) -> str:
    """A step's outcome on one line. JSON and YAML have the whole of it."""
    match outcome:
        case {"error": {"type": kind, "message": message}}:
            return f"{kind}: {message}"
        case {"result": None}:
            return "done"
        case {"result": []}:
            return "none"
        case {"result": {"feasible": _, "message": message}}:
            return str(message)
        case {"result": list(rows)}:
            return some([_brief(row) for row in rows])
    return _brief(outcome["result"])


def _brief(row: Any) -> str:
    match row:
        case {"message": message}:
            return str(message)
        case {"consumer": consumer, "host": host}:
            return f"{consumer} on {host}"
        case {"name": name}:
            return str(name)
        case {"count": count, "exact": exact}:
            return f"room for {words.room(count, exact)}"
    text = output.cell(row)
    return text if len(text) <= _WIDEST_OUTCOME else f"{text[:_WIDEST_OUTCOME]}..."
