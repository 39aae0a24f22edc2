"""Follows Nova and Placement in the background, and reports their hosts to the scheduler."""

import datetime
import logging
import math
import threading
import time
from collections.abc import Collection, Iterable
from typing import Any

from scheduler.common.background import BackgroundLoop
from scheduler.model.journal import Document
from scheduler.model.text import counted
from scheduler.nova.allocations import ServerAllocations
from scheduler.nova.apis import Apis
from scheduler.nova.fleet import Fleet, assemble, reports
from scheduler.nova.scheduler_api import OWNER, SchedulerAPI
from scheduler.nova.sync import adoption, aggregates
from scheduler.nova.sync.claims import Claims
from scheduler.nova.sync.groups import Groups
from scheduler.nova.sync.providers import NodeProviders
from scheduler.nova.sync.reporter import Reporter
from scheduler.nova.translate.images import Images
from scheduler.nova.translate.scope import Others

LOG = logging.getLogger(__name__)

# Nova's machines disagree a little about the time, and it marks a server before it frees it.
_CHANGES_OVERLAP = datetime.timedelta(seconds=10)


class NovaSync:
    """Three loops, so that the slow listings of a large cloud never delay a report."""

    def __init__(self, settings: Any, core: SchedulerAPI, apis: Apis) -> None:
        self._settings = settings
        self._core = core
        self._apis = apis
        self.allocations = ServerAllocations(apis.placement)
        self.claims = Claims(core, apis, self.allocations)
        self.groups = Groups(core, apis.nova, settings.spread_levels)
        self.images = Images(apis)
        self.fleet = Fleet([])
        self.others = {"compute": Others(), "baremetal": Others()}
        self.ready = threading.Event()

        self._providers = NodeProviders(apis.placement, settings.resync_interval)
        self._mirror = aggregates.Mirror(core)
        self._reporters = {kind: Reporter(core, kind) for kind in self.others}
        self._hypervisors: list[Document] | None = None
        self._since: datetime.datetime | None = None
        self._next_resync = -math.inf
        self._lock = threading.Lock()
        self._stale: set[str] = set()  # hosts to read again
        self._unclaimed: set[str] = set()
        self._refusing = False  # a request is waiting to hear of every host

        interval = settings.poll_interval
        # A listing is costly for Nova, so the pause is at least as long as the last one took.
        self._listing: BackgroundLoop = BackgroundLoop(
            "Listing Nova's hypervisors",
            self._list_hypervisors,
            lambda: max(interval, self._listing.last_duration),
        )
        self._following = BackgroundLoop("Reading Nova and Placement", self._follow, interval)
        self._adopting = BackgroundLoop("Adopting Nova's servers", self._adopt, interval)

    def start(self) -> None:
        LOG.info("Reading Nova and Placement. None of Nova's calls is taken until that is done")
        self._listing.start()
        self._following.start()
        self._adopting.start()

    def stop(self) -> None:
        for loop in (self._listing, self._following, self._adopting):
            loop.stop()

    def doubt(self, hosts: Iterable[str]) -> None:
        """Have these hosts read again in the next round."""
        with self._lock:
            self._stale.update(hosts)

    def hurry(self) -> None:
        """Something has changed that requests must not miss."""
        self._following.wake()

    def catch_up(self) -> None:
        """Wait for the round that ``hurry`` asked for, if it has not ended."""
        self._following.wait(self._settings.timeout)

    def refresh(self) -> None:
        """Ask Nova and Placement now, except for a listing that would not come in time."""
        if self._listing.last_duration < self._settings.timeout / 2:
            self._listing.wake()
            self._listing.wait(self._settings.timeout)
        with self._lock:
            self._refusing = True
        self.hurry()
        self.catch_up()

    def adopt(self, consumers: Iterable[str]) -> bool:
        hosts = adoption.adopt(self._core, self._apis, self.fleet, consumers)
        self.doubt(hosts)  # in case a server moved while it was being adopted
        return bool(hosts)

    def _list_hypervisors(self) -> None:
        known = self._hypervisors
        try:
            self._hypervisors = self._apis.nova.hypervisors()
        except Exception:
            self._hypervisors = None  # What is remembered is never reported.
            raise
        if known is None:
            self._following.wake()

    def _follow(self) -> None:
        if (hypervisors := self._hypervisors) is None:
            if self._since is None:
                # In a large cloud both this and the first listing take minutes: overlap them.
                _, now = self._apis.nova.aggregates()
                self._providers.refresh(None)
                self._since = now
            return
        began = time.monotonic()
        with self._lock:
            stale, self._stale = self._stale, set()
            refusing, self._refusing = self._refusing, False
        try:
            fleet = self._read(hypervisors, stale)
            fleet = fleet.closing(self._mirror.update(fleet))
            unclaimed = self.claims.compare(fleet, stale & fleet.nodes.keys())
        except Exception:
            self.doubt(stale)
            raise
        self.claims.settle(fleet)
        due = fleet.nodes.keys() if refusing else self._awaited(fleet, stale)
        # Published first: a host that the scheduler knows of must be one that a request can find.
        self.fleet = fleet
        self._report(fleet, time.monotonic() - began, due)
        self.others = self._find_others(fleet)
        with self._lock:
            self._unclaimed |= unclaimed
        if not self.ready.is_set():
            LOG.info("Read %s from Nova and Placement", counted(len(fleet.nodes), "host"))
            self.ready.set()
            self._adopting.wake()

    def _read(self, hypervisors: list[Document], stale: set[str]) -> Fleet:
        """Read what has changed, and add the hosts that were read to ``stale``."""
        found, now = self._apis.nova.aggregates()
        stale |= self.claims.unsettled_hosts()
        first = not self.ready.is_set()
        if self._since and not first:
            for server in self._apis.nova.changed_servers(self._since - _CHANGES_OVERLAP):
                stale.update(self.fleet.homes.get(server, ()))
        self._since = (self._since or now) if first else now
        names = {entry["id"]: entry["hypervisor_hostname"] for entry in hypervisors}
        read = self._providers.refresh(names, [uuid for uuid in names if names[uuid] in stale])
        stale.update(names[uuid] for uuid in (names if first else read))
        cells, zone = self._settings.cells, self._settings.default_availability_zone
        nodes = assemble(hypervisors, self._providers.roots, found, cells, zone)
        return Fleet(nodes, found, self._providers.nested_classes)

    def _awaited(self, fleet: Fleet, read: set[str]) -> set[str]:
        """Hosts whose claims may have changed. One that was only read in its turn is not."""
        before = self.fleet.nodes
        changed = {name for name in read if before.get(name) != fleet.nodes.get(name)}
        return changed | self.claims.unsettled_hosts()

    def _report(self, fleet: Fleet, took: float, due: Collection[str]) -> None:
        for kind, capabilities in reports(fleet, self.claims.departed).items():
            self._reporters[kind].report(capabilities, self._settings.poll_interval + took, due)

    def _find_others(self, fleet: Fleet) -> dict[str, Others]:
        agents = self._core.listing("get_agents")
        kinds = {agent["service_name"] for agent in agents if agent["host"] != OWNER}
        found = {}
        for kind in self.others:
            usable, barred = set(), set()
            for host in self._core.listing("get_hosts", kind=kind) if kind in kinds else ():
                if host["agent"] == f"{kind}:{OWNER}":
                    continue
                node = fleet.nodes.get(host["name"])
                # Nova frees a node in Placement some time after Ironic shows it free.
                if node and node.in_service and not (node.reserved and any(host["free"].values())):
                    usable.add(host["name"])
                else:
                    barred.add(host["name"])
            found[kind] = Others(frozenset(usable), frozenset(barred))
        return found

    def _adopt(self) -> None:
        if not self.ready.is_set():
            return
        with self._lock:
            unclaimed = set(self._unclaimed)
        if self.adopt(unclaimed):
            self._next_resync = -math.inf  # They may be members of groups.
        with self._lock:
            self._unclaimed -= unclaimed
        if time.monotonic() >= self._next_resync:
            self.claims.watch_strays(self.fleet)
            self.groups.resync()
            self._next_resync = time.monotonic() + self._settings.resync_interval
