"""Puts every flavor, and a move of every server, to the code that serves Nova."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from scheduler.model.errors import NotFound, NoValidHost, Unavailable
from scheduler.model.journal import Document
from scheduler.model.text import counted, some
from scheduler.nova import options
from scheduler.nova.check import guests, requests
from scheduler.nova.check.cloud import CheckedCloud, unavailable
from scheduler.nova.check.nova_options import FOLLOW
from scheduler.nova.check.reference import Reference
from scheduler.nova.fleet import Node
from scheduler.nova.placing.attempt import ServerPlacer
from scheduler.nova.shadow.trial import place
from scheduler.nova.translate import flavors
from scheduler.nova.translate.flavors import Flavor
from scheduler.nova.translate.request import RequestSpec
from scheduler.shadow.incompatibility import Incompatibility

_OWN_RULE = (
    "A rule that only Billet has is in the way: one of its aggregates, a host that it has "
    "disabled, or an option. Lift the rule, or accept that the request will be refused."
)
_NEEDS_ROWS = f"Let Billet read the cells' databases: set [{options.GROUP}] config_files."
_CHANGE_FLAVOR = "Change the flavor or the image."
# A refusal with one of these codes will pass. One with any other comes from a rule.
_FOR_NOW = ("no_capacity", "hosts_down", "search_limit")


class RefusedRequest(NamedTuple):
    type: str  # It is "flavor" or "server".
    name: str
    zone: str | None
    spec: RequestSpec
    error: NoValidHost | Unavailable

    @property
    def action(self) -> str:
        """The words for the request, such as "boot in zone a"."""
        verb = "boot" if self.type == "flavor" else "move"
        return f"{verb} in zone {self.zone}" if self.zone else verb


class _Trier:
    """Tries requests, and takes back their claims. Moves that are alike share an answer."""

    def __init__(self, cloud: CheckedCloud, placer: ServerPlacer) -> None:
        self._cloud, self._placer = cloud, placer
        self._destinations: dict[str, list[Node]] = {}
        self._refusals: dict[tuple[str, str], NoValidHost | Unavailable] = {}

    def refusal(self, spec: RequestSpec) -> NoValidHost | Unavailable | None:
        if spec.is_boot or spec.group:
            found = self._try(spec)
            return None if isinstance(found, Node) else found
        (source,), key = spec.listed("ignore_hosts"), _likeness(spec)
        if any(node.service != source for node in self._destinations.get(key, ())):
            return None
        if (key, source) not in self._refusals:
            if isinstance(found := self._try(spec), Node):
                self._destinations.setdefault(key, []).append(found)
                return None
            self._refusals[key, source] = found
        return self._refusals[key, source]

    def _try(self, spec: RequestSpec) -> Node | NoValidHost | Unavailable:
        scheduler = self._cloud.scheduler
        try:
            (host,) = place(self._placer, spec)
        except NoValidHost as refusal:
            return NoValidHost(refusal.code, refusal.detail)  # The original holds on to much.
        except Unavailable as error:
            return error
        if spec.is_boot:
            scheduler.release(spec.servers)
        else:
            with contextlib.suppress(NotFound):
                scheduler.call("abort_move", consumer=spec.servers[0])
        return self._cloud.fleet.nodes[host]


def refused_by_billet(cloud: CheckedCloud) -> Iterator[RefusedRequest]:
    trier = _Trier(cloud, cloud.placer(cloud.settings))
    zones = sorted({node.zone for node in cloud.fleet.nodes.values()})
    for number, flavor in enumerate(cloud.flavors, 1):
        cloud.show(f"Trying flavor {number} of {len(cloud.flavors)}")
        parts = cloud.parts(Flavor.from_api(flavor), flavor["name"])
        for zone in [None, *zones] if len(zones) > 1 else [None]:
            spec = requests.boot(flavor, parts, zone)
            if error := trier.refusal(spec):
                yield RefusedRequest("flavor", flavor["name"], zone, spec, error)
    for number, server in enumerate(cloud.servers, 1):
        cloud.show(f"Trying a move of server {number} of {len(cloud.servers)}")
        for zone, spec in _moves(cloud, server):
            if not (error := trier.refusal(spec)):
                break  # What can move within its zone can also move if it is free to leave.
            name = f"{server['id']} ({server['name']})"
            yield RefusedRequest("server", name, zone, spec, error)


def refused_by_both(
    refused: Sequence[RefusedRequest], findings: Iterable[Incompatibility]
) -> Iterator[str]:
    """Notes on what is no finding, and yet fits in no zone. Billet's code has spoken for Nova."""
    listed = {(finding.type, finding.name) for finding in findings}
    for kind in ("flavor", "server"):
        found = [
            each
            for each in refused
            if each.type == kind
            and each.zone is None
            and isinstance(each.error, NoValidHost)
            and (kind, each.name) not in listed
        ]
        if found:
            names, first = some([each.name for each in found]), found[0]
            subject = "The first" if len(found) > 1 else "It"
            reason = f"{subject} cannot {first.action}: {first.error}"
            yield f"Nova would refuse {counted(len(found), kind)} too: {names}. {reason}."


