"""Random fleets, each with a nova.conf and a request, as JSON that Nova and Billet both read.

They leave out what makes Nova's own filters raise, such as ``>=`` on a word.
"""

import json
import random
import uuid

CELLS = ["ce11ce11-0000-4000-8000-00000000000a", "ce11ce11-0000-4000-8000-00000000000b"]
IMAGES = [f"1a6e1a6e-0000-4000-8000-00000000000{n}" for n in range(3)]
FLAVORS = ["small", "large", "db"]
PROJECTS = ["blue", "green"]
METRICS = ["cpu.percent", "cpu.frequency"]
ALIASES = {
    "gpu": {"vendor_id": "10de", "product_id": "1db4", "device_type": "type-PCI"},
    "vf": {"vendor_id": "8086", "product_id": "1515", "device_type": "type-VF"},
    "pf": {"vendor_id": "8086", "product_id": "1528", "device_type": "type-PF"},
}
FILTERS = [
    "AggregateImagePropertiesIsolation",
    "AggregateInstanceExtraSpecsFilter",
    "AggregateIoOpsFilter",
    "AggregateMultiTenancyIsolation",
    "AggregateNumInstancesFilter",
    "AggregateTypeAffinityFilter",
    "AllHostsFilter",
    "ComputeCapabilitiesFilter",
    "DifferentHostFilter",
    "ImagePropertiesFilter",
    "IoOpsFilter",
    "IsolatedHostsFilter",
    "JsonFilter",
    "MetricsFilter",
    "NumInstancesFilter",
    "SameHostFilter",
    "SimpleCIDRAffinityFilter",
]
DEVICE_FILTERS = ["NUMATopologyFilter", "PciPassthroughFilter"]
# Nova's conductor refuses a server group whose filter or weigher is off, and Billet never places
# on a host that is down.
ALWAYS_ON = ["ComputeFilter", "ServerGroupAffinityFilter", "ServerGroupAntiAffinityFilter"]
_SOFT = ["affinity.ServerGroupSoftAffinityWeigher", "affinity.ServerGroupSoftAntiAffinityWeigher"]
_WEIGHERS = [
    "compute.BuildFailureWeigher",
    "cpu.CPUWeigher",
    "cross_cell.CrossCellWeigher",
    "disk.DiskWeigher",
    "hypervisor_version.HypervisorVersionWeigher",
    "image_props.ImagePropertiesWeigher",
    "io_ops.IoOpsWeigher",
    "metrics.MetricsWeigher",
    "num_instances.NumInstancesWeigher",
    "pci.PCIWeigher",
    "ram.RAMWeigher",
]
_FIRST_TO_WEIGH_IMAGES = 31
_SIGNED = "ram cpu disk io_ops hypervisor_version num_instances image_props build_failure"
_UNSIGNED = "pci soft_affinity soft_anti_affinity"
_METADATA = {
    "os_distro": ["ubuntu", "windows", "ubuntu, debian"],
    "hw_qemu_guest_agent": ["True", "yes"],
    "hw_architecture": ["x86_64"],
    "licence": ["paid"],
    "ssd": ["true", "false"],
    "tier": ["1", "2", "3,1"],
    "filter_tenant_id": PROJECTS,
    "filter_tenant_id2": ["blue,green"],
    "instance_type": ["small", "db, large"],
    "max_instances_per_host": ["2", "4"],
    "max_io_ops_per_host": ["1", "5", "many"],
    "trait:CUSTOM_KEPT": ["required"],
    "shared_capacity": ["true"],
    "metrics_weight_multiplier": ["0", "-2"],
    **{f"{name}_weight_multiplier": ["0", "2.5", "-1"] for name in _SIGNED.split()},
    **{f"{name}_weight_multiplier": ["0", "4"] for name in _UNSIGNED.split()},
}
_SPECS = [
    ("aggregate_instance_extra_specs:ssd", "true"),
    ("aggregate_instance_extra_specs:tier", ">= 2"),
    ("aggregate_instance_extra_specs:availability_zone", "east"),
    ("ssd", "<or> true <or> yes"),
    ("hypervisor_type", "s== QEMU"),
    ("capabilities:hypervisor_version", ">= 7000000"),
    ("capabilities:cpu_info:features", "<all-in> aes avx"),
    ("capabilities:cpu_info:vendor", "Intel"),
    ("capabilities:cpu_info:features", "aes"),
    ("capabilities:host", "<in> 1"),
    ("capabilities:num_vm_active", "<= 3"),
    ("capabilities:ram_allocation_ratio", "1.5"),
    ("free_ram_mb", ">= 20000"),
    ("num_io_ops", "0"),
    ("capabilities:vcpus_used", "<= 6"),
    ("capabilities:free_disk_mb", "= 200000"),
    ("capabilities:total_usable_ram_mb", "== 65536"),
    ("hw:maxphysaddr_bits", "46"),
    ("quota:cpu_shares", "10"),
    ("trait:CUSTOM_FAST", "required"),
    ("trait:CUSTOM_FAST", "forbidden"),
]
_NODE_SPECS = [
    ("capabilities:hypervisor_type", "ironic"),
    ("hypervisor_type", "QEMU"),
    ("cpu_arch", "x86_64"),
    ("capabilities:boot_mode", "uefi"),
    ("boot_mode", "bios"),
    ("aggregate_instance_extra_specs:ssd", "true"),
]
_PROPERTIES = [
    ("os_distro", ["ubuntu", "windows"]),
    ("os_type", ["linux", "windows"]),
    ("hw_qemu_guest_agent", ["yes", "no"]),
    ("hw_architecture", ["x86_64", "amd64", "aarch64", "i386"]),
    ("img_hv_type", ["kvm", "qemu"]),
    ("hw_vm_mode", ["hvm", "xen"]),
    ("img_hv_requested_version", [">=7.0", "<8.0, !=6.2.0"]),
    ("licence", ["free"]),
]
_QUERIES = [
    [">=", "$free_ram_mb", 20000],
    ["and", [">", "$free_disk_mb", 100000], ["<", "$num_instances", 3]],
    ["or", ["=", "$hypervisor_version", 6002000], ["<=", "$vcpus_used", 4]],
    ["in", "$host", "h1", "h2", "h3"],
    ["not", ["=", "$stats.io_workload", "0"]],
    ["and", ["not", ["=", "$num_io_ops", 0]], ["=", "$nothing", 1, 1]],
    ["=", "$vcpus_total"],
]


