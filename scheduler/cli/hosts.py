"""``billet host`` and ``billet agent``."""

from collections.abc import Iterator, Mapping
from typing import Any

from scheduler import summaries
from scheduler.cli import base, parts, words
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Table, record
from scheduler.model.host import KINDS
from scheduler.rpc.results import AgentStatus, Host
from scheduler.summaries import HOST_STATES

_AMOUNTS = ("written", "reserved")
_DETAILS = (*_AMOUNTS, "shares", "fenced", "condition", "reason")


class List(base.Listing):
    """List hosts, with their state, free capacity and the age of their last report."""

    sorts_rows = True

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("--kind", choices=KINDS, help="only hosts of this kind")
        parser.add_argument("--aggregate", metavar="NAME", help="only hosts in this aggregate")
        parser.add_argument("--state", choices=HOST_STATES, help="only hosts in this state")
        parser.add_argument("--long", action="store_true", help="add agents, traits and reasons")

    def take_action(self, args: Args) -> list[Host]:
        if args.aggregate is not None:
            # This refuses a mistyped name, which would otherwise look like an empty aggregate.
            self.named("aggregate", args.aggregate)
        return [
            host
            for host in self.collect(self.client.iter_hosts(args.kind), "hosts")
            if args.aggregate in (None, *host["aggregates"])
            and args.state in (None, summaries.host_state(host))
        ]

    def present(self, hosts: list[Host], args: Args) -> Iterator[Block]:
        rows = [_fields(host, args) | _details(host, args) for host in hosts]
        columns = ["name", "kind", "state", "free", "claims", "zone", "aggregates", "reported"]
        if args.long or args.column:
            columns += ["node name", "agent", "traits", "disabled reason"]
        # Scripts read -f value and -f csv by position, so those gain no columns unasked.
        if args.column or args.format == "table" or args.numbers:
            given = [name for name in _DETAILS if args.column or any(row[name] for row in rows)]
            place = columns.index("free") + 1
            columns[place:place] = [name for name in given if name in _AMOUNTS]
            columns += [name for name in given if name not in _AMOUNTS]
        if args.format == "table" and not (args.long or args.column):
            for row in rows:
                row["name"] = row["node name"] or row["name"]
        if args.format == "table" or args.numbers:
            for row, host in zip(rows, hosts, strict=True):
                row["free"] = _free_of_promisable(host)
        yield Table(columns, [[row[name] for name in columns] for row in rows])


class _OneHost(base.ClientCommand):
    has_columns = True

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("name", metavar="HOST", help="a pool, hypervisor, or node name or UUID")

    def present(self, host: Host, args: Args) -> Iterator[Block]:
        fields = _fields(host, args)
        # Scripts read -f value by position, so they get these only by asking for them.
        if args.format == "table" or args.column:
            more = _details(host, args) | _since(host)
            fields |= {name: value for name, value in more.items() if value or args.column}
        if args.format == "table":
            fields["free"] = _free_of_promisable(host)
        yield record(fields)
        if "parts" in host and args.format == "table":
            yield from parts.tables(host["parts"])
        if host.get("capabilities") and args.format == "table":
            yield ""
            yield Table(["capability", "value"], _capabilities(host))


class Show(_OneHost):
    """Show one host, with its parts and the capabilities that it reports."""

    def take_action(self, args: Args) -> Host:
        from scheduler.client import UnsupportedVersion

        try:
            return self.client.get_host(args.name)
        except UnsupportedVersion:
            return self.client.get_hosts(name=args.name)[0]


class Enable(_OneHost):
    """Offer a host again."""

    takes_reason = True

    def take_action(self, args: Args) -> Host:
        return self.client.set_host(args.name, True)


class Disable(_OneHost):
    """Stop offering a host. Its claims stay."""

    takes_reason = True

    def take_action(self, args: Args) -> Host:
        return self.client.set_host(args.name, False, args.reason)


class Delete(base.Deletion):
    """Forget hosts that no agent lists any more, and that have no claims."""

    method = "delete_host"


class ListAgents(base.Listing):
    """List agents, and why anything was left out of their reports."""

    sorts_rows = True

    def take_action(self, args: Args) -> list[AgentStatus]:
        return self.collect(self.client.iter_agents(), "agents")

    def present(self, agents: list[AgentStatus], args: Args) -> Iterator[Block]:
        yield Table(
            ["name", "state", "reported", "interval", "hosts", "rejected", "cluster"],
            [
                [
                    agent["name"],
                    "up" if agent["up"] else "down",
                    words.seconds(agent["report_age"]),
                    words.seconds(agent["report_interval"]),
                    agent["hosts"],
                    len(agent["rejected"]),
                    agent["cluster_name"],
                ]
                for agent in agents
            ],
        )
        rejected = [[a["name"], r["host"], r["reason"]] for a in agents for r in a["rejected"]]
        if rejected and args.format == "table":
            yield ""
            yield Table(["agent", "rejected host", "reason"], rejected)


def _fields(host: Host, args: Args) -> dict[str, object]:
    # Scripts match the state's text, so they get a node's condition as a field of its own.
    condition = host.get("condition") if args.format == "table" else None
    return {
        "name": host["name"],
        "node name": host["node_name"],
        "kind": host["kind"],
        "state": words.host_state({**host, "condition": condition}),
        "disabled reason": host["disabled_reason"],
        "free": words.free_of_total(host["free"], host["total"]),
        "claims": host["claims"],
        "zone": host["availability_zone"],
        "aggregates": host["aggregates"],
        "traits": host["traits"],
        "agent": host["agent"],
        "reported": words.seconds(host["report_age"]),
    }


def _details(host: Host, args: Args) -> dict[str, object]:
    """The fields that few hosts have."""
    return {
        "written": words.written(host) if "thin_limit" in host else None,
        "reserved": words.amounts(host["reserved"]) if "reserved" in host else None,
        "shares": host.get("shares_capacity"),
        "fenced": host.get("fenced"),
        "condition": host.get("condition") if args.column or args.format != "table" else None,
        "reason": host.get("condition_reason"),
    }


def _free_of_promisable(host: Host) -> str:
    """A thin pool's room is shown beside what it may promise, and not beside its real size."""
    amounts = summaries.host_amounts(host)
    totals = {name: amounts[name]["total"] for name in amounts}
    return words.free_of_total(host["free"], {**host["total"], **totals})


def _since(host: Mapping[str, Any]) -> dict[str, object]:
    return {
        "down since": words.moment(host.get("down_since")),
        "disabled by": host.get("disabled_by"),
        "disabled at": words.moment(host.get("disabled_at")),
        "disabled aggregate": host.get("disabled_aggregate"),
    }


def _capabilities(host: Host) -> list[list[object]]:
    # Values are spelled as an extra spec would match them: True, not yes.
    found = sorted(host.get("capabilities", {}).items())
    return [[key, str(v) if isinstance(v, int | float) else v] for key, v in found]
