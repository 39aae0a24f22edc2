"""``billet claim``, except ``adopt``, which is in ``adoption``."""

from collections.abc import Iterator

from scheduler import files
from scheduler.cli import arguments, base, words
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Table, record
from scheduler.cli.placing import selection_table
from scheduler.model.errors import NotFound
from scheduler.model.text import duration, quoted
from scheduler.rpc.results import Claim, Selection


class List(base.Listing):
    """List claims."""

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("consumers", metavar="CONSUMER", nargs="*", help="only these")
        parser.add_argument("--host", help="only claims on this host")
        parser.add_argument("--group", help="only members of this group")
        parser.add_argument("--state", choices=["held", "confirmed"], help="only in this state")
        parser.add_argument("--owner", help="only claims with this label")

    def take_action(self, args: Args) -> list[Claim]:
        filters = {key: getattr(args, key) for key in ("host", "group", "state", "owner")}
        claims = self.client.iter_claims(consumers=args.consumers or None, **filters)
        return self.collect(claims, "claims")

    def present(self, claims: list[Claim], args: Args) -> Iterator[Block]:
        columns = ["consumer", "host", "state", "resources", "groups", "owner", "lapses in"]
        if args.column or args.format != "table":
            columns += ["moving to", "kind", "project"]
        elif any(claim["moving_to"] for claim in claims):
            columns.insert(2, "moving to")
        yield Table(columns, [[row[name] for name in columns] for row in map(_fields, claims)])


class _OneClaim(base.ClientCommand):
    has_columns = True

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("consumer", metavar="CONSUMER")

    def present(self, claim: Claim, args: Args) -> Iterator[Block]:
        yield record(_fields(claim))

    def find(self, consumer: str) -> Claim:
        claims = self.client.get_claims(consumers=[consumer])
        if not claims:
            raise NotFound(f"{quoted(consumer)} has no claim")
        return claims[0]


class Show(_OneClaim):
    """Show one claim."""

    def take_action(self, args: Args) -> Claim:
        return self.find(args.consumer)


class Resize(_OneClaim):
    """Change a claim's amounts on its own host. Classes that are not named stay as they are."""

    epilog = "example: billet claim resize db-data DISK_GB=800"

    def add_arguments(self, parser: Parser) -> None:
        super().add_arguments(parser)
        parser.add_argument("resources", metavar="CLASS=AMOUNT", nargs="+", type=arguments.amounts)

    def take_action(self, args: Args) -> Claim:
        changes = arguments.mapping((p for pairs in args.resources for p in pairs), "CLASS=AMOUNT")
        resources = self.find(args.consumer)["resources"] | changes
        return self.client.resize_claim(args.consumer, resources)


class _ManyClaims(base.ClientCommand):
    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("consumers", metavar="CONSUMER", nargs="+")


class Confirm(_ManyClaims):
    """Make held claims, or moves, final."""

    def add_arguments(self, parser: Parser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--host", help="refuse unless they are on, or moving to, this host")

    def take_action(self, args: Args) -> None:
        hosts = None if args.host is None else dict.fromkeys(args.consumers, args.host)
        self.client.confirm_claims(args.consumers, hosts)


class Renew(_ManyClaims):
    """Restart the time after which held claims, or moves, lapse."""

    def add_arguments(self, parser: Parser) -> None:
        super().add_arguments(parser)
        _add_ttl(parser)

    def take_action(self, args: Args) -> None:
        self.client.renew_claims(args.consumers, args.ttl)


class Release(_ManyClaims):
    """Free claims. A consumer that has none is no error."""

    def add_arguments(self, parser: Parser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--owner", help="release only claims with this label")

    def take_action(self, args: Args) -> None:
        self.client.release_claims(args.consumers, args.owner)


class Move(base.ClientCommand):
    """Claim another host for a consumer: the one named, or the best.

    A confirmed claim holds both hosts until 'billet claim confirm' or 'billet claim abort'.
    """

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
        return self.client.move_claim(
            args.consumer, args.host, args.from_host, args.force, item, args.ttl
        )

    def present(self, selection: Selection, args: Args) -> Iterator[Block]:
        yield selection_table([selection], args)


class Abort(base.ClientCommand):
    """Give up a move's destination. The claim stays where it was."""

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("consumer", metavar="CONSUMER")

    def take_action(self, args: Args) -> None:
        self.client.abort_move(args.consumer)


def _add_ttl(parser: Parser) -> None:
    parser.add_argument("--ttl", metavar="SECONDS", type=arguments.whole, help="time to lapse")


def _fields(claim: Claim) -> dict[str, object]:
    return {
        "consumer": claim["consumer"],
        "host": claim["host"],
        "moving to": claim["moving_to"],
        "kind": claim["kind"],
        "state": claim["state"],
        "resources": words.amounts(claim["resources"]),
        "groups": claim["groups"],
        "owner": claim["owner"],
        "project": claim["project_id"],
        "lapses in": duration(claim["expires_in"]),
    }