class Dice(random.Random):
    def one_in(self, times):
        return self.randrange(times) == 0

    def some(self, values, share):
        return [value for value in values if self.random() < share]

    def uuid(self):
        return str(uuid.UUID(int=self.getrandbits(128), version=4))


def make(seed, release):
    """``release`` is Nova's major version."""
    dice = Dice(seed)
    with_devices = dice.one_in(2)
    hosts = [_hypervisor(dice, n, with_devices) for n in range(dice.randint(3, 12))]
    if dice.one_in(5):
        hosts += [_node(dice) for _ in range(dice.randint(2, 6))]
    services = sorted({host["service"] for host in hosts})
    return {
        "seed": seed,
        "conf": _conf(dice, services, release),
        "hosts": hosts,
        "aggregates": _aggregates(dice, services),
        "request": _request(dice, hosts, with_devices),
    }


def _conf(dice, services, release):
    filters = [*ALWAYS_ON, *dice.some(FILTERS, 0.45), *dice.some(DEVICE_FILTERS, 0.9)]
    section = {
        "enabled_filters": ",".join(filters),
        "max_io_ops_per_host": dice.choice([2, 4, 8]),
        "max_instances_per_host": dice.choice([3, 5, 50]),
        "isolated_hosts": ",".join(dice.some(services, 0.3)),
        "isolated_images": ",".join(dice.some(IMAGES, 0.3)),
        "restrict_isolated_hosts_to_isolated_images": dice.one_in(2),
    }
    for name in dice.some([*_SIGNED.split(), "cross_cell_move"], 0.35):
        section[f"{name}_weight_multiplier"] = dice.choice([-3, -1, 0, 0.5, 2, 10])
    for name in dice.some(_UNSIGNED.split(), 0.35):
        section[f"{name}_weight_multiplier"] = dice.choice([0, 0.2, 5])
    if dice.one_in(3):
        chosen = [*_SOFT, *dice.some(_WEIGHERS, 0.4)]
        section["weight_classes"] = ",".join(f"nova.scheduler.weights.{name}" for name in chosen)
    if dice.one_in(4):
        section["image_properties_default_architecture"] = dice.choice(["x86_64", "aarch64"])
    if dice.one_in(3):
        section["image_props_weight_setting"] = "os_distro=10,os_type=-1,unreadable"
    if dice.one_in(8):
        section["aggregate_image_properties_isolation_namespace"] = "os"
        section["aggregate_image_properties_isolation_separator"] = dice.choice("_.")
    if release < _FIRST_TO_WEIGH_IMAGES:
        section["image_props_weight_multiplier"] = 0
        if "weight_classes" in section:
            classes = section["weight_classes"].split(",")
            section["weight_classes"] = ",".join(name for name in classes if "image" not in name)
    metrics = {"required": "MetricsFilter" in filters and dice.one_in(2)}
    if dice.one_in(3):
        ratios = [f"{name}={dice.choice([-1, 0, 0.01, 2])}" for name in dice.some(METRICS, 0.7)]
        metrics |= {"weight_setting": ",".join(ratios), "weight_multiplier": dice.choice([1, -2])}
    return {
        "scheduler": {"max_attempts": 100},
        "filter_scheduler": section,
        "metrics": metrics,
        "workarounds": {"disable_fallback_pcpu_query": True},
    }


