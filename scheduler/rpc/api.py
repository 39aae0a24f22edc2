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
    # This version also adds the key keep_rules to items.
    "1.2": """
        record_shadowed_requests get_shadow_report
        move_claims plan_moves
    """,
}
SCHEDULER_VERSION = list(_METHODS)[-1]
METHOD_VERSIONS = {name: since for since, names in _METHODS.items() for name in names.split()}


def version_needed(method: str, arguments: Mapping[str, Any]) -> tuple[str, str]:
    """The oldest version that can carry a call, and the name of what needs that version."""
    if any(
        isinstance(item, Mapping) and "keep_rules" in item for item in _items(method, arguments)
    ):
        return "1.2", f"{method} with keep_rules"
    return METHOD_VERSIONS[method], method


def _items(method: str, arguments: Mapping[str, Any]) -> list[object]:
    """The items with which a call replaces the rules of claims."""
    if method == "move_claim":
        return [arguments.get("item")]
    if method == "adopt_claims" and isinstance(arguments.get("claims"), list | tuple):
        return list(arguments["claims"])
    return []
