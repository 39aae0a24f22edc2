"""Nova and Placement as they were before the waiting requests, and with no way to write to them.

A server whose request is waiting looks as it does while a scheduler is deciding: it is busy, it is
still on its source, and it has no allocation. So the code that serves Nova runs here unchanged.
"""

import threading
from collections.abc import Mapping
from typing import Any

from scheduler.nova.allocations import ServerAllocations
from scheduler.nova.apis import Apis, Nova
from scheduler.nova.records import ComputeNode, Server
from scheduler.nova.scheduler_api import SchedulerAPI
from scheduler.nova.shadow.backlog import HeardRequest, RequestBacklog
from scheduler.nova.sync.nova_sync import NovaSync
from scheduler.rest.placement_client import VERSION, ConsumerState, Placement


class ReadOnlyPlacement(Placement):
    def request(self, method: str, path: str, json: Any = None, version: str = VERSION) -> Any:
        if method != "GET":
            raise RuntimeError(f"{method} {path} was not sent, since this client only reads")
        return super().request(method, path, json, version)


class UnwrittenAllocations(ServerAllocations):
    def write(self, *arguments: Any, **options: Any) -> set[str]:
        return set()

    def clean_up(self, uuid: str, held: ConsumerState, *arguments: Any) -> ConsumerState:
        return held


class ReadOnlySync(NovaSync):
    """Writes only to the ledger. A refusal does not make it read Nova again; its user does that."""

    def __init__(self, settings: Any, scheduler: SchedulerAPI, apis: Apis) -> None:
        super().__init__(settings, scheduler, apis, UnwrittenAllocations(apis.placement))

    def refresh(self) -> None:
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
            for server in list(filter(self._backlog.requests_for, found)):
                self._hidden_from.setdefault(server, set()).add(provider)
                del found[server]
        return found, generation

    def read_consumer(self, consumer: str) -> ConsumerState:
        held = super().read_consumer(consumer)
        return ConsumerState({}) if self._backlog.requests_for(consumer) else held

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


class EarlierSync(ReadOnlySync):
    def __init__(
        self, settings: Any, scheduler: SchedulerAPI, real: Apis, backlog: RequestBacklog
    ) -> None:
        self._placement = EarlierPlacement(real.placement, backlog)
        self.apis = real._replace(nova=EarlierNova(real.nova, backlog), placement=self._placement)
        super().__init__(settings, scheduler, self.apis)
        self._backlog = backlog
        self._rows: Mapping[str, ComputeNode] = {}
        self._held_back: set[str] = set()

    def expect(self, request: HeardRequest) -> None:
        """Read again any host that was read with a new server before its request was heard."""
        if request.is_boot:
            listing = self.fleet.hosts_by_consumer
            if hosts := [host for each in request.spec.servers for host in listing.get(each, ())]:
                self.mark_stale(hosts)
                self.request_round()

    def reveal(self, request: HeardRequest) -> None:
        """Have the next round read the allocations of a request that has left the backlog."""
        by_uuid = self.fleet.by_uuid
        providers = {uuid for each in request.spec.servers for uuid in self._placement.forget(each)}
        self.mark_stale(by_uuid[uuid].name for uuid in providers if uuid in by_uuid)

    def may_count_against(self, request: HeardRequest, host: str) -> bool:
        """Whether what is known of a host may be later than the request, or much earlier.

        Nova reserves an Ironic node that it has taken, and that cannot be told from maintenance.
        """
        if (node := self.fleet.nodes.get(host)) is None:
            return False
        hidden = any(node.uuid in self._placement.hidden_from(s) for s in request.spec.servers)
        return (hidden and node.reserved) or node.uuid in self._held_back

    def rows(self) -> Mapping[str, ComputeNode]:
        """A row sums up its servers, so one that has a waiting server stays as it last was."""
        rows, held_back = dict(super().rows()), set()
        for uuid, row in rows.items():
            if (old := self._rows.get(uuid)) and old is not row:
                arrived = (row.servers.counted | row.servers.uncertain) - old.servers.counted
                if any(map(self._backlog.requests_for, arrived)):
                    rows[uuid] = old
                    held_back.add(uuid)
        self._rows, self._held_back = rows, held_back
        return rows