def _host(dice, name, service):
    stats = {"io_workload": dice.choice([0, 0, 0, 1, 2, 5]), "num_vm_active": dice.randrange(6)}
    if dice.one_in(8):
        stats["failed_builds"] = dice.randint(1, 3)
    return {
        "uuid": dice.uuid(),
        "name": name,
        "service": service,
        "cell": dice.choice(CELLS),
        "up": not dice.one_in(20),
        "disabled": dice.one_in(20),
        "host_ip": f"10.0.{dice.randrange(2)}.{dice.randrange(1, 255)}",
        "traits": dice.some(["CUSTOM_FAST"], 0.6),
        "stats": stats,
        "metrics": {name: dice.randrange(101) for name in dice.some(METRICS, 0.9)},
        "servers": [],
        "numa_cells": [],
        "pci_pools": [],
        "disk_available_least": None,
    }


def _hypervisor(dice, number, with_devices):
    arch = dice.choice(["x86_64", "x86_64", "aarch64"])
    guests = [arch, "i686"] if arch == "x86_64" and dice.one_in(2) else [arch]
    host = _host(dice, f"h{number}.example.org", f"h{number}") | {
        "hypervisor_type": "QEMU",
        "hypervisor_version": dice.choice([6002000, 7000000, 8002000]),
        "cpu_info": {
            "arch": arch,
            "vendor": dice.choice(["Intel", "AMD"]),
            "features": dice.some(["aes", "avx", "vmx"], 0.8),
            "maxphysaddr": {"mode": "emulate", "bits": dice.choice([42, 46, 52])},
        },
        "supported_instances": [
            [guest, family, "hvm"] for guest in guests for family in dice.some(["qemu", "kvm"], 0.9)
        ],
        "disk_available_least": dice.choice([None, 50, 150, 5000]),
        "inventories": {
            "VCPU": _inventory(dice.choice([8, 16, 32]), dice.randrange(2), dice.choice([1, 4])),
            "MEMORY_MB": _inventory(dice.choice([16384, 65536]), 512, dice.choice([1, 1.5])),
            "DISK_GB": _inventory(dice.choice([100, 500]), dice.choice([0, 10]), 1),
        },
    }
    host["servers"] = [_server(dice) for _ in range(dice.randrange(5))]
    if with_devices and not dice.one_in(8):
        _add_devices(dice, host)
    return host


def _inventory(total, reserved=0, ratio=1):
    return {"total": total, "reserved": reserved, "allocation_ratio": float(ratio)}


