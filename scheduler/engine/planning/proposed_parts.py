"""Chooses parts and sharing providers for all the picks of a plan at once."""

from collections import Counter

from scheduler.engine.parts import free as free_parts
from scheduler.engine.parts.fit import shape_of
from scheduler.engine.parts.holds import takes_parts
from scheduler.engine.parts.shortfall import Steps
from scheduler.engine.parts.together import SetAside, fit_together, hardest_first
from scheduler.engine.planning import shared_room
from scheduler.engine.planning.feasibility import Feasibility
from scheduler.engine.planning.parts_filter import concerns_parts
from scheduler.engine.planning.plan import Plan
from scheduler.engine.solver.problem import Overload


def supplies_hold(feasibility: Feasibility, plan: Plan) -> bool:
    """Whether a plan is within the room that the call was told of. A greedy pass ignores that."""
    base = feasibility.base
    if not base.context.exclude or not any(
        shared_room.supplies(base, i) for i in feasibility.items
    ):
        return True
    return _set_aside(feasibility, plan) is not None


def with_parts(feasibility: Feasibility, plan: Plan) -> Plan | list[Overload]:
    """The solver's plan with parts that all fit at once, or else the picks for which none do."""
    items, fleet = feasibility.items, feasibility.context.fleet
    if not supplies_hold(feasibility, plan):
        return []
    by_host: dict[str, list[tuple[str, int]]] = {}
    for index, item in enumerate(items):
        for consumer in item.consumers if concerns_parts(feasibility.base, item) else ():
            if takes_parts(item, fleet.hosts[plan[consumer].host]):
                by_host.setdefault(plan[consumer].host, []).append((consumer, index))
    if not by_host:
        return plan
    set_aside = _set_aside(feasibility, plan) or {}
    draft, plan, overloads = feasibility.base.fork(), plan.copy(), []
    for host, picks in by_host.items():
        picks.sort(key=lambda pick: hardest_first(shape_of(items[pick[1]])))
        free = draft.parts.use(host).free
        wanted = [(shape_of(items[index]), set_aside.get(name, ())) for name, index in picks]
        fits = fit_together(wanted, free, draft.parts.sharing(free.sharing), Steps(len(picks)))
        if len(fits) < len(picks):
            overloads.append(Overload(Counter((host, i) for _, i in picks[: len(fits) + 1])))
            continue
        for (consumer, _), fit in zip(picks, fits, strict=True):
            taken = free_parts.named(fit, fleet.hosts[host])
            allocation = plan[consumer].allocation._replace(parts=taken)
            plan[consumer] = plan[consumer]._replace(allocation=allocation)
            draft.add(consumer, allocation)
    return overloads or plan


def _set_aside(feasibility: Feasibility, plan: Plan) -> dict[str, SetAside] | None:
    """By consumer, the sharing providers to use. None if no way was found to serve them all."""
    picks = {}
    for item in feasibility.items:
        needs = shared_room.shared_needs(feasibility.base, item)
        rows = feasibility.context.fleet.tables[item.kind].rows
        picks.update({name: (needs, rows[plan[name].host]) for name in item.consumers})
    chosen = shared_room.choose_providers(picks.values())
    return None if chosen is None else dict(zip(picks, chosen, strict=True))
