"""The RPC API is a promise. After a release, a change to this table needs a new minor version."""

import inspect

import pytest

from scheduler.client import SchedulerClient
from scheduler.rpc import api
from scheduler.simulate import Simulation

PINNED = """
1.0 abort_move(consumer)
1.0 adopt_claims(claims)
1.0 confirm_claims(consumers, hosts=None)
1.0 delete_aggregate(name)
1.0 delete_group(name)
1.0 delete_host(name)
1.0 explain(request)
1.0 get_agents(limit=None, marker=None)
1.0 get_aggregates(limit=None, marker=None, name=None)
1.0 get_claims(limit=None, marker=None, consumers=None, host=None, group=None, state=None, \
owner=None)
1.0 get_groups(limit=None, marker=None, name=None)
1.0 get_hosts(kind=None, limit=None, marker=None, name=None)
1.0 move_claim(consumer, host=None, from_host=None, force=False, item=None, ttl=None, alternates=0)
1.0 release_claims(consumers, owner=None)
1.0 renew_claims(consumers, ttl=None)
1.0 resize_claim(consumer, resources)
1.0 select_destinations(request)
1.0 set_aggregate(name, hosts, metadata=None, level=None)
1.0 set_group(name, policy, level=None, max_per_domain=1, projects=None)
1.0 set_host(name, enabled, reason=None)
1.0 update_aggregate(name, add_hosts=None, remove_hosts=None, metadata=None, enabled=None, \
reason=None, level=None)
1.0 update_service_capabilities(service_name, host, capabilities, timestamp=None, cluster_name=None)
1.1 amend_claims(claims, owner=None)
1.1 apply_topology(aggregates, prune=False, dry_run=False)
1.1 audit()
1.1 explain_host(request, host)
1.1 get_capacity(request, by=None)
1.1 get_decisions(consumer, limit=10)
1.1 get_snapshot(compressed=False)
1.1 get_status()
"""


def of_the_scheduler():
    simulation = Simulation()
    simulation.ledger.close()
    return {name: found.parameters for name, found in simulation.manager.signatures.items()}


def of_the_client():
    methods = {name: getattr(SchedulerClient, name) for name in api.METHOD_VERSIONS}
    return {name: [*inspect.signature(m).parameters.values()][1:] for name, m in methods.items()}


@pytest.mark.parametrize("side", [of_the_scheduler, of_the_client])
def test_each_methods_version_and_arguments_are_as_promised(side):
    lines = []
    for method, parameters in side().items():
        arguments = ", ".join(str(each.replace(annotation=each.empty)) for each in parameters)
        lines.append(f"{api.METHOD_VERSIONS[method]} {method}({arguments})")
    assert sorted(lines) == PINNED.strip().splitlines()
