"""Nova and Placement as they were before the waiting requests, and with no way to write to them.

A server whose request is waiting looks as it does while a scheduler is deciding: it is busy, it is
still on its source, and it has no allocation. So the code that serves Nova runs here unchanged.
"""

import threading
from collections.abc import Mapping
from typing import Any

from scheduler.common.background import BackgroundLoop
from scheduler.nova.allocations import ServerAllocations
from scheduler.nova.apis import Apis, Nova
from scheduler.nova.cells.cells import Cells
from scheduler.nova.fleet import Node, ServerDestination, StaleHosts
from scheduler.nova.provider_trees import added_up
from scheduler.nova.records import ComputeNode, Server
from scheduler.nova.scheduler_api import SchedulerAPI
from scheduler.nova.shadow.backlog import HeardRequest, RequestBacklog
from scheduler.nova.sync.nova_sync import NovaSync
from scheduler.nova.translate.request import RequestSpec
from scheduler.rest.placement_client import VERSION, Allocations, ConsumerState, Placement


class ReadOnlyPlacement(Placement):
    def request(self, method: str, path: str, json: Any = None, version: str = VERSION) -> Any:
        if method != "GET":
            raise RuntimeError(f"{method} {path} was not sent, since this client only reads")
        return super().request(method, path, json, version)


class UnwrittenAllocations(ServerAllocations):
    def write(
        self, spec: RequestSpec, destinations: Mapping[str, ServerDestination], source: Node | None
    ) -> set[str]:
        """A server that stays on its host counts once in the ledger, but twice in Placement."""
        for node, allocations, _ in destinations.values():
            if source and source.uuid == node.uuid and not _has_room(node, allocations):
                raise StaleHosts({node.name}, "Placement has no room for a second allocation")
        return set()

    def clean_up(self, uuid: str, held: ConsumerState, *arguments: Any) -> ConsumerState:
        return held


def _has_room(node: Node, allocations: Allocations) -> bool:
    providers = {node.uuid: node.provider} | {e.uuid: e.provider for e in node.tree.related}
    for uuid, amounts in allocations.items():
        used = added_up([amounts, *providers[uuid].allocations.values()])
        for name in amounts:
            held = providers[uuid].inventories[name]
            if used[name] > (held["total"] - held["reserved"]) * held.get("allocation_ratio", 1):
                return False
    return True


class ReadOnlySync(NovaSync):
    """Writes only to the ledger. A refusal does not make it read Nova again; its user does that."""

    def __init__(self, settings: Any, scheduler: SchedulerAPI, apis: Apis) -> None:
        super().__init__(settings, scheduler, apis, UnwrittenAllocations(apis.placement))

    def refresh(self, with_unmapped: bool = False) -> None:
        pass

    def read_again(self) -> None:
        super().refresh()


class EarlierPlacement(ReadOnlyPlacement):
    def __init__(self, real: Placement, backlog: RequestBacklog) -> None:
        super().__init__(real.adapter)
        self._backlog = backlog
        self._lock = threading.Lock()
        self._hidden_from: dict[str, set[str]] = {}  # These are providers, by server.

    def read(self, provider: str, part: str) -> tuple[Any, int]:
        found, generation = super().read(provider, part)
        if part != "allocations":
            return found, generation
        with self._lock:
            for server in [each for each in found if self._hides(each, provider)]:
                self._hidden_from.setdefault(server, set()).add(provider)
                del found[server]
        return found, generation

    def read_consumer(self, consumer: str) -> ConsumerState:
        held = super().read_consumer(consumer)
        return ConsumerState({}) if self._backlog.requests_for(consumer) else held

    def _hides(self, server: str, provider: str) -> bool:
        waiting = self._backlog.requests_for(server)
        return bool(waiting) and provider not in waiting[0].kept_on

    def hidden_from(self, server: str) -> set[str]:
        """The providers that have been read without the server's allocation."""
        with self._lock:
            return set(self._hidden_from.get(server, ()))

    def forget(self, server: str) -> set[str]:
        """As ``hidden_from``, for a server that has left the backlog."""
        with self._lock:
            return self._hidden_from.pop(server, set())


class EarlierNova(Nova):
    def __init__(self, real: Nova, backlog: RequestBacklog) -> None:
        super().__init__(real.adapter)
        self._backlog = backlog

    def server(self, uuid: str) -> Server | None:
        server, waiting = super().server(uuid), self._backlog.requests_for(uuid)
        if not waiting:
            return server
        first = waiting[0]
        status = "SHELVED_OFFLOADED" if first.record["operation"] == "unshelve" else "BUILD"
        now = server or Server(uuid, None, True, first.spec.project_id, None)
        return now._replace(node=first.source, busy=True, status=status)


