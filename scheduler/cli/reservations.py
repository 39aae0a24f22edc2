"""``billet reservation``."""

import argparse
import datetime
from collections import Counter
from collections.abc import Iterator

from scheduler.cli import arguments, base, request, words
from scheduler.cli.base import Args, Parser
from scheduler.cli.output import Block, Table
from scheduler.model import fields, limits
from scheduler.model.errors import InvalidRequest, NotFound
from scheduler.model.shadow import parse_time
from scheduler.model.text import quoted
from scheduler.rpc.results import Reservation

_COLUMNS = ["name", "project", "slots", "in use", "unusable", "holds", "until"]


class List(base.Listing):
    """List reservations, with how many of their slots are in use."""

    sorts_rows = True

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("--project", metavar="ID", help="only this project's")

    def take_action(self, args: Args) -> list[Reservation]:
        found = self.collect(self.client.iter_reservations(), "reservations")
        projects = {each["project_id"] for each in found if each["project_id"]}
        if args.project is not None and args.project not in projects:
            try:
                self.client.find_claims(limit=1, project_id=args.project)
            except NotFound:
                problem = f"no reservation or claim has the project {quoted(args.project)}"
                raise NotFound(problem + fields.guess(args.project, projects)) from None
        return [each for each in found if args.project in (None, each["project_id"])]

    def present(self, reservations: list[Reservation], args: Args) -> Iterator[Block]:
        yield Table(_COLUMNS, [_row(reservation, args) for reservation in reservations])


class _OneReservation(base.ClientCommand):
    has_columns = True

    def add_arguments(self, parser: Parser) -> None:
        parser.add_argument("name", metavar="NAME")

    def present(self, reservation: Reservation, args: Args) -> Iterator[Block]:
        yield Table(_COLUMNS, [_row(reservation, args)], record=True)
        if args.format != "table":
            return
        slots = Table(
            ["slot", "holds", "host", "used by", "problem"],
            [
                [s["name"], words.amounts(s["resources"]), s["host"], s["consumer"], s["problem"]]
                for s in reservation["slots"]
            ],
        )
        has_problems = any(slot["problem"] for slot in reservation["slots"])
        yield ""
        yield slots if has_problems else slots.pick(slots.columns[:-1])


class Show(_OneReservation):
    """Show one reservation, with each slot's host and the consumer that is using it."""

    def take_action(self, args: Args) -> Reservation:
        return self.client.get_reservations(name=args.name)[0]


class Create(_OneReservation):
    """Hold room for a project, from now: one slot for each consumer of a request.

    Without --project the room is spare. Only a move that would otherwise be refused uses it.
    """

    takes_reason = True
    epilog = (
        "example: billet reservation create training --baremetal gold --count 40 \\\n"
        "             --project 7f3c9a... --until 2030-03-01"
    )

    def add_arguments(self, parser: Parser) -> None:
        super().add_arguments(parser)
        request.add_arguments(parser)
        end = parser.add_mutually_exclusive_group()
        end.add_argument(
            "--until",
            metavar="DATE",
            type=_seconds_until,
            dest="ttl",
            help="when it ends: a date, or a date and time, in UTC unless it says otherwise",
        )
        end.add_argument(
            "--ttl", metavar="SECONDS", type=arguments.whole, help="how long it lasts instead"
        )
        parser.add_argument("--replace", action="store_true", help="replace one of this name")

    def take_action(self, args: Args) -> Reservation:
        # The project is the reservation's, so it may be given beside a file too.
        wanted = request.build(Args(**vars(args) | {"project": None}), question=False)
        if args.file is None and not args.consumer:
            # Slots keep their hosts and consumers across a replacement if they keep their names.
            (item,) = wanted["items"]
            item["consumers"] = [f"slot-{n}" for n in range(1, len(item["consumers"]) + 1)]
        if not args.replace:
            base.refuse_existing(self.client.get_reservations, "reservation", args.name)
        if args.project is None and any(item.get("project_id") for item in wanted["items"]):
            self.warn("warning: the file names a project, but without --project the room is spare")
        self.warn_of_names({"items": [{**i, "project_id": args.project} for i in wanted["items"]]})
        return self.client.set_reservation(args.name, wanted, args.project, args.ttl)


class Delete(base.Deletion):
    """End reservations. The claims that were using them stay."""

    method = "delete_reservation"


def _seconds_until(text: str) -> float:
    try:
        seconds = (parse_time(text.strip(), "DATE") - _now()).total_seconds()
    except InvalidRequest:
        expected = "a date such as 2030-03-01 or 2030-03-01T18:00+01:00"
        raise argparse.ArgumentTypeError(f"expected {expected}, not {quoted(text)}") from None
    if seconds <= 0:
        raise argparse.ArgumentTypeError(f"{quoted(text)} has passed")
    if seconds > limits.RESERVATION_TTL:
        days = limits.RESERVATION_TTL // 86400
        raise argparse.ArgumentTypeError(f"{quoted(text)} is over {days} days away")
    return seconds


def _row(reservation: Reservation, args: Args) -> list[object]:
    slots, held = reservation["slots"], Counter[str]()
    for slot in slots:
        held.update(slot["resources"])
    return [
        reservation["name"],
        reservation["project_id"] or ("(spare)" if args.format == "table" else None),
        len(slots),
        sum(slot["consumer"] is not None for slot in slots),
        sum(slot["problem"] is not None for slot in slots),
        words.amounts(held),
        _end(reservation["expires_in"]),
    ]


def _end(seconds_left: float | None) -> str | None:
    """To the nearest minute, which hides the time that the call took."""
    if seconds_left is None:
        return None
    return f"{_now() + datetime.timedelta(seconds=seconds_left + 30):%Y-%m-%dT%H:%MZ}"


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.timezone.utc)
