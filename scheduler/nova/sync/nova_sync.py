"""Follows Nova and Placement in the background, and reports their hosts to the scheduler."""

import logging
import math
import threading
import time
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from scheduler.common.background import BackgroundLoop
from scheduler.model.journal import Document
from scheduler.model.text import counted
from scheduler.nova.allocations import ServerAllocations
from scheduler.nova.apis import Apis
from scheduler.nova.cells.cells import Cells
from scheduler.nova.fleet import KINDS, AgentHosts, NovaFleet, assemble
from scheduler.nova.records import ComputeNode
from scheduler.nova.scheduler_api import SchedulerAPI
from scheduler.nova.sync import adoption, aggregates
from scheduler.nova.sync.agent_hosts import find_agent_hosts
from scheduler.nova.sync.changed_servers import ChangedServers
from scheduler.nova.sync.claims import ClaimSync
from scheduler.nova.sync.groups import ServerGroupSync
from scheduler.nova.sync.hypervisors import HypervisorLister
from scheduler.nova.sync.memberships import Memberships
from scheduler.nova.sync.providers import NodeProviders
from scheduler.nova.sync.reporter import FleetReporter
from scheduler.nova.sync.saved_providers import ProviderSnapshot, SavedProviders
from scheduler.nova.sync.unmapped_hosts import UnmappedHosts
from scheduler.nova.translate.reports import reports

LOG = logging.getLogger(__name__)

CHECK = "nova"
_CHECK_APIS = "Check that service and its address. Nova's hosts go down until it answers."


