"""Deciding for one of Nova's requests without committing to the decision."""

from scheduler.nova.placing.deciding import Decider
from tests.support.nova_builders import spec
from tests.support.nova_rig import SERVER

CONSTRAINTS = {"image": {}, "groups": [], "tenant_groups": []}


def decide(rig, request, failures=()):
    """The nodes that the request would get, from a question that claims nothing."""

    def explain(item):
        question = {"items": [item | {"consumers": [SERVER]}]}
        (answer,) = rig.scheduler.call("explain", request=question)["items"]
        best, *others = (entry["host"] for entry in answer["ranking"])
        return [{"host": best, "alternates": others}]

    fleet = rig.sync.fleet
    decider = Decider(request, rig.settings, rig.scheduler, rig.apis)
    decider.prepare(fleet)
    decider.count_failure(failures)
    selections = decider.choose(fleet, rig.sync.agent_hosts, CONSTRAINTS, select=explain)
    (destinations,) = decider.destinations(fleet, selections, CONSTRAINTS)
    return [destination.node.name for destination in destinations]


def test_a_decision_writes_nothing_and_is_what_a_boot_then_gets(rig):
    before = rig.scheduler.call("get_status")["ledger"]["entry"]
    decided = decide(rig, spec(ignore_hosts=["a"]))

    assert rig.scheduler.call("get_status")["ledger"]["entry"] == before
    assert not rig.placement.held
    assert decided == rig.place(spec(ignore_hosts=["a"])) == ["b", "c", "d"]


def test_a_host_is_left_out_only_after_its_second_failure(rig):
    assert decide(rig, spec(), failures=["a", "b", "b"]) == ["a", "c", "d"]
