"""A rebuild stays on its host, full or disabled. Only the new image can rule that out."""

from scheduler.model.errors import NoValidHost
from scheduler.nova.fleet import Node
from scheduler.nova.scheduler_api import SchedulerAPI
from scheduler.nova.sync.nova_sync import NovaSync
from scheduler.nova.translate import flavors
from scheduler.nova.translate.request import Spec

_IMAGE_FILTERS = ("AggregateImagePropertiesIsolation", "CapabilitiesFilter")


def check(spec: Spec, core: SchedulerAPI, cloud: NovaSync) -> Node:
    """The server's node, once its claim has the new image. Raises ``NoValidHost``."""
    node = cloud.fleet.nodes.get(next(iter(spec.listed("force_nodes")), ""))
    if node is None:
        raise NoValidHost("hosts_down", "Nova's API does not list the server's host")
    if node.unfenced:
        raise NoValidHost("hosts_down", f"an aggregate of {node.name} could not be copied")
    with cloud.images.tags(spec, kept=None, shelved=False) as image:
        _check_image(spec, core, node, image)
    core.amend([{"consumer": spec.servers[0], "image": image}])
    return node


def _check_image(spec: Spec, core: SchedulerAPI, node: Node, image: dict[str, str]) -> None:
    wanted = flavors.image_capabilities(spec.properties) if node.kind == "compute" else {}
    item = {
        "consumers": spec.servers,
        "kind": node.kind,
        "resources": spec.resources,
        "image": image,
        "extra_specs": wanted,
    }
    request = {"items": [item], "ignore_capacity": True}
    verdict = core.call("explain_host", request=request, host=node.name)
    for reason in verdict["items"][0]["reasons"]:
        if reason["filter"] in _IMAGE_FILTERS:
            raise NoValidHost("no_match", f"{node.name} {reason['reason']}")
