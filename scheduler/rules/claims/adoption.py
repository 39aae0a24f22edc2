"""Recording consumers as they already are, whatever filters and groups would say."""

from collections import Counter
from typing import Any

from scheduler.engine.parts.holds import takes_parts
from scheduler.engine.planning.draft import Draft
from scheduler.model import fields, limits
from scheduler.model.allocation import Allocation
from scheduler.model.claim import CONFIRMED, Claim
from scheduler.model.errors import Conflict, InvalidRequest
from scheduler.model.host import KINDS
from scheduler.model.journal import Change, Document
from scheduler.model.parts.request import parse_parts
from scheduler.model.parts.taken import PartsTaken, parse_taken
from scheduler.model.request import Item, check_parts, parse_item
from scheduler.model.text import quoted
from scheduler.rules.admission import check_groups_exist, check_placement_is_configured
from scheduler.rules.call import Call, Outcome
from scheduler.rules.claims import kept_rules
from scheduler.rules.registry import rpc_method
from scheduler.rules.rows import forget_departure, write
from scheduler.state.state import State

# The keys of an entry that describe the claim. The other keys describe its item.
_CLAIM_KEYS = (
    "consumer",
    "host",
    "owner",
    "unreported",
    "size_unknown",
    "parts_taken",
    kept_rules.KEY,
)
_ADOPT_KEYS = (*_CLAIM_KEYS, *(set(Item._fields) - {"consumers", "tenant_groups"}))
_AMENDED_ITEM_KEYS = ("resources", "groups", "image", "image_id")
_AMEND_KEYS = ("consumer", "host", "parts", "parts_taken", *_AMENDED_ITEM_KEYS)


@rpc_method(changes_claims=True)
def adopt_claims(state: State, call: Call, claims: object) -> Outcome:
    changes: list[Change] = []
    draft = Draft(call.context(state.fleet))
    for field, entry in _entries(claims, _ADOPT_KEYS, required=["consumer", "host", "resources"]):
        claim = _adopted(state, call, entry, field)
        old = state.claims.get(claim.consumer)
        _, keeps = kept_rules.split(entry, field)
        if old and keeps:
            item = kept_rules.merged(state, claim.item, claim.host, old.item, old.host)
            claim = claim._replace(item=item)
        if old:
            taken, claim = claim.parts_taken, _corrected(old, claim)
            if taken and claim.owner and claim.owner == entry.get("owner"):
                claim = claim._replace(parts_taken=taken)
        elif state.fleet.parts.use:
            claim = _with_parts_chosen(draft, claim)
        if claim != old:
            changes.append(write(claim))
            changes += forget_departure(state, claim.consumer)
    return Outcome(changes=changes)


@rpc_method(changes_claims=True)
def amend_claims(state: State, call: Call, claims: object, owner: object = None) -> Outcome:
    required_owner = fields.optional(fields.name, owner, "owner")
    changes = []
    for field, entry in _entries(claims, _AMEND_KEYS, required=["consumer"]):
        host = fields.optional(fields.name, entry.get("host"), f"{field}.host")
        given = {key: entry[key] for key in _AMENDED_ITEM_KEYS if key in entry}
        # An item needs these three fields, so placeholders let the given ones be checked.
        placeholders = {"consumers": ["-"], "kind": KINDS[0], "resources": {"-": 1}}
        parsed = parse_item(given, field, placeholders)
        check_groups_exist(state, [parsed])
        old = state.claims.get(entry["consumer"])
        if old and required_owner in (None, old.owner):
            values = {key: getattr(parsed, key) for key in given}
            claim = _amended(old, host and state.fleet.resolve(host), values)
            claim = _with_parts_amended(claim, entry, field)
            if claim != old:
                changes.append(write(claim))
    return Outcome(changes=changes)


def _entries(
    claims: object, known: tuple[str, ...], required: list[str]
) -> list[tuple[str, Document]]:
    entries = []
    for index, value in enumerate(fields.listing(claims, "claims", limits.CONSUMERS_PER_REQUEST)):
        field = f"claims[{index}]"
        entry = fields.record(value, field, known, required)
        fields.name(entry["consumer"], f"{field}.consumer")
        entries.append((field, entry))
    fields.distinct([entry["consumer"] for _, entry in entries], "claims[].consumer")
    return entries


