"""A compute driver with NUMA cells, PCI devices and vGPUs: ``with_parts.Driver``.

Only the hardware is made up. nova-compute claims it with its own code, as it does for libvirt.
``hardware.json`` in ``state_path`` describes it, and every build fails while ``broken`` is there.
"""

import json
from pathlib import Path

import nova.conf
from nova import exception, objects
from nova.virt import fake

CONF = nova.conf.CONF
SHARED_CPUS = 4  # in each cell
CELL_MEMORY_MB = 16384


class Driver(fake.FakeDriverWithoutFakeNodes):
    capabilities = fake.FakeDriver.capabilities | {
        "supports_pcpus": True,
        "supports_migrate_to_same_host": True,
    }

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self._hardware = json.loads(Path(CONF.state_path, "hardware.json").read_text())

    def get_available_resource(self, nodename):
        cells = [self._cell(n, cpus) for n, cpus in enumerate(self._hardware["dedicated_cpus"])]
        devices = [
            _device(cell, slot)
            for cell, count in enumerate(self._hardware["pci_devices"])
            for slot in range(count)
        ]
        return super().get_available_resource(nodename) | {
            "numa_topology": objects.NUMATopology(cells=cells)._to_json(),
            "pci_passthrough_devices": json.dumps(devices),
        }

    def update_provider_tree(self, provider_tree, nodename, allocations=None):
        super().update_provider_tree(provider_tree, nodename, allocations)
        pinnable = {"PCPU": _inventory(sum(self._hardware["dedicated_cpus"]))}
        provider_tree.update_inventory(nodename, provider_tree.data(nodename).inventory | pinnable)
        for number, vgpus in enumerate(self._hardware["vgpus"]):
            name = f"{nodename}_gpu{number}"
            if not provider_tree.exists(name):
                provider_tree.new_child(name, nodename)
            provider_tree.update_inventory(name, {"VGPU": _inventory(vgpus)})

    def spawn(self, context, instance, *arguments, **options):
        if Path(CONF.state_path, "broken").exists():
            raise exception.InternalError(f"{instance.uuid} met a broken hypervisor")
        super().spawn(context, instance, *arguments, **options)

    def check_can_live_migrate_destination(self, context, instance, *arguments, **options):
        data = super().check_can_live_migrate_destination(context, instance, *arguments, **options)
        if instance.numa_topology:
            data.dst_supports_numa_live_migration = data.src_supports_numa_live_migration = True
        return data

    def _cell(self, number, dedicated_cpus):
        first = 100 * number
        cpus = range(first, first + SHARED_CPUS + dedicated_cpus)
        pages = objects.NUMAPagesTopology(size_kb=4, total=CELL_MEMORY_MB * 256, used=0, reserved=0)
        return objects.NUMACell(
            id=number,
            socket=number,
            cpuset=set(cpus[:SHARED_CPUS]),
            pcpuset=set(cpus[SHARED_CPUS:]),
            siblings=[{cpu} for cpu in cpus],
            pinned_cpus=set(),
            cpu_usage=0,
            memory=CELL_MEMORY_MB,
            memory_usage=0,
            mempages=[pages],
        )


def _device(cell, slot):
    return {
        "address": f"0000:8{cell}:{slot:02x}.0",
        "vendor_id": "8086",
        "product_id": "1520",
        "dev_type": "type-PCI",
        "numa_node": cell,
        "parent_addr": None,
        "label": "label_8086_1520",
    }


def _inventory(total):
    units = {"min_unit": 1, "max_unit": total, "step_size": 1}
    return {"total": total, "reserved": 0, "allocation_ratio": 1.0, **units}
