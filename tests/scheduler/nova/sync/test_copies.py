"""Nova's aggregates and server groups in a real manager."""

import contextlib

import pytest

from scheduler.model.errors import NoValidHost
from scheduler.nova.fleet import Aggregate, reports
from scheduler.nova.scheduler_api import SchedulerAPI
from scheduler.nova.sync.aggregates import Mirror
from scheduler.nova.sync.groups import Groups
from scheduler.nova.translate.request import ServerGroup
from scheduler.simulate import Simulation
from tests.support.nova_builders import fleet


@pytest.fixture
def core():
    simulation = Simulation()
    core = SchedulerAPI(simulation.manager)
    for kind, capabilities in reports(fleet(), {}).items():
        core.report(kind, capabilities)
    with contextlib.closing(simulation.ledger):
        yield core


def rack(name, hosts, **metadata):
    return Aggregate(name, name, frozenset(hosts), {"billet:level": "rack", **metadata})


def copies(core):
    return {name: (a["hosts"], a["level"]) for name, a in core.copies("get_aggregates").items()}


def adopt(core, consumer, owner="nova", **fields):
    entry = {"consumer": consumer, "host": "a", "resources": {"VCPU": 1}, "owner": owner}
    core.call("adopt_claims", claims=[entry | fields])


def test_two_hosts_swap_racks_in_one_update_and_then_nothing_is_written(core):
    core.call("set_aggregate", name="operators", hosts=["c"])
    Mirror(core).update(fleet(rack("r1", "a"), rack("r2", "b"), rack("r3", "c")))

    swapped = fleet(rack("r1", "b"), rack("r2", "a"))
    Mirror(core).update(swapped)
    assert copies(core) == {"nova:r1": (["b"], "rack"), "nova:r2": (["a"], "rack")}
    assert core.named("get_aggregates", "operators")
    entry = core.call("get_status")["ledger"]["entry"]
    Mirror(core).update(swapped)
    assert core.call("get_status")["ledger"]["entry"] == entry


def test_a_copy_that_overlaps_another_rack_keeps_its_metadata(core, caplog):
    mirror = Mirror(core)
    for _ in range(2):
        mirror.update(fleet(rack("r1", "a"), rack("r2", "ab", filter_tenant_id="red")))

    assert copies(core)["nova:r2"] == (["a", "b"], None)
    assert core.named("get_aggregates", "nova:r2")["metadata"]["filter_tenant_id"] == "red"
    assert sum("Cannot copy aggregate nova:r2" in line for line in caplog.messages) == 1


@pytest.mark.parametrize(
    "rejected",
    [
        {"ram_weight_multiplier": "heavy"},
        {"aggregate_image_filter_strict_isolation": "very"},
        {f"filter_tenant_id{number}": "red" for number in range(300)},
    ],
)
def test_a_rejected_aggregate_closes_its_hosts_and_keeps_its_images_in(core, rejected):
    def hosts_for(metadata, **image):
        made = fleet(rack("r1", "ab", **metadata))
        core.report("compute", reports(made.closing(Mirror(core).update(made)), {})["compute"])
        item = {"consumers": ["s"], "kind": "compute", "resources": {"VCPU": 1}, "image": image}
        (verdict,) = core.call("explain", request={"items": [item]})["items"]
        return "".join(sorted(entry["host"] for entry in verdict["ranking"]))

    fence = {"exclusive_image:licence": "oracle"}
    assert hosts_for(rejected) == "cd"
    assert hosts_for(rejected | fence, licence="oracle") == ""
    assert hosts_for(fence, licence="oracle") == "ab"


def test_a_copy_does_not_fence_the_pools_on_a_hypervisor(core):
    pool = {"total_capacity_gb": 10, "free_capacity_gb": 10, "volume_backend_name": "lvm"}
    report = {"service_name": "volume", "host": "a@lvm", "capabilities": pool}
    core.call("update_service_capabilities", **report)
    Mirror(core).update(fleet(rack("r1", "a", filter_tenant_id="red")))

    item = {"consumers": ["v"], "kind": "volume", "resources": {"DISK_GB": 1}, "project_id": "blue"}
    assert core.call("explain", request={"items": [item]})["feasible"]


def test_a_lift_moves_the_members_and_lasts_while_there_are_any(core):
    groups = Groups(core, None, ["rack"])
    group = ServerGroup("g", "anti-affinity", 2, ["ours", "theirs", "unplaced"])
    core.call("set_group", name="operators", policy="soft-affinity")
    adopt(core, "ours", groups=["operators"])
    adopt(core, "theirs", owner="batch")

    assert groups.prepare(group) == ["nova:g"]
    assert groups.prepare(group, ["rack"]) == groups.prepare(group) == ["nova:g:rack"]
    lifted = core.named("get_groups", "nova:g:rack")
    assert (lifted["policy"], lifted["max_per_domain"]) == ("aggregate-anti-affinity", 2)
    assert {name: claim["groups"] for name, claim in core.claims(group.members).items()} == {
        "ours": ["nova:g:rack", "operators"],
        "theirs": [],
    }
    core.release(["ours"])
    assert groups.prepare(group) == ["nova:g"]


def test_spread_by_needs_a_group(core):
    with pytest.raises(NoValidHost, match="needs a server group"):
        Groups(core, None, ["rack"]).prepare(None, ["rack"])