class NovaSync:
    """Three loops run apart, so that the slow listings of a large cloud never delay a report.

    One lists the hypervisors. One, whose rounds requests can wait for, reads what has changed,
    corrects the ledger and reports the hosts. One adopts the servers that have no claim.
    """

    def __init__(
        self,
        settings: Any,
        scheduler: SchedulerAPI,
        apis: Apis,
        allocations: ServerAllocations | None = None,
        saved: SavedProviders | None = None,
    ) -> None:
        self._saved = saved
        self._settings = settings
        self._scheduler = scheduler
        self._apis = apis
        self.allocations = allocations or ServerAllocations(apis.placement)
        self.claims = ClaimSync(scheduler, apis, self.allocations)
        self.groups = ServerGroupSync(
            scheduler, apis.nova, settings.spread_levels, settings.disable_group_policy_check_upcall
        )
        self.cells = Cells(settings, self.request_round)
        self.fleet = NovaFleet([])
        self.agent_hosts = dict.fromkeys(KINDS, AgentHosts())
        self.ready = threading.Event()

        self._providers = NodeProviders(apis.placement, settings.resync_interval)
        self._aggregates = aggregates.AggregateCopier(scheduler)
        self._reporters = {kind: FleetReporter(scheduler, kind) for kind in KINDS}
        self._check = scheduler.faults.check(CHECK)
        self._hypervisors = HypervisorLister(settings, scheduler, apis, self.cells, self._check)
        self._unmapped = UnmappedHosts(scheduler.faults, self.cells, apis.placement)
        self._memberships = Memberships(apis.placement, settings.resync_interval)
        self._away: frozenset[str] = frozenset()  # These hosts are in a cell that is away.
        is_slow = scheduler.faults.check("nova_changes", warning=True)
        self._changes = ChangedServers(apis.nova, settings.timeout, is_slow)
        self._restored = False  # The providers are from before a restart, and no round has ended.
        self._next_resync = -math.inf
        self._lock = threading.Lock()
        self._stale: set[str] = set()  # The next round reads these hosts again.
        self._unclaimed: set[str] = set()
        self._report_all = False  # A request waits for every host to be reported.
        self._with_unmapped = False

        interval = settings.poll_interval
        # A listing is costly for Nova, so the pause is at least as long as the last one took.
        self._listing: BackgroundLoop = BackgroundLoop(
            "Listing Nova's hypervisors",
            self._list_hypervisors,
            lambda: max(interval, self._listing.last_duration),
        )
        self._syncing = BackgroundLoop("Reading Nova and Placement", self._sync, interval)
        self._adopting = BackgroundLoop("Adopting Nova's servers", self._adopt, interval)

    def start(self) -> None:
        """This returns once each of Nova's databases has answered or failed."""
        LOG.info("Reading Nova and Placement. None of Nova's calls is taken until that is done")
        self.cells.start()
        if self._saved:
            if snapshot := self._saved.load():
                self._providers.restore(snapshot.providers)
                self._changes.since, self._restored = snapshot.since, True
            self._saved.start()
        self.cells.wait_for_first_read()
        self._changes.loop.start()
        self._listing.start()
        self._syncing.start()
        self._adopting.start()

    def stop(self) -> None:
        for loop in (self._changes.loop, self._listing, self._syncing, self._adopting):
            loop.stop()
        self.cells.stop()
        if self._saved:
            self._saved.stop()

    def read_once(self) -> None:
        """Read the cloud and report it on this thread, in place of ``start``."""
        self.cells.start()
        try:
            self.cells.wait_for_first_read()
            self._hypervisors.read()
            self._read_and_report()
        finally:
            self.stop()

    def mark_stale(self, hosts: Iterable[str]) -> None:
        """Have these hosts read again in the next round."""
        with self._lock:
            self._stale.update(hosts)

    def check_arrival(self, service: str, servers: Collection[str]) -> None:
        """Start a round if one of these new servers was built on a host other than its claim's.

        That host has failed a build, which the next request must know.
        """
        arrived_on = [node.name for node in self.fleet.by_service.get(service, ())]
        for claim in self._scheduler.claims(servers).values():
            if claim["state"] == "held" and claim["host"] not in arrived_on:
                self.claims.watch(claim["consumer"], [claim["host"]])
                self.request_round()

    def request_round(self) -> None:
        """Start a round at once, because something has changed that requests must not miss."""
        self._syncing.wake()

    def wait_for_round(self) -> None:
        """Wait for the round that ``request_round`` asked for, if it has not ended."""
        self._syncing.wait(self._settings.timeout)

    def refresh(self, with_unmapped: bool = False) -> None:
        """Ask Nova and Placement now, except for a listing that would not come in time.

        Nova cannot build on an unmapped host, but it can move a server there. ``with_unmapped``
        puts such hosts in the fleet until the round after this one.
        """
        self.cells.refresh(self._settings.timeout)
        if self._listing.last_duration < self._settings.timeout / 2:
            self._listing.wake()
            self._listing.wait(self._settings.timeout)
        with self._lock:
            self._report_all = True
            self._with_unmapped |= with_unmapped
        self.request_round()
        self.wait_for_round()

    def adopt(self, consumers: Iterable[str]) -> bool:
        """Make claims for the servers that have none. Returns whether there were any."""
        if away := self._away:
            hosts_of = self.fleet.hosts_by_consumer
            consumers = [name for name in consumers if away.isdisjoint(hosts_of.get(name, ()))]
        hosts = adoption.adopt(self._scheduler, self._apis, self.cells, self.fleet, consumers)
        self.mark_stale(hosts)  # A server may have moved while it was being adopted.
        return bool(hosts)

    def rows(self) -> Mapping[str, ComputeNode]:
        """The rows of the cells' databases that a round is to use, by the nodes' UUIDs."""
        return self.cells.nodes()

    def _list_hypervisors(self) -> None:
        before = self._hypervisors.has_listing
        with self._check.attempt("listing", _CHECK_APIS):
            self._hypervisors.read()
        if not before:
            self._syncing.wake()
        self._unmapped.update(self._hypervisors.last_read)

    def _sync(self) -> None:
        with self._check.attempt("reading", _CHECK_APIS):
            self._read_and_report()

    def _read_and_report(self) -> None:
        with self._lock:
            with_unmapped, self._with_unmapped = self._with_unmapped, False
        if (listing := self._hypervisors.latest(with_unmapped)) is None:
            if self._changes.since is None:
                # In a large cloud this and the first listing each take minutes, so they overlap.
                _, now = self._apis.nova.aggregates()
                self._providers.refresh(None)
                self._changes.since = now
            return
        began = time.monotonic()
        with self._lock:
            stale, self._stale = self._stale, set()
            report_all, self._report_all = self._report_all, False
        # The servers of a cell that is back were neither adopted nor followed meanwhile.
        stale |= self._away - listing.away
        self._away = listing.away
        try:
            fleet = self._read(listing.hypervisors, stale)
            fleet = fleet.with_unfenced(self._aggregates.update(fleet))
            unclaimed = self.claims.compare(fleet, stale & fleet.nodes.keys())
        except Exception:
            self.mark_stale(stale)
            raise
        self.claims.reconcile(fleet, listing.away)
        due = fleet.nodes.keys() if report_all else self._hosts_to_report(fleet, stale)
        # The fleet is set before it is reported, so that a request can find any host it is given.
        self.fleet = fleet
        self._report(fleet, time.monotonic() - began, due)
        self.agent_hosts = find_agent_hosts(self._scheduler, fleet)
        with self._lock:
            self._unclaimed |= unclaimed
        if self._restored:
            # Another scheduler may have seen these go, such as the migration of a finished move.
            self.mark_stale(h for each in unclaimed for h in fleet.hosts_by_consumer[each])
            self._restored = False
        if not self.ready.is_set():
            LOG.info("Read %s from Nova and Placement", counted(len(fleet.nodes), "host"))
            self.ready.set()
            self._adopting.wake()

    def _read(self, hypervisors: list[Document], stale: set[str]) -> NovaFleet:
        """Read what has changed, and add the hosts that were read to ``stale``."""
        found, now = self._apis.nova.aggregates()
        stale |= self.claims.changing_hosts()
        first = not self.ready.is_set()
        if not first:
            hosts_of = self.fleet.hosts_by_consumer
            stale.update(
                host for each in self._changes.read(now) for host in hosts_of.get(each, ())
            )
        self._changes.since = self._changes.since or now
        names = {entry["id"]: entry["hypervisor_hostname"] for entry in hypervisors}
        read = self._providers.refresh(names, [uuid for uuid in names if names[uuid] in stale])
        stale.update(names[uuid] for uuid in (names if first else read))
        if self._saved:
            self._saved.note(ProviderSnapshot(self._providers.cached, self._changes.since))
        services = {entry["id"]: entry["service"]["host"] for entry in hypervisors}
        found = self._memberships.added_to(found, self._providers.roots, services)
        cells, zone = self._settings.cells, self._settings.default_availability_zone
        nodes = assemble(hypervisors, self._providers.trees, found, cells, zone, self.rows())
        states = self.cells.states().values()
        disabled = {cell.uuid for cell in states if cell.disabled}
        return NovaFleet(nodes, found, disabled, any(cell.contents.read_at for cell in states))

    def _hosts_to_report(self, fleet: NovaFleet, read: set[str]) -> set[str]:
        """The hosts whose claims may have changed, and not those that were merely read again."""
        before = self.fleet.nodes
        changed = {name for name in read if before.get(name) != fleet.nodes.get(name)}
        return changed | self.claims.changing_hosts()

    def _report(self, fleet: NovaFleet, took: float, due: Collection[str]) -> None:
        for kind, capabilities in reports(fleet, self.claims.in_transit).items():
            self._reporters[kind].report(capabilities, self._settings.poll_interval + took, due)

    def _adopt(self) -> None:
        if not self.ready.is_set():
            return
        with self._lock:
            unclaimed = set(self._unclaimed)
        adopted_any = self.adopt(unclaimed)
        if adopted_any:
            self._next_resync = -math.inf  # The adopted servers may be members of groups.
        with self._lock:
            self._unclaimed -= unclaimed
        # Nova cannot list server groups while a cell with any of their members is away.
        listing = self._hypervisors.last_read
        if time.monotonic() >= self._next_resync and listing and listing.has_every_cell:
            self.claims.watch_orphans(self.fleet)
            self.groups.resync()
            self._next_resync = time.monotonic() + self._settings.resync_interval
