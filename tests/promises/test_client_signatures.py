"""The RPC API is a promise, on the scheduler's side and on the client's.

A new method of a new minor version needs no edit here. A release adds its methods to the table.
"""

import inspect

import pytest

from scheduler.client import SchedulerClient
from scheduler.rpc import api
from scheduler.simulate import Simulation

LAST_RELEASED = (1, 1)
RELEASED = """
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


def numbers(version):
    return tuple(int(number) for number in version.split("."))


def written_out(method, parameters):
    """The method with the arguments that callers of released versions may give it."""
    added = api.ARGUMENTS_SINCE_1_2.get(method, [])
    released, later = (
        parameters[: len(parameters) - len(added)],
        parameters[len(parameters) - len(added) :],
    )
    assert sorted(each.name for each in later) == sorted(added), "new arguments come last"
    arguments = ", ".join(str(each.replace(annotation=each.empty)) for each in released)
    return f"{api.METHOD_VERSIONS[method]} {method}({arguments})"


@pytest.mark.parametrize("side", [of_the_scheduler, of_the_client])
def test_released_versions_keep_exactly_their_methods_and_arguments(side):
    """An older scheduler would refuse a method or an argument that was added to its version."""
    lines = [
        written_out(method, parameters)
        for method, parameters in side().items()
        if numbers(api.METHOD_VERSIONS[method]) <= LAST_RELEASED
    ]
    assert sorted(lines) == RELEASED.strip().splitlines()


def test_the_scheduler_and_the_client_have_the_same_methods_and_arguments():
    served, called = (
        {written_out(method, parameters) for method, parameters in side().items()}
        for side in (of_the_scheduler, of_the_client)
    )
    assert served == called


def test_the_scheduler_serves_every_version_that_a_client_sends():
    keeping_rules = api.version_needed("move_claim", {"item": {"keep_rules": True}})[0]
    served = numbers(api.SCHEDULER_VERSION)
    for version in {*api.METHOD_VERSIONS.values(), keeping_rules}:
        assert (served[0], 0) <= numbers(version) <= served
