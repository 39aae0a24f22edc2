"""Finds claims that break a rule because of later edits, adoptions or reports."""

from scheduler.model import limits
from scheduler.model.text import printable
from scheduler.rules.audit import groups, hosts, slots
from scheduler.rules.audit.suggested_moves import mending_moves
from scheduler.rules.call import Call, Outcome
from scheduler.rules.registry import rpc_method
from scheduler.rules.snapshots import on_snapshot
from scheduler.state.state import State


@rpc_method()
def audit(state: State, call: Call) -> Outcome:
    state.require_ready(call.now)
    return on_snapshot(state, call, _audit)


def _audit(state: State, call: Call) -> Outcome:
    context = call.context(state.fleet)
    sources = (
        groups.broken(state),
        hosts.misplaced(state, context),
        hosts.on_gone_hosts(state),
        hosts.living_elsewhere(state, call.now),
        hosts.over_full(state, context),
        slots.unusable(context),
        hosts.unclaimed(state),
        hosts.in_conflicting_aggregates(state),
    )
    findings = [
        f for source in sources for f in sorted(source, key=str)[: limits.FINDINGS_OF_A_TYPE]
    ]
    moves = mending_moves(state, call, findings)
    answer = [
        {
            "type": finding.type,
            "consumer": finding.consumer,
            "host": finding.host,
            "message": printable(finding.message),
            "move": moves.get(finding.consumer or ""),
        }
        for finding in findings
    ]
    return Outcome(answer)
