"""The base classes of commands."""

import argparse
import functools
import getpass
import os
import socket
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from cliff import command

from scheduler.cli import arguments, main, output
from scheduler.cli.output import Block, Table
from scheduler.cli.progress import Progress
from scheduler.model import errors
from scheduler.model.text import quoted

if TYPE_CHECKING:
    from scheduler.client import SchedulerClient
    from scheduler.rpc.results import Claim

Parser = argparse.ArgumentParser
Args = argparse.Namespace
T = TypeVar("T")

FORMATS = ("table", "json", "yaml", "value")
LISTING_FORMATS = (*FORMATS, "csv")


class Command(command.Command):
    """``take_action`` returns plain values, which JSON and YAML print as they are.

    ``present`` turns them into tables and prose for the other formats. To fail, raise a
    ``BilletError``; its class sets the exit status.
    """

    app: main.BilletApp
    formats: ClassVar[Sequence[str]] = FORMATS  # The first is the default.
    has_columns: ClassVar[bool] = False  # Whether --column can pick from its first table.
    progress_text: ClassVar[str] = "Working"
    epilog: ClassVar[str | None] = None
    status = 0

    def add_arguments(self, parser: Parser) -> None:
        """Add this command's own arguments."""

    def present(self, result: Any, args: Args) -> Iterable[Block]:
        """Lay the result out for a person. By default, a mapping's fields."""
        return [output.record(result)] if result else []

    def warn(self, message: str) -> None:
        """Tell the operator something on standard error, after the result."""
        self._warnings.append(message)

    def get_parser(self, prog_name: str) -> Parser:
        parser = arguments.Parser(prog_name, self.get_description(), self.epilog)
        self.add_arguments(parser)
        common = parser.add_argument_group("common options")
        self.add_common_arguments(common)
        # The application has taken these already; they are here for help and completion.
        main.add_config_options(common)
        return parser

    def add_common_arguments(self, group: "argparse._ArgumentGroup") -> None:
        """Add the arguments that a family of commands shares."""
        group.add_argument(
            "-f",
            "--format",
            choices=self.formats,
            default=self.formats[0],
            help="how to print the result (default: %(default)s)",
        )
        if self.has_columns:
            group.add_argument(
                "-c",
                "--column",
                action="append",
                help="print only this column, in the table, value and csv formats; repeatable",
            )

    def run(self, parsed_args: Args) -> int:
        self._warnings: list[str] = []
        if getattr(parsed_args, "column", None) and parsed_args.format in ("json", "yaml"):
            raise errors.BadInput(f"--column does not apply to -f {parsed_args.format}")
        options = self.app.options
        # --verbose and --debug write the log to the same stream, and --quiet asks for silence.
        show_progress = options.verbose_level == 1 and not options.debug
        self.progress = Progress(self.app.stderr, self.progress_text, enabled=show_progress)
        try:
            with self.progress:
                text = self.render(self.take_action(parsed_args), parsed_args)
            self.app.stdout.write(text)
            self.app.stdout.flush()
        finally:
            for message in self._warnings:
                self.app.say(message)
        return self.status

    def render(self, result: Any, args: Args) -> str:
        """The result in the format asked for."""
        if args.format == "json":
            return output.as_json(result)
        if args.format == "yaml":
            return output.as_yaml(result)
        blocks = list(self.present(result, args))
        tables = [block for block in blocks if isinstance(block, Table)]
        if getattr(args, "column", None):
            tables = [tables[0].pick(args.column)]
            blocks = [*tables]
        if args.format == "csv":
            return output.as_csv(tables[0])
        return output.as_values(tables) if args.format == "value" else output.as_table(blocks)


class ClientCommand(Command):
    """A command that calls the scheduler, through ``self.client``."""

    progress_text = "Waiting for the scheduler"
    timeout: ClassVar[float] = 20  # A scheduler on a new ledger is NotReady for 10 seconds.
    takes_reason: ClassVar[bool] = False  # A command that changes something takes --reason.

    def add_common_arguments(self, group: "argparse._ArgumentGroup") -> None:
        super().add_common_arguments(group)
        group.add_argument(
            "--timeout",
            metavar="SECONDS",
            type=arguments.seconds,
            default=self.timeout,
            help="how long to wait for each answer (default: %(default)s)",
        )
        if self.takes_reason:
            group.add_argument("--reason", help="why, for other operators and for the history")

    def run(self, parsed_args: Args) -> int:
        from scheduler.client import Unreachable

        self._timeout: float = parsed_args.timeout
        self._reason: str | None = getattr(parsed_args, "reason", None)
        try:
            return super().run(parsed_args)
        except Unreachable as error:
            if self.app.conf.transport_url != "rabbit://":
                raise
            raise Unreachable(f"{error}. No transport_url is set; see --config-file") from None
        finally:
            if "client" in vars(self):
                self.client.close()

    @functools.cached_property
    def client(self) -> "SchedulerClient":
        """The client is made on first use, so that bad input is refused without a broker."""
        from scheduler.client import SchedulerClient
        from scheduler.common import conf_check
        from scheduler.nova import configuration

        conf, timeout = self.app.conf, self._timeout
        configuration.share_broker(conf)
        try:
            client = SchedulerClient(conf, timeout=timeout, retries=0, patience=timeout)
            return client.acting_as(_actor(), self._reason)
        finally:
            # oslo.messaging has registered its options by now, so a bad one can be named.
            conf_check.check(conf)

    def collect(self, rows: Iterable[T], noun: str) -> list[T]:
        """Read a paged listing to its end, showing the count so far on the terminal."""
        found = []
        for row in rows:
            found.append(row)
            self.progress.text = f"Read {len(found)} {noun}"
        return found

    def find_claims(self, **filters: Any) -> list["Claim"]:
        """The claims that match ``find_claims``'s filters, from a scheduler of any release."""
        from scheduler.client import UnsupportedVersion

        try:
            return self.collect(self.client.iter_found_claims(**filters), "claims")
        except UnsupportedVersion:
            if filters.keys() & {"project_id", "aggregate"}:
                raise
        claims = self.collect(self.client.iter_claims(**filters), "claims")
        if not claims and filters.get("host"):
            self.client.get_hosts(name=filters["host"])  # This refuses an unknown name.
        return claims


class Listing(ClientCommand):
    """A command whose result is rows."""

    formats = LISTING_FORMATS
    has_columns = True


class Deletion(ClientCommand):
    """Deletes each name given. One that is refused does not stop the others."""

    method: ClassVar[str]
    takes_reason = True

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("names", metavar="NAME", nargs="+")

    def take_action(self, args: Args) -> None:
        for name in dict.fromkeys(args.names):
            try:
                getattr(self.client, self.method)(name)
            except (errors.NotFound, errors.Conflict) as error:
                self.warn(str(error))
                self.status = main.REFUSED


def refuse_existing(listing: Callable[..., object], noun: str, name: str) -> None:
    """Raise Conflict if the name is taken. The scheduler would replace it without a word."""
    try:
        listing(name=name)
    except errors.NotFound:
        return
    raise errors.Conflict(f"the {noun} {quoted(name)} exists already; --replace replaces it")


def _actor() -> str:
    """Whom the history names for this command. Under sudo, that is the person and not root."""
    if named := os.environ.get("BILLET_ACTOR"):
        return named
    try:
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"
