"""``billet history``: what happened, to what, and who did it."""

from collections.abc import Iterator
from typing import Any

from scheduler.cli import arguments, base, explanations, words
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Table, record
from scheduler.cli.shadow import moment
from scheduler.model import limits
from scheduler.model.errors import BadInput
from scheduler.model.history import OUTCOMES
from scheduler.rpc.results import Event

_NAME_FILTERS = {
    "project": ("project_id", "only this project's consumers"),
    "consumer": ("consumer", "only this server or volume"),
    "host": ("host", "only what happened on or to this host"),
    "aggregate": ("aggregate", "only edits of this aggregate"),
    "group": ("group", "only edits of this group"),
    "request": ("request_id", "only what the call with this request id did"),
}
_COLUMNS = ["id", "time", "outcome", "name", "what", "by", "reason"]


class History(base.Listing):
    """Search placements, refusals, moves, releases, outages and edits, newest first.

    With an event's ID, show it in full: how a decision went, or what a host that went down had.
    """

    epilog = "example: billet history --project 7f3c9a... --outcome refused --since 12h"

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("id", metavar="ID", nargs="?", type=arguments.whole, help="one event")
        for flag, (_, text) in _NAME_FILTERS.items():
            parser.add_argument(f"--{flag}", help=text)
        parser.add_argument(
            "--outcome",
            metavar="OUTCOME",
            choices=OUTCOMES,
            action="append",
            help=f"{', '.join(OUTCOMES)}; repeatable",
        )
        forms = "a time ago, such as 12h or 7d, or a date and time, in UTC unless it says otherwise"
        parser.add_argument("--since", metavar="WHEN", type=moment, help=forms)
        parser.add_argument("--until", metavar="WHEN", type=moment, help="likewise")
        parser.add_argument(
            "--limit",
            metavar="N",
            type=arguments.whole,
            default=50,
            help="how many events to show (default: %(default)s)",
        )

    def take_action(self, args: Args) -> list[Event] | Event:
        filters = {name: getattr(args, flag) for flag, (name, _) in _NAME_FILTERS.items()}
        filters |= {"outcomes": args.outcome, "since": args.since, "until": args.until}
        if args.id is None:
            return self._search(filters, args.limit)
        if any(value is not None for value in filters.values()):
            raise BadInput("give an event's ID or filters, not both")
        return self.client.get_event(args.id)

    def present(self, result: Any, args: Args) -> Iterator[Block]:
        if args.id is not None:
            yield from _in_full(result)
            return
        rows = [_fields(event) for event in result]
        columns = _COLUMNS
        if args.column or args.format != "table":
            columns = [*columns, "project", "host", "from host", "resources", "request id"]
        yield Table(columns, [[row[name] for name in columns] for row in rows])
        if any(event["decision"] or event["outcome"] == "down" for event in result):
            yield from ["", "'billet history ID' shows a decision, or a host's claims, in full."]

    def _search(self, filters: dict[str, Any], most: int) -> list[Event]:
        events: list[Event] = []
        marker = None
        while len(events) < most:
            size = min(most - len(events), limits.EVENTS_PER_PAGE)
            page = self.client.get_history(**filters, limit=size, marker=marker)
            events += page["events"]
            if (marker := page["next"]) is None:
                return events
        self.warn("there are older events; raise --limit, or narrow the search")
        return events


def _fields(event: Event) -> dict[str, object]:
    host, from_host = (words.label(event, name) for name in (event["host"], event["from_host"]))
    named_with_type = event["about"] not in ("consumer", "host")
    return {
        "id": event["id"],
        "time": words.moment(event["time"]),
        "outcome": event["outcome"],
        "name": f"{event['about']} {event['name']}" if named_with_type else event["name"],
        "what": event["message"],
        "by": event["actor"],
        "reason": event["reason"],
        "project": event["project_id"],
        "host": host,
        "from host": from_host,
        "resources": words.amounts(event["resources"] or {}),
        "request id": event["request_id"],
        "method": event["method"],
        "scheduler": event["scheduler"],
    }


def _in_full(event: Event) -> Iterator[Block]:
    fields = _fields(event)
    if "request" in event:
        fields["request"] = explanations.request_line(event["request"], event["name"])
    yield record(fields)
    if event["decision"]:
        yield from explanations.items([event["decision"]])
    if claims := event.get("claims"):
        yield ""
        yield Table(
            ["consumer", "project", "state", "resources", "owner"],
            [
                [
                    c["consumer"],
                    c["project_id"],
                    c["state"],
                    words.amounts(c["resources"]),
                    c["owner"],
                ]
                for c in claims
            ],
        )
        if unlisted := event["claim_count"] - len(claims):
            yield f"and {unlisted} more. 'billet claim list --host' shows what it has now."
