"""``apply_topology``: many aggregates in one commit."""

import dataclasses

from scheduler.model import fields, limits
from scheduler.model.errors import InvalidRequest
from scheduler.model.journal import Document
from scheduler.model.text import quoted
from scheduler.model.topology import Aggregate
from scheduler.rules.call import Call, Outcome
from scheduler.rules.reconcile.nodes import pinned
from scheduler.rules.registry import rpc_method
from scheduler.rules.topology import aggregate_checks as checks
from scheduler.rules.topology.aggregates import changes_of, identities_of, replacement, unmatched_of
from scheduler.state.state import State

_FIELDS = ("name", "hosts", "level", "metadata")


@rpc_method()
def apply_topology(
    state: State,
    call: Call,
    aggregates: object,
    prune: object = False,
    dry_run: object = False,
    add: object = False,
) -> Outcome:
    fleet = state.fleet
    pruning = fields.optional(fields.flag, prune, "prune")
    only_show = fields.optional(fields.flag, dry_run, "dry_run")
    adding = fields.optional(fields.flag, add, "add")
    if adding and pruning:
        raise InvalidRequest("add and prune cannot both be set")
    listed = []
    for index, entry in enumerate(fields.listing(aggregates, "aggregates", limits.AGGREGATES)):
        field = f"aggregates[{index}]"
        given = fields.record(entry, field, _FIELDS, required=("name", "hosts"))
        new = replacement(state, call, given, f"{field}.")
        old = fleet.aggregates.get(new.name)
        listed.append(_merged(state, old, new) if adding and old else new)
    fields.distinct([aggregate.name for aggregate in listed], "aggregates[].name")

    edits = {**_displaced(state, listed, bool(pruning)), **{a.name: a for a in listed}}
    checks.check_edits(fleet, edits)
    changes = changes_of(fleet, edits)
    answer = {
        "changes": [_difference(fleet.aggregates.get(c.key), edits[c.key], c.key) for c in changes],
        "unmatched": [
            {"aggregate": a.name, "host": m} for a in listed for m in unmatched_of(fleet, a)
        ],
        "warnings": checks.fencing_warnings(fleet, call.profile, edits)
        + checks.tenant_warnings(state, edits),
    }
    return Outcome(answer, [] if only_show else changes)


def _merged(state: State, old: Aggregate, new: Aggregate) -> Aggregate:
    """The new aggregate, with the hosts, metadata and level that only the old one has."""
    hosts = identities_of(state.fleet, old) | identities_of(state.fleet, new)
    if len(hosts) > limits.AGGREGATE_MEMBERS:
        raise InvalidRequest(f"{quoted(old.name)} would have over {limits.AGGREGATE_MEMBERS} hosts")
    metadata = {**old.metadata, **new.metadata}
    if len(metadata) > limits.MAPPING_KEYS:
        raise InvalidRequest(f"{quoted(old.name)} would have over {limits.MAPPING_KEYS} keys")
    merged = dataclasses.replace(
        new, hosts=tuple(hosts.values()), metadata=metadata, level=new.level or old.level
    )
    return pinned(state, merged)


def _displaced(state: State, listed: list[Aggregate], prune: bool) -> dict[str, Aggregate | None]:
    """Edits to the existing aggregates of the levels that are listed.

    With ``prune`` they are deleted. Otherwise they lose the hosts that a listed aggregate takes.
    """
    taken: dict[str, set[str]] = {}
    for aggregate in listed:
        if aggregate.level:
            taken.setdefault(aggregate.level, set()).update(identities_of(state.fleet, aggregate))
    edits: dict[str, Aggregate | None] = {}
    for old in state.fleet.aggregates.values():
        if old.level in taken:
            members = identities_of(state.fleet, old).items()
            hosts = tuple(member for key, member in members if key not in taken[old.level])
            if prune:
                edits[old.name] = None
            elif len(hosts) < len(members):
                edits[old.name] = pinned(state, dataclasses.replace(old, hosts=hosts))
    return edits


def _difference(old: Aggregate | None, new: Aggregate | None, name: str) -> Document:
    before, after = (set(aggregate.hosts if aggregate else ()) for aggregate in (old, new))
    changed = []
    if old is None:
        action = "create"
    elif new is None:
        action = "delete"
    else:
        action = "update"
        changed = [key for key in ("level", "metadata") if getattr(old, key) != getattr(new, key)]
    return {
        "name": name,
        "action": action,
        "added": sorted(after - before),
        "removed": sorted(before - after),
        "changed": changed,
    }
