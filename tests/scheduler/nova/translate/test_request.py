import json
import subprocess
import sys

import pytest

from scheduler.model.request import parse_item
from scheduler.nova.translate import wire
from scheduler.nova.translate.destinations import destination
from scheduler.nova.translate.flavors import Flavor, Unsupported
from scheduler.nova.translate.request import Malformed
from scheduler.nova.translate.request_groups import ResourceRequest
from tests.support.nova_builders import GOLD, fleet, guest, pci_requests, provider, spec, versioned


def item(request):
    made = request.item(fleet())
    parse_item(made | {"consumers": request.servers}, "item")
    return made


@pytest.mark.parametrize(
    ("specs", "volume_backed", "changes"),
    [
        ({}, False, {}),
        ({}, True, {"DISK_GB": 7}),
        ({"resources:VCPU": "4", "resources:CUSTOM_X": "2"}, False, {"VCPU": 4, "CUSTOM_X": 2}),
        ({"resources:DISK_GB": "0"}, False, {"DISK_GB": None}),
        ({"resources:PCPU": "0"}, False, {"VCPU": None}),
        ({"resources:VCPU": "-1", "resources:DISK_GB": "x", "resources:gold": "1"}, False, {}),
    ],
)
def test_resources(specs, volume_backed, changes):
    flavor = Flavor(vcpus=2, memory_mb=512, root_gb=20, ephemeral_gb=5, swap=1025, specs=specs)
    expected = {"VCPU": 2, "MEMORY_MB": 512, "DISK_GB": 27} | changes
    assert ResourceRequest(flavor, {}, volume_backed).resources == {
        k: v for k, v in expected.items() if v
    }


@pytest.mark.parametrize(
    ("specs", "kind"),
    [
        ({}, "compute"),
        (GOLD, "baremetal"),
        ({"resources:CUSTOM_GOLD": "1"}, "compute"),  # It still asks for CPUs, which no node has.
        (GOLD | {"resources:CUSTOM_GOLD": "0", "resources:CUSTOM_NEW": "1"}, "baremetal"),
    ],
)
def test_the_kind_follows_from_the_resources(specs, kind):
    assert item(spec(specs))["kind"] == kind


@pytest.mark.parametrize(
    ("specs", "properties", "traits"),
    [
        ({"trait:A": "required", "trait:B": "forbidden", "trait:C": "maybe"}, {}, ["!B", "A"]),
        ({}, {"traits_required": ["A"]}, ["A"]),
        ({"accel:device_profile": "fpga"}, {}, ["COMPUTE_ACCELERATORS"]),
        ({}, {"hw_cpu_thread_policy": "isolate"}, ["!HW_CPU_HYPERTHREADING"]),
        ({"os:secure_boot": "optional"}, {"hw_ephemeral_encryption": False}, []),
        ({}, {"os_secure_boot": "required"}, ["COMPUTE_SECURITY_UEFI_SECURE_BOOT"]),
        ({}, {"hw_virtio_packed_ring": True}, ["COMPUTE_NET_VIRTIO_PACKED"]),
        (
            {"hw:ephemeral_encryption": "True"},
            {"hw_ephemeral_encryption_format": "luks"},
            ["COMPUTE_EPHEMERAL_ENCRYPTION", "COMPUTE_EPHEMERAL_ENCRYPTION_LUKS"],
        ),
        (
            {"hw:tpm_version": "2.0"},
            {"hw_tpm_model": "tpm-crb"},
            [f"COMPUTE_SECURITY_TPM_{end}" for end in ("2_0", "CRB", "SECRET_SECURITY_USER")],
        ),
    ],
)
def test_traits(specs, properties, traits):
    assert item(spec(specs, properties))["traits"] == traits


def test_only_the_extra_specs_that_novas_filters_read_are_conditions():
    specs = {
        "capabilities:cpu_info:vendor": "AMD",
        "hypervisor_type": "QEMU",
        "aggregate_instance_extra_specs:ssd": "true",
        "quota:cpu_shares": "1",
        "billing_code": "7",
    }
    assert item(spec(specs, {"hw_architecture": "aarch64"}))["extra_specs"] == {
        "capabilities:cpu_info:vendor": "AMD",
        "capabilities:hypervisor_type": "QEMU",
        "capabilities:hw_architecture": "aarch64",
        "aggregate_instance_extra_specs:ssd": "true",
    }