def _server(dice):
    resources = {
        "VCPU": dice.choice([1, 2]),
        "MEMORY_MB": dice.choice([1024, 2048, 3072]),
        "DISK_GB": dice.choice([5, 20]),
    }
    return {"uuid": dice.uuid(), "resources": resources, "image": _properties(dice, 0.5)}


def _properties(dice, share):
    return {key: dice.choice(values) for key, values in dice.some(_PROPERTIES, share)}


def _add_devices(dice, host):
    count, threads = dice.choice([1, 2, 2, 4]), dice.choice([1, 2])
    memory = host["inventories"]["MEMORY_MB"]["total"] // count
    host["numa_cells"] = cells = [_cell(dice, n, threads, memory) for n in range(count)]
    host["inventories"]["VCPU"]["total"] = sum(len(cell["shared"]) for cell in cells)
    host["inventories"]["PCPU"] = _inventory(sum(len(cell["dedicated"]) for cell in cells))
    if threads > 1:
        host["traits"].append("HW_CPU_HYPERTHREADING")
    host["traits"] += dice.some(["COMPUTE_SOCKET_PCI_NUMA_AFFINITY"], 0.9)
    if pinned := sum(len(cell["pinned"]) for cell in cells):
        host["servers"].append(_server(dice) | {"resources": {"PCPU": pinned, "MEMORY_MB": 1024}})
    for device in ALIASES.values():
        for cell in dice.some([None, *range(count)], 0.4):
            host["pci_pools"].append(device | {"numa_node": cell, "count": dice.randint(1, 3)})


