"""The base classes of commands."""

import argparse
import contextlib
import functools
import getpass
import os
import socket
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from cliff import command

from scheduler import summaries
from scheduler.cli import arguments, main, node_names, output
from scheduler.cli.output import Block, Table
from scheduler.cli.progress import Progress
from scheduler.model import errors, fields
from scheduler.model.text import quoted

if TYPE_CHECKING:
    from scheduler.client import SchedulerClient
    from scheduler.rpc.results import Claim, Summary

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
    sorts_rows: ClassVar[bool] = False  # Whether a person sees its first table in order of name.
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
        for flag in ("column", "numbers"):
            if getattr(parsed_args, flag, None) and parsed_args.format in ("json", "yaml"):
                raise errors.BadInput(f"--{flag} does not apply to -f {parsed_args.format}")
        options = self.app.options
        # --verbose and --debug write the log to the same stream, and --quiet asks for silence.
        show_progress = options.verbose_level == 1 and not options.debug
        self.progress = Progress(self.app.stderr, self.progress_text, enabled=show_progress)
        try:
            with self.progress:
                text = self.render(self.take_action(parsed_args), parsed_args)
            self.app.stdout.write(text)
            self.app.stdout.flush()
        except (errors.NoValidHost, errors.NotFound, errors.Conflict) as refusal:
            if parsed_args.format in ("json", "yaml"):
                write = output.as_json if parsed_args.format == "json" else output.as_yaml
                self.app.stdout.write(write({"error": _described(refusal)}))
            raise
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
        if args.format == "table":
            blocks = self.for_a_person(blocks)
        if getattr(args, "column", None):
            blocks = [next(block for block in blocks if isinstance(block, Table)).pick(args.column)]
        if getattr(args, "numbers", False):
            blocks = [each.as_numbers() if isinstance(each, Table) else each for each in blocks]
        tables = [block for block in blocks if isinstance(block, Table)]
        if args.format == "csv":
            return output.as_csv(tables[0])
        return output.as_values(tables) if args.format == "value" else output.as_table(blocks)

    def for_a_person(self, blocks: list[Block]) -> list[Block]:
        """What only the table format does to a result, since scripts rely on the others."""
        if self.sorts_rows and blocks and isinstance(blocks[0], Table):
            return [blocks[0].sorted(), *blocks[1:]]
        return blocks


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

    def for_a_person(self, blocks: list[Block]) -> list[Block]:
        if uuids := node_names.uuids_in(blocks):
            # The answer is in hand, and may be a claim, so a failure here must not lose it.
            with contextlib.suppress(errors.BilletError):
                blocks = node_names.renamed(blocks, self.client.get_node_names(uuids))
        return super().for_a_person(blocks)

    def named(self, noun: str, name: str) -> Any:
        """The aggregate or group of this name. If there is none, the error has the nearest."""
        try:
            return getattr(self.client, f"get_{noun}s")(name=name)[0]
        except errors.NotFound as error:
            known = [each["name"] for each in getattr(self.client, f"iter_{noun}s")()]
            raise errors.NotFound(f"{error}{fields.guess(name, known)}") from None

    def warn_of_names(self, request: dict[str, Any]) -> None:
        """Warn of a request's hints that match no host, and of projects that are not ids."""
        from scheduler.client import UnsupportedVersion

        if any(item.get("hints") or item.get("project_id") for item in request["items"]):
            # The call that follows will say what is wrong, and an older scheduler has no warnings.
            with contextlib.suppress(errors.InvalidRequest, UnsupportedVersion):
                for warning in self.client.check_request(request):
                    self.warn(f"warning: {warning}")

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

    def summary(self, level: str | None = None, group: str | None = None) -> "Summary":
        """The fleet's summary. It is made from the listings if the scheduler cannot give it."""
        from scheduler.client import UnsupportedVersion

        # A scheduler that is busy with a long audit or plan still gives short pages.
        with contextlib.suppress(UnsupportedVersion, errors.Unavailable):
            return self.client.get_summary(level, group)
        aggregates = self.collect(self.client.iter_aggregates(), "aggregates") if level else []
        return summaries.summarize(
            self.client.get_status(),
            self.collect(self.client.iter_agents(), "agents"),
            self.collect(self.client.iter_hosts(), "hosts"),
            [aggregate for aggregate in aggregates if aggregate["level"] == level],
            self.collect(self.client.iter_claims(group=group), "claims") if group else [],
        )


class Listing(ClientCommand):
    """A command whose result is rows."""

    formats = LISTING_FORMATS
    has_columns = True

    def add_common_arguments(self, group: "argparse._ArgumentGroup") -> None:
        super().add_common_arguments(group)
        group.add_argument(
            "--numbers",
            action="store_true",
            help="give each figure as a plain number in a column of its own, for a spreadsheet",
        )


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


def _described(refusal: errors.BilletError) -> dict[str, Any]:
    found: dict[str, Any] = {"type": type(refusal).__name__, "message": str(refusal)}
    if isinstance(refusal, errors.NoValidHost):
        found |= {"code": refusal.code, "explanation": refusal.explanation}
    return found


def _actor() -> str:
    """Whom the history names for this command. Under sudo, that is the person and not root."""
    if named := os.environ.get("BILLET_ACTOR"):
        return named
    try:
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"
