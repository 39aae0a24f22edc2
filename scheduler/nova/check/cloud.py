"""The real fleet in a private scheduler, read once and never written to."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from scheduler.model.errors import Unavailable
from scheduler.model.journal import Document
from scheduler.model.text import counted, printable
from scheduler.nova import options
from scheduler.nova.apis import Apis, Glance, Nova
from scheduler.nova.cells.cells import Cells
from scheduler.nova.check import guests
from scheduler.nova.check.access import NOTHING
from scheduler.nova.check.nova_options import FOLLOW
from scheduler.nova.check.reference import Reference
from scheduler.nova.placing.attempt import ServerPlacer
from scheduler.nova.records import Server
from scheduler.nova.scheduler_api import SchedulerAPI, pages
from scheduler.nova.shadow.earlier import ReadOnlyPlacement, ReadOnlySync
from scheduler.nova.sync.aggregates import fault_in, without_dormant
from scheduler.nova.translate import wire
from scheduler.nova.translate.flavors import Flavor
from scheduler.rest.auth import POLICY_CURE
from scheduler.shadow.incompatibility import Incompatibility

_KEPT_FIELDS = ("id", "name", "tenant_id", "flavor", "image", "OS-EXT-AZ:availability_zone")


class _ListedNova(Nova):
    """Answers for single servers from one listing, so that no server costs a request."""

    def list_servers(self, show: Callable[[str], None]) -> list[Document]:
        found, self._servers = list[Document](), dict[str, Server]()
        for fields in self._pages("/servers/detail", "servers", {"all_tenants": 1, "limit": 200}):
            self._servers[fields["id"]] = Server.read(fields)
            found.append({key: fields.get(key) for key in _KEPT_FIELDS})
            show(f"Read {counted(len(found), 'server')}")
        return found

    def server(self, uuid: str) -> Server | None:
        return self._servers.get(uuid)

    def servers(self, **filters: str) -> Iterator[Server]:
        return super().servers(**filters) if filters else iter(self._servers.values())


class _CachingGlance(Glance):
    def __init__(self, real: Glance) -> None:
        super().__init__(real.adapter)
        self.image = functools.cache(real.image)  # type: ignore[method-assign]


class CheckedCloud:
    """Making one reads the cloud. ``show`` is given a line of progress now and then."""

    def __init__(
        self,
        settings: Any,
        scheduler: SchedulerAPI,
        real: Apis,
        aliases: guests.Aliases,
        show: Callable[[str], None],
    ) -> None:
        self.settings, self.scheduler, self.show = settings, scheduler, show
        self._aliases = aliases
        # By the name of a flavor, this is why its NUMA cells and devices could not be worked out.
        self.without_parts: dict[str, str] = {}
        nova = _ListedNova(real.nova.adapter)
        self.apis = real._replace(
            nova=nova,
            placement=ReadOnlyPlacement(real.placement.adapter),
            glance=_CachingGlance(real.glance),
        )
        self.servers = nova.list_servers(show)
        self.flavors = nova.flavors()
        self.groups = {member: group for group in nova.server_groups() for member in group.members}
        show("Reading the hosts from Nova and Placement")
        self.sync = ReadOnlySync(settings, scheduler, self.apis)
        self.sync.read_once()
        self.fleet = self.sync.fleet
        self._saved_parts: dict[str | None, Document] = {}
        self._unread_requests: Unavailable | None = None
        try:
            self._read_saved_parts()
        except Unavailable as error:
            self._unread_requests = error

    def parts(self, flavor: Flavor, name: str, server: str | None = None) -> Document:
        """A request's NUMA cells and devices: those saved for the server, or else the flavor's."""
        if server in self._saved_parts:
            return self._saved_parts[server]
        try:
            return guests.parts(flavor, self._aliases)
        except ValueError as error:
            self.without_parts[name] = printable(error)
            return {}

    def placer(self, settings: Any) -> ServerPlacer:
        return ServerPlacer(settings, self.scheduler, self.apis, self.sync)

    def problems(self, nova: Reference) -> Iterator[Incompatibility]:
        """What is wrong with the fleet as Billet has read it, whatever is asked of it."""
        for fault in self.scheduler.faults.current():
            if not fault.warning:
                yield Incompatibility("cloud", fault.check, fault.problem, fault.cure)
        yield from self._unread_hosts()
        yield from self._unused_hosts()
        if self._unread_requests:
            cure = "Let Billet read that table of Nova's API database."
            yield Incompatibility("permission", "request_specs", str(self._unread_requests), cure)
        if not self.fleet.knows_cells and (count := _count_cells(nova)) > 1:
            problem = f"is not set, so a move could choose a host in another of the {count} cells"
            yield Incompatibility("option", f"[{options.GROUP}] api_database", problem, FOLLOW)
        if self.scheduler.reads_custom_image_properties():
            try:
                self.apis.glance.image(NOTHING)
            except Unavailable as error:
                yield unavailable(error)

    def _read_saved_parts(self) -> None:
        for page in pages([server["id"] for server in self.servers]):
            for server, spec_obj in self.sync.cells.requests_with_parts(page).items():
                fields = wire.plain(spec_obj)
                self._saved_parts[server] = {name: fields.get(name) for name in guests.FIELDS}

    def _unread_hosts(self) -> Iterator[Incompatibility]:
        """Without these findings, a cloud would pass on which nothing had been tried."""
        cure = "Check that each is mapped to a cell, and has an inventory in Placement."
        if not self.fleet.nodes:
            problem = "Billet found none, so nothing could be placed"
            yield Incompatibility("host", "all", problem, cure)
        servers = Counter(server.node for server in self.apis.nova.servers() if server.node)
        for name in sorted(servers.keys() - self.fleet.nodes.keys()):
            problem = f"has {counted(servers[name], 'server')}, but Billet did not find it"
            yield Incompatibility("host", name, problem, cure)

    def _unused_hosts(self) -> Iterator[Incompatibility]:
        follows = self.scheduler.profile is not None
        for aggregate in self.fleet.aggregates:
            metadata = aggregate.metadata
            if reason := fault_in(without_dormant(metadata) if follows else metadata):
                problem = f"its hosts would not be used: {reason}"
                yield Incompatibility("aggregate", aggregate.name, problem, "Mend that metadata.")
        if self.fleet.knows_cells:
            problem = f"is not used: no pattern in [{options.GROUP}] cells matches it"
            for service in sorted({n.service for n in self.fleet.nodes.values() if not n.cell}):
                yield Incompatibility("host", service, problem, "Add a pattern for it.")
        for agent in self.scheduler.listing("get_agents"):
            for entry in agent["rejected"]:
                problem = f"would be left out: {entry['reason']}"
                cure = "Mend the host's provider in Placement."
                yield Incompatibility("host", str(entry["host"]), problem, cure)


def unavailable(error: Unavailable) -> Incompatibility:
    """A finding for a service that Billet would need in order to place some request."""
    cure = getattr(error, "cure", "")
    kind = "permission" if cure == POLICY_CURE else "service"
    # The path is left out, so that the failures for all images or volumes make one finding.
    problem = str(error).partition(" to GET ")[0]
    cure = cure or "Check that service, and its entry in Keystone's catalog."
    return Incompatibility(kind, problem.split()[0], problem, cure)


def _count_cells(nova: Reference) -> int:
    """The cells with hosts, by Nova's own databases. It is 0 if those cannot be read."""
    cells = Cells(nova.settings)
    cells.start()
    try:
        cells.refresh(nova.settings.timeout)
        return sum(bool(state.contents.nodes) for state in cells.states().values())
    finally:
        cells.stop()
