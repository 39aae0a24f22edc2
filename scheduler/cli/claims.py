"""``billet claim``, except ``adopt``, which is in ``adoption``."""

from collections.abc import Iterator
from typing import Any

from scheduler import files
from scheduler.cli import arguments, base, confirmation, parts, request, words
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Table, record
from scheduler.cli.placing import selection_table
from scheduler.model import limits
from scheduler.model.errors import BadInput, NotFound
from scheduler.model.text import counted, quoted, some
from scheduler.rpc.results import Claim, Selection

# Each filter's flag, with its argument to find_claims and its help.
_FILTERS = {
    "host": ("host", "only claims on this host"),
    "aggregate": ("aggregate", "only claims on the hosts of this rack or other aggregate"),
    "group": ("group", "only members of this group"),
    "owner": ("owner", "only claims with this label"),
    "project": ("project_id", "only this project's claims"),
    "state": ("state", "only claims in this state"),
}
_PREVIEWED = 20


class List(base.Listing):
    """List claims."""

    sorts_rows = True

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("consumers", metavar="CONSUMER", nargs="*", help="only these")
        _add_filters(parser)

    def take_action(self, args: Args) -> list[Claim]:
        claims = _matching(self, args)
        _warn_of_missing(self, args, claims)
        return claims

    def present(self, claims: list[Claim], args: Args) -> Iterator[Block]:
        columns = ["consumer", "host", "state", "resources", "groups", "owner", "lapses in"]
        if args.column or args.format != "table":
            columns += ["moving to", "kind", "project"]
        elif any(claim["moving_to"] for claim in claims):
            columns.insert(2, "moving to")
        rows = [_fields(claim, by_name=args.format == "table") for claim in claims]
        yield Table(columns, [[row[name] for name in columns] for row in rows])


class _OneClaim(base.ClientCommand):
    has_columns = True

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("consumer", metavar="CONSUMER")

    def present(self, claim: Claim, args: Args) -> Iterator[Block]:
        fields = _fields(claim, by_name=args.format == "table")
        # Scripts read -f value by position, so they get these only by asking for them.
        if args.format == "table" or args.column:
            held = {
                "parts": parts.taken(claim),
                "parts there": parts.taken(claim, "moving_parts", "moving_to"),
            }
            fields |= {name: text for name, text in held.items() if text or args.column}
        yield record(fields)

    def find(self, consumer: str) -> Claim:
        claims = self.find_claims(consumers=[consumer])
        if not claims:
            raise NotFound(f"{quoted(consumer)} has no claim")
        return claims[0]


class Show(_OneClaim):
    """Show one claim."""

    def take_action(self, args: Args) -> Claim:
        return self.find(args.consumer)


class Resize(_OneClaim):
    """Change a claim's amounts on its own host. Classes that are not named stay as they are."""

    takes_reason = True
    epilog = "example: billet claim resize db-data DISK_GB=800"

    def add_arguments(self, parser: Parser) -> None:
        super().add_arguments(parser)
        parser.add_argument("resources", metavar="CLASS=AMOUNT", nargs="+", type=arguments.amounts)

    def take_action(self, args: Args) -> Claim:
        changes = arguments.mapping((p for pairs in args.resources for p in pairs), "CLASS=AMOUNT")
        resources = self.find(args.consumer)["resources"] | changes
        return self.client.resize_claim(args.consumer, resources)


class _Chosen(base.ClientCommand):
    """A command on the claims that are named, or on all that match its filters."""

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("consumers", metavar="CONSUMER", nargs="*", help="only these")
        _add_filters(parser)

    def take_action(self, args: Args) -> None:
        self._summary: str | None = None

    def present(self, result: None, args: Args) -> Iterator[Block]:
        if self._summary:
            yield self._summary

    def matching(self, args: Args) -> list[Claim]:
        if not args.consumers and not _filters(args):
            flags = ", ".join(f"--{name}" for name in _FILTERS)
            raise BadInput(f"name a CONSUMER, or choose claims with {flags}")
        return _matching(self, args)


class Confirm(_Chosen):
    """Make held claims, or moves, final.

    With --host, named consumers are refused unless they are on, or moving to, that host.
    """

    def take_action(self, args: Args) -> None:
        super().take_action(args)
        if args.consumers and _filters(args).keys() <= {"host"}:
            hosts = None if args.host is None else dict.fromkeys(args.consumers, args.host)
            self.client.confirm_claims(args.consumers, hosts)
            return
        claims = self.matching(args)
        _warn_of_missing(self, args, claims)
        waiting = [c for c in claims if c["state"] == "held" or c["moving_to"]]
        for batch in _batches(waiting):
            # Naming the hosts refuses a claim that has gone elsewhere since it was listed.
            hosts = {claim["consumer"]: claim["moving_to"] or claim["host"] for claim in batch}
            self.client.confirm_claims(list(hosts), hosts)
        self._summary = f"Confirmed {counted(len(waiting), 'claim')}."


