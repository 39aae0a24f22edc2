"""``plan_moves``, which answers from a snapshot and changes nothing."""

import functools
from collections.abc import Sequence

from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.queries.fullness import Fullness
from scheduler.model import fields, limits
from scheduler.model.errors import InvalidRequest, NoValidHost
from scheduler.model.host import KINDS
from scheduler.model.journal import Document
from scheduler.model.moves import GOALS, Move
from scheduler.model.request import Item, parse_request
from scheduler.model.text import counted, printable
from scheduler.rules import snapshots
from scheduler.rules.admission import check_admission
from scheduler.rules.call import Call, Outcome
from scheduler.rules.placing.selection import unclaimed
from scheduler.rules.plans import room
from scheduler.rules.plans.balance import balance
from scheduler.rules.plans.consolidate import Consolidation
from scheduler.rules.plans.drain import Drain, hosts_named
from scheduler.rules.plans.layout import Layout
from scheduler.rules.plans.waves import into_waves
from scheduler.rules.registry import rpc_method
from scheduler.state.state import State

_CUT_SHORT = "the search reached its limit, so a better plan may exist"


@rpc_method()
def plan_moves(state: State, call: Call, goal: object, max_moves: object = None) -> Outcome:
    given = fields.record(goal, "goal", GOALS)
    if len(given) != 1:
        raise InvalidRequest(f"goal must have exactly one of the keys {', '.join(GOALS)}")
    ((name, value),) = given.items()
    most = limits.PLAN_MOVES
    if max_moves is not None:
        most = min(most, fields.whole(max_moves, "max_moves", least=0))
    if name == "drain":
        plan = functools.partial(_drain, fields.names(value, "goal.drain", limits.HOSTS, least=1))
    elif name == "make_room":
        items = parse_request(value).items
        check_admission(state, call, items)
        plan = functools.partial(_make_room, unclaimed(state, items))
    else:
        rule = _consolidate if name == "consolidate" else _balance
        plan = functools.partial(rule, fields.choice(value, f"goal.{name}", KINDS))
    state.require_ready(call.now)
    return snapshots.on_snapshot(
        state, call, lambda snapshot, call: Outcome(plan(Layout(snapshot, call, most)))
    )


def _drain(names: Sequence[str], start: Layout) -> Document:
    hosts = hosts_named(start, names)
    drain = Drain(start, hosts)
    waves, end = into_waves(start, drain.plan().steps)
    if drain.remaining(end) and None in start.fleet.slots.free:
        # Spare room is for the moves that would otherwise be refused.
        with_spare = start.fork()
        with_spare.uses_spare = True
        second = into_waves(with_spare, Drain(with_spare, hosts).plan().steps)
        if len(drain.remaining(second[1])) < len(drain.remaining(end)):
            waves, end = second
    in_doubt = start.budget.cut_short  # Explaining what is stuck spends more of the budget.
    stuck = drain.stuck(end)
    if stuck:
        message = f"{counted(len(stuck), 'claim')} would be left after {_size(waves)}"
        if in_doubt:
            message += f"; {_CUT_SHORT}"
    else:
        message = f"{counted(len(hosts), 'host')} would be empty after {_size(waves)}"
    if slots := sum(len(start.fleet.slots.on(host)) for host in hosts):
        message += (
            f"; reservations have {counted(slots, 'slot')} there, and a slot moves by itself"
            " once its host is disabled and another has room"
        )
    return _answer(start, end, waves, message, complete=not stuck, stuck=stuck)


def _make_room(items: Sequence[Item], start: Layout) -> Document:
    found = room.make_room(start, items)
    waves, end = into_waves(start, found.steps if found else [])
    if found and end.moves == found.moves:
        answer = _answer(start, end, waves, f"the request would be placed after {_size(waves)}")
        return {**answer, "placed": _hosts_for(items, end)}
    message = "no moves were found that make room"
    if start.max_moves < limits.PLAN_MOVES:
        message += f", within {counted(start.max_moves, 'move')}"
    if start.budget.cut_short:
        message += f"; {_CUT_SHORT}"
    try:
        start.place(items)
    except NoValidHost as refusal:
        message += f"; the request {refusal.detail}"
    return _answer(start, start, [], message, complete=False)


def _hosts_for(items: Sequence[Item], end: Layout) -> dict[str, str]:
    """Where a request goes, on a layout that has been found to place it."""
    end.budget.solver_runs += 1  # The search may have spent its last run on this very question.
    return end.place(items) if items else {}


def _consolidate(kind: str, start: Layout) -> Document:
    waves, end = into_waves(start, Consolidation(start, kind).plan().steps)
    emptied = end.empty_hosts(kind) - start.empty_hosts(kind)
    message = f"{counted(emptied, f'more {KIND_RULES[kind].noun}')} would be empty"
    message += f" after {_size(waves)}"
    if start.budget.exhausted:
        message += f"; {_CUT_SHORT}"
    return _answer(start, end, waves, message)


def _balance(kind: str, start: Layout) -> Document:
    waves, end = into_waves(start, balance(start, kind).steps)
    relieved = {move.from_host for wave in waves for move in wave}
    relieved &= start.fleet.tables[kind].rows.keys()
    message = f"{counted(len(relieved), KIND_RULES[kind].noun)} would be relieved by {_size(waves)}"
    if start.budget.exhausted:
        message += f"; {_CUT_SHORT}"
    return _answer(start, end, waves, message)


def _size(waves: list[list[Move]]) -> str:
    moves = counted(sum(map(len, waves)), "move")
    return f"{moves} in {len(waves)} waves" if len(waves) > 1 else moves


def _answer(
    start: Layout,
    end: Layout,
    waves: list[list[Move]],
    message: str,
    *,
    complete: bool = True,
    stuck: Sequence[Document] = (),
) -> Document:
    if len(waves) > 1:
        message += "; let the hosts report each wave before starting the next"
    return {
        "complete": complete,
        "message": printable(message),
        "waves": [[move._asdict() for move in wave] for wave in waves],
        "stuck": list(stuck),
        "fleet": [_summary(start, end, kind) for kind in KINDS if start.fleet.tables[kind]],
    }


def _summary(start: Layout, end: Layout, kind: str) -> Document:
    table = start.fleet.tables[kind]
    fullness = Fullness(table)

    def figures(layout: Layout) -> Document:
        fullest = float(fullness.of(layout.draft).max())
        return {"empty": layout.empty_hosts(kind), "fullest": round(fullest, 4)}

    return {"kind": kind, "hosts": len(table), "before": figures(start), "after": figures(end)}
