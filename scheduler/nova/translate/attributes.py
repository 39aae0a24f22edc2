"""What Nova's filters and weighers know of a node, as its capabilities."""

from collections.abc import Iterable

from scheduler.model.journal import Document
from scheduler.nova.fleet import Node
from scheduler.nova.records import ComputeNode

_MB_PER_GB = 1024


def report_fields(node: Node) -> Document:
    """The node's capabilities and its failed builds, as a report of its kind has them."""
    found = node.capabilities | {"uuid": node.uuid, "cell_uuid": node.cell}
    found |= _from_row(node.row) if node.row else _guessed(node)
    stats = node.row.stats if node.row else {}
    failures = str(stats.get("failed_builds", ""))
    fields = {"failed_builds": int(failures)} if failures.isdecimal() else {}
    if node.kind == "compute":
        return fields | {"capabilities": found}
    # Nova's driver puts a node's own capabilities in its stats.
    return fields | {"properties": stats | found}


def _guessed(node: Node) -> Document:
    """Without the cell's database, a hypervisor's architecture and type say what it runs."""
    families = node.capabilities["img_hv_type"]
    guests = [
        [arch, family, "hvm"]
        for arch in node.capabilities["hw_architecture"]
        for family in families
    ]
    return {"supported_instances": guests} if guests else {}


def _from_row(row: ComputeNode) -> Document:
    """Free memory and CPUs are left out, since Placement's allocations show them sooner."""
    free_disk = [gb for gb in (row.free_disk_gb, row.disk_available_least) if gb is not None]
    return {
        "host_ip": row.host_ip,
        "vcpus_total": row.vcpus,
        "total_usable_disk_gb": row.local_gb,
        "free_disk_mb": min(free_disk) * _MB_PER_GB if free_disk else None,
        "disk_mb_used": row.local_gb_used * _MB_PER_GB,
        "cpu_allocation_ratio": row.cpu_allocation_ratio,
        "ram_allocation_ratio": row.ram_allocation_ratio,
        "disk_allocation_ratio": row.disk_allocation_ratio,
        "num_io_ops": row.stats.get("io_workload"),
        "stats": row.stats,
        "metrics": _metrics(row.metrics),
        "supported_instances": [list(guest) for guest in row.supported_instances],
    }


def _metrics(stored: Iterable[Document]) -> dict[str, int]:
    """The row has percentages as fractions, and Nova weighs whole numbers."""
    return {
        metric["name"]: int(
            metric.get("value", 0) * (100 if metric["name"].endswith(".percent") else 1)
        )
        for metric in stored
    }
