"""Seeded fleets of one kind of host, half full, and varied requests with a check of each answer."""

import random
import uuid

RACK = 40
PROTOCOLS = ["iSCSI", "FC", "NVMe-oF", "ceph"]
CLASSES = ["gold", "silver", "bronze"]
TRAITS = ["CUSTOM_RAID", "CUSTOM_UEFI", "CUSTOM_GPU", "HW_CPU_X86_AVX2"]
PROJECTS = [f"{number:032x}" for number in range(2000)]
ZONES = ["az1", "az2", "az3"]


class Fleet:
    """Racks of 40. Every tenth rack of servers is kept for Windows images."""

    kind = list_key = ""

    def __init__(self, hosts, per_agent=RACK, seed=1):
        self.chance = random.Random(seed)
        self.per_agent = per_agent
        self.entries = [self.entry(index) for index in range(hosts)]
        self.names = [self.name(index) for index in range(hosts)]
        self.indexes = {name: index for index, name in enumerate(self.names)}
        self.agents = -(-hosts // per_agent)

    def report(self, agent):
        """The arguments of one agent's next report, with figures that differ from its last."""
        entries = self.entries[agent * self.per_agent : (agent + 1) * self.per_agent]
        for entry in entries:
            self.drift(entry)
        capabilities = {self.list_key: entries, "availability_zone": ZONES[agent % len(ZONES)]}
        return {"service_name": self.kind, "host": self.agent(agent), "capabilities": capabilities}

    def agent(self, number):
        return f"agent-{number}"

    def topology(self):
        racks = []
        for rack, start in enumerate(range(0, len(self.names), RACK)):
            tags = {"os_distro": "windows"} if self.is_windows(start) else {}
            hosts = self.names[start : start + RACK]
            racks.append({"name": f"rack{rack}", "level": "rack", "hosts": hosts, "metadata": tags})
        return racks

    def is_windows(self, index):
        return self.kind != "volume" and index // RACK % 10 == 9

    def rack_of(self, host):
        return self.indexes[host] // RACK

    def claims(self):
        """The consumers that are there already, for ``adopt_claims``."""
        return [
            {
                "consumer": consumer,
                "host": self.names[index],
                "resources": resources,
                **self.owner(),
            }
            for index in range(len(self.names))
            for consumer, resources in self.residents(index)
        ]

    def check(self, item, host):
        index = self.indexes[host]
        entry = self.entries[index]
        assert set(item.get("traits", ())) <= set(entry.get("traits", ())), (item, host)
        if self.is_windows(index):
            assert item.get("image", {}).get("os_distro") in (None, "windows"), (item, host)
        assert self.suits(item, entry), (item, host)

    def new_id(self):
        return str(uuid.UUID(int=self.chance.getrandbits(128), version=4))

    def owner(self):
        return {"project_id": self.chance.choice(PROJECTS)}

    def server_rules(self):
        traits = self.chance.sample(TRAITS, self.chance.choice([0, 0, 1]))
        image = {"os_distro": self.chance.choice(["ubuntu", "windows"])}
        return {"traits": traits, "image": image, **self.owner()}


class Pools(Fleet):
    kind, list_key = "volume", "pools"

    def entry(self, index):
        total = self.chance.choice([10_000, 20_000, 50_000])
        used = int(total * self.chance.uniform(0.3, 0.7))
        thin = index % 2 == 0
        return {
            "pool_name": f"pool-{index}",
            "volume_backend_name": "array",
            "vendor_name": "Example",
            "driver_version": "1.0",
            "storage_protocol": PROTOCOLS[index // 10 % len(PROTOCOLS)],
            "total_capacity_gb": total,
            "free_capacity_gb": total - used,
            "allocated_capacity_gb": used,
            "provisioned_capacity_gb": used,
            "reserved_percentage": 5,
            "thin_provisioning_support": thin,
            "thick_provisioning_support": not thin,
            "max_over_subscription_ratio": 2.0,
            "QoS_support": index % 3 == 0,
            "multiattach": True,
        }

    def agent(self, number):
        return f"storage-{number}@array"

    def name(self, index):
        return f"{self.agent(index // self.per_agent)}#pool-{index}"

    def drift(self, entry):
        change = self.chance.choice([-3, -2, -1, 1, 2, 3])
        entry["free_capacity_gb"] -= change
        entry["allocated_capacity_gb"] += change
        entry["provisioned_capacity_gb"] += change

    def residents(self, index):
        return [(self.new_id(), {"DISK_GB": self.chance.choice([10, 20, 50, 100, 500])})]

    def item(self):
        specs = self.chance.choice(
            [{}, {"storage_protocol": self.chance.choice(PROTOCOLS)}, {"QoS_support": "<is> True"}]
        )
        size = self.chance.randint(1, 500)
        resources = {"DISK_GB": size}
        return {"kind": self.kind, "resources": resources, "extra_specs": specs, **self.owner()}

    def impossible(self):
        return {**self.item(), "resources": {"DISK_GB": self.chance.randint(10**6, 10**7)}}

    def suits(self, item, pool):
        specs = item["extra_specs"]
        protocol = specs.get("storage_protocol", pool["storage_protocol"])
        roomy = pool["free_capacity_gb"] >= item["resources"]["DISK_GB"]
        qos = pool["QoS_support"] or "QoS_support" not in specs
        return roomy and qos and protocol == pool["storage_protocol"]


class Nodes(Fleet):
    kind, list_key = "baremetal", "nodes"

    def entry(self, index):
        busy = self.chance.random() < 0.5
        return {
            "uuid": self.new_id(),
            "name": f"node-{index}",
            "resource_class": CLASSES[index % len(CLASSES)],
            "traits": sorted(self.chance.sample(TRAITS, 3)),
            "provision_state": "active" if busy else "available",
            "power_state": "power on",
            "maintenance": False,
            "instance_uuid": self.new_id() if busy else None,
            "properties": {"cpu_arch": "x86_64", "capabilities": "boot_mode:uefi"},
        }

    def name(self, index):
        return self.entries[index]["uuid"]

    def drift(self, entry):
        entry["power_state"] = "power off" if entry["power_state"] == "power on" else "power on"

    def residents(self, index):
        node = self.entries[index]
        resources = {f"CUSTOM_{node['resource_class'].upper()}": 1}
        return [(node["instance_uuid"], resources)] if node["instance_uuid"] else []

    def item(self):
        resources = {f"CUSTOM_{self.chance.choice(CLASSES).upper()}": 1}
        return {"kind": self.kind, "resources": resources, **self.server_rules()}

    def impossible(self):
        return {**self.item(), "traits": TRAITS}

    def suits(self, item, node):
        wanted = {f"CUSTOM_{node['resource_class'].upper()}": 1}
        return node["instance_uuid"] is None and item["resources"] == wanted


class Hypervisors(Fleet):
    kind, list_key = "compute", "hosts"

    def entry(self, index):
        cores = self.chance.choice([64, 96, 128])
        totals = {"VCPU": cores, "MEMORY_MB": cores * 4096, "DISK_GB": cores * 40}
        share = self.chance.uniform(0.3, 0.7)
        return {
            "name": f"hypervisor-{index}",
            "inventories": {k: {"total": n, "used": int(n * share)} for k, n in totals.items()},
            "traits": sorted(self.chance.sample(TRAITS, 3)),
        }

    def name(self, index):
        return self.entries[index]["name"]

    def drift(self, entry):
        entry["inventories"]["MEMORY_MB"]["used"] += self.chance.choice([-64, 64])

    def residents(self, index):
        return [(self.new_id(), {"VCPU": 4, "MEMORY_MB": 8192, "DISK_GB": 40})]

    def item(self):
        cores = self.chance.choice([1, 2, 4, 8])
        resources = {
            "VCPU": cores,
            "MEMORY_MB": cores * 2048,
            "DISK_GB": self.chance.randint(5, 80),
        }
        return {"kind": self.kind, "resources": resources, **self.server_rules()}

    def impossible(self):
        item = self.item()
        return {**item, "resources": {**item["resources"], "VCPU": self.chance.randint(200, 999)}}

    def suits(self, item, host):
        left = {name: i["total"] - i["used"] for name, i in host["inventories"].items()}
        return all(left[name] >= amount for name, amount in item["resources"].items())


class NumaHypervisors(Hypervisors):
    """Two cells each, with pinned CPUs and pages of 1 GB. A tenth change between reports."""

    def entry(self, index):
        cpus = self.chance.choice([32, 48, 64])
        cells = [self._cell(number, cpus) for number in range(2)]
        entry = {"name": f"hypervisor-{index}", "numa_cells": cells}
        entry["traits"] = sorted(self.chance.sample(TRAITS, 3))
        self._add_up(entry)
        return entry

    def _cell(self, number, cpus):
        busy_cores = int(cpus // 2 * self.chance.uniform(0.3, 0.7))
        pages = [
            {"size_kb": 4, "total": cpus * 1024 * 256},
            {"size_kb": 1024 * 1024, "total": cpus * 3, "used": busy_cores * 4},
        ]
        return {
            "id": number,
            "memory_mb": cpus * 4096,
            "memory_used_mb": busy_cores * 4096,
            "dedicated_cpus": cpus,
            "threads_per_core": 2,
            "free_threads": [0] * busy_cores + [2] * (cpus // 2 - busy_cores),
            "pages": pages,
        }

    def _add_up(self, entry):
        def total(key):
            return sum(cell[key] for cell in entry["numa_cells"])

        free_cpus = sum(sum(cell["free_threads"]) for cell in entry["numa_cells"])
        entry["inventories"] = {
            "PCPU": {"total": total("dedicated_cpus"), "used": total("dedicated_cpus") - free_cpus},
            "MEMORY_MB": {"total": total("memory_mb"), "used": total("memory_used_mb")},
        }

    def drift(self, entry):
        if self.chance.random() < 0.1:
            number = self.chance.randrange(2)
            cells = entry["numa_cells"]
            cells[number] = self._cell(number, cells[number]["dedicated_cpus"])
            self._add_up(entry)

    def residents(self, index):
        return [(self.new_id(), {"PCPU": 2, "MEMORY_MB": 4096})]

    def item(self):
        cpus = self.chance.choice([2, 4, 8])
        cell = {"dedicated_cpus": cpus, "memory_mb": cpus * 2048, "page_size": "large"}
        resources = {"PCPU": cpus, "MEMORY_MB": cell["memory_mb"]}
        parts = {"numa_cells": [cell]}
        return {"kind": self.kind, "resources": resources, "parts": parts, **self.server_rules()}


FLEETS = {fleet.kind: fleet for fleet in (Pools, Nodes, Hypervisors)}
BY_NAME = {fleet.__name__: fleet for fleet in (*FLEETS.values(), NumaHypervisors)}
