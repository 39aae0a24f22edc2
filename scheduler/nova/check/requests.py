"""The requests that Nova would make to boot a flavor or to move a server, from what its API shows.

``parts`` are a request's fields for NUMA cells and PCI devices. The requests have no ports, and
none of the hints with which a server was booted.
"""

from collections.abc import Mapping
from typing import Any

from scheduler.model.journal import Document
from scheduler.nova.check.access import NOTHING
from scheduler.nova.fleet import Node
from scheduler.nova.records import ServerGroup
from scheduler.nova.translate.flavors import Flavor
from scheduler.nova.translate.properties import as_nova_passes
from scheduler.nova.translate.request import RequestSpec

_SOME_PROJECT = "billet-check"  # No aggregate is fenced for it.


def boot(flavor: Document, parts: Document, zone: str | None) -> RequestSpec:
    """One server of a flavor, from an image with no properties."""
    fields = {
        **parts,
        "project_id": _SOME_PROJECT,
        "flavor": {**_sizes(Flavor.from_api(flavor)), "name": flavor["name"]},
        "availability_zone": zone,
    }
    return RequestSpec(fields, [NOTHING])


def move(
    server: Document,
    source: Node,
    image: Mapping[str, Any],
    group: ServerGroup | None,
    parts: Document,
    zone: str | None,
) -> RequestSpec:
    """A cold migration. ``image`` has the properties of the server's image."""
    fields = {
        **parts,
        "project_id": server["tenant_id"],
        "flavor": {**_sizes(flavor_of(server)), "name": server["flavor"].get("original_name")},
        "is_bfv": not server["image"],
        "image": {**(server["image"] or {}), "properties": as_nova_passes(image)},
        "availability_zone": zone,
        "ignore_hosts": [source.service],
        "requested_destination": {"cell": {"uuid": source.cell or NOTHING}},
    }
    spec = RequestSpec(fields, [server["id"]])
    spec.group = group
    return spec


def flavor_of(server: Document) -> Flavor:
    embedded = server["flavor"]
    return Flavor.from_api({**embedded, "OS-FLV-EXT-DATA:ephemeral": embedded["ephemeral"]})


def _sizes(flavor: Flavor) -> Document:
    fields = flavor._asdict()
    return fields | {"extra_specs": fields.pop("specs")}