class Renew(base.ClientCommand):
    """Restart the time after which held claims, or moves, lapse."""

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("consumers", metavar="CONSUMER", nargs="+")
        _add_ttl(parser)

    def take_action(self, args: Args) -> None:
        self.client.renew_claims(args.consumers, args.ttl)


class Release(_Chosen):
    """Free claims. A consumer that has none is no error.

    If no consumer is named, it shows the claims that match, and asks first.
    """

    takes_reason = True

    def add_arguments(self, parser: Parser) -> None:
        super().add_arguments(parser)
        confirmation.add_argument(parser)

    def take_action(self, args: Args) -> None:
        super().take_action(args)
        if args.consumers and _filters(args).keys() <= {"owner"}:
            self.client.release_claims(args.consumers, args.owner)
            return
        claims = self.matching(args)
        count = counted(len(claims), "claim")
        if claims and not args.consumers:
            confirmation.confirm(self, args, _preview(claims), f"Release {count}?")
        for batch in _batches(claims):
            self.client.release_claims([claim["consumer"] for claim in batch], args.owner)
        self._summary = f"Released {count}."


class Move(base.ClientCommand):
    """Claim another host for a consumer: the one named, or the best.

    A confirmed claim holds both hosts until 'billet claim confirm' or 'billet claim abort'.
    """

    takes_reason = True
    has_columns = True

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("consumer", metavar="CONSUMER")
        parser.add_argument("--host", help="the destination")
        parser.add_argument("--from-host", metavar="HOST", help="do nothing if it has left this")
        parser.add_argument("--force", action="store_true", help="with --host, waive its groups")
        parser.add_argument("--item", metavar="FILE", help="new resources and rules, as an item")
        _add_ttl(parser)

    def take_action(self, args: Args) -> Selection:
        item = None if args.item is None else files.read_document(args.item)
        request.restore_types(item)
        return self.client.move_claim(
            args.consumer, args.host, args.from_host, args.force, item, args.ttl
        )

    def present(self, selection: Selection, args: Args) -> Iterator[Block]:
        yield selection_table([selection], args)


class Abort(base.ClientCommand):
    """Give up a move's destination. The claim stays where it was."""

    takes_reason = True

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("consumer", metavar="CONSUMER")

    def take_action(self, args: Args) -> None:
        self.client.abort_move(args.consumer)


def _add_filters(parser: Parser) -> None:
    for flag, (_, text) in _FILTERS.items():
        choices = ["held", "confirmed"] if flag == "state" else None
        parser.add_argument(f"--{flag}", choices=choices, help=text)


def _filters(args: Args) -> dict[str, Any]:
    given = {name: getattr(args, flag) for flag, (name, _) in _FILTERS.items()}
    return {name: value for name, value in given.items() if value is not None}


def _matching(command: base.ClientCommand, args: Args) -> list[Claim]:
    return command.find_claims(consumers=args.consumers or None, **_filters(args))


def _warn_of_missing(command: base.ClientCommand, args: Args, claims: list[Claim]) -> None:
    """One mistyped consumer among several would otherwise pass unnoticed."""
    if missing := set(args.consumers).difference(claim["consumer"] for claim in claims):
        command.warn(f"warning: no matching claim for {some(sorted(missing))}")


def _batches(claims: list[Claim]) -> Iterator[list[Claim]]:
    for start in range(0, len(claims), limits.CONSUMERS_PER_REQUEST):
        yield claims[start : start + limits.CONSUMERS_PER_REQUEST]


def _preview(claims: list[Claim]) -> Iterator[Block]:
    columns = ["consumer", "host", "state", "resources", "groups", "owner"]
    rows = map(_fields, claims[:_PREVIEWED])
    yield Table(columns, [[row[name] for name in columns] for row in rows])
    if len(claims) > _PREVIEWED:
        yield f"and {len(claims) - _PREVIEWED} more"


def _add_ttl(parser: Parser) -> None:
    parser.add_argument("--ttl", metavar="SECONDS", type=arguments.whole, help="time to lapse")


def _fields(claim: Claim, by_name: bool = True) -> dict[str, object]:
    """With ``by_name``, a node is shown by its name and not its UUID."""
    return {
        "consumer": claim["consumer"],
        "host": words.label(claim, claim["host"]) if by_name else claim["host"],
        "moving to": words.label(claim, claim["moving_to"]) if by_name else claim["moving_to"],
        "kind": claim["kind"],
        "state": claim["state"],
        "resources": "unknown" if claim.get("size_unknown") else words.amounts(claim["resources"]),
        "groups": claim["groups"],
        "owner": claim["owner"],
        "project": claim["project_id"],
        "lapses in": words.seconds(claim["expires_in"]),
    }
