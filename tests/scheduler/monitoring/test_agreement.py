"""The commands, the metrics and the web page count one fleet alike, except where documented."""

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
from tests.support.simulated import Client, server
from tests.support.web import serving


@pytest.fixture
def billet(cloud, monkeypatch):
    monkeypatch.setattr(ClientCommand, "client", Client(cloud))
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
    usage = {name: (each["free"], each["total"]) for name, each in rack["usage"].items()}
    assert usage == {"nodes": (2, 3), "volume GB": (500, 1000)}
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


def thin(name, total, free, provisioned, ratio=2.0):
    return {
        "pool_name": name,
        "total_capacity_gb": total,
        "free_capacity_gb": free,
        "provisioned_capacity_gb": provisioned,
        "thin_provisioning_support": True,
        "max_over_subscription_ratio": ratio,
    }


def fixes(cloud):
    return cloud.call("get_summary")["to_fix"]


def test_a_thin_pool_that_is_nearly_written_shows_as_such(cloud, billet, gauge):
    for free in (300_000, 12_000):  # The second report differs only in its figures.
        cloud.report("volume", "ceph@a", pools=[thin("rbd", 400_000, free, 420_000)])
    [row] = [line for line in billet.ok("status").lines if line.startswith("volume GB")]
    assert row == "volume GB 380000 800000 █████░░░░░ 52% █████████░ 97% 400000"
    assert "380000/800000 GB 388000/400000 GB (97%)" in billet.ok("host list").lines[1]
    assert summaries.fullness(cloud.call("get_hosts")[0]) == 0.97
    assert gauge("thin_pool_written_ratio") == 0.97

    # Neither empty pools beside it nor disabling it makes its writes safe.
    cloud.report("volume", "new@a", pools=[thin("rbd", 4_000_000, 4_000_000, 0)])
    cloud.call("set_host", name="ceph@a#rbd", enabled=False)
    assert gauge("thin_pool_written_ratio") == 0.97
    assert fixes(cloud)[0].startswith("Thin storage over 90% written: ceph@a#rbd (97%).")


@pytest.fixture
def mixed(cloud):
    """Ten thin pools of one cluster in two zones, a thick pool, and hypervisors with fences."""
    for zone, names in [("east", "01234"), ("west", "56789")]:
        pools = [thin(name, 1000, 400, 1500) for name in names]
        cloud.report("volume", f"ceph@{zone}", pools=pools, availability_zone=zone)
    cloud.report("volume", "lvm@a", total_capacity_gb=100, free_capacity_gb=70)
    hosts = [{"name": name, "inventories": {"VCPU": {"total": 10}}} for name in "abc"]
    cloud.report("compute", "kvm", hosts=hosts)
    for name, hosts, metadata in [
        ("ceph", ["ceph"], {"shared_capacity": "true"}),
        ("windows", ["b"], {"exclusive_image:os_distro": "windows"}),
        ("bank", ["c"], {"filter_tenant_id": "p"}),
    ]:
        cloud.call("set_aggregate", name=name, hosts=hosts, metadata=metadata)
    cloud.call("set_aggregate", name="r10", level="rack", hosts=["ceph@west", "b", "c"])
    cloud.call("set_aggregate", name="r2", level="rack", hosts=["ceph@east", "lvm", "a"])
    cloud.select(
        volumes(["v"], 100), {"consumers": ["s"], "kind": "compute", "resources": {"VCPU": 8}}
    )
    slot = {"consumers": ["x"], "kind": "compute", "resources": {"VCPU": 2}}
    cloud.call("set_reservation", name="spare", request={"items": [slot]})


def test_thin_shared_and_fenced_capacity_is_the_same_everywhere(mixed, cloud, billet, gauge):
    summary = billet.json("status")["summary"]
    keys = ["free", "total", "size", "written", "reserved", "fenced_free", "fenced_total"]
    assert summary["capacity"] == {
        "volume GB": dict(zip(keys, [470, 2100, 1100, 630, 0, 0, 0], strict=True)),
        "VCPU": dict(zip(keys, [20, 30, 30, None, 2, 20, 20], strict=True)),
    }
    assert [zone["name"] for zone in summary["zones"]] == ["east+west", None]
    names = ["free_", "promisable_", "", "written_", "reserved_", "fenced_free_", "fenced_"]
    for kind, amounts in zip(["volume", "compute"], summary["capacity"].values(), strict=True):
        served = [gauge(f"{name}capacity", kind=kind) for name in names]
        assert served == [amounts[key] or 0 for key in keys]
    assert gauge("reservation_slots", state="free") == 1
    assert summary["to_fix"] == [
        "Over 90% promised: VCPU outside fences. Add hosts or release claims."
    ]

    racks = billet.json("topology show")
    assert [(r["name"], r["usage"]["volume GB"]["size"]) for r in racks] == [
        ("r2", 1100),
        ("r10", 1000),
    ]
    with serving(cloud) as site:
        assert site.api("fleet").json["summary"] == summary
        rows = site.api("map").json["rows"]
        assert [rack["summary"] for row in rows for rack in row["racks"]] == racks
        page = site.page("fleet").words
    assert "Volumes, promised 470 GB 2,100 GB 78% Volumes, written 470 GB 1,100 GB 57%" in page
    assert "VCPUs 20 30 33% 20 of the free is only for certain images or projects. 2 of" in page
    assert summary["to_fix"][0] in page

    # A client that sums up the listings itself, as for an older scheduler, finds the same.
    ClientCommand.client.refused.add("get_summary")
    assert (billet.json("status")["summary"], billet.json("topology show")) == (summary, racks)


