"""Agents and their latest reports, and which of those each host's row is taken from."""

import dataclasses
import datetime
import math
from collections import OrderedDict

from scheduler.engine.fleet.fleet import Fleet, copy_host
from scheduler.model import limits
from scheduler.model.host import HostState
from scheduler.model.reports import Report, Sender, volume
from scheduler.state.claim_cache import ClaimCache
from scheduler.state.omissions import Omissions
from scheduler.state.settings import Arrival

_REMEMBERED_TIMESTAMPS = 8


@dataclasses.dataclass(slots=True, eq=False)
class LatestReport:
    """One sender's latest report."""

    report: Report
    hosts: dict[str, HostState] = dataclasses.field(default_factory=dict)
    rejected: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    interval: float = 0
    heard_at: float = -math.inf
    up_until: float = -math.inf
    ignored_at: float = -math.inf
    unusable_at: float = -math.inf  # when a report was last rejected as a whole
    sequence: int = 0  # orders reports that came in the same instant
    timestamps: tuple[datetime.datetime, ...] = ()  # the newest last

    def snapshot(self) -> "LatestReport":
        return LatestReport(
            self.report,
            self.hosts.copy(),
            self.rejected,
            self.interval,
            self.heard_at,
            self.up_until,
        )


class AgentReports:
    def __init__(self, fleet: Fleet, claim_cache: ClaimCache) -> None:
        self.by_sender: dict[Sender, LatestReport] = {}
        # Hosts that no agent lists any more, the longest gone first.
        self.retired = OrderedDict[str, None]()
        # Nodes whose names or wishes for aggregates the ledger may have to follow.
        self.unfiled: set[str] = set()
        # Senders that were forgotten, or had a host taken from them, since this was last cleared.
        self.altered: set[Sender] = set()
        self.omissions = Omissions()
        self._fleet = fleet
        self._claim_cache = claim_cache
        self._listers: dict[str, tuple[LatestReport, ...]] = {}  # by host; the one in use first
        self._sequence = 0

    def snapshot(self, fleet: Fleet, claim_cache: ClaimCache) -> "AgentReports":
        other = AgentReports(fleet, claim_cache)
        other.by_sender = {sender: feed.snapshot() for sender, feed in self.by_sender.items()}
        other.retired = self.retired.copy()
        other.omissions = self.omissions.snapshot()
        other._listers = self._listers.copy()
        return other

    def source(self, host: str) -> LatestReport | None:
        listers = self._listers.get(host)
        # Going by the sender lets a snapshot find its own copy of the report.
        return self.by_sender[listers[0].report.sender] if listers else None

    def _in_use(self, host: str) -> LatestReport | None:
        listers = self._listers.get(host)
        return listers[0] if listers else None

    def hear(self, report: Report, arrival: Arrival) -> LatestReport | None:
        """Take a report. Returns its feed, or None if the report changes nothing."""
        feed = self.by_sender.get(report.sender)
        current_until = arrival.at + self._patience(report)
        if feed is None:
            if len(self.by_sender) >= limits.AGENTS and not self._forget_one_dead(arrival.at):
                reason = f"the scheduler already has {limits.AGENTS} agents"
                self.omissions.record_unadmitted(report.sender, reason, current_until)
                return None
            feed = self.by_sender[report.sender] = LatestReport(report._replace(hosts=None))
        elif not self._is_news(feed, report, arrival):
            return None
        unadmitted = []
        if report.hosts is None:
            feed.unusable_at = arrival.at
        else:
            self._renew(feed, report, arrival)
            unadmitted = self._take_hosts(feed, report.hosts, arrival)
            # Making way for a host can forget a sender that was down, which may be this one.
            self.by_sender[report.sender] = feed
            self._drop_surplus_parts(report, arrival)
        feed.rejected = [*report.rejected, *unadmitted]
        self.omissions.record(report.sender, [*report.omitted, *unadmitted], current_until)
        return feed

    def forget_host(self, name: str, now: float) -> None:
        for feed in self._listers.pop(name, ()):
            feed.hosts.pop(name, None)
            self.altered.add(feed.report.sender)
            if not feed.hosts and feed.up_until <= now:
                self.by_sender.pop(feed.report.sender, None)
                self.omissions.forget(feed.report.sender)
        if name in self._fleet.hosts:
            self.retired.pop(name, None)
            self.unfiled.discard(name)
            self._claim_cache.relist(name, frozenset(), now)
            self._claim_cache.forget_release(name)
            siblings = self._fleet.siblings(name)
            self._fleet.remove_host(name)
            self._claim_cache.reshare(siblings, now)

    def forget_silent(self, now: float) -> None:
        for feed in list(self.by_sender.values()):
            silence = now - max(feed.heard_at, feed.unusable_at)
            if feed.up_until <= now and silence > limits.SILENT_SECONDS:
                self._forget_feed(feed, now)

    def _is_news(self, feed: LatestReport, report: Report, arrival: Arrival) -> bool:
        if report.timestamp is None or not feed.timestamps:
            return arrival.at >= feed.heard_at  # threads can overtake each other
        if report.timestamp in feed.timestamps:
            return False
        if report.timestamp > feed.timestamps[-1]:
            return True
        # An agent whose clock was set back must not go down for it: take its last report in time.
        pace = arrival.at - feed.ignored_at if feed.ignored_at > feed.heard_at else 0
        feed.ignored_at = arrival.at
        return arrival.live and arrival.at + max(pace, feed.interval) > feed.up_until

    def _patience(self, report: Report) -> float:
        """For how many seconds a report counts as current."""
        return max(self._claim_cache.settings.service_down_time, 3 * (report.interval or 0))

    def _renew(self, feed: LatestReport, report: Report, arrival: Arrival) -> None:
        settings = self._claim_cache.settings
        self._sequence += 1
        feed.report, feed.sequence = report._replace(hosts=None), self._sequence
        feed.heard_at = arrival.at
        feed.interval = report.interval or settings.report_interval
        patience = self._patience(report)
        if arrival.live:
            feed.up_until = arrival.at + patience
        elif feed.up_until > arrival.at:  # one that waited keeps an agent up, but revives none
            feed.up_until = max(feed.up_until, arrival.sent_after + patience)
        if report.timestamp:
            feed.timestamps = (*feed.timestamps, report.timestamp)[-_REMEMBERED_TIMESTAMPS:]

    def _take_hosts(
        self, feed: LatestReport, listed: dict[str, HostState], arrival: Arrival
    ) -> list[tuple[str, str]]:
        """Returns the hosts for which there is no place, with the reasons."""
        unadmitted = []
        before, feed.hosts = feed.hosts, {}
        alone = (feed,) if arrival.live else None
        for host in listed.values():
            refusal = None if self._is_familiar(host) else self._admit(host, arrival.at)
            if refusal:
                unadmitted.append((host.label, refusal))
                continue
            name = host.name
            feed.hosts[name] = host
            listers = self._listers.get(name, ())
            if listers == alone:  # nearly always, and then there is nothing to choose
                self._use(host, arrival.at)
                self._claim_cache.hear(host, arrival, feed.interval)
                self._fleet.set_up_until(name, -math.inf if host.down else feed.up_until)
            else:
                self._choose(name, listers if feed in listers else (*listers, feed), feed, arrival)
        for name in before.keys() - feed.hosts.keys():
            self._withdraw(name, feed, arrival)
        return unadmitted

    def _is_familiar(self, host: HostState) -> bool:
        known = self._fleet.hosts.get(host.name)
        if known is None or known.kind != host.kind or known.offers != host.offers:
            return False
        return known.node_name == host.node_name

    def _admit(self, host: HostState, now: float) -> str | None:
        """Make way for a new or changed host, or say why there is no place for it."""
        fleet = self._fleet
        if host.kind == "baremetal":
            self._merge_spellings(host, now)
        known = fleet.hosts.get(host.name)
        if known and known.kind != host.kind:
            source = self._in_use(host.name)
            if (source and source.up_until > now) or self._claim_cache.usage.consumers(host.name):
                return f"a {known.kind} host has that name"
            self.forget_host(host.name, now)
        while host.name not in fleet.hosts and len(fleet.hosts) >= limits.HOSTS:
            if self.retired:
                self.forget_host(next(iter(self.retired)), now)
            elif not self._forget_one_dead(now):
                return f"the scheduler already has {limits.HOSTS} hosts"
        classes = {*fleet.compute_classes, *host.figures} if host.kind == "compute" else ()
        if len(classes) > limits.COMPUTE_CLASSES:
            return f"hypervisors would have over {limits.COMPUTE_CLASSES} resource classes"
        return None

    def _merge_spellings(self, node: HostState, now: float) -> None:
        """A node reported now with its UUID and now without is one node."""
        fleet = self._fleet
        uuid = fleet.resolve(node.name)
        if node.node_name is None and uuid != node.name:
            node.name, node.node_name = uuid, node.name
            return
        twin = fleet.hosts.get(node.node_name or "")
        if twin and twin.kind == "baremetal" and twin.node_name is None:
            self.forget_host(twin.name, now)

    def _withdraw(self, name: str, feed: LatestReport, arrival: Arrival) -> None:
        listers = self._listers.get(name, ())
        if feed not in listers:
            return
        others = tuple(lister for lister in listers if lister is not feed)
        if others:
            self._choose(name, others, None, arrival)
            return
        del self._listers[name]
        self._fleet.set_up_until(name, -math.inf)
        self._claim_cache.relist(name, frozenset(), arrival.at)
        self.retired[name] = None
        if len(self.retired) > limits.RETIRED_HOSTS:
            self.forget_host(next(iter(self.retired)), arrival.at)

    def _choose(
        self,
        name: str,
        listers: tuple[LatestReport, ...],
        heard: LatestReport | None,
        arrival: Arrival,
    ) -> None:
        """Take a host's row from the best of the feeds that list it."""
        previous = self._in_use(name)
        if len(listers) > 1:
            # A feed in the middle of a report may not have come to this host yet.
            listers = tuple(feed for feed in listers if name in feed.hosts)
            ranked = sorted(listers, key=lambda f: _merit(f, name, f is previous, arrival.at))
            listers = tuple(reversed(ranked))
        self._listers[name] = listers
        source = listers[0]
        host = source.hosts[name]
        may_be_up = arrival.live or self._fleet.is_up(name, arrival.at)
        if source is not heard and source is not previous:
            self._claim_cache.keep_if_busy(name, arrival.at)
            host = source.hosts[name] = copy_host(host)
        if source is heard or source is not previous:
            self._use(host, arrival.at)
        if previous and source is not previous:
            self._claim_cache.usage.doubt(name, source.heard_at - source.interval, arrival.at)
        if source is heard and arrival.live:
            self._claim_cache.hear(host, arrival, source.interval)
        if may_be_up:
            sound = [feed.up_until for feed in listers if not feed.hosts[name].down]
            self._fleet.set_up_until(name, -math.inf if host.down else max(sound))

    def _use(self, host: HostState, now: float) -> None:
        fleet = self._fleet
        old = fleet.hosts.get(host.name)
        siblings = fleet.siblings(host.name) if fleet.sharing and host.kind == "volume" else []
        if siblings:
            allocated = sum(fleet.hosts[name].figures.allocated for name in siblings)
            ratio = self._claim_cache.settings.max_over_subscription_ratio
            host.figures = volume.sharing(host, allocated, ratio)
        fleet.put_host(host)
        self.retired.pop(host.name, None)
        if old is None or old.offers != host.offers:
            self._claim_cache.usage.recharge(host.name)
        self._claim_cache.follow_figures(old, host, now)
        if old is None:
            self._fleet.set_up_until(host.name, -math.inf)
            self._claim_cache.reshare([host.name, *siblings] if siblings else (), now)
        renamed = host.node_name != (old.node_name if old else None)
        if renamed or (host.filed_under and not _is_filed(host)):
            self.unfiled.add(host.name)

    def _drop_surplus_parts(self, report: Report, arrival: Arrival) -> None:
        """When an agent's report has fewer parts than before, its last part ends the others."""
        if report.sender.part == report.parts - 1:
            part = report.parts
            while feed := self.by_sender.get(report.sender._replace(part=part)):
                self._forget_feed(feed, arrival.at)
                part += 1

    def _forget_one_dead(self, now: float) -> bool:
        dead = [f for f in self.by_sender.values() if f.up_until <= now and f.heard_at < now]
        if dead:
            self._forget_feed(min(dead, key=lambda feed: feed.heard_at), now)
        return bool(dead)

    def _forget_feed(self, feed: LatestReport, now: float) -> None:
        self.by_sender.pop(feed.report.sender, None)
        self.omissions.forget(feed.report.sender)
        self.altered.add(feed.report.sender)
        for name in list(feed.hosts):
            self._withdraw(name, feed, Arrival(now, -math.inf))


def _merit(
    feed: LatestReport, name: str, in_use: bool, now: float
) -> tuple[bool, bool, bool, bool, int]:
    """The newest live view wins. But a pool stays with one agent while that keeps reporting,
    because only that agent's reports can tell which claims its figures show."""
    host = feed.hosts[name]
    punctual = now - feed.heard_at <= 2 * feed.interval
    stays = in_use and punctual and any(offer.shows_usage for offer in host.offers)
    return feed.up_until > now, not feed.report.fallback, not host.down, stays, feed.sequence


def _is_filed(node: HostState) -> bool:
    return {name for _, name in node.filed_under} <= {a.name for a in node.aggregates}
