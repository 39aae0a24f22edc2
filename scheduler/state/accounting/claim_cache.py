"""The claims in memory, kept in step with their holds, groups and deadlines."""

import math
from collections import OrderedDict
from collections.abc import Collection, Iterable

from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.fleet.image_index import ImageIndex
from scheduler.model.claim import CONFIRMED, HELD, Claim
from scheduler.model.host import HostState
from scheduler.state.accounting.build_failures import BuildFailures
from scheduler.state.accounting.deadlines import Deadlines
from scheduler.state.accounting.holds import ClaimHolds
from scheduler.state.accounting.parts import PartsTracker
from scheduler.state.accounting.released_nodes import ReleasedNodes
from scheduler.state.accounting.reported_consumers import ReportedConsumers
from scheduler.state.accounting.slot_holds import SlotHolds
from scheduler.state.accounting.usage import UsageTracker
from scheduler.state.settings import Arrival, Settings


class ClaimCache:
    def __init__(self, fleet: Fleet, settings: Settings) -> None:
        self.claims: dict[str, Claim] = {}
        # The claims that lapsed or whose consumers vanished, oldest first, with when that was.
        self.departed: dict[str, tuple[Claim, float]] = OrderedDict()
        self.usage = UsageTracker(fleet)
        self.parts = PartsTracker(fleet, self.usage, self.claims)
        self.slot_holds = SlotHolds(fleet, self.usage, self.parts)
        self.reported_consumers = ReportedConsumers(fleet)
        self.released_nodes = ReleasedNodes(fleet)
        self.build_failures = BuildFailures(fleet)
        self.deadlines = Deadlines()
        # The consumers whose claims may have to change because of a report or the time.
        self.dirty: set[str] = set()
        self._fleet = fleet
        fleet.images = ImageIndex(self.claims)
        self._holds = ClaimHolds(fleet, self.usage, self.reported_consumers, settings)

    @property
    def settings(self) -> Settings:
        return self._holds.settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._holds.settings = settings

    def snapshot(self, fleet: Fleet) -> "ClaimCache":
        other = ClaimCache(fleet, self.settings)
        other.claims.update(self.claims)
        other.departed = dict(self.departed)  # A plain dictionary is much quicker to make.
        other.usage = self.usage.snapshot(fleet)
        other.reported_consumers = self.reported_consumers.snapshot(fleet)
        other.released_nodes = self.released_nodes.snapshot(fleet)
        other.deadlines = self.deadlines.snapshot()
        return other

    def seen_on(self, claim: Claim) -> list[str]:
        """The hosts of a claim's kind that list its consumer."""
        return self.reported_consumers.seen_on(claim)

    # What journal entries change

    def set_claim(self, consumer: str, claim: Claim | None, now: float, age: float = 0) -> None:
        """Set a claim, or with None remove it. ``age`` is how long ago its row was written."""
        old = self.claims.get(consumer)
        if claim is not None:
            self.claims[consumer] = claim
        else:
            self.claims.pop(consumer, None)
            if consumer not in self.departed:
                self.reported_consumers.dismiss(consumer)
        if old and (claim is None or claim.host != old.host):
            self._leave_host(old, now)
        self._fleet.update_groups(
            consumer, old.groups if old else (), claim.groups if claim else ()
        )
        self._fleet.images.follow(old, claim)
        if self._fleet.parts.use:
            self.parts.follow_claim(old, claim)
        self._set_deadline(consumer, old, claim, now)
        self._holds.update(consumer, claim, now, age)
        if self._fleet.slots.by_key:
            self.slot_holds.follow_claim(consumer)
        if claim is None:
            return
        if claim.adopted and old and not old.adopted:
            self.usage.mark_reported(claim.host, consumer, now)
        unseen = claim.state == CONFIRMED and not claim.seen
        if unseen and self.reported_consumers.lists(claim.host, consumer):
            self.dirty.add(consumer)

    def reset_before_reload(self, consumer: str, *, seen: bool) -> None:
        """Forget a claim's deadline and holds: it may have been released and made again."""
        self.deadlines.clear(consumer)
        if not seen:
            self.reported_consumers.dismiss(consumer)
            self.reported_consumers.end_absence(consumer)
        self._holds.close_all(consumer)

    def set_departed(self, consumer: str, claim: Claim | None, since: float) -> None:
        self.departed.pop(consumer, None)
        if claim is not None:
            self.departed[consumer] = claim, min(since, self.deadlines.get(consumer) or since)
            if consumer in self.reported_consumers.hosts_listing:
                self.dirty.add(consumer)

    def update_shared_capacity(self, pools: Collection[str], now: float) -> None:
        """Update the claims on these pools, which have begun or ceased to share capacity."""
        self.slot_holds.update_shared_capacity(pools)
        consumers = {c for pool in pools for c in self.usage.consumers(pool)}
        for consumer in consumers.difference(self._holds.at_rest):
            self._holds.update(consumer, self.claims.get(consumer), now)

    # What reports change

    def follow_figures(self, old: HostState | None, new: HostState, now: float) -> None:
        """Other figures are in use for a host. Live or not, they may lack a copy that it had."""
        if new.parts or (old and old.parts):
            self.parts.follow_host(new.name, new)
        before, after = old.consumers if old else None, new.consumers
        if before == after:
            return
        if before is None or after is None:
            changed = self.usage.consumers(new.name)
        else:
            changed = [c for c in before ^ after if self.usage.held(new.name, c) is not None]
            if new.kind == "volume":
                self._holds.note_newly_listed(new.name, after - before, now)
        for consumer in changed:
            self._holds.update(consumer, self.claims.get(consumer), now)

    def apply_reports(self, hosts: Iterable[HostState], arrival: Arrival, interval: float) -> None:
        """As ``apply_report``, passing over the hosts for which that has nothing to do."""
        unsettled, released = self.usage.unsettled_hosts, self.released_nodes.since
        has_absences = self.reported_consumers.has_absences
        for host in hosts:
            has_more = host.consumers is not None or host.parts or has_absences
            if has_more or host.name in unsettled or host.name in released:
                self.apply_report(host, arrival, interval)

    def apply_report(self, host: HostState, arrival: Arrival, interval: float) -> None:
        """Take what a live report says of one host's consumers."""
        if host.consumers is not None:
            self.set_listed(host.name, host.consumers, arrival.at)
        self.usage.settle(host.name, host.consumers or (), arrival, interval)
        if host.parts:
            self.parts.count_live_report(host.name, arrival, interval)
        # A host that never lists its consumers, as most pools do not, has nothing to say of them.
        if host.consumers is not None or self.reported_consumers.has_absences:
            for consumer in self.usage.consumers(host.name):
                claim = self.claims[consumer]
                if claim.host == host.name:
                    self._check_presence(claim, host.consumers, arrival.at)
        if host.name in self.released_nodes.since:
            self.released_nodes.apply_report(host.name, arrival.at)

    def set_listed(self, host: str, listed: frozenset[str], now: float) -> None:
        """Take the consumers that a host now lists."""
        if not listed:
            self._holds.forget_newly_listed(host)
        for consumer in self.reported_consumers.update(host, listed):
            claim = self.claims.get(consumer)
            if claim:
                self._holds.update(consumer, claim, now)
            if claim or consumer in self.departed:
                self.dirty.add(consumer)

    def _set_deadline(
        self, consumer: str, old: Claim | None, new: Claim | None, now: float
    ) -> None:
        if new is None or not new.lapses:
            self.deadlines.clear(consumer)
            return
        deadline = self.deadlines.get(consumer)
        if deadline is None or (old and old.lease != new.lease):
            self.deadlines.set(consumer, now + (new.ttl or self.settings.claim_ttl))
        elif (deadline or math.inf) <= now:
            self.dirty.add(consumer)  # It changed in some other way just as its time ran out.

    def _check_presence(self, claim: Claim, listed: frozenset[str] | None, now: float) -> None:
        """Mark a claim dirty if its host has begun to list it, or has long left it out."""
        consumer = claim.consumer
        if listed is None or consumer in listed:
            self.reported_consumers.end_absence(consumer)
            if listed and (claim.state == HELD or not claim.seen):
                self.dirty.add(consumer)
        else:
            self.reported_consumers.note_absent(consumer, now)
            if self.reported_consumers.absent_for(consumer) >= self.settings.claim_ttl:
                self.dirty.add(consumer)

    def _leave_host(self, claim: Claim, now: float) -> None:
        self.reported_consumers.end_absence(claim.consumer)
        if claim.state == CONFIRMED:
            self.reported_consumers.dismiss(claim.consumer, claim.host)
            self.released_nodes.add(claim.host, now)
