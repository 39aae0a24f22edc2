"""Changing a claim's amounts on its own host."""

import dataclasses

from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.parts.shortfall import Shortfall
from scheduler.engine.planning import free_slots
from scheduler.engine.planning.draft import Draft
from scheduler.engine.planning.parts_filter import PartsFilter
from scheduler.engine.queries.explain import reasons_against
from scheduler.model import fields
from scheduler.model.errors import Conflict, NoValidHost
from scheduler.model.parts.request import check_within
from scheduler.model.request import Item
from scheduler.model.reservation import Slot
from scheduler.model.text import quoted
from scheduler.rules.call import Call, Outcome
from scheduler.rules.listings import claim_view
from scheduler.rules.placing.drafts import draft_for, draft_for_move
from scheduler.rules.placing.resized_parts import resized_parts
from scheduler.rules.placing.selection import refused
from scheduler.rules.registry import rpc_method
from scheduler.rules.rows import write
from scheduler.rules.slots import write_slot
from scheduler.state.accounting.usage import Amounts, excess
from scheduler.state.state import State

# A resize needs only room. The filters that chose its host are not asked again.
_SHRINKING = {"ResourceClassFilter"}
_GROWING = {*_SHRINKING, "UpFilter", "EnabledFilter", "CapacityFilter"}


@rpc_method(changes_claims=True)
def resize_claim(state: State, call: Call, consumer: object, resources: object) -> Outcome:
    amounts = fields.amounts(resources, "resources")
    claim = state.claim(fields.name(consumer, "consumer"))
    if claim.moving_to:
        raise Conflict(f"consumer {quoted(consumer)} is moving; confirm or abort that first")
    before = claim.item.resources
    item = claim.item._replace(resources=fields.amounts({**before, **amounts}, "resources"))
    if item == claim.item:
        return Outcome(claim_view(state, claim, call.now))

    if item.parts:
        check_within(item.parts, item.resources, "resources")

    draft = draft_for_move(state, draft_for(state, call), claim)
    draft.context.target = claim.host
    bare = Item(item.kind, item.resources, (claim.consumer,), extra_specs=item.extra_specs)
    asked = bare._replace(project_id=item.project_id)  # The history files a refusal under this.
    request, growth = {"consumer": consumer, "resources": amounts}, excess(amounts, before)
    unslotted, slots = free_slots.with_own_slots_released(draft, claim.consumer), []
    if refusal := resize_refusal(unslotted, claim.host, bare, growth):
        slot = _slot_on(draft, claim.host, item)
        if slot is None or resize_refusal(
            free_slots.opened(draft, item, [slot]), claim.host, bare, growth
        ):
            return refused(state, unslotted, request, [asked], refusal)
        slots.append(slot._replace(consumer=claim.consumer))
    with_claim = draft_for(state, call)
    with_claim.release_parts(slots or state.fleet.slots.used_by(claim.consumer))
    resized, parts = claim.at(claim.host, item), resized_parts(with_claim, claim, item)
    if isinstance(parts, Shortfall):
        has = "its host lacks that" if parts.has is None else f"there is room for {parts.has}"
        refusal = NoValidHost("no_capacity", f"needs {parts.needs}; {has}")
        return refused(state, unslotted, request, [asked], refusal)
    if parts:
        resized = resized._replace(parts_taken=parts)
    return Outcome(claim_view(state, resized, call.now), [write(resized), *map(write_slot, slots)])


def _slot_on(draft: Draft, host: str, item: Item) -> Slot | None:
    """The best slot of its project that a consumer could grow into."""
    slots = [slot for slot in free_slots.fitting_slots(draft, item) if slot.host == host]
    return free_slots.by_preference(draft, item, slots)[0][0] if slots else None


def resize_refusal(draft: Draft, host: str, item: Item, growth: Amounts) -> NoValidHost | None:
    """Why a consumer, which the draft leaves out, cannot have this item on its own host."""
    context, kind = draft.context, KIND_RULES[item.kind]
    more = kind.describe(item._replace(resources=growth or item.resources), 1)
    needs = f"needs {more} more" if growth else f"needs {more}"
    if host not in context.fleet.hosts:
        return NoValidHost("hosts_down", f"{needs}; {host} is not reported") if growth else None
    asked = _GROWING if growth else _SHRINKING
    filters = {each.name: each for each in context.profile.filters[item.kind] if each.name in asked}
    profile = dataclasses.replace(
        context.profile, filters={item.kind: list(filters.values())}, named={}
    )
    reasons = reasons_against(draft.fork(dataclasses.replace(context, profile=profile)), item, host)
    reasons = [(name, reason) for name, reason in reasons if name != PartsFilter.name]
    if not reasons:
        return None
    (name, reason), code = reasons[0], "no_match"
    if name in filters:
        # The message sets the growth against what is free now, with the consumer still there.
        code, reason = filters[name].code, filters[name].why(context.host(host), item)
    label = context.fleet.hosts[host].label
    return NoValidHost(code, f"{needs}; its {kind.noun}, {label}, {reason}")
