"""Nova's filters, on Billet's own reports. tests/openstack/nova_verdicts has Nova judge them."""

import json

import pytest

from scheduler.model.errors import NotFound
from scheduler.simulate import play
from tests.support.simulated import Simulated, node, server


def cloud_with(filters, hosts, **options):
    """``hosts`` has each hypervisor's capabilities."""
    cloud = Simulated(compute_filters=filters, baremetal_filters=filters, **options)
    cloud.hypervisors(**{name: {"capabilities": facts} for name, facts in hosts.items()})
    return cloud


def reason(cloud, item, host):
    (found,) = cloud.explain_host(request={"items": [item]}, host=host)["items"][0]["reasons"]
    return found["reason"]


GUESTS = {
    "arm": {"supported_instances": [["aarch64", "kvm", "hvm"]], "hypervisor_version": 8002000},
    "empty": {"supported_instances": []},
    "silent": {},
    "x86": {
        "supported_instances": [["x86_64", "kvm", "hvm"], ["i686", "qemu", "hvm"]],
        "hypervisor_version": 6002000,
        "cpu_info": {"maxphysaddr": {"bits": 42}},
    },
}


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ({}, "arm empty silent x86"),
        ({"hw_architecture": "AMD64"}, "silent x86"),
        ({"hw_architecture": "i386", "img_hv_type": "kvm"}, "silent"),
        ({"hw_vm_mode": "hvm", "img_hv_requested_version": ">=7.0"}, "arm silent"),
        ({"hw_vm_mode": "hvm", "img_hv_requested_version": "newest"}, "silent"),
        ({"hw_vm_mode": "hvm", "hw_maxphysaddr_bits": 46}, "arm silent"),
    ],
)
def test_an_image_needs_a_host_that_can_run_it(image, expected):
    cloud = cloud_with("ImagePropertiesFilter", GUESTS)
    assert cloud.passing(server(1, image=image)) == expected.split()


def test_the_default_architecture_is_for_images_that_name_none():
    options = {"image_properties_default_architecture": "aarch64"}
    cloud = cloud_with("ImagePropertiesFilter", GUESTS, **options)
    assert reason(cloud, server(1), "x86") == "cannot run aarch64 guests"
    assert "x86" in cloud.passing(server(1, image={"hw_architecture": "x86_64"}))


@pytest.mark.parametrize(("restrict", "for_others"), [(True, ["b"]), (False, ["a", "b"])])
def test_isolated_hosts_go_by_their_services_name(restrict, for_others):
    options = {"isolated_hosts": "vault", "isolated_images": "secret"}
    options["restrict_isolated_hosts_to_isolated_images"] = restrict
    cloud = cloud_with("IsolatedHostsFilter", {"a": {"host": "vault"}, "b": {}}, **options)
    assert cloud.passing(server(1, image_id="secret")) == ["a"]
    assert cloud.passing(server(1, image_id="other")) == cloud.passing(server(1)) == for_others


def test_an_aggregate_is_kept_for_its_flavors():
    cloud = cloud_with("AggregateTypeAffinityFilter", {"a": {}, "b": {}})
    cloud.set_aggregate(name="db", hosts=["a"], metadata={"instance_type": "db.1, db.2"})
    assert cloud.passing(server(1, flavor="db.2")) == ["a", "b"]
    assert reason(cloud, server(1, flavor="web"), "a") == "is kept for the flavors db.1,db.2"


def test_io_operations_include_claims_until_the_host_reports_them():
    cloud = cloud_with("IoOpsFilter", {"a": {"num_io_ops": "1"}}, max_io_ops_per_host=3)
    assert "no_capacity" in cloud.refusal(server(1, "x y z"))
    cloud.select(server(1, "x y"))
    assert reason(cloud, server(1), "a") == "has 3 operations under way, and may have no more"
    cloud.hypervisors(a={"capabilities": {"num_io_ops": 2}, "consumers": ["x", "y"]})
    assert cloud.select(server(1)) == ["a"]


def test_only_the_aggregate_forms_read_a_cap_from_metadata():
    for plain, key in (
        ("IoOps", "max_io_ops_per_host"),
        ("NumInstances", "max_instances_per_host"),
    ):
        for name, expected in ((f"{plain}Filter", ["a", "b"]), (f"Aggregate{plain}Filter", ["b"])):
            cloud = cloud_with(name, {"a": {}, "b": {}}, nova_semantics=True)
            cloud.set_aggregate(name="capped", hosts=["a"], metadata={key: "0"})
            assert cloud.passing(server(1)) == expected


def test_a_host_must_report_the_metrics_that_are_weighed():
    hosts = {"a": {"metrics": {"load": 1, "heat": 2}}, "b": {"metrics": {"load": 1}}, "c": {}}
    cloud = cloud_with("MetricsFilter", hosts, metrics_weight_setting="load=1,heat=0,bad")
    assert cloud.passing(server(1)) == ["a"]
    assert reason(cloud, server(1), "b") == "does not report heat"


