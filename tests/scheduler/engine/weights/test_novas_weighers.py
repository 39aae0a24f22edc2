"""Nova's weighers, on Billet's own reports."""

import pytest

from tests.support import parts
from tests.support.simulated import Simulated, server


def cloud_with(weighers, hosts, **options):
    """``hosts`` has each hypervisor's capabilities."""
    cloud = Simulated(compute_weighers=weighers, **options)
    cloud.hypervisors(**{name: {"capabilities": facts} for name, facts in hosts.items()})
    return cloud


def test_a_batch_evens_out_the_operations_under_way():
    cloud = cloud_with("IoOpsWeigher", {"busy": {"num_io_ops": 2}, "idle": {}})
    assert cloud.select(server(1, "a b c d")) == ["idle", "idle", "busy", "idle"]


def test_hosts_with_free_devices_are_kept_for_those_who_need_them():
    totals = {"four": 4, "three": 3}
    hosts = [parts.host(name, pci_pools=[parts.pool(n, kind="gpu")]) for name, n in totals.items()]
    cloud = parts.Cloud(*hosts, parts.host("without"), compute_weighers="PCIWeigher")
    assert cloud.ranked(parts.needing({"VCPU": 1})) == ["without", "three", "four"]
    batch = parts.needing({"VCPU": 1}, "a b c d", pci=[parts.devices(kind="gpu")])
    assert cloud.select(batch) == ["three", "three", "three", "four"]


def test_the_newest_hypervisor_is_first():
    hosts = {"none": {}, "old": {"hypervisor_version": 6}, "new": {"hypervisor_version": 8}}
    assert cloud_with("HypervisorVersionWeigher", hosts).ranked(server(1)) == ["new", "old", "none"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["cool", "hot", "silent"]),
        ({"metrics_weight_multiplier": -1}, ["hot", "cool", "silent"]),
        (
            {"metrics_required": False, "metrics_weight_of_unavailable": -50},
            ["cool", "silent", "hot"],
        ),
    ],
)
def test_metrics_are_summed_by_their_ratios(options, expected):
    hosts = {"silent": {}, "hot": {"metrics": {"load": 90}}, "cool": {"metrics": {"load": 10}}}
    cloud = cloud_with("MetricsWeigher", hosts, metrics_weight_setting="load=-1", **options)
    assert cloud.ranked(server(1)) == expected


def test_a_column_of_figures_follows_the_reports():
    cloud = cloud_with("MetricsWeigher", {}, metrics_weight_setting="load=1")
    for loads in ({"a": 1, "b": 2}, {"a": 3, "b": 2}, {f"h{n}": n for n in range(40)}):
        cloud.hypervisors(
            **{h: {"capabilities": {"metrics": {"load": n}}} for h, n in loads.items()}
        )
        assert cloud.ranked(server(1))[0] == max(loads, key=loads.get)


def test_images_draw_their_like_for_as_long_as_the_claims_last():
    cloud = cloud_with(
        "ImagePropertiesWeigher", {"a": {}, "b": {}}, image_props_weight_multiplier=1
    )
    windows = {"image": {"os_distro": "windows", "licence": "paid"}}
    cloud.select(server(1, "custom", image={"licence": "paid"}, hints={"force_hosts": ["a"]}))
    cloud.select(server(1, "first", hints={"force_hosts": ["b"]}, **windows))
    assert cloud.ranked(server(1, **windows)) == ["b", "a"]
    cloud.release_claims(consumers=["first"])
    assert cloud.ranked(server(1, **windows)) == ["a", "b"]


@pytest.mark.parametrize(("multiplier", "expected"), [(1e6, "home"), (-1e6, "away")])
def test_a_server_stays_in_its_cell_unless_the_multiplier_is_negative(multiplier, expected):
    hosts = {"away": {"cell_uuid": "2"}, "home": {"cell_uuid": "1"}}
    cloud = cloud_with("CrossCellWeigher", hosts, cross_cell_move_weight_multiplier=multiplier)
    assert cloud.select(server(1, scheduler_hints={"prefer_cell": "1"})) == [expected]


@pytest.mark.parametrize(("as_nova", "expected"), [(False, "overcommits"), (True, "large")])
def test_novas_free_memory_has_no_allocation_ratio(as_nova, expected):
    cloud = Simulated(compute_weighers="RAMWeigher", nova_semantics=as_nova)
    sizes = {"overcommits": {"total": 100, "allocation_ratio": 2}, "large": {"total": 150}}
    one = {"total": 1}
    cloud.hypervisors(
        **{h: {"inventories": {"MEMORY_MB": m, "VCPU": one}} for h, m in sizes.items()}
    )
    assert cloud.select(server(1)) == [expected]


@pytest.mark.parametrize(
    ("policy", "options", "expected"),
    [
        ("soft-affinity", {"nova_semantics": False}, "aaaa"),
        ("soft-affinity", {"soft_affinity_weight_multiplier": 0.1}, "abab"),
        ("soft-affinity", {"soft_affinity_weight_multiplier": 5}, "aaaa"),
        ("soft-anti-affinity", {"cpu_weight_multiplier": -10}, "aaaa"),
        ("soft-anti-affinity", {"cpu_weight_multiplier": -1}, "abab"),
    ],
)
def test_in_nova_a_soft_policy_is_one_weight_among_others(policy, options, expected):
    weighers = "CPUWeigher,ServerGroupSoftAffinityWeigher,ServerGroupSoftAntiAffinityWeigher"
    cloud = cloud_with(weighers, {"a": {}, "b": {}}, **{"nova_semantics": True, **options})
    cloud.set_group(name="g", policy=policy)
    assert "".join(cloud.select(server(1, "w x y z"), group="g")) == expected
