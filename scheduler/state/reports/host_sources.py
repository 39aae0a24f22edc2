"""Which of the reports that list a host its row is taken from."""

import math
from collections import OrderedDict
from collections.abc import Mapping

from scheduler.engine.fleet.fleet import Fleet
from scheduler.model.host import HostState, copy_host
from scheduler.model.reports import volume
from scheduler.state.accounting.claim_cache import ClaimCache
from scheduler.state.reports.latest_report import LatestReport
from scheduler.state.settings import Arrival


class HostSources:
    def __init__(self, fleet: Fleet, claim_cache: ClaimCache) -> None:
        # The hosts that no agent lists any more, the longest gone first.
        self.retired = OrderedDict[str, None]()
        # The nodes whose names or requested aggregates the ledger may have to follow.
        self.dirty_nodes: set[str] = set()
        self._fleet = fleet
        self._claim_cache = claim_cache
        # By host, the reports that list it. Its source is first.
        self._reports: dict[str, tuple[LatestReport, ...]] = {}

    def snapshot(self, fleet: Fleet, claim_cache: ClaimCache) -> "HostSources":
        """The copy refers to the live reports, so read nothing from them but their senders."""
        other = HostSources(fleet, claim_cache)
        other.retired = self.retired.copy()
        other._reports = self._reports.copy()
        return other

    def source(self, host: str) -> LatestReport | None:
        reports = self._reports.get(host)
        return reports[0] if reports else None

    def update_figures(
        self, listed: Mapping[str, HostState], latest: LatestReport, arrival: Arrival
    ) -> dict[str, HostState]:
        """Take together those of a report's hosts for which ``add`` would only write new figures.

        That is nearly every host of nearly every report. Returns the hosts that were taken.
        """
        if not arrival.live:
            return {}
        known, reports, only_this = self._fleet.hosts, self._reports, (latest,)
        taken = {
            name: host
            for name, host in listed.items()
            if reports.get(name) == only_this
            and host.fingerprint is not None
            and (old := known[name]).fingerprint == host.fingerprint
            and old.offers == host.offers
            and not (host.down or host.parts)
        }
        if self._fleet.sharing_aggregates:
            shares = self._fleet.sharing_aggregate
            taken = {name: host for name, host in taken.items() if not shares(name)}
        if taken:
            self._fleet.put_figures(list(taken.values()), latest.up_until)
        for name, host in taken.items():
            if host.filed_under and not _is_in_requested_aggregates(host):
                self.dirty_nodes.add(name)
        self._claim_cache.apply_reports(taken.values(), arrival, latest.interval)
        return taken

    def add(self, host: HostState, latest: LatestReport, arrival: Arrival) -> None:
        """Take a host from a report that has just arrived."""
        name = host.name
        reports = self._reports.get(name, ())
        self._choose(name, reports if latest in reports else (*reports, latest), latest, arrival)

    def withdraw(self, name: str, latest: LatestReport, arrival: Arrival) -> None:
        """A sender no longer lists a host. If no other does, the host is retired."""
        reports = self._reports.get(name, ())
        if latest not in reports:
            return
        others = tuple(report for report in reports if report is not latest)
        if others:
            self._choose(name, others, None, arrival)
            return
        del self._reports[name]
        self._fleet.set_up_until(name, -math.inf)
        self._claim_cache.set_listed(name, frozenset(), arrival.at)
        self.retired[name] = None

    def remove(self, name: str, now: float) -> tuple[LatestReport, ...]:
        """Take a host out of the fleet. Returns the reports that listed it."""
        if name in self._fleet.hosts:
            self.retired.pop(name, None)
            self.dirty_nodes.discard(name)
            self._claim_cache.set_listed(name, frozenset(), now)
            self._claim_cache.released_nodes.discard(name)
            self._claim_cache.build_failures.discard(name)
            siblings = self._fleet.siblings(name)
            self._fleet.remove_host(name)
            self._claim_cache.parts.follow_host(name, None)
            self._claim_cache.update_shared_capacity(siblings, now)
        return self._reports.pop(name, ())

    def _choose(
        self,
        name: str,
        reports: tuple[LatestReport, ...],
        arrived: LatestReport | None,
        arrival: Arrival,
    ) -> None:
        """Take a host's row from the best of its reports. One of them may have just arrived."""
        previous, now = self.source(name), arrival.at
        if len(reports) > 1:
            # A report that is still being applied may not have come to this host yet.
            listing = [report for report in reports if name in report.hosts]
            listing.sort(key=lambda report: _rank(report, name, report is previous, now))
            reports = tuple(reversed(listing))
        self._reports[name] = reports
        source = reports[0]
        host = source.hosts[name]
        may_be_up = arrival.live or self._fleet.is_up(name, now)
        if source is arrived:
            self._write(host, now)
        elif source is not previous:
            self._claim_cache.released_nodes.add_if_busy(name, now)
            host = source.hosts[name] = copy_host(host)
            self._write(host, now)
        if previous and source is not previous:
            self._claim_cache.usage.unsettle(name, source.received_at - source.interval, now)
        if source is arrived and arrival.live:
            self._claim_cache.apply_report(host, arrival, source.interval)
        if may_be_up:
            working = [report.up_until for report in reports if not report.hosts[name].down]
            self._fleet.set_up_until(name, -math.inf if host.down else max(working))

    def _write(self, host: HostState, now: float) -> None:
        """Put a host in the fleet, and bring the claims on it into line."""
        fleet, claim_cache = self._fleet, self._claim_cache
        old = fleet.hosts.get(host.name)
        siblings = (
            fleet.siblings(host.name) if fleet.sharing_aggregates and host.kind == "volume" else []
        )
        if siblings:
            allocated = sum(fleet.hosts[name].figures.allocated for name in siblings)
            ratio = claim_cache.settings.max_over_subscription_ratio
            host.figures = volume.sharing(host, allocated, ratio)
        fleet.put_host(host)
        self.retired.pop(host.name, None)
        if old is None or old.offers != host.offers:
            claim_cache.usage.recount(host.name)
            claim_cache.slot_holds.recount(host.name)
        claim_cache.follow_figures(old, host, now)
        if old is None or old.failed_builds != host.failed_builds:
            claim_cache.build_failures.follow_report(old, host, now)
        if old is None:
            fleet.set_up_until(host.name, -math.inf)
            if siblings:
                claim_cache.update_shared_capacity([host.name, *siblings], now)
        renamed = host.node_name != (old.node_name if old else None)
        if renamed or (host.filed_under and not _is_in_requested_aggregates(host)):
            self.dirty_nodes.add(host.name)


def _rank(
    latest: LatestReport, name: str, in_use: bool, now: float
) -> tuple[bool, bool, bool, bool, int]:
    """How good a source a report is for a host. Among equals, the newest is best.

    But a pool stays with one agent while that keeps reporting, because only that agent's reports
    can tell which claims its figures include.
    """
    host = latest.hosts[name]
    punctual = now - latest.received_at <= 2 * latest.interval
    stays = in_use and punctual and any(offer.shows_usage for offer in host.offers)
    return latest.up_until > now, not latest.report.fallback, not host.down, stays, latest.sequence


def _is_in_requested_aggregates(node: HostState) -> bool:
    return {name for _, name in node.filed_under} <= {a.name for a in node.aggregates}
