"""Creating, editing, listing and deleting aggregates."""

import dataclasses
from typing import Any

from scheduler.engine.fleet.fleet import Fleet
from scheduler.model import fields, limits
from scheduler.model.journal import Change, Document
from scheduler.model.text import quoted
from scheduler.model.topology import Aggregate
from scheduler.rules.call import Call, Outcome
from scheduler.rules.listings import existing, page_or_one
from scheduler.rules.reconcile.nodes import pinned
from scheduler.rules.registry import rpc_method
from scheduler.rules.topology import aggregate_checks as checks
from scheduler.state.state import State


@rpc_method()
def set_aggregate(
    state: State,
    call: Call,
    name: object,
    hosts: object,
    metadata: object = None,
    level: object = None,
) -> Outcome:
    given = {"name": name, "hosts": hosts, "level": level}
    given["metadata"] = {} if metadata is None else metadata
    return _save(state, call, replacement(state, call, given, ""), [])


@rpc_method()
def update_aggregate(
    state: State,
    call: Call,
    name: object,
    add_hosts: object = None,
    remove_hosts: object = None,
    metadata: object = None,
    enabled: object = None,
    reason: object = None,
    level: object = None,
) -> Outcome:
    fleet = state.fleet
    added = fields.optional(_members, add_hosts, "add_hosts") or ()
    removed = fields.optional(_members, remove_hosts, "remove_hosts") or ()
    given = fields.mapping({} if metadata is None else metadata, "metadata", lambda value, _: value)
    kept = {key: value for key, value in given.items() if value is not None}
    values = checks.metadata(kept, "metadata", checks.multiplier_names(call.profile))
    enable = fields.optional(fields.flag, enabled, "enabled")
    new_reason = fields.optional(fields.text, reason, "reason")
    new_level = None if level == "" else fields.optional(fields.name, level, "level")
    old = pinned(state, fleet.aggregates[existing(fleet.aggregates, "aggregate", name)])

    present = identities_of(fleet, old)
    leaving = {fleet.node_uuids.get(member, member): member for member in removed}
    staying = {key: m for key, m in present.items() if key not in leaving and m not in leaving}
    joining = {fleet.node_uuids.get(member, member): member for member in added}
    if enable is None:
        enable = old.enabled
    if enable:
        new_reason = None
    elif new_reason is None:
        new_reason = old.reason
    new = dataclasses.replace(
        old,
        hosts=(*staying.values(), *(m for key, m in joining.items() if key not in staying)),
        metadata={**{k: v for k, v in old.metadata.items() if k not in given}, **values},
        level=old.level if level is None else new_level,
        enabled=enable,
        reason=new_reason,
    )
    members = {*present, *old.hosts}
    warnings = [
        f"{quoted(m, 300)} was not a member" for k, m in leaving.items() if k not in members
    ]
    return _save(state, call, pinned(state, new), warnings)


@rpc_method()
def get_aggregates(
    state: State, call: Call, limit: object = None, marker: object = None, name: object = None
) -> Outcome:
    known = state.fleet.aggregates
    names = page_or_one(known, "aggregate", limit, marker, name)
    return Outcome([_view(state.fleet, known[name]) for name in names])


@rpc_method()
def delete_aggregate(state: State, call: Call, name: object) -> Outcome:
    key = existing(state.fleet.aggregates, "aggregate", name)
    return Outcome(changes=[Change("aggregates", key, None)])


def _members(value: object, field: str) -> tuple[str, ...]:
    return fields.names(value, field, limits.AGGREGATE_MEMBERS)


def replacement(state: State, call: Call, given: dict[str, Any], prefix: str) -> Aggregate:
    """An aggregate as given. If it was disabled, it stays so until it is enabled."""
    name = fields.name(given["name"], f"{prefix}name")
    old = state.fleet.aggregates.get(name) or Aggregate(name)
    metadata = given.get("metadata")
    if metadata is not None:
        multipliers = checks.multiplier_names(call.profile)
        metadata = checks.metadata(metadata, f"{prefix}metadata", multipliers)
    new = dataclasses.replace(
        old,
        hosts=_members(given["hosts"], f"{prefix}hosts"),
        metadata=old.metadata if metadata is None else metadata,
        level=fields.optional(fields.name, given.get("level"), f"{prefix}level"),
    )
    return pinned(state, new)


def _save(state: State, call: Call, aggregate: Aggregate, warnings: list[str]) -> Outcome:
    fleet, edits = state.fleet, {aggregate.name: aggregate}
    checks.check_edits(fleet, edits)
    warnings = warnings + checks.fencing_warnings(fleet, call.profile, edits)
    warnings += checks.tenant_warnings(state, edits)
    return Outcome({**_view(fleet, aggregate), "warnings": warnings}, changes_of(fleet, edits))


def identities_of(fleet: Fleet, aggregate: Aggregate) -> dict[str, str]:
    """The members by UUID where they have one, so that a node's name and UUID count as one."""
    return {aggregate.pins.get(m) or fleet.node_uuids.get(m, m): m for m in aggregate.hosts}


def changes_of(fleet: Fleet, edits: checks.Edits) -> list[Change]:
    """The ledger changes for the edits that change anything but the order of members."""

    def document(aggregate: Aggregate | None) -> Document | None:
        return {**aggregate.to_document(), "hosts": sorted(aggregate.hosts)} if aggregate else None

    return [
        Change("aggregates", name, new.to_document() if new else None)
        for name, new in sorted(edits.items())
        if document(new) != document(fleet.aggregates.get(name))
    ]


def unmatched_of(fleet: Fleet, aggregate: Aggregate) -> list[str]:
    """The members that match no known host."""
    return [m for m in aggregate.hosts if not fleet.covers_any(m, aggregate.pins.get(m))]


def _view(fleet: Fleet, aggregate: Aggregate) -> Document:
    return {
        "name": aggregate.name,
        "hosts": list(aggregate.hosts),
        "metadata": dict(aggregate.metadata),
        "level": aggregate.level,
        "enabled": aggregate.enabled,
        "disabled_reason": aggregate.reason,
        "unmatched": unmatched_of(fleet, aggregate),
    }
