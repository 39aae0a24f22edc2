"""Claims for the servers that Billet did not place, so that groups and hints can see them."""

import functools
import logging
from collections.abc import Callable, Iterable

from scheduler.common.batches import bisect_on_failure
from scheduler.model import limits
from scheduler.model.errors import Conflict, InvalidRequest, NotFound, Unavailable
from scheduler.model.journal import Document
from scheduler.model.text import printable
from scheduler.nova import options
from scheduler.nova.apis import Apis
from scheduler.nova.cells.cells import Cells
from scheduler.nova.fleet import NovaFleet
from scheduler.nova.records import Image, Server
from scheduler.nova.scheduler_api import OWNER, SchedulerAPI, pages
from scheduler.nova.translate import images, properties
from scheduler.nova.translate.request import RequestSpec

LOG = logging.getLogger(__name__)

# With more than this share of the cloud to adopt, listing it costs less than asking for each.
_LIST_ABOVE = 0.05


def adopt(
    scheduler: SchedulerAPI, apis: Apis, cells: Cells, fleet: NovaFleet, consumers: Iterable[str]
) -> list[str]:
    """Adopt those consumers that are Nova's servers and have no claim. Returns their hosts."""
    unclaimed = {consumer for consumer in consumers if consumer in fleet.hosts_by_consumer}
    unclaimed -= scheduler.claims(unclaimed).keys()
    servers: Iterable[Server | None] = map(apis.nova.server, unclaimed)
    if len(unclaimed) > max(20, _LIST_ABOVE * len(fleet.hosts_by_consumer)):
        servers = apis.nova.servers()
    find_image = functools.cache(apis.glance.image)
    # Other consumers are migrations, belong to other services, or have been leaked by Nova.
    as_nova = scheduler.profile is not None
    entries = [
        _entry(server, fleet, find_image, as_nova)
        for server in servers
        if server
        and server.uuid in unclaimed
        and server.node in fleet.hosts_by_consumer[server.uuid]
    ]
    for page in pages(entries):
        _add_parts(page, scheduler, cells, fleet)
        # The listing may have taken minutes, and a server that moved meanwhile has a newer claim.
        claimed = scheduler.claims(entry["consumer"] for entry in page)
        _record(scheduler, [entry for entry in page if entry["consumer"] not in claimed])
    return [entry["host"] for entry in entries]


def _entry(
    server: Server,
    fleet: NovaFleet,
    find_image: Callable[[str | None], Image | None],
    as_nova: bool,
) -> Document:
    node = fleet.nodes[str(server.node)]
    image = find_image(server.image_id)
    tags = images.as_tags(image.properties) if image else images.UNKNOWN
    entry: Document = {
        "consumer": server.uuid,
        "host": node.name,
        "resources": node.tree.held_by(server.uuid),
        "owner": OWNER,
        "project_id": server.project_id,
        "image": tags if len(tags) <= limits.MAPPING_KEYS else images.UNKNOWN,
    }
    if as_nova:
        entry["image"] = properties.spelled_as_nova(entry["image"])
        known = {"profile": options.PROFILE, "flavor": server.flavor, "image_id": server.image_id}
        entry |= {key: value for key, value in known.items() if value}
    related = {
        each.name: amounts
        for each in node.tree.related
        if (amounts := each.provider.allocations.get(server.uuid))
    }
    if related and node.kind == "compute":
        own = node.provider.allocations.get(server.uuid)
        entry["parts_taken"] = {"allocations": related | ({node.name: own} if own else {})}
    return entry


def _add_parts(
    entries: list[Document], scheduler: SchedulerAPI, cells: Cells, fleet: NovaFleet
) -> None:
    """Add the NUMA cells and devices that the servers need, so that plans move them where they fit.

    Nothing else depends on this. A move that Nova asks for comes with its own request.
    """
    virtual = {e["consumer"]: e for e in entries if fleet.nodes[e["host"]].kind == "compute"}
    try:
        requests = cells.requests_with_parts(list(virtual))
    except Unavailable as error:
        LOG.warning("Adopting servers without their NUMA cells and devices: %s", printable(error))
        return
    for server, spec_obj in requests.items():
        spec = RequestSpec(spec_obj, [server])
        if profile := scheduler.profile:
            spec = spec.under(profile.options["compute_filters"])
        if parts := spec.cells_and_devices():
            virtual[server]["parts"] = parts


def _record(scheduler: SchedulerAPI, entries: list[Document]) -> None:
    bisect_on_failure(
        lambda batch: scheduler.call("adopt_claims", claims=batch),
        entries,
        (Conflict, NotFound, InvalidRequest),
        _log_failure,
    )


def _log_failure(entry: Document, error: Exception) -> None:
    LOG.warning("Cannot adopt server %s: %s", entry["consumer"], printable(error))
