"""A plan with its goal, as ``billet plan --output`` writes it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from scheduler.files import source
from scheduler.files.documents import read_document
from scheduler.model import fields, limits
from scheduler.model.errors import InvalidRequest
from scheduler.model.journal import Document
from scheduler.model.moves import GOALS, Move, parse_moves
from scheduler.model.request import parse_request
from scheduler.model.text import quoted

_KEYS = ("goal", "waves", "placed", "complete", "message", "stuck", "fleet")


class SavedPlan(NamedTuple):
    goal: Document
    waves: list[list[Move]]
    # For ``make_room``, the host that each of the request's consumers gets after the moves.
    placed: dict[str, str]

    @property
    def drained(self) -> list[str]:
        return list(self.goal.get("drain", ()))

    @property
    def request(self) -> Document | None:
        """What room is made for: the goal's request, less the consumers that had claims."""
        if not (self.placed and "make_room" in self.goal):
            return None
        whole = self.goal["make_room"]
        items = (
            {**item, "consumers": [name for name in item["consumers"] if name in self.placed]}
            for item in whole["items"]
        )
        return {**whole, "items": [item for item in items if item["consumers"]]}


def read_plan(path: str) -> SavedPlan:
    document = read_document(path)
    try:
        return parse_plan(document)
    except InvalidRequest as error:
        raise source.fault(path, str(error)) from None


def parse_plan(document: object) -> SavedPlan:
    given = fields.record(document, "the plan", _KEYS, required=["goal", "waves"])
    waves = fields.listing(given["waves"], "waves", limits.PLAN_MOVES)
    placed = given.get("placed") or {}
    plan = SavedPlan(
        fields.record(given["goal"], "goal", GOALS),
        [_parse_wave(wave, number) for number, wave in enumerate(waves, 1)],
        fields.mapping(placed, "placed", fields.name, limits.CONSUMERS_PER_REQUEST),
    )
    _check_goal(plan.goal, plan.placed if "placed" in given else None)
    _check_order(plan.waves)
    return plan


def _parse_wave(wave: object, number: int) -> list[Move]:
    try:
        moves = parse_moves(wave)
    except InvalidRequest as error:
        raise InvalidRequest(f"wave {number}: {error}") from None
    for move in moves:
        if move.from_host is None:
            raise InvalidRequest(f"wave {number}: {quoted(move.consumer)} has no from_host")
    return moves


def _check_goal(goal: Mapping[str, Any], placed: Mapping[str, str] | None) -> None:
    if len(goal) != 1:
        raise InvalidRequest(f"goal must have exactly one of the keys {', '.join(GOALS)}")
    if "drain" in goal:
        fields.names(goal["drain"], "goal.drain", limits.HOSTS, least=1)
    if "make_room" in goal:
        items = parse_request(goal["make_room"]).items
        if placed is None or placed.keys() - {name for item in items for name in item.consumers}:
            raise InvalidRequest("the plan does not make room for its request")


def _check_order(waves: list[list[Move]]) -> None:
    """A consumer that moves twice must leave the host that it arrived on."""
    hosts: dict[str, str] = {}
    for number, wave in enumerate(waves, 1):
        for consumer, from_host, host in wave:
            if hosts.get(consumer, from_host) != from_host:
                raise InvalidRequest(
                    f"wave {number}: {quoted(consumer)} leaves {quoted(from_host)}, "
                    f"but an earlier wave takes it to {quoted(hosts[consumer])}"
                )
            hosts[consumer] = host
