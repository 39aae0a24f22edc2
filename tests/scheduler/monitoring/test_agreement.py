"""The commands, get_status and the metrics count one fleet alike, except where documented."""

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from scheduler import summaries
from scheduler.cli.base import ClientCommand
from scheduler.monitoring import census
from scheduler.monitoring.health import Health
from scheduler.monitoring.metrics import Metrics
from tests.support.commands import Billet
from tests.support.fleet import servers, volumes


class DirectClient:
    """Takes the commands' calls straight to the manager, whose clock the tests control."""

    broker = "none"

    def __init__(self, cloud):
        self.get_status = lambda: cloud.call("get_status")
        self.iter_hosts = lambda: cloud.call("get_hosts")
        self.iter_agents = lambda: cloud.call("get_agents")
        self.iter_aggregates = lambda: cloud.call("get_aggregates")


@pytest.fixture
def billet(cloud, monkeypatch):
    monkeypatch.setattr(ClientCommand, "client", DirectClient(cloud))
    return Billet()


@pytest.fixture
def fleet(cloud):
    cloud.nodes("silent", agent="old")
    cloud.wait(61)
    cloud.nodes("n1", "n2", "n3", "n4", "dropped")
    nodes = [{"name": f"n{n}", "resource_class": "gold"} for n in (1, 2, 3, 4)]
    cloud.report("baremetal", "metal", nodes=[*nodes, {}])
    for agent, zone in [("san@a", "east"), ("san@b", "west")]:
        pool = {"total_capacity_gb": 1000, "free_capacity_gb": 600, "availability_zone": zone}
        cloud.report("volume", agent, **pool)
    cloud.report("volume", "vague@a", total_capacity_gb="unknown", free_capacity_gb="unknown")
    inventories = {"VCPU": {"total": 8, "allocation_ratio": 2}, "DISK_GB": {"total": 50}}
    cloud.report("compute", "kvm", hosts=[{"name": "kvm-1", "inventories": inventories}])
    cloud.call("set_aggregate", name="r1", level="rack", hosts=["n1", "n2", "silent", "san@a"])
    cloud.select(
        volumes(["v"], 100, availability_zone="east"),
        servers(["s"], hints={"force_hosts": ["n1"]}),
        {"consumers": ["vm"], "kind": "compute", "resources": {"VCPU": 3}},
    )
    cloud.call("confirm_claims", consumers=["s"])


@pytest.fixture
def gauge(cloud):
    """A metric's sum over the series that have the given labels."""
    metrics = Metrics(cloud.manager, Health(cloud.manager), lambda: 0)

    def gauge(name, **labels):
        metrics.census = census.take(cloud.manager)
        page = generate_latest(metrics.registry).decode()
        return sum(
            sample.value
            for family in text_string_to_metric_families(page)
            for sample in family.samples
            if sample.name == f"billet_{name}" and labels.items() <= sample.labels.items()
        )

    return gauge


def test_the_command_and_the_metrics_agree(fleet, billet, gauge):
    status = billet.json("status")
    assert status["hosts"]["baremetal"] == {"up": 4, "down": 1, "retired": 1, "disabled": 0}
    for kind, counts in status["hosts"].items():
        assert counts == {state: gauge("hosts", kind=kind, state=state) for state in counts}
    assert status["claims"] == {"held": 2, "confirmed": 1, "moving": 0}
    assert status["claims"] == {state: gauge("claims", state=state) for state in status["claims"]}
    assert status["agents"] == {"up": 5, "down": 1, "rejected": 1}
    agents = {state: gauge("agents", state=state) for state in ("up", "down")}
    assert status["agents"] == {**agents, "rejected": gauge("rejected_hosts")}

    shown = billet.ok("status").lines
    for label, kind, resource_class, free, total in [
        ("volume GB", "volume", "DISK_GB", 1100, 2000),
        ("VCPU", "compute", "VCPU", 13, 16),
        ("CUSTOM_GOLD", "baremetal", "CUSTOM_GOLD", 3, 4),
        ("DISK_GB", "compute", "DISK_GB", 50, 50),
    ]:
        assert any(line.startswith(f"{label} {free} {total} ") for line in shown)
        assert gauge("free_capacity", kind=kind, resource_class=resource_class) == free
        assert gauge("capacity", kind=kind, resource_class=resource_class) == total


def test_racks_count_every_host_but_the_retired(fleet, billet):
    rack, rest = billet.json("topology show")
    assert (rack["name"], rack["hosts"], rack["up"]) == ("r1", 4, 3)
    assert rack["usage"] == {
        "nodes": {"free": 2, "total": 3},
        "volume GB": {"free": 500, "total": 1000},
    }
    assert (rest["name"], rest["hosts"], rest["up"]) == (None, 5, 5)


def test_only_the_status_counts_disabled_hosts_and_moving_claims_twice(fleet, cloud, billet, gauge):
    for name in ("n4", "silent", "dropped"):
        cloud.call("set_host", name=name, enabled=False)
    cloud.call("move_claim", consumer="s")

    status = billet.json("status")
    nodes = status["hosts"]["baremetal"]
    assert nodes == {"up": 4, "down": 1, "retired": 1, "disabled": 3}
    assert [gauge("hosts", kind="baremetal", state=state) for state in nodes] == [3, 0, 1, 2]
    assert status["claims"] == {"held": 2, "confirmed": 1, "moving": 1}
    assert [gauge("claims", state=state) for state in status["claims"]] == [2, 0, 1]


def test_only_the_command_raises_a_thin_pools_total_to_what_is_free(cloud, gauge):
    thin = {"thin_provisioning_support": True, "max_over_subscription_ratio": 3}
    cloud.report("volume", "san@a", total_capacity_gb=100, free_capacity_gb=100, **thin)
    shown = summaries.capacity_by_class(cloud.call("get_hosts"))
    assert shown == {"volume GB": {"free": 300, "total": 300}}
    assert (gauge("free_capacity"), gauge("capacity")) == (300, 100)


def test_what_to_fix_names_agents_and_hosts(fleet, billet):
    fixes = [line for line in billet.ok("status").lines if line.startswith("- ")]
    assert [fix.partition(". ")[0].partition(": ")[0] for fix in fixes] == [
        "- 1 agent down",
        "- nodes[4] was left out of the report from baremetal:metal",
        "- 1 host down",
        "- 1 host no longer reported",
    ]
