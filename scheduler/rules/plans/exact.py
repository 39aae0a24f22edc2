"""A search of every sequence of steps, for a fleet small enough that this can end."""

import heapq
import itertools
from collections.abc import Callable, Collection, Iterator

from scheduler.engine.planning.joint_moves import affinity_groups, without_affinity
from scheduler.model import limits
from scheduler.rules.plans.direct import Unit, as_step, widenings
from scheduler.rules.plans.layout import Layout, Step, rows_of

# The estimated microseconds for which a step is queued.
_QUEUEING = 15


def fewest_moves(
    start: Layout,
    kinds: Collection[str],
    most: int,
    must_move: Collection[str] = (),
    closed: Collection[str] = (),
    is_done: Callable[[Layout], bool] = lambda _: True,
) -> Layout | None:
    """The layout with the fewest moves, and at most ``most`` in all, that meets a goal.

    The goal is met when all of ``must_move`` have moved and ``is_done`` agrees. Claims of these
    ``kinds`` may move, any number of times, to any host that is not ``closed``. This is A*.
    """
    budget, claims = start.budget, start.state.claims
    movable = sorted(c for c in claims if claims[c].item.kind in kinds and start.may_move(c))
    hosts = sum(len(start.fleet.tables[kind]) for kind in kinds)
    if max(len(movable), hosts) > limits.PLAN_EXACT_FLEET:
        budget.cut_short = True
        return None
    stop_at = max(0, budget.microseconds - limits.PLAN_EXACT_SECONDS * 1e6)
    order = itertools.count()
    # An entry has the fewest moves of any plan through it, and how many of those are yet to come.
    queue: list[tuple[int, int, int, Layout, Step]] = [(0, 0, next(order), start, {})]
    reached: dict[tuple[str, ...], int] = {}
    while queue:
        *_, layout, step = heapq.heappop(queue)
        if step:
            layout = layout.fork()
            layout.take(step)
        left = {consumer for consumer in must_move if consumer not in layout.moved}
        if not left and is_done(layout):
            return layout
        if layout.moves >= most:
            continue
        places = {consumer: layout.host_of(consumer) for consumer in movable}
        for step in _steps(layout, movable, closed, lambda: budget.microseconds <= stop_at):
            budget.spend(_QUEUEING)
            moves, to_come = layout.moves + len(step), len(left - step.keys())
            key = tuple({**places, **step}.values())
            if moves + to_come <= most and moves < reached.get(key, most + 1):
                reached[key] = moves
                heapq.heappush(queue, (moves + to_come, to_come, next(order), layout, step))
        if budget.microseconds <= stop_at:
            budget.cut_short = True
            return None
    return None


def _steps(
    layout: Layout, movable: list[str], closed: Collection[str], must_stop: Callable[[], bool]
) -> Iterator[Step]:
    """Every step that the layout allows."""
    units = dict.fromkeys(unit for consumer in movable for unit in widenings(layout, (consumer,)))
    for unit in units:
        for hosts in itertools.product(*_choices(layout, unit, closed)):
            if must_stop():
                return
            step = dict(zip(unit, hosts, strict=True))
            if len(unit) == 1:
                yield step
            elif _may_be_together(layout, step):
                step = as_step(layout, unit, step)
                if layout.allows(step):
                    yield step


def _choices(layout: Layout, unit: Unit, closed: Collection[str]) -> Iterator[list[str]]:
    """For each member, the hosts that it might move to. For a lone one, those that it can."""
    for consumer in unit:
        item = layout.item(consumer)
        if len(unit) > 1:
            item = without_affinity(layout.fleet, item)._replace(hints={})
        passing = layout.candidates(item, [*closed, layout.host_of(consumer)]).passing()
        yield [layout.name_of(item.kind, row) for row in rows_of(passing)]


def _may_be_together(layout: Layout, step: Step) -> bool:
    """A quick test that most steps fail: whether each affinity group's hosts share a domain."""
    layout.budget.spend(_QUEUEING)
    first: dict[str, str] = {}
    for consumer, host in step.items():
        for name in affinity_groups(layout.fleet, layout.item(consumer)):
            group, domains = layout.fleet.groups[name], layout.draft.affinity(name).domains
            # Aggregates without a level overlap, so only the full test can judge those.
            may_overlap = group.by_aggregate and not group.level
            if not may_overlap and domains.of(host) != domains.of(first.setdefault(name, host)):
                return False
    return True
