"""Answers one of Nova's requests: claim in the ledger, allocate in Placement, name alternates."""

import contextlib
import logging
from collections import Counter
from typing import Any

from scheduler.model.errors import NoValidHost, Unavailable
from scheduler.model.journal import Document
from scheduler.nova import allocations, demands, prefilters, scope, wire
from scheduler.nova.allocations import Outdated
from scheduler.nova.apis import Apis
from scheduler.nova.cloud import Cloud
from scheduler.nova.core import OWNER, Core
from scheduler.nova.demands import Unsupported
from scheduler.nova.fleet import Node
from scheduler.nova.groups import operators_groups
from scheduler.nova.options import MOST_ALTERNATES
from scheduler.nova.request import Spec

LOG = logging.getLogger(__name__)

_TRIES = 10
_IMAGE_FILTER = "AggregateImagePropertiesIsolation"
# A boot finds its cell from the chosen host, so in a cloud of one cell any UUID will do.
_THE_ONLY_CELL = "ce11ce11-0000-4000-8000-000000000001"


class Placing:
    """One try at one request. ``answer`` returns Nova's lists of ``Selection``."""

    def __init__(self, spec: Spec, settings: Any, core: Core, apis: Apis, cloud: Cloud) -> None:
        self._spec = spec
        self._settings = settings
        self._core = core
        self._apis = apis
        self._cloud = cloud
        # For a server that already has a host: that host, and its claim if it has one.
        self._source: Node | None = None
        self._claim: Document | None = None
        self._networks: list[scope.Condition] = []
        self._misses: Counter[str] = Counter()

    def answer(self, with_alternates: bool) -> list[list[Document]]:
        self._cloud.catch_up()
        if self._spec.is_rebuild:
            return [[self._selection(self._check_rebuild())]]
        if not (self._spec.is_boot or self._spec.cell or self._settings.cells):
            raise Unsupported("a move to a host whose cell is not known")
        self._spec.item(self._cloud.fleet)  # Refuse before changing anything.
        self._networks = list(prefilters.networks(self._spec, self._apis, self._settings))
        if not self._spec.is_boot:
            self._find_source()
        rules = {"image": self._image(), **self._groups()}
        count = self._settings.max_attempts - 1 if with_alternates else 0
        # Some alternates are of no use to Nova, so ask for more than it wants.
        selections = self._place(rules, MOST_ALTERNATES if count else 0)
        policies = self._policies(rules) if count else set()
        return [
            [self._selection(node) for node in self._choices(selection, policies)[: 1 + count]]
            for selection in selections
        ]

    def _place(self, rules: Document, alternates: int) -> list[Document]:
        refreshed = False
        for _ in range(_TRIES):
            try:
                selections = self._claim_hosts(rules, alternates)
                self._allocate(selections)
                return selections
            except NoValidHost as refusal:
                # Since the last reading a server may have gone, or a host or an agent come.
                if refreshed or refusal.code == "search_limit":
                    raise
                self._cloud.refresh()
                refreshed = True
            except Outdated as outdated:
                LOG.info("Choosing again after %s: %s", sorted(outdated.hosts), outdated)
                self._misses.update(outdated.hosts)
                self._cloud.doubt(outdated.hosts)
                self._cloud.hurry()
                self._cloud.catch_up()
        raise NoValidHost("no_capacity", f"Placement refused the chosen hosts {_TRIES} times")

    def _claim_hosts(self, rules: Document, alternates: int) -> list[Document]:
        spec, fleet = self._spec, self._cloud.fleet
        item = spec.item(fleet) | rules
        item["traits"] = sorted({*item["traits"], *prefilters.traits(spec, self._settings)})
        others = self._cloud.others[item["kind"]]
        known = item["kind"] == "compute" or others.usable
        if not known and demands.capabilities(spec.flavor, spec.properties, item["kind"]):
            raise Unsupported(demands.NODE_CAPABILITIES)
        # After one miss a host is read again, and may still have room for part of a batch.
        barred = others.barred | {host for host, misses in self._misses.items() if misses > 1}
        required = [*scope.conditions(spec, fleet), *self._networks]
        required += prefilters.tenant(spec, fleet, self._settings)
        if others.usable and (zone := item.pop("availability_zone", None)):
            required.append(lambda node: node.zone == zone)  # An agent knows nothing of Nova's.

        def within(conditions: list[scope.Condition]) -> list[Document]:
            hints = item["hints"] | scope.hints(fleet, item["kind"], conditions, barred)
            return self._ask(item | {"hints": hints}, alternates)

        if spec.cell and self._settings.cells:
            try:
                return within([*required, lambda node: node.cell == spec.cell])
            except NoValidHost:
                if not spec.destination.get("allow_cross_cell_move"):
                    raise
        return within(required)

    def _ask(self, item: Document, alternates: int) -> list[Document]:
        servers = self._spec.servers
        if self._claim:
            move = {"consumer": servers[0], "item": item, "alternates": alternates}
            return [self._core.call("move_claim", **move)]
        items = [item | {"consumers": servers}]
        request = {"items": items, "alternates": alternates, "owner": OWNER}
        return list(self._core.call("select_destinations", request=request))

    def _allocate(self, selections: list[Document]) -> None:
        """Write the allocations and make the claims last. If Placement refuses, give them up."""
        servers, nodes = self._spec.servers, self._cloud.fleet.nodes
        hosts = {selection["consumer"]: selection["host"] for selection in selections}
        try:
            if unknown := set(hosts.values()) - nodes.keys():
                raise Outdated(unknown, "Nova has no such host")
            chosen = {server: nodes[host] for server, host in hosts.items()}
            allocations.write(self._apis.placement, self._spec, chosen, self._source)
        except Exception as error:
            if self._claim:
                self._core.call("abort_move", consumer=servers[0])
            elif isinstance(error, Unavailable):
                # Placement may have written them and not answered, so a retry must get the same
                # hosts. If none comes, the claims go when Nova gives the servers up.
                for server, host in hosts.items():
                    self._cloud.claims.watch(server, [host])
            else:
                self._core.release(servers)
            raise
        if self._claim:
            self._cloud.claims.watch(servers[0], [self._claim["host"], hosts[servers[0]]])
        else:
            # A refusal now would leave the allocations behind. The next report confirms as well.
            with contextlib.suppress(Unavailable):
                self._core.call("confirm_claims", consumers=servers)

    def _find_source(self) -> None:
        """Put a moving server's claim where Nova has the server, which the ledger may not know."""
        uuid, fleet = self._spec.servers[0], self._cloud.fleet
        server = self._apis.nova.server(uuid)
        claim = self._core.claims([uuid]).get(uuid)
        self._source = fleet.nodes.get(server.node or "") if server else None
        if self._source is None:  # It is shelved, or its host has been deleted.
            self._core.release([uuid])
            return
        host = self._source.name
        entry: Document = {"consumer": uuid, "host": host}
        if claim is None:
            entry |= {"resources": self._spec.resources, "owner": OWNER}
            self._core.call("adopt_claims", claims=[entry])
        elif claim["moving_to"] == host != claim["host"]:
            self._core.call("confirm_claims", consumers=[uuid])
        elif claim["moving_to"] or claim["host"] != host or claim["state"] == "held":
            self._core.amend([entry])
        self._claim = self._core.claims([uuid]).get(uuid)

    def _image(self) -> dict[str, str]:
        """Nova leaves custom properties out. A claim keeps them, and outlives the image."""
        kept = self._claim and self._claim["image"]
        stored = kept or self._apis.glance.properties(self._spec.image.get("id"))
        return demands.image_tags(stored, self._spec.properties)

    def _groups(self) -> dict[str, list[str]]:
        spec = self._spec
        members = spec.group.members if spec.group else ()
        related = {*members, *spec.hint("same_host"), *spec.hint("different_host")}
        self._cloud.adopt(related.difference(spec.servers))
        copies = self._cloud.groups.prepare(spec.group, spec.hint("spread_by"))
        # A member may still move after its group has been closed to its project.
        joined = operators_groups(self._claim["groups"]) if self._claim else []
        asked = [name for name in spec.hint("billet_group") if name not in joined]
        return {"groups": [*joined, *copies], "tenant_groups": asked}

    def _policies(self, rules: Document) -> set[str]:
        """The hard policies that only Billet enforces: nova-compute checks its own again."""
        names = [*rules["groups"], *rules["tenant_groups"]]
        groups = filter(None, (self._core.named("get_groups", name) for name in names))
        return {
            group["policy"]
            for group in groups
            if "soft" not in group["policy"]
            and (group["level"] or operators_groups([group["name"]]))
        }

    def _choices(self, selection: Document, policies: set[str]) -> list[Node]:
        """The chosen node, then the alternates that are safe for the conductor to take unseen.

        By then another member may be in an alternate's domain, unless that is the chosen node's.
        """
        nodes = self._cloud.fleet.nodes
        if selection["host"] not in nodes:
            raise Unavailable(f"Nova has just lost host {selection['host']}")
        chosen = nodes[selection["host"]]
        alternates = [nodes[name] for name in selection["alternates"] if name in nodes]
        alternates = [node for node in alternates if node.cell == chosen.cell]
        if any(not policy.startswith("aggregate-") for policy in policies):
            return [chosen]
        if policies:
            domains = self._aggregates(chosen)
            alternates = [node for node in alternates if self._aggregates(node) == domains]
        return [chosen, *alternates]

    def _aggregates(self, node: Node) -> set[str]:
        return set(self._core.call("get_hosts", name=node.name)[0]["aggregates"])

    def _check_rebuild(self) -> Node:
        """A rebuild stays on its host, full or disabled. Only the new image can rule that out."""
        spec = self._spec
        node = self._cloud.fleet.nodes.get(next(iter(spec.listed("force_nodes")), ""))
        if node is None:
            raise NoValidHost("hosts_down", "Nova's API does not list the server's host")
        if node.unfenced:
            raise NoValidHost("hosts_down", f"an aggregate of {node.name} could not be copied")
        image = self._image()
        wanted = demands.image_capabilities(spec.properties) if node.kind == "compute" else {}
        item = {
            "consumers": spec.servers,
            "kind": node.kind,
            "resources": spec.resources,
            "image": image,
            "extra_specs": wanted,
        }
        request = {"items": [item], "ignore_capacity": True}
        verdict = self._core.call("explain_host", request=request, host=node.name)
        for reason in verdict["items"][0]["reasons"]:
            if reason["filter"] in (_IMAGE_FILTER, "CapabilitiesFilter"):
                raise NoValidHost("no_match", f"{node.name} {reason['reason']}")
        self._core.amend([{"consumer": spec.servers[0], "image": image}])
        return node

    def _selection(self, node: Node) -> Document:
        cell = node.cell or self._spec.cell or _THE_ONLY_CELL
        return wire.selection(node, cell, self._spec.resources)
