"""Moves that would mend what an audit found."""

from scheduler.engine.affinity.domains import domains_of
from scheduler.engine.arrays import Mask
from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.planning import slots_first
from scheduler.engine.planning.candidates import every
from scheduler.model.claim import Claim
from scheduler.model.journal import Document
from scheduler.model.request import Item
from scheduler.rules.audit.finding import Finding
from scheduler.rules.call import Call
from scheduler.rules.placing.drafts import draft_for, draft_for_move
from scheduler.rules.placing.moves import hosts_to_avoid
from scheduler.state.state import State

# Each suggested move costs as much as a placement.
MOST_MOVES = 1000


def mending_moves(state: State, call: Call, findings: list[Finding]) -> dict[str, Document]:
    """Moves that can be made in this order, each while those before it are still under way."""
    by_consumer: dict[str, list[Finding]] = {}
    for finding in findings:
        if finding.consumer and finding.consumer in state.claims:
            by_consumer.setdefault(finding.consumer, []).append(finding)
    draft, moves = draft_for(state, call), {}
    for consumer, faults in list(by_consumer.items())[:MOST_MOVES]:
        claim = state.claims[consumer]
        item = _item_to_move(claim, faults, draft.hosts_of(consumer))
        draft.follow_groups(item)
        trial = draft_for_move(state, draft, claim)
        trial.context.within = {item.kind: _with_its_groups(state.fleet, item.kind, faults)}
        pick = slots_first.pick_move(trial, item)
        if pick:
            draft.add(consumer, pick.allocation)
            source = claim.moving_to or claim.host
            moves[consumer] = {"consumer": consumer, "host": pick.host, "from_host": source}
    return moves


def _item_to_move(claim: Claim, faults: list[Finding], present: tuple[str, ...]) -> Item:
    item = claim.moving_item or claim.item
    # The claim of a consumer that lives elsewhere can only follow it there.
    listed_on = tuple(finding.listed_on for finding in faults if finding.listed_on)
    if listed_on:
        hints = {**item.hints, "force_hosts": listed_on}
    else:
        hints = {**item.hints, "ignore_hosts": (*hosts_to_avoid(claim), *present)}
    return item._replace(consumers=(claim.consumer,), hints=hints)


def _with_its_groups(fleet: Fleet, kind: str, faults: list[Finding]) -> Mask:
    """The hosts that bring a consumer back to each affinity group that it has strayed from."""
    wanted = (finding.toward for finding in faults if finding.toward)
    masks = (domains_of(fleet, group).inside(kind, frozenset(home)) for group, home in wanted)
    return every(len(fleet.tables[kind]), (mask for mask in masks if mask is not None))
