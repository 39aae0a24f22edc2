"""The filters and weighers that aggregates and options switch on, and plug-ins."""

import pytest

from scheduler.engine.filters import HostFilter
from scheduler.engine.weights import HostWeigher
from scheduler.model.errors import BadInput
from tests.support.simulated import Simulated, node, server, volume


def tagged(cloud, **metadata_by_node):
    cloud.nodes(*metadata_by_node, "plain")
    for name, metadata in metadata_by_node.items():
        cloud.set_aggregate(name=name, hosts=[name], metadata=metadata)
    return cloud


def test_tenant_isolation(cloud):
    tagged(cloud, kept={"filter_tenant_id": "p, q", "filter_tenant_id_2": "r"})
    for project in "pqr":
        assert cloud.passing(node(project_id=project)) == ["kept", "plain"]
    assert cloud.passing(node(project_id="s")) == cloud.passing(node()) == ["plain"]


def test_an_aggregate_that_requires_a_trait(cloud):
    cloud.nodes({"name": "gpu", "traits": ["GPU"]})
    cloud.set_aggregate(name="a", hosts=["gpu"], metadata={"trait:GPU": "required"})
    assert cloud.refusal(node()).endswith("is kept for requests that require trait GPU")
    assert cloud.select(node(traits=["GPU"])) == ["gpu"]


def test_aggregate_extra_specs(cloud):
    tagged(cloud, fast={"iops": "100,900"}, slow={"iops": "100"})
    specs = {"aggregate_instance_extra_specs:iops": ">= 500"}
    assert cloud.passing(node(extra_specs=specs)) == ["fast"]


def test_a_nodes_packed_capabilities_can_be_matched(cloud):
    cloud.nodes({"name": "n0", "properties": {"cpus": 8, "capabilities": "boot_mode:uefi"}}, "n1")
    assert cloud.passing(node(extra_specs={"capabilities:boot_mode": "uefi", "cpus": ">= 8"})) == [
        "n0"
    ]


def test_true_one_and_one_point_zero_are_different_capabilities(cloud):
    for name, value in (("a", True), ("b", 1), ("c", 1.0)):
        cloud.pool(f"{name}@x", flag=value)
    assert cloud.passing(volume(1, extra_specs={"flag": "<is> true"})) == ["a@x#p", "b@x#p"]


def test_isolation_holds_for_each_key_and_merges_values():
    cloud = tagged(Simulated(aggregate_image_filter_strict_isolation=True), n0={"os": "a, b"})
    cloud.set_aggregate(name="more", hosts=["n0"], metadata={"os": "c", "arch": "arm"})
    assert cloud.passing(node(image={"os": "c", "arch": "arm"})) == ["n0"]
    assert cloud.passing(node(image={"os": "b"})) == []


def test_isolation_keys_can_be_named_and_one_aggregate_can_be_lax():
    cloud = Simulated(
        aggregate_image_filter_strict_isolation=True, aggregate_image_isolation_keys=["os"]
    )
    lax = {"os": "a", "aggregate_image_filter_strict_isolation": "false"}
    tagged(cloud, noted={"owner": "me"}, lax=lax, strict={"os": "a"})
    assert cloud.passing(node()) == ["lax", "noted", "plain"]


def test_isolation_leaves_volumes_alone():
    cloud = Simulated(aggregate_image_filter_strict_isolation=True)
    cloud.pool()
    cloud.set_aggregate(name="a", hosts=["a"], metadata={"os": "windows"})
    assert cloud.select(volume(1)) == ["a@x#p"]


def test_a_cap_on_consumers_with_an_aggregates_override():
    cloud = Simulated(max_instances_per_host=1)
    cloud.hypervisors(h1={}, h2={})
    cloud.set_aggregate(name="a", hosts=["h2"], metadata={"max_instances_per_host": 2})
    assert sorted(cloud.select(server(1, "a b c"))) == ["h1", "h2", "h2"]
    assert cloud.refusal(server(1)).endswith("which is its cap")


def test_an_aggregates_multiplier_applies_to_its_hosts(cloud):
    for name, free in (("a", 100), ("b", 200), ("c", 300)):
        cloud.pool(f"{name}@x", free)
    cloud.set_aggregate(name="a", hosts=["c"], metadata={"capacity_weight_multiplier": -1})
    ranking = cloud.explain(request={"items": [volume(1)]})["items"][0]["ranking"]
    assert [tuple(entry.values()) for entry in ranking] == [
        ("b@x#p", 0.5),
        ("a@x#p", 0),
        ("c@x#p", -1),
    ]


