"""Where Billet's services listen, and the version that brought each method and argument."""

from collections.abc import Mapping
from typing import Any

EXCHANGE = "billet"
SCHEDULER_TOPIC = "billet-scheduler"
AGENT_TOPIC = "billet-agent"
AGENT_VERSION = "1.2"

# A released version's methods never change. A new method goes under a new minor version.
_METHODS = {
    "1.0": """
        update_service_capabilities select_destinations explain
        confirm_claims renew_claims release_claims get_claims
        move_claim abort_move resize_claim adopt_claims
        get_hosts set_host delete_host get_agents
        set_aggregate update_aggregate get_aggregates delete_aggregate
        set_group get_groups delete_group
    """,
    "1.1": """
        explain_host get_decisions get_capacity audit get_snapshot apply_topology get_status
        amend_claims
    """,
    "1.2": """
        record_shadowed_requests get_shadow_report
        move_claims plan_moves get_survival
        set_reservation get_reservations delete_reservation
        get_history get_event get_host find_claims get_summary
        get_node_names check_request get_options
    """,
}
# Version 1.2 also adds these arguments to older methods, and these keys to the items of claims.
ARGUMENTS_SINCE_1_2 = {
    "apply_topology": ["add"],
    "get_claims": ["project_id", "aggregate"],
}
_KEYS_SINCE_1_2 = ["keep_rules", "size_unknown", "profile", "flavor", "image_id", "scheduler_hints"]
SCHEDULER_VERSION = list(_METHODS)[-1]
METHOD_VERSIONS = {name: since for since, names in _METHODS.items() for name in names.split()}


def version_needed(method: str, arguments: Mapping[str, Any]) -> tuple[str, str]:
    """The oldest version that can carry a call, and the name of what needs that version."""
    added = [name for name in ARGUMENTS_SINCE_1_2.get(method, ()) if name in arguments]
    items = [item for item in _items(method, arguments) if isinstance(item, Mapping)]
    added += [key for key in _KEYS_SINCE_1_2 if any(key in item for item in items)]
    if added:
        return "1.2", f"{method} with {added[0]}"
    return METHOD_VERSIONS[method], method


def _items(method: str, arguments: Mapping[str, Any]) -> list[object]:
    """The items with which a call replaces the rules of claims."""
    if method == "move_claim":
        return [arguments.get("item")]
    if method == "adopt_claims" and isinstance(arguments.get("claims"), list | tuple):
        return list(arguments["claims"])
    return []
