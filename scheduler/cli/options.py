"""``billet option list``."""

from collections.abc import Iterator

from scheduler.cli import base
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Table
from scheduler.model import fields
from scheduler.model.errors import NotFound
from scheduler.model.text import quoted
from scheduler.rpc.results import Options


class List(base.Listing):
    """List the options in force in a running scheduler, and where each was set."""

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("names", metavar="NAME", nargs="*", help="an option or a section")
        parser.add_argument("--changed", action="store_true", help="leave out the defaults")

    def take_action(self, args: Args) -> Options:
        found = self.client.get_options()
        known = {word for each in found["options"] for word in (each["section"], each["name"])}
        for name in args.names:
            if name not in known:
                raise NotFound(f"no option or section {quoted(name)}{fields.guess(name, known)}")
        wanted = [
            each
            for each in found["options"]
            if not args.names or each["name"] in args.names or each["section"] in args.names
            if not args.changed or each["source"] != "default"
        ]
        return {**found, "options": wanted}

    def present(self, found: Options, args: Args) -> Iterator[Block]:
        rows = [
            [o["section"], o["name"], o["source"], _written(o["value"])] for o in found["options"]
        ]
        yield Table(["section", "name", "source", "value"], rows)
        yield from ["", f"These are in force on {found['scheduler']}."]


def _written(value: object) -> str | None:
    """A value as it would be written in a configuration file."""
    if isinstance(value, dict):
        value = [f"{key}:{entry}" for key, entry in value.items()]
    if isinstance(value, list):
        return ",".join(map(str, value))
    return None if value is None else str(value)