@pytest.mark.parametrize("resource", ["VCPU", "MEMORY_MB", "DISK_GB", "CUSTOM_FPGA"])
def test_servers_spread_by_any_resource(cloud, resource):
    cloud.hypervisors(**{f"h{n}": {"inventories": {resource: {"total": n}}} for n in (4, 5)})
    assert cloud.select({**server(1, "a b"), "resources": {resource: 2}}) == ["h5", "h4"]


@pytest.mark.parametrize("weigher", ["AllocatedCapacityWeigher", "VolumeNumberWeigher"])
def test_weighers_of_what_is_already_on_a_pool(weigher):
    cloud = Simulated(volume_weighers=[weigher])
    cloud.pool("a@x", 900, allocated_capacity_gb=0)
    cloud.pool("b@x", 100, allocated_capacity_gb=5)
    assert cloud.select(volume(10, "a b c")) == ["a@x#p", "b@x#p", "a@x#p"]


def test_driver_functions_see_earlier_picks_and_a_broken_one_fails_alone():
    cloud = Simulated(volume_filters=["DriverFilter"], volume_weighers=["GoodnessWeigher"])
    cloud.pool("a@x", filter_function="stats.free_capacity_gb > 85", goodness_function="90")
    cloud.pool("b@x", goodness_function="volume.size < 50 ? 40 : 100")
    cloud.pool("c@x", filter_function="1 +", goodness_function="100")
    assert cloud.select(volume(10, "a b c")) == ["a@x#p", "a@x#p", "b@x#p"]
    assert cloud.select(volume(50, "d")) == ["b@x#p"]


def test_the_subset_is_chosen_from_among_the_best():
    cloud = Simulated(host_subset_size=2)
    for name, free in (("a", 100), ("b", 800), ("c", 900)):
        cloud.pool(f"{name}@x", free)
    assert set(cloud.select(volume(1, " ".join(map(str, range(40)))))) == {"b@x#p", "c@x#p"}


class OneEach(HostFilter):
    def host_passes(self, host_state, item):
        return host_state.num_consumers < host_state.capabilities["most"]


class Newest(HostWeigher):
    multiplier_name = "newest_multiplier"

    def host_weight(self, host_state, item):
        return host_state.capabilities["year"]


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The two classes above, as another package's plug-ins."""
    (info := tmp_path / "ported-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: ported\nVersion: 1.0\n")
    points = f"[billet.filters]\nOneEach = {__name__}:OneEach\n"
    (info / "entry_points.txt").write_text(
        f"{points}[billet.weighers]\nNewest = {__name__}:Newest\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("stevedore.ExtensionManager.ENTRY_POINT_CACHE", {})


def test_per_host_plugins_from_another_package(installed):
    multipliers = {"newest_multiplier": -1}
    cloud = Simulated(
        volume_filters=["OneEach"], volume_weighers=["Newest"], weight_multipliers=multipliers
    )
    cloud.pool("new@x", most=1, year=2025)
    cloud.pool("old@x", most=1, year=2020)
    cloud.pool("odd@x")
    assert cloud.select(volume(1, "a b")) == ["old@x#p", "new@x#p"]
    reasons = cloud.explain_host(request={"items": [volume(1)]}, host="odd@x#p")["items"][0][
        "reasons"
    ]
    assert reasons == [{"filter": "OneEach", "reason": "made OneEach fail with KeyError('most')"}]


def test_the_solver_learns_what_a_per_host_filter_allows(installed):
    cloud = Simulated(volume_filters=["OneEach"])
    cloud.pool("a@x", 900, most=1)
    cloud.pool("b@x", 50, most=1)
    assert cloud.select(volume(10, "small"), volume(100, "large")) == ["b@x#p", "a@x#p"]


def test_an_unknown_filter_is_named_and_capacity_cannot_be_turned_off():
    with pytest.raises(
        BadInput, match=r"volume_filters: .*'TraitFilter'; did you mean 'TraitsFilter'"
    ):
        Simulated(volume_filters=["TraitFilter"])
    cloud = Simulated(volume_filters=[])
    cloud.pool()
    assert cloud.refusal(volume(101)).startswith("no_capacity")


def test_a_fence_admits_its_images_where_its_key_is_also_a_strict_tag():
    cloud = Simulated(aggregate_image_filter_strict_isolation=True)
    tagged(cloud, fenced={"exclusive_image:os": "windows"}, linux={"os": "ubuntu"})
    assert cloud.passing(node(image={"os": "windows"})) == ["fenced"]
