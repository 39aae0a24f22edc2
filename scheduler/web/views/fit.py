"""Would a request fit, and how many of it? Nothing is claimed."""

import re
import uuid
from typing import Any

import os_resource_classes
from typing_extensions import TypedDict

from scheduler.model import sizes
from scheduler.model.errors import InvalidRequest
from scheduler.model.host import KINDS
from scheduler.rpc import results
from scheduler.web import parameters
from scheduler.web.route import Route
from scheduler.web.sources import Sources

MOST_CONSUMERS = 100
_SIZES = {"vcpus": "VCPU", "memory": "MEMORY_MB", "disk": "DISK_GB"}


class FitAnswer(TypedDict):
    kind: str
    resources: dict[str, int]
    count: int
    explanation: results.Explanation
    capacity: results.Capacity
    host: results.HostExplanation | None


def ask_fit(
    sources: Sources,
    kind: str = "compute",
    count: int = 1,
    by: str | None = None,
    host: str | None = None,
    **asked: Any,
) -> FitAnswer:
    """Whether a request would be placed, why, and how many of its consumers fit in all."""
    item = _item(kind, asked)
    if zone := asked.get("zone"):
        sources.fleet.require("zone", zone)
    if group := asked.get("group"):
        sources.fleet.require("group", group)

    def request(consumers: int) -> dict[str, Any]:
        return {"items": [{**item, "consumers": [str(uuid.uuid4()) for _ in range(consumers)]}]}

    client = sources.client
    return {
        "kind": kind,
        "resources": item["resources"],
        "count": count,
        "explanation": client.explain(request(count)),
        "capacity": client.get_capacity(request(1), by),
        "host": client.explain_host(request(1), host) if host else None,
    }


def _item(kind: str, asked: dict[str, Any]) -> dict[str, Any]:
    item = {
        "kind": kind,
        "resources": _resources(asked),
        "traits": re.findall(r"[^,\s]+", asked.get("traits", "")),
        "extra_specs": asked.get("specs"),
        "image": asked.get("image"),
        "availability_zone": asked.get("zone"),
        "project_id": asked.get("project"),
        "profile": asked.get("profile"),
        "groups": [asked["group"]] if "group" in asked else None,
    }
    return {key: value for key, value in item.items() if value}


def _resources(asked: dict[str, Any]) -> dict[str, int]:
    # A flavor may have no disk, which a request says by leaving the class out.
    resources = {name: asked[key] for key, name in _SIZES.items() if asked.get(key)}
    if node_class := asked.get("node_class"):
        bare = node_class.upper().removeprefix("CUSTOM_")
        resources[os_resource_classes.normalize_name(bare)] = 1
    for name, amount in asked.get("resources", {}).items():
        try:
            resources[name] = sizes.amount(amount, name)
        except ValueError as error:
            raise InvalidRequest(f"resources: {name}: {error}") from None
    if not resources:
        raise InvalidRequest("give a size: vcpus, memory, disk, node_class or resources")
    return resources


ROUTES = [
    Route(
        "fit",
        ask_fit,
        [
            parameters.choice("kind", "The kind of host; by default, compute.", KINDS),
            parameters.whole("vcpus", "A server's VCPUs."),
            parameters.size("memory", "A server's memory", "MEMORY_MB"),
            parameters.size("disk", "A server's disk, or a volume's size", "DISK_GB"),
            parameters.text("node_class", "A node's resource class, such as gold."),
            parameters.pairs("resources", "Amounts of other resource classes."),
            parameters.whole("count", "How many to place at once; by default, 1.", MOST_CONSUMERS),
            parameters.text("zone", "An availability zone."),
            parameters.text("project", "The tenant's id."),
            parameters.text("group", "A group to join."),
            parameters.text("traits", "Required traits. !NAME forbids one.", most=4096),
            parameters.pairs("specs", "Extra specs."),
            parameters.pairs("image", "Image properties."),
            parameters.text("profile", "The filters and weighers to place by, such as nova."),
            parameters.text("by", "Also count by zone, or by a level such as rack."),
            parameters.text("host", "Also give every reason against this host."),
        ],
        waits_for=[*_SIZES, "node_class", "resources", "count"],
    )
]
