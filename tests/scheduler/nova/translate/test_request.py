import json
import subprocess
import sys

import pytest

from scheduler.model.request import parse_item
from scheduler.nova.translate import flavors, wire
from scheduler.nova.translate.flavors import Flavor, Unsupported
from tests.support.nova_builders import GOLD, fleet, spec, versioned


def item(request):
    made = request.item(fleet(nested=["CUSTOM_FPGA"]))
    parse_item(made | {"consumers": request.servers}, "item")
    return made


@pytest.mark.parametrize(
    ("specs", "volume_backed", "changes"),
    [
        ({}, False, {}),
        ({}, True, {"DISK_GB": 7}),
        ({"resources:VCPU": "4", "resources:CUSTOM_X": "2"}, False, {"VCPU": 4, "CUSTOM_X": 2}),
        ({"resources:DISK_GB": "0"}, False, {"DISK_GB": None}),
        ({"resources:VCPU": "-1", "resources:DISK_GB": "x", "resources:gold": "1"}, False, {}),
    ],
)
def test_resources(specs, volume_backed, changes):
    flavor = Flavor(vcpus=2, memory_mb=512, root_gb=20, ephemeral_gb=5, swap=1025, specs=specs)
    expected = {"VCPU": 2, "MEMORY_MB": 512, "DISK_GB": 27} | changes
    assert flavors.resources(flavor, volume_backed) == {k: v for k, v in expected.items() if v}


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
        (spec(numa_topology=versioned(cells=[])), "a NUMA topology"),
        (spec({"hw:mem_page_size": "large"}), "a NUMA topology"),
        (spec({"hw:cpu_policy": "mixed"}), "pinned CPUs"),
        (spec({"resources:PCPU": "2"}), "pinned CPUs"),
        (spec(pci_requests=versioned(requests=[versioned(count=1)])), "PCI devices"),
        (spec(requested_resources=[versioned(resources={})]), "resources for a port or a device"),
        (spec({"trait_GPU:A": "required"}), "a numbered request group"),
        (spec({"resources:CUSTOM_FPGA": "1"}), "resources of nested providers"),
        (spec({"accel:device_profile": "x"}), "an accelerator"),
        (spec({}, {"hw_mem_encryption": True}), "encrypted memory"),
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


def test_a_feature_that_is_turned_off_is_not_refused():
    specs = {"hw:cpu_policy": "shared", "hw:mem_encryption": "false", "resources:PCPU": "0"}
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
    fields = wire.plain(wire.selection(fleet().nodes["n1"], "cell", {"CUSTOM_GOLD": 1}))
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
