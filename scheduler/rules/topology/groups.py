"""Creating, listing and deleting groups."""

from scheduler.model import fields, limits
from scheduler.model.errors import Conflict, InvalidRequest
from scheduler.model.journal import Change, Document
from scheduler.model.text import counted, quoted
from scheduler.model.topology import POLICIES, Group
from scheduler.rules.call import Call, Outcome
from scheduler.rules.listings import existing, page_or_one
from scheduler.rules.names import project_warnings
from scheduler.rules.registry import rpc_method
from scheduler.state.state import State


@rpc_method()
def set_group(
    state: State,
    call: Call,
    name: object,
    policy: object,
    level: object = None,
    max_per_domain: object = 1,
    projects: object = None,
) -> Outcome:
    group = Group(
        fields.name(name, "name"),
        fields.choice(policy, "policy", POLICIES),
        fields.optional(fields.name, level, "level"),
        fields.optional(fields.whole, max_per_domain, "max_per_domain") or 1,
        tuple(sorted(set(fields.optional(fields.names, projects, "projects") or ()))),
    )
    if group.level and not group.by_aggregate:
        raise InvalidRequest(f"level needs a policy over aggregates, such as aggregate-{policy}")
    if group.max_per_domain != 1 and (group.soft or not group.apart):
        raise InvalidRequest("max_per_domain is only for anti-affinity and aggregate-anti-affinity")
    old = state.fleet.groups.get(group.name)
    if old is None and len(state.fleet.groups) >= limits.GROUPS:
        raise InvalidRequest(f"there are already {limits.GROUPS} groups")
    if old and old._replace(projects=group.projects) != group:
        _require_empty(state, group.name, "changed")
    changes = []
    if group != old:
        changes.append(Change("groups", group.name, group.to_document()))
    view = _view(state, group)
    if warnings := project_warnings(state, group.projects):
        view["warnings"] = warnings
    return Outcome(view, changes)


@rpc_method()
def get_groups(
    state: State, call: Call, limit: object = None, marker: object = None, name: object = None
) -> Outcome:
    groups = state.fleet.groups
    return Outcome(
        [_view(state, groups[n]) for n in page_or_one(groups, "group", limit, marker, name)]
    )


@rpc_method()
def delete_group(state: State, call: Call, name: object) -> Outcome:
    key = existing(state.fleet.groups, "group", name)
    _require_empty(state, key, "deleted")
    return Outcome(changes=[Change("groups", key, None)])


def _require_empty(state: State, name: str, verb: str) -> None:
    if members := state.fleet.group_members.get(name):
        has = counted(len(members), "member")
        raise Conflict(f"group {quoted(name)} has {has}, so it cannot be {verb}")


def _view(state: State, group: Group) -> Document:
    members = len(state.fleet.group_members.get(group.name, ()))
    return {"name": group.name, **group.to_document(), "members": members}
