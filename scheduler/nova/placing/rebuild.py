"""A rebuild stays on its host, even a full or disabled one. Only its new image can prevent it."""

from scheduler.model.errors import NoValidHost
from scheduler.model.journal import Document
from scheduler.nova.fleet import Node, NovaFleet
from scheduler.nova.scheduler_api import SchedulerAPI
from scheduler.nova.translate import flavors
from scheduler.nova.translate.request import RequestSpec

_IMAGE_FILTERS = ["AggregateImagePropertiesIsolation", "CapabilitiesFilter"]


def node_of(spec: RequestSpec, fleet: NovaFleet) -> Node:
    """The node that the server is on. Raises ``NoValidHost``."""
    node = fleet.nodes.get(next(iter(spec.listed("force_nodes")), ""))
    if node is None:
        raise NoValidHost("hosts_down", "Nova's API does not list the server's host")
    if node.unfenced:
        raise NoValidHost("hosts_down", f"an aggregate of {node.name} could not be copied")
    return node


def check_image(
    spec: RequestSpec, scheduler: SchedulerAPI, node: Node, image: dict[str, str]
) -> None:
    """Raise ``NoValidHost`` if the node may not run the new image. This writes nothing."""
    item: Document = {
        "consumers": spec.servers,
        "kind": node.kind,
        "resources": spec.resources,
        "image": image,
    }
    if profile := scheduler.profile:
        item |= spec.filter_inputs()
        deciding = [each.name for each in profile.filters[node.kind] if each.run_on_rebuild]
    else:
        if node.kind == "compute":
            item["extra_specs"] = flavors.image_capabilities(spec.properties)
        deciding = _IMAGE_FILTERS
    request = {"items": [item], "ignore_capacity": True}
    explanation = scheduler.call("explain_host", request=request, host=node.name)
    for reason in explanation["items"][0]["reasons"]:
        if reason["filter"] in deciding:
            raise NoValidHost("no_match", f"{node.name} {reason['reason']}")