def _adopted(state: State, call: Call, entry: Document, field: str) -> Claim:
    name = state.fleet.resolve(fields.name(entry["host"], f"{field}.host"))
    # With its kind given, a host need not have reported yet.
    host = state.fleet.hosts.get(name) if "kind" in entry else state.host(name, call.now)
    implied = {"consumers": [entry["consumer"]], "kind": host.kind if host else None}
    item = parse_item({k: v for k, v in entry.items() if k not in _CLAIM_KEYS}, field, implied)
    if host and host.kind != item.kind:
        raise InvalidRequest(f"{field}.kind is {item.kind}, but its host is a {host.kind} host")
    check_placement_is_configured(call, item)
    check_groups_exist(state, [item])
    owner = fields.optional(fields.name, entry.get("owner"), f"{field}.owner")
    unreported = fields.flag(entry.get("unreported", False), f"{field}.unreported")
    size_unknown = fields.flag(entry.get("size_unknown", False), f"{field}.size_unknown")
    claim = Claim(entry["consumer"], name, item.rules(), CONFIRMED, owner, adopted=not unreported)
    if "parts_taken" in entry:
        claim = claim._replace(
            parts_taken=parse_taken(entry["parts_taken"], f"{field}.parts_taken")
        )
    return claim._replace(size_unknown=True) if size_unknown else claim


def _with_parts_chosen(draft: Draft, claim: Claim) -> Claim:
    """Where only the ledger says which parts are in use, a claim must say which it has."""
    host = draft.context.fleet.hosts.get(claim.host)
    if not (host and host.parts and takes_parts(claim.item, host)) or host.parts.show_usage:
        return claim
    taken = claim.parts_taken or draft.parts.fit(claim.host, claim.item)
    if not isinstance(taken, PartsTaken):
        return claim
    draft.add(claim.consumer, Allocation(claim.host, claim.item, taken))
    return claim._replace(parts_taken=taken)


def _with_parts_amended(claim: Claim, entry: Document, field: str) -> Claim:
    item = claim.item
    if "parts" in entry:
        item = item._replace(parts=parse_parts(entry["parts"], f"{field}.parts"))
        check_parts(item, field)
    elif item.parts and item.parts.grouped_amounts() - Counter(item.resources):
        item = item._replace(parts=None)  # They describe the consumer as it was before.
    claim = claim.at(claim.host, item)
    if "parts_taken" not in entry:
        return claim
    return claim._replace(parts_taken=parse_taken(entry["parts_taken"], f"{field}.parts_taken"))


def _corrected(old: Claim, new: Claim) -> Claim:
    """Adopt over an existing claim. A repeat changes nothing. Only the owner may alter a claim.

    But anybody may replace a claim of unknown size.
    """
    if new.size_unknown:
        return old  # Any claim says more than one that has no size.
    if old.size_unknown and not old.moving_to and new.item.kind == old.item.kind:
        return new._replace(seen=old.seen and new.host == old.host)
    item = new.item if new.item.groups else new.item._replace(groups=old.item.groups)
    owned = new.owner is not None and new.owner == old.owner
    alike = (new.host, item.resources, item.groups) == (old.host, old.item.resources, old.groups)
    if item.shared_resources and item.shared_resources != old.item.shared_resources:
        alike = False
    repeated = alike and new.owner in (None, old.owner)
    if item.kind != old.item.kind or not (owned or repeated):
        raise Conflict(f"consumer {quoted(old.consumer)} already has a different claim")
    if old.state == CONFIRMED and (not owned or (new.host, item) == (old.host, old.item)):
        return old
    claim = old.at(new.host, item if owned else old.item).staying()
    claim = claim._replace(state=CONFIRMED, left=())
    return old if claim == old else claim._replace(adopted=new.adopted)


def _amended(claim: Claim, host: str | None, values: dict[str, Any]) -> Claim:
    """The claim with new values in its item. Naming a host also confirms the claim there."""
    if host is None:
        rules = {key: value for key, value in values.items() if key != "resources"}
        moving_item = claim.moving_item and claim.moving_item._replace(**rules)
        return claim.at(claim.host, claim.item._replace(**values))._replace(moving_item=moving_item)
    claim = claim.ending_on(host)
    return claim.at(host, claim.item._replace(**values))._replace(state=CONFIRMED, left=())
