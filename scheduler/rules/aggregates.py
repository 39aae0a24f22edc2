"""Creating, editing, listing and deleting aggregates, one at a time or a whole topology at once."""

import dataclasses
from typing import Any

from scheduler.engine.fleet import Fleet
from scheduler.model import fields, limits
from scheduler.model.journal import Change, Document
from scheduler.model.text import quoted
from scheduler.model.topology import Aggregate
from scheduler.rules import aggregate_checks as checks
from scheduler.rules.call import Call, Outcome
from scheduler.rules.filing import pinned
from scheduler.rules.listings import existing, page_or_one
from scheduler.rules.state import State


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
    return _save(state, call, _replacement(state, given, ""), [])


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
    values = checks.metadata({k: v for k, v in given.items() if v is not None}, "metadata")
    on = fields.optional(fields.flag, enabled, "enabled")
    why = fields.optional(fields.text, reason, "reason")
    new_level = None if level == "" else fields.optional(fields.name, level, "level")
    old = pinned(state, fleet.aggregates[existing(fleet.aggregates, "aggregate", name)])

    present = _identities(fleet, old)
    leaving = {fleet.node_uuids.get(member, member): member for member in removed}
    staying = {key: m for key, m in present.items() if key not in leaving and m not in leaving}
    joining = {fleet.node_uuids.get(member, member): member for member in added}
    on = old.enabled if on is None else on
    new = dataclasses.replace(
        old,
        hosts=(*staying.values(), *(m for key, m in joining.items() if key not in staying)),
        metadata={**{k: v for k, v in old.metadata.items() if k not in given}, **values},
        level=old.level if level is None else new_level,
        enabled=on,
        reason=None if on else old.reason if why is None else why,
    )
    members = {*present, *old.hosts}
    strangers = [
        f"{quoted(m, 300)} was not a member" for k, m in leaving.items() if k not in members
    ]
    return _save(state, call, pinned(state, new), strangers)


def get_aggregates(
    state: State, call: Call, limit: object = None, marker: object = None, name: object = None
) -> Outcome:
    known = state.fleet.aggregates
    names = page_or_one(known, "aggregate", limit, marker, name)
    return Outcome([_view(state.fleet, known[name]) for name in names])


def delete_aggregate(state: State, call: Call, name: object) -> Outcome:
    key = existing(state.fleet.aggregates, "aggregate", name)
    return Outcome(changes=[Change("aggregates", key, None)])


def apply_topology(
    state: State, call: Call, aggregates: object, prune: object = False, dry_run: object = False
) -> Outcome:
    fleet = state.fleet
    pruning = fields.optional(fields.flag, prune, "prune")
    only_show = fields.optional(fields.flag, dry_run, "dry_run")
    listed = []
    for index, entry in enumerate(fields.listing(aggregates, "aggregates", limits.AGGREGATES)):
        field = f"aggregates[{index}]"
        given = fields.record(
            entry, field, ("name", "hosts", "level", "metadata"), ("name", "hosts")
        )
        listed.append(_replacement(state, given, f"{field}."))
    fields.distinct([aggregate.name for aggregate in listed], "aggregates[].name")

    edits = {**_displaced(state, listed, bool(pruning)), **{a.name: a for a in listed}}
    checks.check_edits(fleet, edits)
    changes = _changes(fleet, edits)
    answer = {
        "changes": [_difference(fleet.aggregates.get(c.key), edits[c.key], c.key) for c in changes],
        "unmatched": [
            {"aggregate": a.name, "host": m} for a in listed for m in _unmatched(fleet, a)
        ],
        "warnings": checks.fencing_warnings(fleet, call.policy, edits),
    }
    return Outcome(answer, [] if only_show else changes)


def _members(value: object, field: str) -> tuple[str, ...]:
    return fields.names(value, field, limits.AGGREGATE_MEMBERS)


def _replacement(state: State, given: dict[str, Any], prefix: str) -> Aggregate:
    """An aggregate as given. A drained one stays drained: only enabling it ends that."""
    name = fields.name(given["name"], f"{prefix}name")
    old = state.fleet.aggregates.get(name) or Aggregate(name)
    metadata = fields.optional(checks.metadata, given.get("metadata"), f"{prefix}metadata")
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
    warnings = warnings + checks.fencing_warnings(fleet, call.policy, edits)
    return Outcome({**_view(fleet, aggregate), "warnings": warnings}, _changes(fleet, edits))


def _displaced(state: State, listed: list[Aggregate], prune: bool) -> dict[str, Aggregate | None]:
    """Unlisted aggregates of the levels listed: deleted, or less the hosts that move out."""
    taken: dict[str, set[str]] = {}
    for aggregate in listed:
        if aggregate.level:
            taken.setdefault(aggregate.level, set()).update(_identities(state.fleet, aggregate))
    edits: dict[str, Aggregate | None] = {}
    for old in state.fleet.aggregates.values():
        if old.level in taken:
            members = _identities(state.fleet, old).items()
            hosts = tuple(member for key, member in members if key not in taken[old.level])
            if prune or len(hosts) < len(members):
                edits[old.name] = (
                    None if prune else pinned(state, dataclasses.replace(old, hosts=hosts))
                )
    return edits


def _identities(fleet: Fleet, aggregate: Aggregate) -> dict[str, str]:
    """Members by what they stand for, so that a node's two spellings are one."""
    return {aggregate.pins.get(m) or fleet.node_uuids.get(m, m): m for m in aggregate.hosts}


def _changes(fleet: Fleet, edits: checks.Edits) -> list[Change]:
    def document(aggregate: Aggregate | None) -> Document | None:
        return {**aggregate.to_document(), "hosts": sorted(aggregate.hosts)} if aggregate else None

    return [
        Change("aggregates", name, new.to_document() if new else None)
        for name, new in sorted(edits.items())
        if document(new) != document(fleet.aggregates.get(name))
    ]


def _difference(old: Aggregate | None, new: Aggregate | None, name: str) -> Document:
    before, after = (set(aggregate.hosts if aggregate else ()) for aggregate in (old, new))
    compared = ["level", "metadata"] if old and new else []
    return {
        "name": name,
        "action": "create" if old is None else "delete" if new is None else "update",
        "added": sorted(after - before),
        "removed": sorted(before - after),
        "changed": [field for field in compared if getattr(old, field) != getattr(new, field)],
    }


def _unmatched(fleet: Fleet, aggregate: Aggregate) -> list[str]:
    return [m for m in aggregate.hosts if not fleet.covered(m, aggregate.pins.get(m))]


def _view(fleet: Fleet, aggregate: Aggregate) -> Document:
    return {
        "name": aggregate.name,
        "hosts": list(aggregate.hosts),
        "metadata": dict(aggregate.metadata),
        "level": aggregate.level,
        "enabled": aggregate.enabled,
        "disabled_reason": aggregate.reason,
        "unmatched": _unmatched(fleet, aggregate),
    }
