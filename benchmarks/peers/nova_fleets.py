"""Fleets as Nova and Placement see them: their providers, their nodes' rows, and their flavors."""

import json
from typing import NamedTuple

from benchmarks.fleets import Nodes, NumaHypervisors

_LARGE_PAGES = -2


class Provider(NamedTuple):
    uuid: str
    inventories: dict  # by class, the total and the reserved amount
    server: str | None
    allocation: dict


def nova_object(kind, version, /, **fields):
    parts = {"name": kind, "namespace": "nova", "version": version, "data": fields}
    return {f"nova_object.{key}": value for key, value in parts.items()}


def resource_class(name):
    return f"CUSTOM_{name.upper()}"


class IronicNodes(Nodes):
    extra_filters = ()

    def provider(self, index):
        node = self.entries[index]
        name, server = resource_class(node["resource_class"]), node["instance_uuid"]
        return Provider(node["uuid"], {name: (1, int(bool(server)))}, server, {name: 1})

    def row(self, index):
        return {
            "hypervisor_type": "ironic",
            "supported_instances": json.dumps([["x86_64", "baremetal", "hvm"]]),
            "stats": json.dumps({"cpu_arch": "x86_64", "boot_mode": "uefi"}),
        }

    def flavor(self, item):
        resources = {"VCPU": 0, "MEMORY_MB": 0, "DISK_GB": 0, **item["resources"]}
        specs = {f"resources:{name}": str(amount) for name, amount in resources.items()}
        return {"vcpus": 64, "memory_mb": 262144, "root_gb": 900, "extra_specs": specs}

    def numa_topology(self, item):
        return None


class PinnedHypervisors(NumaHypervisors):
    """One server on each host stands for all that the host has in use."""

    extra_filters = ("NUMATopologyFilter",)

    def entry(self, index):
        return {**super().entry(index), "uuid": self.new_id(), "server": self.new_id()}

    def residents(self, index):
        provider = self.provider(index)
        return [(provider.server, provider.allocation)]

    def provider(self, index):
        host = self.entries[index]
        totals = {name: (each["total"], 0) for name, each in host["inventories"].items()}
        used = {name: each["used"] for name, each in host["inventories"].items()}
        return Provider(host["uuid"], totals, host["server"], used)

    def row(self, index):
        host = self.entries[index]
        memory = host["inventories"]["MEMORY_MB"]
        cells = [_host_cell(cell) for cell in host["numa_cells"]]
        return {
            "hypervisor_type": "QEMU",
            "supported_instances": json.dumps([["x86_64", "kvm", "hvm"]]),
            "stats": "{}",
            "memory_mb": memory["total"],
            "memory_mb_used": memory["used"],
            "free_ram_mb": memory["total"] - memory["used"],
            "numa_topology": json.dumps(nova_object("NUMATopology", "1.2", cells=cells)),
        }

    def flavor(self, item):
        specs = {"hw:cpu_policy": "dedicated", "hw:mem_page_size": "large"}
        cpus, memory = item["resources"]["PCPU"], item["resources"]["MEMORY_MB"]
        return {"vcpus": cpus, "memory_mb": memory, "root_gb": 0, "extra_specs": specs}

    def numa_topology(self, item):
        cell = nova_object(
            "InstanceNUMACell",
            "1.6",
            id=0,
            cpuset=[],
            pcpuset=list(range(item["resources"]["PCPU"])),
            memory=item["resources"]["MEMORY_MB"],
            pagesize=_LARGE_PAGES,
            cpu_policy="dedicated",
            **dict.fromkeys(("cpuset_reserved", "cpu_pinning_raw", "cpu_thread_policy")),
        )
        return nova_object(
            "InstanceNUMATopology", "1.3", cells=[cell], emulator_threads_policy=None
        )


def _host_cell(cell):
    first = cell["id"] * cell["dedicated_cpus"]
    cores = [[cpu, cpu + 1] for cpu in range(first, first + cell["dedicated_cpus"], 2)]
    busy = [core for core, free in zip(cores, cell["free_threads"], strict=True) if not free]
    pages = [{"used": 0, "reserved": 0, **pages} for pages in cell["pages"]]
    return nova_object(
        "NUMACell",
        "1.5",
        id=cell["id"],
        socket=cell["id"],
        cpuset=[],
        cpu_usage=0,
        pcpuset=[cpu for core in cores for cpu in core],
        pinned_cpus=[cpu for core in busy for cpu in core],
        siblings=cores,
        memory=cell["memory_mb"],
        memory_usage=cell["memory_used_mb"],
        mempages=[nova_object("NUMAPagesTopology", "1.1", **each) for each in pages],
    )
