"""What a boot or a move writes: claims in the ledger, and then allocations in Placement.

A new claim is only held. It is confirmed later, when ``sync`` reads its allocation.
"""

import contextlib
from collections.abc import Iterator

from scheduler.model.errors import Unavailable
from scheduler.model.journal import Document
from scheduler.nova.fleet import Node, ServerDestination
from scheduler.nova.records import Server
from scheduler.nova.scheduler_api import OWNER, PREFIX, SchedulerAPI
from scheduler.nova.sync.claims import has_new_flavor
from scheduler.nova.sync.nova_sync import NovaSync
from scheduler.nova.translate import group_names
from scheduler.nova.translate.request import RequestSpec


class Committer:
    """Commits one request. ``alternates`` is the number to ask the scheduler for."""

    def __init__(
        self, spec: RequestSpec, scheduler: SchedulerAPI, sync: NovaSync, alternates: int
    ) -> None:
        self._spec = spec
        self._scheduler = scheduler
        self._sync = sync
        self._alternates = alternates
        # The rest is set only for a server that already exists.
        self.shelved = False
        self._source: Node | None = None
        self._claim: Document | None = None
        # If the server's claim has another owner, this consumer claims the new host instead.
        self._temporary_consumer: str | None = None

    @property
    def claimed_image(self) -> Document | None:
        """The image properties in a moving server's claim."""
        return self._claim["image"] if self._claim else None

    def prepare_move(self, server: Server | None) -> None:
        """Put the server's claim where Nova has the server, which the ledger may not yet know."""
        uuid = self._spec.servers[0]
        self._sync.adopt([uuid])
        claim = self._scheduler.claim(uuid)
        if server:
            self._source = self._sync.fleet.nodes.get(server.node or "")
            self.shelved = server.status == "SHELVED_OFFLOADED"
        if claim and claim["owner"] != OWNER:
            self._temporary_consumer = PREFIX + uuid
        elif self._source is None:  # The server is shelved, or its host has been deleted.
            self._scheduler.release([uuid])
        else:
            self._correct_claim(uuid, claim, server, self._source.name)
            self._claim = self._scheduler.claim(uuid)

    def prepare_groups(self) -> dict[str, list[str]]:
        """Record the server group and the servers that hints name. Returns the item's groups."""
        spec = self._spec
        members = spec.group.members if spec.group else ()
        related = {*members, *spec.hint("same_host"), *spec.hint("different_host")}
        self._sync.adopt(related.difference(spec.servers))
        kind = self._sync.fleet.kind_for(spec.resources)
        copies = self._sync.groups.prepare(spec.group, spec.hint("spread_by"), kind)
        if spec.waives_group_policy:  # The servers join the copy once they have been placed.
            copies = group_names.unchecked_by_nova(copies)
        # A member may still move after its group has been closed to its project.
        joined = group_names.operators_groups(self._claim["groups"]) if self._claim else []
        asked = [name for name in spec.hint("billet_group") if name not in joined]
        return {"groups": [*joined, *copies], "tenant_groups": asked}

    def claim(self, item: Document) -> list[Document]:
        """Have the scheduler select a host for each server, and claim it in the same commit."""
        servers = self._spec.servers
        if self._claim:
            move = {"consumer": servers[0], "item": item, "alternates": self._alternates}
            if self._is_planned(self._claim):
                move["host"] = self._claim["moving_to"]
            return [self._scheduler.call("move_claim", **move)]
        consumers = [self._temporary_consumer] if self._temporary_consumer else servers
        items = [item | {"consumers": consumers}]
        request = {"items": items, "alternates": self._alternates, "owner": OWNER}
        return list(self._scheduler.call("select_destinations", request=request))

    def allocate(self, choices: list[list[ServerDestination]]) -> list[list[ServerDestination]]:
        """Allocate each server's first choice. Returns the choices without the disabled nodes."""
        servers = self._spec.servers
        chosen = {server: listed[0] for server, listed in zip(servers, choices, strict=True)}
        disabled = self._sync.allocations.write(self._spec, chosen, self._source)
        if self._spec.waives_group_policy:
            with contextlib.suppress(Unavailable):  # The group's next request does this too.
                self._sync.groups.prepare(self._spec.group)
        if self._claim:
            self._sync.claims.watch(servers[0], [self._claim["host"], chosen[servers[0]].node.name])
        return [[each for each in listed if each.node.uuid not in disabled] for listed in choices]

    @contextlib.contextmanager
    def taking_back_on_failure(self, selections: list[Document]) -> Iterator[None]:
        """If the block raises, take back the claims that ``claim`` made for these selections."""
        try:
            yield
        except Exception as error:
            will_retry = isinstance(error, Unavailable)
            for server, selection in zip(self._spec.servers, selections, strict=True):
                # Placement may have written the allocation all the same, and the retry may fail.
                if will_retry or self._sync.allocations.in_doubt(server):
                    self._sync.claims.watch(server, [selection["host"]])
            self._take_back_claims(will_retry)
            raise

    def close(self) -> None:
        """Release the claim that was needed only during the request."""
        with contextlib.suppress(Unavailable):  # The claim then expires by itself.
            self._release_temporary_claim()

    def _correct_claim(
        self, uuid: str, claim: Document | None, server: Server | None, host: str
    ) -> None:
        entry: Document = {"consumer": uuid, "host": host}
        if claim is None:  # No reading has shown the server yet.
            entry |= {"resources": self._spec.resources, "project_id": self._spec.project_id}
            self._scheduler.call("adopt_claims", claims=[entry | {"owner": OWNER}])
            return
        is_on_host, was_moving_there = claim["host"] == host, claim["moving_to"] == host
        if was_moving_there and not is_on_host:  # Its last move has succeeded.
            self._scheduler.call("confirm_claims", consumers=[uuid])
        elif is_on_host and self._is_planned(claim):  # This request carries out a plan's move.
            return
        elif was_moving_there and has_new_flavor(claim, server) is False:  # It was reverted.
            self._scheduler.call("abort_move", consumer=uuid)
        elif claim["moving_to"] or not is_on_host or claim["state"] == "held":
            self._scheduler.amend([entry])

    def _is_planned(self, claim: Document) -> bool:
        """Whether the request is for the host on which a plan already holds room for the server."""
        node = self._sync.fleet.nodes.get(claim["moving_to"]) if claim.get("planned_move") else None
        return node is not None and node.service == self._spec.destination.get("host")

    def _take_back_claims(self, will_retry: bool) -> None:
        if self._claim:
            self._scheduler.call("abort_move", consumer=self._spec.servers[0])
        elif not will_retry:  # A retry must get the same hosts, which it may hold in Placement.
            self._scheduler.release(self._spec.servers)
        self._release_temporary_claim()

    def _release_temporary_claim(self) -> None:
        if self._temporary_consumer:
            self._scheduler.release([self._temporary_consumer])