@pytest.mark.parametrize(
    ("request_", "feature"),
    [
        (spec(numa_topology=guest()), "a NUMA topology"),
        (spec({"hw:mem_page_size": "large"}, numa_topology=guest()), "a NUMA topology"),
        (spec({"hw:cpu_policy": "mixed"}, numa_topology=guest()), "pinned CPUs"),
        (spec({"resources:PCPU": "2"}, numa_topology=guest()), "pinned CPUs"),
        (spec(pci_requests=pci_requests({"vendor_id": "8086"})), "PCI devices"),
        (spec({"capabilities:free_ram_mb": ">= 1"}), "a host attribute that Nova's API does not"),
        (spec({"free_ram_mb": ">= 1"}), "a host attribute that Nova's API does not"),
        (spec(scheduler_hints={"query": ["[]"]}), "the hint query"),
        (spec(GOLD | {"resources:CUSTOM_GOLD": "0"}), "no resources at all"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(request_, feature):
    with pytest.raises(Unsupported) as raised:
        item(request_)
    assert raised.value.code == "unsupported"
    assert f"It asks for {feature}" in raised.value.public_message


@pytest.mark.parametrize(
    ("specs", "dedicated", "cpus"),
    [
        ({"hw:cpu_policy": "dedicated"}, 2, {"PCPU": 2}),
        ({"hw:cpu_policy": "dedicated", "hw:emulator_threads_policy": "isolate"}, 2, {"PCPU": 3}),
        ({"hw:cpu_policy": "mixed"}, 1, {"PCPU": 1, "VCPU": 1}),
        ({"resources:PCPU": "2"}, 2, {"PCPU": 2}),
        ({"resources1:VCPU": "1", "resources2:VCPU": "3"}, 0, {"VCPU": 4}),
    ],
)
def test_which_cpus_a_server_takes(specs, dedicated, cpus):
    request = spec(specs, numa_topology=guest(dedicated, 2 - dedicated))
    assert request.resources == {"MEMORY_MB": 2048, "DISK_GB": 20} | cpus


def test_persistent_and_encrypted_memory_are_resource_classes():
    specs = {"hw:pmem": "4GB, small,4GB,", "hw:mem_encryption": "true"}
    made = item(spec(specs, {"hw_mem_encryption_model": "amd-sev-es"}))
    assert made["traits"] == ["HW_CPU_X86_AMD_SEV_ES"]
    assert made["resources"] == spec().resources | {
        "CUSTOM_PMEM_NAMESPACE_4GB": 2,
        "CUSTOM_PMEM_NAMESPACE_SMALL": 1,
        "MEM_ENCRYPTION_CONTEXT": 1,
    }


def test_a_plain_server_has_no_parts():
    assert "parts" not in item(spec({"trait:A": "required", "resources1:VGPU": "0"}))


def test_several_groups_in_a_flavor_need_a_policy():
    specs = {"resources1:VGPU": "1", "resources2:VGPU": "1"}
    assert item(spec(specs | {"group_policy": "isolate"}))["parts"]["group_policy"] == "isolate"
    with pytest.raises(Malformed, match="needs a group_policy"):
        item(spec(specs))


@pytest.mark.parametrize(("oldest", "traits"), [([], []), (["OWNER_NOVA"], ["OWNER_NOVA"])])
def test_an_alias_takes_only_novas_own_devices_once_every_host_marks_them(oldest, traits):
    hosts = dict.fromkeys(["b", "c", "d", "n1", "n2"], provider(traits=["OWNER_NOVA"]))
    groups = [versioned(requester_id=name, resources={"CUSTOM_X": 1}) for name in ("r-0", "fpga")]
    request = spec(pci_requests=pci_requests({}, request_id="r"), requested_resources=groups)

    made = request.under([]).item(fleet(a=provider(traits=oldest), **hosts))

    found = {name: group["traits"] for name, group in made["parts"]["request_groups"].items()}
    assert found == {"r-0": traits, "fpga": []}


def test_a_feature_that_is_turned_off_is_not_refused():
    specs = {"hw:cpu_policy": "shared", "hw:mem_encryption": "false", "resources:VGPU": "0"}
    request = spec(specs, numa_topology=None, pci_requests=versioned(requests=[]))
    assert item(request)["resources"] == {"VCPU": 2, "MEMORY_MB": 2048, "DISK_GB": 20}


def test_a_request_with_no_image_or_hints():
    request = spec(image=None, scheduler_hints=None, availability_zone=None)
    assert item(request)["hints"] == {"same_host": [], "different_host": []}
    assert request.is_boot
    assert not request.is_rebuild


def test_a_server_group_has_its_rule():
    group = versioned(uuid="g", policy="anti-affinity", _rules={"max_server_per_host": "2"})
    assert spec(instance_group=group).group == ("g", "anti-affinity", 2, ())


def test_an_alternate_carries_the_allocation_for_the_conductor():
    fields = wire.plain(
        wire.selection(destination(spec(GOLD), fleet().nodes["n1"], None), "cell", None)
    )
    assert (fields["service_host"], fields["nodename"]) == ("metal", "n1")
    assert json.loads(fields["allocation_request"]) == {
        "allocations": {"uuid-n1": {"resources": {"CUSTOM_GOLD": 1}}},
        "mappings": {"": ["uuid-n1"]},
    }


def test_the_options_import_no_openstack_client():
    code = (
        "import sys, scheduler.nova.options; print({'keystoneauth1', 'openstack'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
