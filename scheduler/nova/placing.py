"""Answers one of Nova's requests: claim in the ledger, allocate in Placement, name alternates."""

import contextlib
import logging
from collections import Counter
from typing import Any

from scheduler.model.errors import NoValidHost, Unavailable
from scheduler.model.journal import Document
from scheduler.model.text import printable
from scheduler.nova import rebuild
from scheduler.nova.allocations import StaleHosts
from scheduler.nova.apis import Apis
from scheduler.nova.fleet import Node
from scheduler.nova.options import MOST_ALTERNATES
from scheduler.nova.scheduler_api import OWNER, PREFIX, SchedulerAPI
from scheduler.nova.sync.groups import operators_groups, unchecked_by_nova
from scheduler.nova.sync.nova_sync import NovaSync
from scheduler.nova.translate import flavors, prefilters, scope, wire
from scheduler.nova.translate.flavors import Unsupported
from scheduler.nova.translate.request import Spec

LOG = logging.getLogger(__name__)

_TRIES = 10
# A boot finds its cell from the chosen host, so in a cloud of one cell any UUID will do.
_THE_ONLY_CELL = "ce11ce11-0000-4000-8000-000000000001"


class Placing:
    """One try at one request. ``answer`` returns Nova's lists of ``Selection``."""

    def __init__(
        self, spec: Spec, settings: Any, core: SchedulerAPI, apis: Apis, cloud: NovaSync
    ) -> None:
        self._spec = spec
        self._settings = settings
        self._core = core
        self._apis = apis
        self._cloud = cloud
        # For a server that already has a host: that host, and its claim if it has one.
        self._source: Node | None = None
        self._claim: Document | None = None
        self._shelved = False
        self._stand_in: str | None = None  # claims for a server whose own claim is another's
        self._networks: list[scope.Condition] = []
        self._misses: Counter[str] = Counter()

    def answer(self, with_alternates: bool) -> list[list[Document]]:
        self._cloud.catch_up()
        if self._spec.is_rebuild:
            return [[self._selection(rebuild.check(self._spec, self._core, self._cloud))]]
        if not (self._spec.is_boot or self._spec.cell or self._settings.cells):
            raise Unsupported("a move to a host whose cell is not known")
        self._spec.item(self._cloud.fleet)  # Refuse before changing anything.
        self._networks = list(prefilters.networks(self._spec, self._apis, self._settings))
        if not self._spec.is_boot:
            self._find_source()
        kept = self._claim["image"] if self._claim else None
        groups = self._groups()
        count = self._settings.max_attempts - 1 if with_alternates else 0
        try:
            with self._cloud.images.tags(self._spec, kept, self._shelved) as image:
                # Some alternates are of no use to Nova, so ask for more than it wants.
                choices = self._place({"image": image, **groups}, MOST_ALTERNATES if count else 0)
        finally:
            with contextlib.suppress(Unavailable):  # It would lapse.
                self._release_stand_in()
        return [[self._selection(node) for node in nodes[: 1 + count]] for nodes in choices]

    def _place(self, rules: Document, alternates: int) -> list[list[Node]]:
        """For each server, the node that it now holds, and then its alternates."""
        refreshed = False
        for _ in range(_TRIES):
            try:
                return self._allocate(self._claim_hosts(rules, alternates), rules)
            except NoValidHost as refusal:
                # Since the last reading a server may have gone, or a host or an agent come.
                if refreshed or refusal.code == "search_limit":
                    raise
                self._cloud.refresh()
                refreshed = True
            except StaleHosts as outdated:
                LOG.info("Choosing again after %s: %s", sorted(outdated.hosts), printable(outdated))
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
        if not known and flavors.capabilities(spec.flavor, spec.properties, item["kind"]):
            raise Unsupported(flavors.NODE_CAPABILITIES)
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
        items = [item | {"consumers": [self._stand_in] if self._stand_in else servers}]
        request = {"items": items, "alternates": alternates, "owner": OWNER}
        return list(self._core.call("select_destinations", request=request))

    def _allocate(self, selections: list[Document], rules: Document) -> list[list[Node]]:
        """Write the allocations. The reading that shows them will confirm the claims."""
        servers = self._spec.servers
        hosts = {server: entry["host"] for server, entry in zip(servers, selections, strict=True)}
        try:
            choices = self._choices(selections, rules)
            chosen = {server: nodes[0] for server, nodes in zip(servers, choices, strict=True)}
            disabled = self._cloud.allocations.write(self._spec, chosen, self._source)
        except Exception as error:
            for server, host in hosts.items():
                # Placement may have written it all the same, and no retry may come.
                if self._cloud.allocations.in_doubt(server) or isinstance(error, Unavailable):
                    self._cloud.claims.watch(server, [host])
            self._give_up_claims(retrying=isinstance(error, Unavailable))
            raise
        if self._claim:
            self._cloud.claims.watch(servers[0], [self._claim["host"], hosts[servers[0]]])
        return [[node for node in nodes if node.uuid not in disabled] for nodes in choices]

    def _choices(self, selections: list[Document], rules: Document) -> list[list[Node]]:
        """The chosen nodes, with the alternates that the conductor can take without asking."""
        nodes = self._cloud.fleet.nodes
        if unknown := {selection["host"] for selection in selections} - nodes.keys():
            raise StaleHosts(unknown, "Nova has no such host")
        groups = unchecked_by_nova([*rules["groups"], *rules["tenant_groups"]])
        choices = []
        for entry, names in zip(selections, self._core.standbys(groups, selections), strict=True):
            known = [nodes[name] for name in (entry["host"], *names) if name in nodes]
            choices.append([node for node in known if node.cell == known[0].cell])
        return choices

    def _give_up_claims(self, retrying: bool) -> None:
        if self._claim:
            self._core.call("abort_move", consumer=self._spec.servers[0])
        elif not retrying:  # A retry must get the hosts that it may already hold.
            self._core.release(self._spec.servers)
        self._release_stand_in()

    def _release_stand_in(self) -> None:
        if self._stand_in:
            self._core.release([self._stand_in])

    def _find_source(self) -> None:
        """Put a moving server's claim where Nova has the server, which the ledger may not know."""
        uuid, fleet = self._spec.servers[0], self._cloud.fleet
        server = self._apis.nova.server(uuid)
        claim = self._core.claims([uuid]).get(uuid)
        self._source = fleet.nodes.get(server.node or "") if server else None
        self._shelved = bool(server and server.status == "SHELVED_OFFLOADED")
        if claim and claim["owner"] != OWNER:
            self._stand_in = PREFIX + uuid
        elif self._source is None:  # It is shelved, or its host has been deleted.
            self._core.release([uuid])
        else:
            self._correct_claim(uuid, claim, self._source.name)

    def _correct_claim(self, uuid: str, claim: Document | None, host: str) -> None:
        entry: Document = {"consumer": uuid, "host": host}
        if claim is None:
            entry |= {"resources": self._spec.resources, "owner": OWNER}
            self._core.call("adopt_claims", claims=[entry])
        elif claim["moving_to"] == host != claim["host"]:
            self._core.call("confirm_claims", consumers=[uuid])
        elif claim["moving_to"] or claim["host"] != host or claim["state"] == "held":
            self._core.amend([entry])
        self._claim = self._core.claims([uuid]).get(uuid)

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

    def _selection(self, node: Node) -> Document:
        cell = node.cell or self._spec.cell or _THE_ONLY_CELL
        return wire.selection(node, cell, self._spec.resources)