def test_a_full_zone_is_something_to_fix_when_the_alert_fires(cloud, gauge):
    hosts = [{"name": name, "inventories": {"VCPU": {"total": 4}}} for name in "abc"]
    cloud.report("compute", "kvm", hosts=hosts)
    cloud.call("set_aggregate", name="e", hosts=["a"], metadata={"availability_zone": "east"})
    cloud.select(server(4, availability_zone="east"))
    assert [gauge(f"{name}_capacity", zone="east") for name in ("free", "promisable")] == [0, 4]
    assert fixes(cloud) == ["Over 90% promised: VCPU in zone east. Add hosts or release claims."]


def test_nodes_are_counted_by_their_condition(cloud, billet, gauge):
    nodes = {
        "free": {},
        "busy": {"provision_state": "active", "last_error": "long ago"},
        "planned": {"maintenance": True, "maintenance_reason": "new disks"},
        "wiped": {"provision_state": "clean wait"},
        "new": {"provision_state": "enroll"},
        "n10": {"provision_state": "clean failed", "last_error": "disk 2\nis gone"},
        "n9": {"maintenance": True, "fault": "power failure"},
    }
    listed = [{"name": name, "resource_class": "gold", **rest} for name, rest in nodes.items()]
    cloud.report("baremetal", "metal", nodes=listed)
    counts = {"up": 2, "maintenance": 1, "cleaning": 1, "error": 2, "unavailable": 1}
    assert cloud.call("get_summary")["hosts"]["baremetal"] == counts
    assert {state: gauge("hosts", state=state) for state in counts} == counts
    assert (gauge("free_capacity"), gauge("capacity")) == (1, 2)
    assert [fix.partition(". ")[0] for fix in fixes(cloud)] == [
        "Node n9 is in error: power failure",
        "Node n10 is in error: clean failed: disk 2\\nis gone",
    ]
    shown = billet.ok("host list --state maintenance -c name -c state -c reason")
    assert shown.lines[1:] == ["planned maintenance new disks"]
    for_a_script = billet.ok("host list --state maintenance -f value -c state -c condition")
    assert for_a_script.lines == ["up maintenance"]


def test_planned_downtime_is_nothing_to_fix(cloud):
    cloud.nodes("n1", agent="rack1")
    cloud.call("set_aggregate", name="r1", hosts=["n1"])
    cloud.wait(61)
    cloud.report(
        "compute",
        "nova",
        hosts=[
            {"name": "h", "inventories": {"VCPU": {"total": 1}}, "down": True}
            | {"disabled_reason": "its service is disabled in Nova"}
        ],
    )
    assert [fix.partition(". ")[0] for fix in fixes(cloud)] == [
        "1 agent down: baremetal:rack1",
        "1 host down: n1",
    ]
    cloud.call("update_aggregate", name="r1", enabled=False)
    assert fixes(cloud) == []


def test_a_stranded_slot_is_something_to_fix(cloud, gauge):
    cloud.nodes("n1")
    cloud.call("set_reservation", name="r", request={"items": [servers(["x"])]})
    cloud.call("set_host", name="n1", enabled=False)
    assert fixes(cloud) == ["1 reserved slot unusable. See 'billet audit'."]
    assert gauge("reservation_slots", state="stranded") == 1


def test_what_to_fix_names_agents_and_hosts(fleet, billet):
    shown = [line for line in billet.ok("status").lines if line.startswith("- ")]
    assert [fix.partition(". ")[0].partition(": ")[0] for fix in shown] == [
        "- 1 agent down",
        "- nodes[4] was left out of the report from baremetal:metal",
        "- 1 host down",
        "- 1 host no longer reported",
    ]
