"""The records of Nova, Glance and Cinder that Billet reads, as plain values."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scheduler.model import limits
from scheduler.model.journal import Document

# UNKNOWN is a server in a cell that is down.
_BUSY_STATUSES = ("BUILD", "MIGRATING", "RESIZE", "VERIFY_RESIZE", "REVERT_RESIZE", "UNKNOWN")
# The fields of Glance's and Cinder's own records of an image, as opposed to its properties.
_IMAGE_RECORD = re.compile(
    "checksum|container_format|created_at|direct_url|disk_format|file|id|min_disk|min_ram|name|"
    "os_glance_.*|os_hash_.*|os_hidden|owner|protected|schema|self|size|status|stores|updated_at|"
    "virtual_size|visibility|image_id|image_name"
)


class HostAggregate(NamedTuple):
    uuid: str
    name: str
    services: frozenset[str]
    metadata: Mapping[str, str]


class ServerGroup(NamedTuple):
    uuid: str
    policy: str
    max_per_host: int
    members: Sequence[str]

    @classmethod
    def read(cls, fields: Document) -> "ServerGroup":
        """From the RPC's form or the REST API's."""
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
    busy: bool  # an operation that may change its host is under way
    project_id: str | None
    image_id: str | None
    status: str = ""

    @classmethod
    def read(cls, fields: Document) -> "Server":
        return cls(
            fields["id"],
            fields.get("OS-EXT-SRV-ATTR:hypervisor_hostname") or None,
            bool(fields.get("OS-EXT-STS:task_state")) or fields["status"] in _BUSY_STATUSES,
            fields.get("tenant_id"),
            (fields.get("image") or {}).get("id"),
            fields["status"],
        )

    @property
    def never_built(self) -> bool:
        """It has failed with no host, so it can only be deleted."""
        return self.status == "ERROR" and self.node is None


class Image(NamedTuple):
    properties: Document
    version: str | None  # when it was last edited, if no later edit can have that time too


class BootableVolume(NamedTuple):
    size: int  # in GiB
    properties: Document  # of the image that it was made from
    min_disk: int = 0
    min_ram: int = 0

    @classmethod
    def read(cls, fields: Document) -> "BootableVolume":
        image = fields.get("volume_image_metadata", {})
        texts = [str(image.get(name)) for name in ("min_disk", "min_ram")]
        least = [int(text) if text.isdecimal() else 0 for text in texts]
        return cls(fields["size"], image_properties(image), *least)


def image_properties(fields: Document) -> Document:
    """The properties among the fields that Glance or Cinder has for an image."""
    return {key: value for key, value in fields.items() if not _IMAGE_RECORD.fullmatch(key)}
