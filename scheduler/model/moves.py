"""A move of one claim to a named host, as ``move_claims`` takes it, and the goals of plans."""

from typing import NamedTuple

from scheduler.model import fields, limits

GOALS = ("drain", "make_room", "consolidate", "balance")


class Move(NamedTuple):
    consumer: str
    # If the claim has already left this host, the move is a repeat and changes nothing.
    from_host: str | None
    host: str


def parse_moves(value: object) -> list[Move]:
    entries = fields.listing(value, "moves", limits.MOVES_PER_CALL)
    moves = [_parse_move(entry, f"moves[{index}]") for index, entry in enumerate(entries)]
    fields.distinct([move.consumer for move in moves], "moves[].consumer")
    return moves


def _parse_move(value: object, field: str) -> Move:
    given = fields.record(value, field, Move._fields, required=["consumer", "host"])
    return Move(
        fields.name(given["consumer"], f"{field}.consumer"),
        fields.optional(fields.name, given.get("from_host"), f"{field}.from_host"),
        fields.name(given["host"], f"{field}.host"),
    )
