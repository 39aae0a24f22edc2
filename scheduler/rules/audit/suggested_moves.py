"""Moves that would mend what an audit found."""

import copy
import dataclasses
from collections import ChainMap

from scheduler.engine.affinity.batch_hints import BatchHints
from scheduler.engine.affinity.domains import domains_of
from scheduler.engine.planning import greedy
from scheduler.engine.planning.candidates import every
from scheduler.engine.planning.draft import Draft
from scheduler.model.journal import Document
from scheduler.rules.audit.finding import Finding
from scheduler.rules.call import Call
from scheduler.rules.placing.moves import hosts_to_avoid, moving_context
from scheduler.state.state import State

MOST_MOVES = 1000  # each costs a decision


def mending_moves(state: State, call: Call, findings: list[Finding]) -> dict[str, Document]:
    """Moves that can be made in this order, each while those before it are still under way."""
    by_consumer: dict[str, list[Finding]] = {}
    for finding in findings:
        if finding.consumer and finding.consumer in state.claims:
            by_consumer.setdefault(finding.consumer, []).append(finding)
    planned: dict[str, tuple[str, ...]] = {}
    fleet = copy.copy(state.fleet)
    fleet.places = ChainMap(planned, state.fleet.places)
    draft, moves = Draft(call.context(fleet)), {}
    for consumer, faults in list(by_consumer.items())[:MOST_MOVES]:
        claim = state.claims[consumer]
        item = claim.moving_item or claim.item
        # The claim of a consumer that lives elsewhere can only follow it there.
        listed_on = tuple(finding.listed_on for finding in faults if finding.listed_on)
        if listed_on:
            hints = {**item.hints, "force_hosts": listed_on}
        else:
            avoided = (*hosts_to_avoid(claim), *fleet.places[consumer])
            hints = {**item.hints, "ignore_hosts": avoided}
        item = item._replace(consumers=(consumer,), hints=hints)
        context = dataclasses.replace(moving_context(state, call, claim), fleet=fleet)
        homes = (finding.toward for finding in faults if finding.toward)
        masks = (domains_of(fleet, group).inside(item.kind, frozenset(c)) for group, c in homes)
        size = len(fleet.tables[item.kind])
        context.within = {item.kind: every(size, (mask for mask in masks if mask is not None))}
        draft = draft.carried_into(context)
        for pick in greedy.fill(draft, [item], BatchHints(context, ())).values():
            if not listed_on:  # a consumer already counts on a host that lists it
                draft.take(consumer, item, fleet.tables[item.kind].rows[pick.host])
            planned[consumer] = (*fleet.places[consumer], pick.host)
            source = claim.moving_to or claim.host
            moves[consumer] = {"consumer": consumer, "host": pick.host, "from_host": source}
    return moves
