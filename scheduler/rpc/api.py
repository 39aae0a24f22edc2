"""Where Billet's services listen, and the version that brought each method."""

EXCHANGE = "billet"
SCHEDULER_TOPIC = "billet-scheduler"
SCHEDULER_VERSION = "1.1"
AGENT_TOPIC = "billet-agent"
AGENT_VERSION = "1.2"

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
}
METHOD_VERSIONS = {name: since for since, names in _METHODS.items() for name in names.split()}
