"""Nova's aggregates and server groups in a real manager."""

import contextlib

import pytest

from scheduler.model.errors import NoValidHost
from scheduler.nova.records import HostAggregate, ServerGroup
from scheduler.nova.scheduler_api import SchedulerAPI
from scheduler.nova.sync.aggregates import AggregateCopier
from scheduler.nova.sync.groups import ServerGroupSync
from scheduler.nova.translate.reports import reports
from scheduler.simulate import Simulation
from tests.support.nova_builders import fleet


@pytest.fixture
def scheduler():
    simulation = Simulation()
    scheduler = SchedulerAPI(simulation.manager)
    for kind, capabilities in reports(fleet(), {}).items():
        scheduler.report(kind, capabilities)
    with contextlib.closing(simulation.ledger):
        yield scheduler


def rack(name, hosts, **metadata):
    return HostAggregate(name, name, frozenset(hosts), {"billet:level": "rack", **metadata})


def copies(scheduler):
    return {
        name: (a["hosts"], a["level"]) for name, a in scheduler.copies("get_aggregates").items()
    }


def adopt(scheduler, consumer, owner="nova", **fields):
    entry = {"consumer": consumer, "host": "a", "resources": {"VCPU": 1}, "owner": owner}
    scheduler.call("adopt_claims", claims=[entry | fields])


def test_two_hosts_swap_racks_in_one_update_and_then_nothing_is_written(scheduler):
    scheduler.call("set_aggregate", name="operators", hosts=["c"])
    AggregateCopier(scheduler).update(fleet(rack("r1", "a"), rack("r2", "b"), rack("r3", "c")))

    swapped = fleet(rack("r1", "b"), rack("r2", "a"))
    AggregateCopier(scheduler).update(swapped)
    assert copies(scheduler) == {"nova:r1": (["b"], "rack"), "nova:r2": (["a"], "rack")}
    assert scheduler.named("get_aggregates", "operators")
    entry = scheduler.call("get_status")["ledger"]["entry"]
    AggregateCopier(scheduler).update(swapped)
    assert scheduler.call("get_status")["ledger"]["entry"] == entry


def test_a_copy_that_overlaps_another_rack_keeps_its_metadata(scheduler, caplog):
    copier = AggregateCopier(scheduler)
    for _ in range(2):
        copier.update(fleet(rack("r1", "a"), rack("r2", "ab", filter_tenant_id="red")))

    assert copies(scheduler)["nova:r2"] == (["a", "b"], None)
    assert scheduler.named("get_aggregates", "nova:r2")["metadata"]["filter_tenant_id"] == "red"
    assert sum("Cannot copy aggregate nova:r2" in line for line in caplog.messages) == 1


@pytest.mark.parametrize(
    "rejected",
    [
        {"max_instances_per_host": "many"},
        {"aggregate_image_filter_strict_isolation": "very"},
        {f"filter_tenant_id{number}": "red" for number in range(300)},
    ],
)
def test_a_rejected_aggregate_closes_its_hosts_and_keeps_its_images_in(scheduler, rejected):
    def hosts_for(metadata, **image):
        made = fleet(rack("r1", "ab", **metadata))
        scheduler.report(
            "compute",
            reports(made.with_unfenced(AggregateCopier(scheduler).update(made)), {})["compute"],
        )
        item = {"consumers": ["s"], "kind": "compute", "resources": {"VCPU": 1}, "image": image}
        (verdict,) = scheduler.call("explain", request={"items": [item]})["items"]
        return "".join(sorted(entry["host"] for entry in verdict["ranking"]))

    fence = {"exclusive_image:licence": "oracle"}
    assert hosts_for(rejected) == "cd"
    assert hosts_for(rejected | fence, licence="oracle") == ""
    assert hosts_for(fence, licence="oracle") == "ab"


def test_a_multiplier_that_is_no_number_is_ignored_as_in_nova(scheduler, caplog):
    copier = AggregateCopier(scheduler)
    metadata = {"ram_weight_multiplier": "heavy", "cpu_weight_multiplier": "2"}
    for _ in range(2):
        assert copier.update(fleet(rack("r1", "ab", **metadata))) == set()

    copied = scheduler.named("get_aggregates", "nova:r1")["metadata"]
    assert copied.keys() & metadata.keys() == {"cpu_weight_multiplier"}
    assert sum("Ignoring ram_weight_multiplier" in line for line in caplog.messages) == 1


def test_a_copy_does_not_fence_the_pools_on_a_hypervisor(scheduler):
    pool = {"total_capacity_gb": 10, "free_capacity_gb": 10, "volume_backend_name": "lvm"}
    report = {"service_name": "volume", "host": "a@lvm", "capabilities": pool}
    scheduler.call("update_service_capabilities", **report)
    AggregateCopier(scheduler).update(fleet(rack("r1", "a", filter_tenant_id="red")))

    item = {"consumers": ["v"], "kind": "volume", "resources": {"DISK_GB": 1}, "project_id": "blue"}
    assert scheduler.call("explain", request={"items": [item]})["feasible"]


def test_a_lift_moves_the_members_and_lasts_while_there_are_any(scheduler):
    groups = ServerGroupSync(scheduler, None, ["rack"])
    group = ServerGroup("g", "anti-affinity", 2, ["ours", "theirs", "unplaced"])
    scheduler.call("set_group", name="operators", policy="soft-affinity")
    adopt(scheduler, "ours", groups=["operators"])
    adopt(scheduler, "theirs", owner="batch")

    assert groups.prepare(group) == ["nova:g"]
    assert groups.prepare(group, ["rack"]) == groups.prepare(group) == ["nova:g:rack"]
    lifted = scheduler.named("get_groups", "nova:g:rack")
    assert (lifted["policy"], lifted["max_per_domain"]) == ("aggregate-anti-affinity", 2)
    assert {name: claim["groups"] for name, claim in scheduler.claims(group.members).items()} == {
        "ours": ["nova:g:rack", "operators"],
        "theirs": [],
    }
    scheduler.release(["ours"])
    assert groups.prepare(group) == ["nova:g"]


def test_spread_by_needs_a_group(scheduler):
    with pytest.raises(NoValidHost, match="needs a server group"):
        ServerGroupSync(scheduler, None, ["rack"]).prepare(None, ["rack"])
