"""``billet group``."""

from collections.abc import Iterator

from scheduler.cli import arguments, base
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Table
from scheduler.model.topology import POLICIES
from scheduler.rpc.results import Group

_COLUMNS = ["name", "policy", "level", "max per domain", "members", "projects"]


class List(base.Listing):
    """List groups."""

    sorts_rows = True

    def take_action(self, args: Args) -> list[Group]:
        return self.collect(self.client.iter_groups(), "groups")

    def present(self, groups: list[Group], args: Args) -> Iterator[Block]:
        yield Table(_COLUMNS, [_row(group) for group in groups])


class _OneGroup(base.ClientCommand):
    has_columns = True

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("name", metavar="GROUP")

    def present(self, group: Group, args: Args) -> Iterator[Block]:
        yield Table(_COLUMNS, [_row(group)], record=True)


class Show(_OneGroup):
    """Show one group, and where its members are."""

    def take_action(self, args: Args) -> Group:
        group: Group = self.named("group", args.name)
        return group

    def present(self, group: Group, args: Args) -> Iterator[Block]:
        yield from super().present(group, args)
        if group["members"] and args.format == "table":
            claims = self.client.iter_claims(group=group["name"])
            yield ""
            yield Table(
                ["member", "host", "state"],
                [[c["consumer"], c["host"], c["state"]] for c in claims],
            ).sorted()


class Create(_OneGroup):
    """Create a group: consumers that are kept together or apart."""

    takes_reason = True
    epilog = "policies:\n  " + "\n  ".join(POLICIES)

    def add_arguments(self, parser: Parser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--policy", metavar="POLICY", choices=POLICIES, required=True, help="see below"
        )
        parser.add_argument("--level", help="count only aggregates of this level, such as rack")
        parser.add_argument(
            "--max-per-domain",
            metavar="N",
            type=arguments.whole,
            default=1,
            help="under anti-affinity, members to a host or aggregate (default: 1)",
        )
        parser.add_argument(
            "--project",
            metavar="ID",
            action="append",
            help="a tenant that may join through Nova's or Cinder's hints; repeatable",
        )
        parser.add_argument("--replace", action="store_true", help="replace one of this name")

    def take_action(self, args: Args) -> Group:
        if not args.replace:
            base.refuse_existing(self.client.get_groups, "group", args.name)
        group = self.client.set_group(
            args.name, args.policy, args.level, args.max_per_domain, args.project
        )
        for warning in group.get("warnings", ()):
            self.warn(f"warning: {warning}")
        return group


class Delete(base.Deletion):
    """Delete groups that have no members."""

    method = "delete_group"


def _row(group: Group) -> list[object]:
    # max_per_domain applies only to the hard anti-affinity policies.
    capped = group["policy"].removeprefix("aggregate-") == "anti-affinity"
    most = group["max_per_domain"] if capped else None
    rule = [group["policy"], group["level"], most]
    return [group["name"], *rule, group["members"], group.get("projects")]
