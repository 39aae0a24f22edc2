"""The parts of ``get_status`` and ``get_summary`` that come from the state."""

from typing import Any

from scheduler import summaries
from scheduler.engine.context import Context
from scheduler.model import fields
from scheduler.model.claim import CONFIRMED, HELD
from scheduler.model.errors import NotFound
from scheduler.model.journal import Document
from scheduler.model.text import quoted
from scheduler.rules import listings, snapshots, summary_rows
from scheduler.rules.call import Call, Outcome
from scheduler.rules.reconcile.stranded_slots import stranded
from scheduler.state.state import State

_HOST_COST = 15  # Roughly how many microseconds it takes to sum up one host.


def get_status(state: State, call: Call) -> Outcome:
    return Outcome(_status(state, call))


def get_summary(
    state: State, call: Call, process: Document, level: object, group: object
) -> Outcome:
    """``process`` has the rest of the status, which the manager knows, such as its faults."""
    fleet = state.fleet
    wanted = fields.optional(fields.name, level, "level")
    racks: list[Any] = [
        {"name": aggregate.name, "enabled": aggregate.enabled}
        for aggregate in fleet.aggregates.values()
        if wanted and aggregate.level == wanted
    ]
    if wanted and not racks:
        levels = {aggregate.level for aggregate in fleet.aggregates.values() if aggregate.level}
        raise NotFound(f"no aggregate has level {quoted(wanted)}{fields.guess(wanted, levels)}")
    name = None if group is None else listings.existing(fleet.groups, "group", group)

    def summary(source: State) -> Any:
        consumers = sorted(source.fleet.group_members.get(name, ())) if name else []
        members: list[Any] = [{"consumer": c, "host": source.claims[c].host} for c in consumers]
        by_agent = sorted(summary_rows.reports_by_agent(source).items())
        agents: list[Any] = [listings.agent_view(parts, call.now) for _, parts in by_agent]
        status: Any = _status(source, call) | process
        hosts = list(summary_rows.hosts(source, call.context(source.fleet)))
        return summaries.summarize(status, agents, hosts, racks, members)

    return snapshots.answer(state, _HOST_COST * len(fleet.hosts), summary)


def _status(state: State, call: Call) -> Document:
    agents = summaries.count_agents(summary_rows.agents(state, call.now))
    claims = summaries.count_claims(summary_rows.claims(state), overlapping=True)
    status = {
        "ready": state.readiness.waiting(call.now) is None,
        "waiting_for": state.readiness.awaited(call.now),
        "hosts": {
            kind: summary_rows.host_counts(state, kind, call.now) for kind in state.fleet.tables
        },
        "agents": {
            **summaries.across_kinds(agents.by_state, ["up", "down"]),
            "rejected": agents.rejected_hosts.total(),
        },
        "claims": summaries.across_kinds(claims, [HELD, CONFIRMED, "moving"]),
    }
    if state.fleet.slots:
        status["slots"] = slot_counts(state, call.context(state.fleet))
    return status


def slot_counts(state: State, context: Context) -> dict[str, int]:
    """Reservations' slots by state. A stranded one is on a host where nobody could use it."""
    slots = state.fleet.slots.by_key.values()
    used, unusable = sum(slot.consumer is not None for slot in slots), len(stranded(context))
    return {"used": used, "free": len(slots) - used - unusable, "stranded": unusable}
