"""Checks on an item that do not depend on any host."""

from collections.abc import Sequence

from scheduler.model.errors import NotFound, NoValidHost
from scheduler.model.request import Item
from scheduler.model.text import quoted
from scheduler.rules.call import Call
from scheduler.state.state import State


def check_groups_exist(state: State, items: Sequence[Item]) -> None:
    for item in items:
        for name in item.groups:
            if name not in state.fleet.groups:
                raise NotFound(f"group {quoted(name)} does not exist")


def check_admission(state: State, call: Call, items: Sequence[Item]) -> None:
    """Refuse items that no state of the fleet could serve."""
    for item in items:
        if item.profile and item.profile not in call.profile.named:
            raise NotFound(f"profile {quoted(item.profile)} is not configured")
        for name in item.tenant_groups:
            group = state.fleet.groups.get(name)
            # One answer for both, so that a tenant cannot find out which groups exist.
            if group is None or item.project_id not in group.projects:
                closed = f"group {quoted(name)} is not open to project {quoted(item.project_id)}"
                raise NoValidHost("group_policy", closed)
        check_placement_is_configured(call, item)
    check_groups_exist(state, items)


def check_placement_is_configured(call: Call, item: Item) -> None:
    """Refuse shared resources that nothing would allocate."""
    if item.shared_resources and call.exclude is None:
        raise NoValidHost("unsupported", "shared_resources needs [placement] to be configured")