@pytest.mark.parametrize(
    ("hints", "expected"),
    [
        ({"build_near_host_ip": "10.0.1.200"}, ["a"]),
        ({"build_near_host_ip": "10.0.1.200", "cidr": "/16"}, ["a", "b"]),
        ({"build_near_host_ip": "fd00::2", "cidr": "/64"}, ["six"]),
        ({"build_near_host_ip": "near"}, []),
    ],
)
def test_a_hint_keeps_a_server_in_a_subnet(hints, expected):
    addresses = {"a": "10.0.1.5", "b": "10.0.2.5", "six": "fd00::1", "none": None}
    cloud = cloud_with(
        "SimpleCIDRAffinityFilter", {n: {"host_ip": a} for n, a in addresses.items()}
    )
    assert cloud.passing(server(1, scheduler_hints=hints)) == expected


def query(tree, consumers="s"):
    text = tree if isinstance(tree, str) else json.dumps(tree)
    return server(1, consumers, scheduler_hints={"query": text})


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        ([], "ab"),
        ([">=", "$hypervisor_version", 7], "a"),
        (["in", "$host", "b", "c"], "b"),
        (["not", ["=", "$stats.rack", "1"]], "b"),
        (["or", ["=", "$missing", 1], ["=", "$vcpus_total", 4, 4]], "ab"),
        (["<", "$host", 5], ""),
    ],
)
def test_a_query_reads_attributes(tree, expected):
    hosts = {"a": {"hypervisor_version": 8, "stats": {"rack": "1"}}, "b": {"hypervisor_version": 6}}
    assert "".join(cloud_with("JsonFilter", hosts).passing(query(tree))) == expected


def test_a_query_sees_a_requests_earlier_picks():
    cloud = cloud_with("JsonFilter", {"a": {}, "b": {}}, cpu_weight_multiplier=-1)
    assert cloud.select(query(["<", "$vcpus_used", 2], "w x y z")) == ["a", "a", "b", "b"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[", "it is not JSON"),
        ('{"a": 1}', "it is not a list"),
        ('["and", [["="]]]', "it has no operator"),
        ('["and",' * 40 + "1" + "]" * 40, "it is nested over 32 deep"),
    ],
)
def test_a_bad_query_is_refused_with_the_reason(text, problem):
    assert problem in cloud_with("JsonFilter", {"a": {}}).refusal(query(text))


@pytest.mark.parametrize(
    ("specs", "expected"),
    [
        ({"capabilities:vcpus_used": "<= 1"}, "b"),
        ({"capabilities:rack": "1"}, "a"),
        ({"rack": "2"}, "b"),
        ({"group_policy": "none", "hw:cpu_cores": "2"}, "ab"),
        ({"hypervisor_type": "QEMU"}, "a"),
        ({"hw:maxphysaddr_bits": "46"}, "a"),
        ({"capabilities:cpu_info:features": "aes"}, ""),
    ],
)
def test_novas_capabilities_are_attributes_and_then_stats(specs, expected):
    cpu_info = json.dumps({"maxphysaddr": {"bits": 46}, "features": ["aes"]})
    hosts = {"a": {"hypervisor_type": "QEMU", "stats": {"rack": 1}, "cpu_info": cpu_info}, "b": {}}
    cloud = cloud_with("ComputeCapabilitiesFilter", hosts, nova_semantics=True)
    cloud.adopt_claims(claims=[{"consumer": "old", "host": "a", "resources": {"VCPU": 2}}])
    assert "".join(cloud.passing(server(1, extra_specs=specs))) == expected


@pytest.mark.parametrize("as_nova", [False, True])
def test_a_nodes_hypervisor_is_ironic(as_nova):
    cloud = cloud_with("ComputeCapabilitiesFilter", {}, nova_semantics=as_nova)
    cloud.nodes({"name": "x86", "properties": {"cpu_arch": "x86_64"}}, "unknown")
    specs = {"capabilities:hypervisor_type": "ironic", "capabilities:cpu_arch": "x86_64"}
    assert cloud.passing(node(extra_specs=specs)) == ["x86"]


def test_an_item_is_placed_and_moved_by_the_profile_that_it_names():
    profiles = {"lax": {"compute_filters": ""}, "lax:once": {"compute_filters": "TraitsFilter"}}
    cloud = Simulated(config={"profiles": profiles})
    cloud.hypervisors(a={}, b={})
    cloud.set_aggregate(name="all", hosts=["a", "b"], metadata={"filter_tenant_id": "other"})
    assert "kept for other projects" in cloud.refusal(server(1))
    assert cloud.select(server(1, profile="lax:once")) == ["a"]
    assert cloud.move_claim(consumer="s")["host"] == "b"
    assert cloud.audit() == []
    with pytest.raises(NotFound, match="profile 'strict' is not configured"):
        cloud.select(server(1, "t", profile="strict"))

    scenario = cloud.get_snapshot()
    scenario["steps"].append({"explain": {"request": {"items": [server(1, "t", profile="lax")]}}})
    assert play(scenario)[-1]["result"]["feasible"]