def placed_by_nova(
    cloud: CheckedCloud, nova: Reference, refused: Sequence[RefusedRequest], follows: bool
) -> Iterator[Incompatibility]:
    """The scheduler must have Nova's profile by now. Each flavor or server is listed once."""
    trier, listed = _Trier(cloud, cloud.placer(nova.settings)), set()
    for finding in _flavor_specs(cloud, nova, follows):
        listed.add((finding.type, finding.name))
        yield finding
    for number, request in enumerate(refused, 1):
        (kind, name, _, spec, error), action = request, request.action
        cloud.show(f"Trying Billet's refusal {number} of {len(refused)} under Nova's rules")
        if isinstance(error, Unavailable):
            yield unavailable(error)
            continue
        if (kind, name) in listed:
            continue
        cure = _OWN_RULE if follows else FOLLOW
        if error.code == "unsupported":
            problem = f"cannot {action}: {error.detail}"
            if (spec.fits_numa or spec.fits_pci) and not cloud.fleet.has_rows:
                cure = _NEEDS_ROWS
            elif follows:
                cure = _CHANGE_FLAVOR
        elif (novas := trier.refusal(spec)) is None:
            problem = f"can {action} only under Nova: {error}"
        elif isinstance(novas, NoValidHost) and novas.code in _FOR_NOW and error.code == "no_match":
            problem = f"could {action} only under Nova, once there is room: {error}"
        else:
            continue
        listed.add((kind, name))
        yield Incompatibility(kind, name, problem, cure)


def _flavor_specs(cloud: CheckedCloud, nova: Reference, follows: bool) -> Iterator[Incompatibility]:
    """The extra specs that need the cells' databases, and those whose rules would be lost."""
    fitting = {"NUMATopologyFilter", "PciPassthroughFilter"}
    needs_rows = not cloud.fleet.has_rows and (not follows or fitting.intersection(nova.filters))
    unscoped = not follows and "AggregateInstanceExtraSpecsFilter" in nova.filters
    for fields in cloud.flavors:
        flavor = Flavor.from_api(fields)
        for key, feature in flavors.specs_needing_rows(flavor) if needs_rows else ():
            problem = f"cannot boot: {key} asks for {feature}"
            yield Incompatibility("flavor", fields["name"], problem, _NEEDS_ROWS)
        for key in flavor.specs:
            if unscoped and ":" not in key:
                problem = f"{key} would not be matched against aggregates"
                yield Incompatibility("flavor", fields["name"], problem, FOLLOW)


def _moves(cloud: CheckedCloud, server: Document) -> Iterable[tuple[str | None, RequestSpec]]:
    """The API does not say whether a server must keep to its zone, so both ways are tried."""
    record = cloud.apis.nova.server(server["id"])
    source = cloud.fleet.nodes.get(record.node or "") if record else None
    if record is None or source is None or source.kind != "compute":
        return []  # It has no host, or is on bare metal, which Nova does not move.
    properties: Document = {}
    with contextlib.suppress(Unavailable):  # If Billet itself needs Glance, the trial says so.
        if image := cloud.apis.glance.image(record.image_id):
            properties = image.properties
    group = cloud.groups.get(server["id"])
    zones = dict.fromkeys([server["OS-EXT-AZ:availability_zone"] or None, None])
    name = server["flavor"].get("original_name") or server["id"]
    parts = cloud.parts(requests.flavor_of(server), name, server["id"])
    return ((zone, requests.move(server, source, properties, group, parts, zone)) for zone in zones)


def _likeness(spec: RequestSpec) -> str:
    """Equal for the moves of servers that are in no group, and differ only in their source."""
    fields = spec.all_fields | dict.fromkeys(["ignore_hosts", *guests.FIELDS])
    return json.dumps([fields, spec.cells_and_devices()], sort_keys=True)
