"""``billet aggregate``."""

from collections.abc import Iterator

from scheduler.cli import arguments, base
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Table, record
from scheduler.model import fields
from scheduler.model.errors import BadInput, NotFound
from scheduler.model.text import natural, quoted, some
from scheduler.model.topology import ZONE_KEY
from scheduler.rpc.results import Aggregate


class List(base.Listing):
    """List aggregates."""

    sorts_rows = True

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("--level", help="only aggregates of this level")

    def take_action(self, args: Args) -> list[Aggregate]:
        found = self.collect(self.client.iter_aggregates(), "aggregates")
        levels = {aggregate["level"] for aggregate in found if aggregate["level"]}
        if args.level is not None and args.level not in levels:
            guess = fields.guess(args.level, levels)
            raise NotFound(f"no aggregate has level {quoted(args.level)}{guess}")
        return [aggregate for aggregate in found if args.level in (None, aggregate["level"])]

    def present(self, found: list[Aggregate], args: Args) -> Iterator[Block]:
        yield Table(
            ["name", "level", "state", "members", "unmatched", "properties"],
            [
                [
                    a["name"],
                    a["level"],
                    _state(a),
                    len(a["hosts"]),
                    len(a["unmatched"]),
                    a["metadata"],
                ]
                for a in found
            ],
        )


class _OneAggregate(base.ClientCommand):
    has_columns = True

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("name", metavar="AGGREGATE")

    def present(self, aggregate: Aggregate, args: Args) -> Iterator[Block]:
        hosts = aggregate["hosts"]
        yield record(
            {
                "name": aggregate["name"],
                "level": aggregate["level"],
                "state": _state(aggregate),
                "disabled reason": aggregate["disabled_reason"],
                "hosts": sorted(hosts, key=natural) if args.format == "table" else hosts,
                "unmatched": aggregate["unmatched"],
                "properties": aggregate["metadata"],
            }
        )

    def with_warnings(self, aggregate: Aggregate) -> Aggregate:
        """Warn of what looks like a mistake in an accepted edit, and return the aggregate."""
        if aggregate["unmatched"]:
            self.warn(f"warning: no known host matches {some(aggregate['unmatched'])}")
        for warning in aggregate.get("warnings", ()):
            self.warn(f"warning: {warning}")
        return aggregate


class Show(_OneAggregate):
    """Show one aggregate."""

    def take_action(self, args: Args) -> Aggregate:
        aggregate: Aggregate = self.named("aggregate", args.name)
        return aggregate


class Create(_OneAggregate):
    """Create an aggregate."""

    takes_reason = True
    epilog = "example: billet aggregate create rack1 --level rack --host node-1 --host san@a"

    def add_arguments(self, parser: Parser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--host", action="append", default=[], help="a member; repeatable")
        _add_settings(parser)
        parser.add_argument("--replace", action="store_true", help="replace one of this name")

    def take_action(self, args: Args) -> Aggregate:
        metadata = _metadata(args)
        if not args.replace:
            base.refuse_existing(self.client.get_aggregates, "aggregate", args.name)
        return self.with_warnings(
            self.client.set_aggregate(args.name, args.host, metadata, args.level)
        )


class Set(_OneAggregate):
    """Set an aggregate's properties, zone or level."""

    takes_reason = True

    def add_arguments(self, parser: Parser) -> None:
        super().add_arguments(parser)
        _add_settings(parser)

    def take_action(self, args: Args) -> Aggregate:
        metadata = _metadata(args)
        if not metadata and args.level is None:
            raise BadInput("nothing to set; give --property, --zone or --level")
        edit = self.client.update_aggregate(args.name, metadata=metadata, level=args.level)
        return self.with_warnings(edit)


class Unset(_OneAggregate):
    """Unset an aggregate's properties, zone or level."""

    takes_reason = True

    def add_arguments(self, parser: Parser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--property", metavar="KEY", action="append", default=[], help="a key; repeatable"
        )
        parser.add_argument("--zone", action="store_true", help="its availability zone")
        parser.add_argument("--level", action="store_const", const="", help="its level")

    def take_action(self, args: Args) -> Aggregate:
        keys = list(args.property)
        if args.zone:
            keys.append(ZONE_KEY)
        if not keys and args.level is None:
            raise BadInput("nothing to unset; give --property, --zone or --level")
        before = self.client.get_aggregates(name=args.name)[0]
        for key in keys:
            if key not in before["metadata"]:
                self.warn(f"warning: {quoted(args.name)} has no property {quoted(key)}")
        unset = dict.fromkeys(keys)
        return self.with_warnings(
            self.client.update_aggregate(args.name, metadata=unset, level=args.level)
        )


class _Membership(_OneAggregate):
    def add_arguments(self, parser: Parser) -> None:
        super().add_arguments(parser)
        parser.add_argument("hosts", metavar="HOST", nargs="+")


class AddHost(_Membership):
    """Add hosts to an aggregate. HOST or HOST@BACKEND covers the pools under it."""

    takes_reason = True

    def take_action(self, args: Args) -> Aggregate:
        return self.with_warnings(self.client.update_aggregate(args.name, add_hosts=args.hosts))


class RemoveHost(_Membership):
    """Take hosts out of an aggregate."""

    takes_reason = True

    def take_action(self, args: Args) -> Aggregate:
        return self.with_warnings(self.client.update_aggregate(args.name, remove_hosts=args.hosts))


class Enable(_OneAggregate):
    """Allow new placements on an aggregate's hosts again."""

    takes_reason = True

    def take_action(self, args: Args) -> Aggregate:
        return self.with_warnings(self.client.update_aggregate(args.name, enabled=True))


class Disable(_OneAggregate):
    """Stop new placements on an aggregate's hosts. Their claims stay."""

    takes_reason = True

    def take_action(self, args: Args) -> Aggregate:
        edit = self.client.update_aggregate(args.name, enabled=False, reason=args.reason)
        return self.with_warnings(edit)


class Delete(base.Deletion):
    """Delete aggregates."""

    method = "delete_aggregate"


def _add_settings(parser: Parser) -> None:
    parser.add_argument("--level", help="what it is, such as rack, row or power")
    parser.add_argument("--zone", help="the availability zone of its hosts")
    parser.add_argument(
        "--property",
        metavar="KEY=VALUE",
        type=arguments.pair,
        action="append",
        default=[],
        help="metadata; repeatable",
    )


def _metadata(args: Args) -> dict[str, str]:
    zone = [] if args.zone is None else [(ZONE_KEY, args.zone)]
    return arguments.mapping([*args.property, *zone], "--property")


def _state(aggregate: Aggregate) -> str:
    return "enabled" if aggregate["enabled"] else "disabled"