def _cell(dice, number, threads, memory):
    cpus = list(range(100 * number, 100 * number + dice.choice([8, 12])))
    huge = {2048: dice.choice([0, 512, 1024]), 1048576: dice.choice([0, 0, 2])}
    small = (memory * 1024 - sum(size * total for size, total in huge.items())) // 4
    pages = [
        {"size_kb": size, "total": total, "used": dice.choice([0, 0, total // 2]), "reserved": 0}
        for size, total in ({4: small} | huge).items()
    ]
    return {
        "id": number,
        "socket": number // 2,
        "shared": cpus[:4],
        "dedicated": cpus[4:],
        "pinned": dice.some(cpus[4:], dice.choice([0, 0.3, 0.7])),
        "siblings": [cpus[n : n + threads] for n in range(0, len(cpus), threads)],
        "cpu_usage": dice.choice([0, 0, 3, 14]),
        "memory": memory,
        "memory_usage": sum(page["size_kb"] * page["used"] for page in pages) // 1024,
        "pages": pages,
        "physnets": dice.some(["data"], 0.3),
    }


def _node(dice):
    name, arch = dice.uuid(), dice.choice(["x86_64", "aarch64"])
    host = _host(dice, name, "metal") | {
        "uuid": name,
        "cell": CELLS[0],
        "up": True,
        "disabled": False,
        "hypervisor_type": "ironic",
        "hypervisor_version": 1,
        "cpu_info": {},
        "supported_instances": [[arch, "baremetal", "hvm"]],
        "inventories": {"CUSTOM_GOLD": _inventory(1)},
    }
    host["stats"]["cpu_arch"] = arch
    if dice.one_in(2):
        host["stats"]["boot_mode"] = dice.choice(["uefi", "bios"])
    return host


def _aggregates(dice, services):
    found = [
        {"hosts": dice.some(services, 0.4), "metadata": _metadata(dice)}
        for _ in range(dice.randrange(5))
    ]
    found.append({"hosts": dice.some(services, 0.7), "metadata": {"availability_zone": "east"}})
    return [entry | {"name": f"a{n}", "uuid": dice.uuid()} for n, entry in enumerate(found)]


def _metadata(dice):
    return {key: dice.choice(_METADATA[key]) for key in dice.some(sorted(_METADATA), 0.2)}


def _request(dice, hosts, with_devices):
    request = {
        "servers": [dice.uuid()],
        "project_id": dice.choice(PROJECTS),
        "flavor": {
            "name": dice.choice(FLAVORS),
            "vcpus": dice.choice([2, 4]),
            "memory_mb": dice.choice([1024, 2048, 4096]),
            "root_gb": dice.choice([1, 20]),
            "extra_specs": dict(dice.some(_SPECS, 0.04)),
        },
        "image": {"id": dice.choice(IMAGES), "properties": _properties(dice, 0.2)},
        "availability_zone": "east" if dice.one_in(6) else None,
        "hints": {},
        "physnets": [],
    }
    if hosts[-1]["service"] == "metal" and dice.one_in(2):
        zeros = {f"resources:{name}": "0" for name in ("VCPU", "MEMORY_MB", "DISK_GB")}
        specs = {"resources:CUSTOM_GOLD": "1", **zeros, **dict(dice.some(_NODE_SPECS, 0.25))}
        request["flavor"]["extra_specs"] = specs
        return request
    if with_devices:
        _ask_for_devices(dice, request)
    servers = [server["uuid"] for host in hosts for server in host["servers"]]
    _add_hints(dice, request, servers)
    _choose_operation(dice, request, [host for host in hosts if host["service"] != "metal"])
    if dice.one_in(2) and not (with_devices or "cell" in request or "force_hosts" in request):
        request["batch"] = [dice.uuid() for _ in range(4)]
    return request


def _ask_for_devices(dice, request):
    specs = request["flavor"]["extra_specs"]
    policy = dice.choice([None, None, "dedicated", "dedicated", "mixed"])
    if policy:
        specs["hw:cpu_policy"] = policy
        if dice.one_in(3):
            specs["hw:emulator_threads_policy"] = "isolate"
    if policy == "mixed":
        specs["hw:cpu_dedicated_mask"] = "0"
    elif policy and dice.one_in(2):
        specs["hw:cpu_thread_policy"] = dice.choice(["prefer", "require", "isolate"])
    if dice.one_in(3) and policy != "mixed":
        specs["hw:numa_nodes"] = dice.choice("12")
    if dice.one_in(3):
        specs["hw:mem_page_size"] = dice.choice(["small", "large", "any", "2048"])
    if dice.one_in(2):
        asked = dice.sample(sorted(ALIASES), dice.choice([1, 1, 2]))
        specs["pci_passthrough:alias"] = ",".join(f"{a}:{dice.choice([1, 1, 2])}" for a in asked)
        if dice.one_in(2):
            policies = ["required", "preferred", "legacy", "socket"]
            specs["hw:pci_numa_affinity_policy"] = dice.choice(policies)
    request["physnets"] = dice.some(["data"], 0.2)


def _add_hints(dice, request, servers):
    hints = request["hints"]
    if dice.one_in(5):
        hints["query"] = [json.dumps(dice.choice(_QUERIES))]
    if dice.one_in(6):
        hints["build_near_host_ip"] = ["10.0.1.77"]
        if dice.one_in(2):
            hints["cidr"] = [dice.choice(["/25", "/16"])]
    for name in dice.some(["same_host", "different_host"], 0.15):
        if chosen := dice.some(servers, 0.4):
            hints[name] = chosen
    if dice.one_in(3):
        policy = dice.choice(["affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"])
        most = dice.choice([1, 2]) if policy == "anti-affinity" else None
        members = dice.some(servers, 0.3)
        request["group"] = {"uuid": dice.uuid(), "policy": policy, "most": most, "members": members}


def _choose_operation(dice, request, hosts):
    """Most requests are boots."""
    host = dice.choice(hosts)
    operation = dice.choice(
        ["boot"] * 12 + ["move", "cross-cell", "cross-cell", "force", "rebuild"]
    )
    if operation in ("move", "cross-cell"):
        request["cell"] = host["cell"]
        request["allow_cross_cell_move"] = operation == "cross-cell"
        request["ignore_hosts"] = [host["service"].upper()]
    elif operation == "force" and host["up"]:
        request["force_hosts"] = [host["service"]]
    elif operation == "rebuild":
        request |= {"force_hosts": [host["service"]], "force_nodes": [host["name"]]}
        request["hints"]["_nova_check_type"] = ["rebuild"]
