"""Each sender's latest report, and which senders and hosts there is room for."""

import math

from scheduler.engine.fleet.fleet import Fleet
from scheduler.model import limits
from scheduler.model.host import HostState
from scheduler.model.reports import Report, Sender
from scheduler.state.accounting.claim_cache import ClaimCache
from scheduler.state.reports.host_sources import HostSources
from scheduler.state.reports.latest_report import LatestReport, lifetime
from scheduler.state.reports.omissions import Omissions
from scheduler.state.settings import Arrival


class AgentReports:
    def __init__(self, fleet: Fleet, claim_cache: ClaimCache) -> None:
        self.by_sender: dict[Sender, LatestReport] = {}
        # The senders that were forgotten or lost a host, so that their stored reports are outdated.
        self.dirty_senders: set[Sender] = set()
        self.omissions = Omissions()
        self._fleet = fleet
        self._claim_cache = claim_cache
        self._sources = HostSources(fleet, claim_cache)
        self._sequence = 0

    def snapshot(self, fleet: Fleet, claim_cache: ClaimCache) -> "AgentReports":
        other = AgentReports(fleet, claim_cache)
        other.by_sender = {sender: latest.snapshot() for sender, latest in self.by_sender.items()}
        other.omissions = self.omissions.snapshot()
        other._sources = self._sources.snapshot(fleet, claim_cache)
        return other

    @property
    def retired(self) -> dict[str, None]:
        """The hosts that no agent lists any more."""
        return self._sources.retired

    @property
    def dirty_nodes(self) -> set[str]:
        """The nodes whose names or requested aggregates the ledger may have to follow."""
        return self._sources.dirty_nodes

    def source(self, host: str) -> LatestReport | None:
        """The report that a host's row is taken from."""
        found = self._sources.source(host)
        # Going by the sender lets a snapshot find its own copy of the report.
        return self.by_sender[found.report.sender] if found else None

    def apply_report(self, report: Report, arrival: Arrival) -> LatestReport | None:
        """Take a report. Returns what is kept of it, or None if it changes nothing."""
        settings = self._claim_cache.settings
        current_until = arrival.at + lifetime(report, settings)
        latest = self.by_sender.get(report.sender)
        if latest is None:
            if refusal := self._admit_sender(arrival.at):
                self.omissions.record_unadmitted(report.sender, refusal, current_until)
                return None
            latest = self.by_sender[report.sender] = LatestReport(report._replace(hosts=None))
        elif not latest.check_order(report, arrival):
            return None
        unadmitted = []
        if report.hosts is None:
            latest.unusable_at = arrival.at
        else:
            self._sequence += 1
            latest.renew(report, arrival, settings, self._sequence)
            unadmitted = self._replace_hosts(latest, report.hosts, arrival)
            # Making way for a host can forget a sender that was down, which may be this one.
            self.by_sender[report.sender] = latest
            self._forget_surplus_parts(report, arrival.at)
        latest.rejected = [*report.rejected, *unadmitted]
        self.omissions.record(report.sender, [*report.omitted, *unadmitted], current_until)
        return latest

    def forget_host(self, name: str, now: float) -> None:
        for latest in self._sources.remove(name, now):
            latest.hosts.pop(name, None)
            self.dirty_senders.add(latest.report.sender)
            if not latest.hosts and latest.up_until <= now:
                self._forget_sender(latest, now)

    def forget_silent(self, now: float) -> None:
        for latest in list(self.by_sender.values()):
            silence = now - max(latest.received_at, latest.unusable_at)
            if latest.up_until <= now and silence > limits.SILENT_SECONDS:
                self._forget_sender(latest, now)
        self._claim_cache.parts.flush()

    def _replace_hosts(
        self, latest: LatestReport, listed: dict[str, HostState], arrival: Arrival
    ) -> list[tuple[str, str]]:
        """Take a sender's new hosts. Returns those that were not admitted, with the reasons."""
        unadmitted: list[tuple[str, str]] = []
        updated = self._sources.update_figures(listed, latest, arrival)
        if len(updated) == len(listed) == len(latest.hosts):
            latest.hosts = updated
            return unadmitted
        before, latest.hosts = latest.hosts, {}
        for host in listed.values():
            if updated.get(host.name) is host is self._fleet.hosts.get(host.name):
                latest.hosts[host.name] = host
                continue
            known = self._fleet.hosts.get(host.name)
            unchanged = (
                known is not None
                and known.kind == host.kind
                and known.offers == host.offers
                and known.node_name == host.node_name
            )
            refusal = None if unchanged else self._admit_host(host, arrival.at)
            if refusal:
                unadmitted.append((host.label, refusal))
            else:
                latest.hosts[host.name] = host
                self._sources.add(host, latest, arrival)
        for name in before.keys() - latest.hosts.keys():
            self._withdraw(name, latest, arrival)
        return unadmitted

    def _admit_sender(self, now: float) -> str | None:
        """Make way for a new sender, or say why there is no room for it."""
        if len(self.by_sender) < limits.AGENTS:
            return None
        evicted = self._evict_down_sender(now)
        return None if evicted else f"the scheduler already has {limits.AGENTS} agents"

    def _admit_host(self, host: HostState, now: float) -> str | None:
        """Make way for a new or changed host, or say why there is no room for it."""
        fleet = self._fleet
        if host.kind == "baremetal":
            self._merge_node_names(host, now)
        known = fleet.hosts.get(host.name)
        if known and known.kind != host.kind:
            source = self._sources.source(host.name)
            if (source and source.up_until > now) or self._claim_cache.usage.consumers(host.name):
                return f"a {known.kind} host has that name"
            self.forget_host(host.name, now)
        while host.name not in fleet.hosts and len(fleet.hosts) >= limits.HOSTS:
            if self.retired:
                self.forget_host(next(iter(self.retired)), now)
                continue
            evicted = self._evict_down_sender(now)
            if not evicted:
                return f"the scheduler already has {limits.HOSTS} hosts"
        classes = {*fleet.compute_classes, *host.figures} if host.kind == "compute" else ()
        if len(classes) > limits.COMPUTE_CLASSES:
            return f"hypervisors would have over {limits.COMPUTE_CLASSES} resource classes"
        return None

    def _merge_node_names(self, node: HostState, now: float) -> None:
        """A node that is reported sometimes with its UUID and sometimes without is one node."""
        fleet = self._fleet
        uuid = fleet.resolve(node.name)
        if node.node_name is None and uuid != node.name:
            node.name, node.node_name = uuid, node.name
            node.fingerprint = None  # It is no longer what its entry says.
            return
        duplicate = fleet.hosts.get(node.node_name or "")
        if duplicate and duplicate.kind == "baremetal" and duplicate.node_name is None:
            self.forget_host(duplicate.name, now)

    def _withdraw(self, name: str, latest: LatestReport, arrival: Arrival) -> None:
        self._sources.withdraw(name, latest, arrival)
        if len(self.retired) > limits.RETIRED_HOSTS:
            self.forget_host(next(iter(self.retired)), arrival.at)

    def _forget_surplus_parts(self, report: Report, now: float) -> None:
        """When an agent's report has fewer parts than before, its last part ends the others."""
        if report.sender.part == report.parts - 1:
            part = report.parts
            while latest := self.by_sender.get(report.sender._replace(part=part)):
                self._forget_sender(latest, now)
                part += 1

    def _evict_down_sender(self, now: float) -> bool:
        """Forget the sender that has been down for longest. Returns whether there was one."""
        down = [r for r in self.by_sender.values() if r.up_until <= now and r.received_at < now]
        if down:
            self._forget_sender(min(down, key=lambda latest: latest.received_at), now)
        return bool(down)

    def _forget_sender(self, latest: LatestReport, now: float) -> None:
        self.by_sender.pop(latest.report.sender, None)
        self.omissions.forget(latest.report.sender)
        self.dirty_senders.add(latest.report.sender)
        for name in list(latest.hosts):
            self._withdraw(name, latest, Arrival(now, -math.inf))
