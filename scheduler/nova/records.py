"""The records of Nova, Glance and Cinder that Billet reads, as plain values."""

import datetime
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scheduler.model import limits
from scheduler.model.journal import Document

# UNKNOWN is the status of a server whose cell is down.
_BUSY_STATUSES = ("BUILD", "MIGRATING", "RESIZE", "VERIFY_RESIZE", "REVERT_RESIZE", "UNKNOWN")
# Glance and Cinder keep these fields of an image for themselves. They are not its properties.
_IMAGE_RECORD = re.compile(
    "checksum|container_format|created_at|direct_url|disk_format|file|id|min_disk|min_ram|name|"
    "os_glance_.*|os_hash_.*|os_hidden|owner|protected|schema|self|size|status|stores|updated_at|"
    "virtual_size|visibility|image_id|image_name"
)


class HostAggregate(NamedTuple):
    uuid: str
    name: str
    services: frozenset[str]  # These are the hosts of nova-compute services, and not nodes.
    metadata: Mapping[str, str]
    # Placement has these nodes in the aggregate, by UUID, and they belong to these services.
    nodes: frozenset[str] = frozenset()
    services_by_node: frozenset[str] = frozenset()

    @property
    def whole_services(self) -> frozenset[str]:
        """The services whose nodes are all members, since Placement singles out none of them."""
        return self.services - self.services_by_node


class ServerGroup(NamedTuple):
    uuid: str
    policy: str
    max_per_host: int
    members: Sequence[str]

    @classmethod
    def read(cls, fields: Document) -> "ServerGroup":
        """Read a group in the form that either the RPC or the REST API gives it."""
        rules = fields.get("_rules") or fields.get("rules") or {}
        return cls(
            fields.get("uuid") or fields["id"],
            fields.get("policy") or fields["policies"][0],
            min(int(rules.get("max_server_per_host", 1)), limits.AMOUNT),
            fields.get("members") or (),
        )


class Server(NamedTuple):
    uuid: str
    node: str | None
    busy: bool  # An operation that may change the server's host is under way.
    project_id: str | None
    image_id: str | None
    status: str = ""
    flavor: str | None = None

    @classmethod
    def read(cls, fields: Document) -> "Server":
        return cls(
            fields["id"],
            fields.get("OS-EXT-SRV-ATTR:hypervisor_hostname") or None,
            bool(fields.get("OS-EXT-STS:task_state")) or fields["status"] in _BUSY_STATUSES,
            fields.get("tenant_id"),
            (fields.get("image") or {}).get("id"),
            fields["status"],
            (fields.get("flavor") or {}).get("original_name"),
        )

    @property
    def never_built(self) -> bool:
        """Whether the server failed before it had a host, so that it can only be deleted."""
        return self.status == "ERROR" and self.node is None


class NodeServers(NamedTuple):
    """The servers on a hypervisor, or moving to or from it, when its row was read."""

    counted: frozenset[str] = frozenset()  # The row includes their NUMA cells and PCI devices.
    uncertain: frozenset[str] = frozenset()  # They are being claimed, so the row may include them.
    unbuilt: frozenset[str] = frozenset()  # Their build or their unshelving may yet fail.
    resized: frozenset[str] = frozenset()  # The row includes both their old and their new flavor.

    def is_built(self, server: str) -> bool:
        return server in self.counted and server not in self.unbuilt


class ComputeNode(NamedTuple):
    """A row of a cell's ``compute_nodes``. All but the first and last fields are its columns."""

    cell: str
    uuid: str
    host: str  # This is the host of its nova-compute.
    hypervisor_hostname: str
    hypervisor_type: str
    hypervisor_version: int
    updated_at: datetime.datetime | None  # It is in UTC, by the clock of a conductor.
    host_ip: str | None
    vcpus: int
    vcpus_used: int
    memory_mb: int
    free_ram_mb: int | None
    local_gb: int
    local_gb_used: int
    free_disk_gb: int | None  # It is None until nova-compute has first counted its servers.
    disk_available_least: int | None
    cpu_allocation_ratio: float | None
    ram_allocation_ratio: float | None
    disk_allocation_ratio: float | None
    cpu_info: Document
    stats: Document  # The values are text, such as those of failed_builds and io_workload.
    metrics: Sequence[Document]  # Each has a name and a value.
    supported_instances: Sequence[Sequence[str]]  # Each is an architecture, a type and a mode.
    # These two stay JSON, so that an unchanged one need not be translated again.
    numa_topology: str | None
    pci_stats: str | None
    servers: NodeServers = NodeServers()


class ComputeService(NamedTuple):
    """A nova-compute, from a cell's ``services``."""

    disabled: bool
    forced_down: bool
    last_seen_up: datetime.datetime | None
    version: int

    def is_up(self, now: datetime.datetime, down_time: float) -> bool:
        """Whether it has reported lately. A report from too far in the future does not count."""
        if self.forced_down or self.last_seen_up is None:
            return False
        return abs((now - self.last_seen_up).total_seconds()) <= down_time


class Image(NamedTuple):
    properties: Document
    # This is the time of the last edit, or None if a further edit could still get the same time.
    version: str | None


class BootableVolume(NamedTuple):
    size: int  # The unit is GiB.
    properties: Document  # These come from the image that the volume was made from.
    min_disk: int = 0
    min_ram: int = 0

    @classmethod
    def read(cls, fields: Document) -> "BootableVolume":
        image = fields.get("volume_image_metadata", {})
        texts = [str(image.get(name)) for name in ("min_disk", "min_ram")]
        minimums = [int(text) if text.isdecimal() else 0 for text in texts]
        return cls(fields["size"], image_properties(image), *minimums)


def image_properties(fields: Document) -> Document:
    """The properties among the fields that Glance or Cinder has for an image."""
    return {key: value for key, value in fields.items() if not _IMAGE_RECORD.fullmatch(key)}
