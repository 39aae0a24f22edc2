"""Placing, and asking about it: ``select``, ``explain``, ``capacity`` and ``why``."""

from collections.abc import Iterator, Sequence
from typing import Any

from scheduler.cli import arguments, base, explanations, output, parts, request, words
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Table
from scheduler.model.errors import NotFound
from scheduler.model.text import quoted
from scheduler.rpc import results


class Select(base.Listing):
    """Claim hosts for servers or volumes: for all of them, or for none.

    The claims lapse unless 'billet claim confirm' or an agent's report confirms them.
    """

    epilog = "example: billet select --volume 100 --spec storage_protocol=FC --count 3"

    def add_arguments(self, parser: Parser) -> None:
        request.add_arguments(parser)
        parser.add_argument(
            "--alternates", metavar="N", type=arguments.natural, help="name N next-best hosts"
        )
        parser.add_argument(
            "--ttl", metavar="SECONDS", type=arguments.whole, help="time until the claims lapse"
        )
        parser.add_argument("--owner", help="a label for the claims")

    def take_action(self, args: Args) -> list[results.Selection]:
        wanted = request.build(
            args, question=False, alternates=args.alternates, ttl=args.ttl, owner=args.owner
        )
        self.warn_of_names(wanted)
        return self.client.select_destinations(wanted)

    def present(self, selections: list[results.Selection], args: Args) -> Iterator[Block]:
        yield selection_table(selections, args)


class Explain(base.ClientCommand):
    """Say whether a request would be placed, where, and why. Claims nothing."""

    def add_arguments(self, parser: Parser) -> None:
        request.add_arguments(parser)
        parser.add_argument("--host", help="give every reason for which this host is refused")

    def take_action(self, args: Args) -> results.Explanation | results.HostExplanation:
        wanted = request.build(args)
        self.warn_of_names(wanted)
        if args.host is not None:
            return self.client.explain_host(wanted, args.host)
        explanation = self.client.explain(wanted)
        if not explanation["ready"]:
            self.warn("warning: some reports are not in yet, so the answer may change")
        return explanation

    def present(self, result: Any, args: Args) -> Iterator[Block]:
        if args.host is not None:
            yield from _host_reasons(result)
        elif args.format == "value":
            yield output.record({key: result[key] for key in ("feasible", "code", "message")})
        else:
            yield _outcome("Fits" if result["feasible"] else "Does not fit", result)
            yield from explanations.items(result["items"])


class Capacity(base.Listing):
    """Count how many more copies of a request fit, in all and by zone or rack."""

    timeout = 60
    sorts_rows = True

    def add_arguments(self, parser: Parser) -> None:
        request.add_arguments(parser)
        parser.add_argument("--by", metavar="LEVEL", help="zone, or a level such as rack")

    def take_action(self, args: Args) -> results.Capacity:
        wanted = request.build(args)
        self.warn_of_names(wanted)
        return self.client.get_capacity(wanted, args.by)

    def present(self, found: results.Capacity, args: Args) -> Iterator[Block]:
        if args.by is not None:
            rows = [
                [each["name"], _count(each["count"]), each["exact"]] for each in found["domains"]
            ]
            yield Table([args.by, "count", "exact"], rows)
            yield ""
        elif args.format != "table" or args.column:
            yield Table(["count", "exact"], [[_count(found["count"]), found["exact"]]])
        room = words.room(found["count"], found["exact"])
        yield f"Room for {room} more{' in all' if args.by else ''}."
        if found.get("reserved"):
            yield f"Reservations hold room for {found['reserved']} more."


class Why(base.ClientCommand):
    """Show the recorded decision about a consumer, whether it was placed or refused."""

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("consumer", metavar="CONSUMER")
        parser.add_argument(
            "--limit",
            metavar="N",
            type=arguments.whole,
            default=1,
            help="how many decisions to show, newest first (default: 1)",
        )

    def take_action(self, args: Args) -> list[results.Decision]:
        decisions = self.client.get_decisions(args.consumer, args.limit)
        if not decisions:
            raise NotFound(f"no decision about {quoted(args.consumer)} is on record")
        return decisions

    def present(self, decisions: list[results.Decision], args: Args) -> Iterator[Block]:
        for number, decision in enumerate(decisions):
            if number:
                yield from ["", "-" * 40, ""]
            yield output.record(
                {
                    "consumer": decision["consumer"],
                    "outcome": decision["message"]
                    if decision["placed"]
                    else _outcome("refused", decision),
                    "request": explanations.request_line(decision["request"], decision["consumer"]),
                    "time": decision["time"],
                    "method": decision["method"],
                    "scheduler": decision["scheduler"],
                    "request id": decision["request_id"],
                }
            )
            # A request that Billet cannot honour is refused before any host is judged.
            if args.format == "table" and decision["code"] != "unsupported":
                yield from explanations.items([decision])


def selection_table(selections: Sequence[results.Selection], args: Args) -> Table:
    rows = [
        [s["consumer"], s["host"], s["kind"], s["alternates"], parts.taken(s)] for s in selections
    ]
    table = Table(["consumer", "host", "kind", "alternates", "parts"], rows)
    if args.column:
        return table
    columns = ["consumer", "host", "kind"]
    if any(selection["alternates"] for selection in selections):
        columns.append("alternates")
    if args.format == "table" and any(row[-1] for row in rows):
        columns.append("parts")
    return table.pick(columns)


def _count(count: int | None) -> int | str:
    return "unlimited" if count is None else count


def _outcome(verdict: str, result: Any) -> str:
    code = f" ({result['code']})" if result["code"] else ""
    return f"{verdict}{code}: {result['message']}"


def _host_reasons(result: results.HostExplanation) -> Iterator[Block]:
    for number, item in enumerate(result["items"], 1):
        label = f"Item {number}: " if len(result["items"]) > 1 else ""
        if number > 1:
            yield ""
        verdict = "passes every filter." if item["passes"] else "is refused:"
        yield f"{label}{result['host']} {verdict}"
        if item["reasons"]:
            yield Table(["filter", "reason"], [[r["filter"], r["reason"]] for r in item["reasons"]])
