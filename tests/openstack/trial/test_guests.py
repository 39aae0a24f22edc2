"""The NUMA cells and devices with which ``billet nova check`` tries a flavor are Nova's own."""

import json

from scheduler.nova.check import guests
from scheduler.nova.translate.flavors import Flavor
from tests.support.nova_builders import spec
from tests.support.openstack.peers import NOVA_PEER_PATH, run_peer

ALIASES = [
    {"name": "card", "vendor_id": "8086", "product_id": "1520", "device_type": "type-PCI"},
    {"name": "card", "vendor_id": "8086", "product_id": "1521", "device_type": "type-PCI"},
    {"name": "gpu", "vendor_id": "10de", "product_id": "20b0", "numa_policy": "required"},
]
PINNED, MIXED = {"hw:cpu_policy": "dedicated"}, {"hw:cpu_policy": "mixed"}
UNEVEN = {"hw:numa_nodes": "2", "hw:numa_cpus.0": "0-5,^2", "hw:numa_cpus.1": "2,6-7"}
SPECS = [
    {},
    {"hw:cpu_policy": "shared"},
    {"hw:numa_nodes": "2"},
    {"hw:pmem": "SMALL"},
    *({"hw:mem_page_size": size} for size in ("any", "small", "large", "2048", "2MB", "1GB")),
    PINNED,
    PINNED | {"hw:numa_nodes": "4", "hw:cpu_thread_policy": "require"},
    PINNED | {"hw:emulator_threads_policy": "isolate"},
    PINNED | UNEVEN | {"hw:numa_mem.0": "1024", "hw:numa_mem.1": "3072"},
    {"resources:PCPU": "8", "trait:HW_CPU_HYPERTHREADING": "forbidden"},
    MIXED | {"hw:cpu_dedicated_mask": "1-2,7", "hw:numa_nodes": "2"},
    MIXED | {"hw:cpu_dedicated_mask": "^0-2"},
    MIXED | {"hw:cpu_realtime": "yes", "hw:cpu_realtime_mask": "^0"},
    {"pci_passthrough:alias": "card:2, gpu:1"},
    PINNED | {"pci_passthrough:alias": "gpu:1", "hw:pci_numa_affinity_policy": "preferred"},
]


def test_nova_works_out_the_same_parts(tmp_path):
    lines = [json.dumps(alias) for alias in ALIASES]
    (tmp_path / "nova.conf").write_text("\nalias = ".join(["[pci]", *lines]))
    flavors = [{"vcpus": 8, "memory_mb": 4096, "extra_specs": specs} for specs in SPECS]
    (tmp_path / "flavors").write_text(json.dumps(flavors))
    paths = [tmp_path / name for name in ("nova.conf", "flavors", "answers")]
    command = ["python", "-m", "nova_guests", *paths]
    run_peer("nova-guests", command, tmp_path, {"PYTHONPATH": NOVA_PEER_PATH})

    aliases = guests.read_aliases(lines)
    for flavor, novas in zip(flavors, json.loads(paths[-1].read_text()), strict=True):
        own = guests.parts(Flavor.from_rpc(flavor), aliases)
        assert spec(**own).cells_and_devices() == spec(**novas).cells_and_devices(), flavor