class EarlierRows:
    """The rows of the cells' databases, before they came to count any waiting request's servers.

    A row sums up its servers, so one of them cannot be left out. The row stays as it last was.
    """

    def __init__(self, cells: Cells, backlog: RequestBacklog) -> None:
        self._cells, self._backlog = cells, backlog
        self._lock = threading.Lock()
        self._earlier: Mapping[str, ComputeNode] = {}
        self._latest: Mapping[str, ComputeNode] = {}

    def update(self) -> Mapping[str, ComputeNode]:
        """The rows by their nodes' UUIDs, from what the cells' threads have last read."""
        with self._lock:
            self._latest = self._cells.nodes()
            self._earlier = {uuid: self._before(row) for uuid, row in self._latest.items()}
            return self._earlier

    def may_mislead(self, request: HeardRequest, node: Node) -> bool:
        """Whether a node's row may count the request's servers, or be out of date for others."""
        if node.row is None:
            return False
        shown, own = node.row.servers, set(request.spec.servers)
        arrived = shown.resized if node.name == request.source else shown.counted
        if shown.uncertain or not own.isdisjoint(arrived):
            return True
        latest = self._latest.get(node.uuid, node.row).servers
        return any((then ^ now) - own for then, now in zip(shown, latest, strict=True))

    def _before(self, row: ComputeNode) -> ComputeNode:
        old = self._earlier.get(row.uuid, row)
        if old is row:
            return row
        servers = row.servers
        arriving = (servers.counted - old.servers.counted) | servers.uncertain | servers.resized
        return old if any(map(self._backlog.requests_for, arriving)) else row


class EarlierSync(ReadOnlySync):
    def __init__(
        self, settings: Any, scheduler: SchedulerAPI, real: Apis, backlog: RequestBacklog
    ) -> None:
        self._placement = EarlierPlacement(real.placement, backlog)
        self.apis = real._replace(nova=EarlierNova(real.nova, backlog), placement=self._placement)
        super().__init__(settings, scheduler, self.apis)
        self._rows = EarlierRows(self.cells, backlog)
        self.row_reading = BackgroundLoop(
            "Reading Nova's hosts for a request", self._read_rows, None
        )

    def start(self) -> None:
        super().start()
        self.row_reading.start()

    def stop(self) -> None:
        self.row_reading.stop()
        super().stop()

    def expect(self, request: HeardRequest) -> None:
        """Begin the readings that a request needs, which has just been heard."""
        if request.needs_parts:
            self.row_reading.wake()
        # A host may have been read with the new allocation before that.
        listing = self.fleet.hosts_by_consumer
        hosts = [host for each in request.spec.servers for host in listing.get(each, ())]
        if hosts and not request.spec.is_rebuild:
            self.mark_stale(hosts)
            self.request_round()

    def reveal_source(self, request: HeardRequest) -> None:
        """A move was refused, so the conductor has handed its server's allocation back."""
        if source := self.fleet.nodes.get(request.source or ""):
            request.kept_on = source.all_providers
            self._providers.mark_stale(request.kept_on)

    def reveal(self, request: HeardRequest) -> None:
        """Have the next round read the allocations of a request that has left the backlog."""
        providers = {uuid for each in request.spec.servers for uuid in self._placement.forget(each)}
        self._providers.mark_stale(providers)
        by_uuid = self.fleet.by_uuid
        self.mark_stale(by_uuid[uuid].name for uuid in providers if uuid in by_uuid)

    def may_count_against(self, request: HeardRequest, host: str) -> bool:
        """Whether what is known of a host may be later than the request, or much earlier.

        Nova reserves an Ironic node that it has taken, and that cannot be told from maintenance.
        """
        if (node := self.fleet.nodes.get(host)) is None:
            return False
        hidden = any(node.uuid in self._placement.hidden_from(s) for s in request.spec.servers)
        return (hidden and node.reserved) or self._rows.may_mislead(request, node)

    def rows(self) -> Mapping[str, ComputeNode]:
        return self._rows.update()

    def _read_rows(self) -> None:
        """Read the rows as nova-scheduler finds them, before a nova-compute adds the server."""
        self.cells.refresh(self._settings.timeout)
        self._rows.update()
