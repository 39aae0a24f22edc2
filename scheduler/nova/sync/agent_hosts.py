"""Finds the hosts that one of Billet's own agents reports, and whether Nova can use each."""

from scheduler.nova.fleet import KINDS, AgentHosts, NovaFleet
from scheduler.nova.scheduler_api import OWNER, SchedulerAPI


def find_agent_hosts(scheduler: SchedulerAPI, fleet: NovaFleet) -> dict[str, AgentHosts]:
    """The hosts of each kind."""
    agents = scheduler.listing("get_agents")
    kinds_with_agents = {agent["service_name"] for agent in agents if agent["host"] != OWNER}
    return {
        kind: _of_kind(scheduler, fleet, kind) if kind in kinds_with_agents else AgentHosts()
        for kind in KINDS
    }


def _of_kind(scheduler: SchedulerAPI, fleet: NovaFleet, kind: str) -> AgentHosts:
    usable, unusable = set(), set()
    for host in scheduler.listing("get_hosts", kind=kind):
        if host["agent"] == f"{kind}:{OWNER}":
            continue
        node = fleet.nodes.get(host["name"])
        # Nova frees a node in Placement some time after Ironic shows it free.
        if node and node.in_service and not (node.reserved and any(host["free"].values())):
            usable.add(host["name"])
        else:
            unusable.add(host["name"])
    return AgentHosts(frozenset(usable), frozenset(unusable))
