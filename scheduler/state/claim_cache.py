"""The claims in memory, kept in step with the fleet's columns, groups and deadlines."""

import math
from collections import OrderedDict
from collections.abc import Iterable

from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.kinds import KIND_RULES
from scheduler.engine.kinds.baremetal import IDLE, RELEASED
from scheduler.model.claim import CONFIRMED, HELD, Claim
from scheduler.model.host import HostState
from scheduler.state.deadlines import Deadlines
from scheduler.state.reported_consumers import ReportedConsumers
from scheduler.state.settings import Arrival, Settings
from scheduler.state.usage import Amounts, Key, UsageTracker


class ClaimCache:
    def __init__(self, fleet: Fleet, settings: Settings) -> None:
        self.settings = settings
        self.claims: dict[str, Claim] = {}
        # Claims that lapsed or whose consumers vanished, oldest first, with when that was.
        self.departed: dict[str, tuple[Claim, float]] = OrderedDict()
        self.usage = UsageTracker(fleet)
        self.reported_consumers = ReportedConsumers()
        self.deadlines = Deadlines()
        # Consumers whose claims may have to change because of a report or the time.
        self.dirty: set[str] = set()
        self._fleet = fleet
        self._mirrors: dict[str, set[tuple[str, Key]]] = {}  # holds on pools that share capacity
        # By pool: the consumers that lately joined its list, and when.
        self._newly_listed: dict[str, dict[str, float]] = {}
        self._released_at: dict[str, float] = {}  # by node

    def snapshot(self, fleet: Fleet) -> "ClaimCache":
        other = ClaimCache(fleet, self.settings)
        other.claims = self.claims.copy()
        other.departed = dict(self.departed)  # A plain dictionary is much quicker to make.
        other.usage = self.usage.snapshot(fleet)
        other.reported_consumers = self.reported_consumers.snapshot()
        other.deadlines = self.deadlines.snapshot()
        other._released_at = self._released_at.copy()
        return other

    def set_claim(self, consumer: str, claim: Claim | None, now: float, age: float = 0) -> None:
        """``age`` is how long ago the ledger's row was written."""
        old = self.claims.pop(consumer, None) if claim is None else self.claims.get(consumer)
        if claim is not None:
            self.claims[consumer] = claim
        elif consumer not in self.departed:
            self.reported_consumers.dismiss(consumer)
        if old and (claim is None or claim.host != old.host):
            self._leave_host(old, now)
        self._fleet.regroup(consumer, old.groups if old else (), claim.groups if claim else ())
        if claim is None or not claim.lapses:
            self.deadlines.clear(consumer)
        elif self.deadlines.get(consumer) is None or (old and old.lease != claim.lease):
            self.deadlines.set(consumer, now + (claim.ttl or self.settings.claim_ttl))
        elif (self.deadlines.get(consumer) or math.inf) <= now:
            self.dirty.add(consumer)  # it changed in some other way just as its time ran out
        self._account(consumer, now, age)
        if claim and claim.adopted and old and not old.adopted:
            self.usage.show(claim.host, consumer, now)
        if (
            claim
            and claim.state == CONFIRMED
            and not claim.seen
            and self.reported_consumers.lists(claim.host, consumer)
        ):
            self.dirty.add(consumer)

    def distrust(self, consumer: str, *, seen: bool) -> None:
        """Before a reload sets a claim: it may have been released and made again meanwhile."""
        self.deadlines.clear(consumer)
        if not seen:
            self.reported_consumers.dismiss(consumer)
            self.reported_consumers.end_absence(consumer)
        for host in set(self._fleet.places.pop(consumer, ())):
            self.usage.close(host, consumer)
        for sibling, key in self._mirrors.pop(consumer, ()):
            self.usage.close(sibling, key)

    def set_departed(self, consumer: str, claim: Claim | None, since: float) -> None:
        self.departed.pop(consumer, None)
        if claim is not None:
            self.departed[consumer] = claim, min(since, self.deadlines.get(consumer) or since)
            if consumer in self.reported_consumers.hosts_listing:
                self.dirty.add(consumer)

    def follow_figures(self, old: HostState | None, new: HostState, now: float) -> None:
        """Other figures are in use for a host. Live or not, they may lack a copy that it had."""
        before, after = old.consumers if old else None, new.consumers
        if before == after:
            return
        if before is None or after is None:
            changed = self.usage.consumers(new.name)
        else:
            changed = [c for c in before ^ after if self.usage.held(new.name, c) is not None]
            if new.kind == "volume":
                self._note_newly_listed(new.name, after - before, now)
        for consumer in changed:
            self._account(consumer, now)

    def hear(self, host: HostState, arrival: Arrival, interval: float) -> None:
        """Take what a live report says of one host's consumers."""
        if host.consumers is not None:
            self.relist(host.name, host.consumers, arrival.at)
        self.usage.hear(host.name, host.consumers or (), arrival, interval)
        # A host that never lists its consumers, as most pools do not, has nothing to say of them.
        telling = host.consumers is not None or self.reported_consumers.has_absences
        for consumer in self.usage.consumers(host.name) if telling else ():
            claim = self.claims[consumer]
            if claim.host == host.name:
                self._watch(claim, host.consumers, arrival.at)
        if self._released_at.get(host.name, math.inf) <= arrival.at and self._is_idle(host.name):
            self.forget_release(host.name)

    def relist(self, host: str, listed: frozenset[str], now: float) -> None:
        if not listed:
            self._newly_listed.pop(host, None)
        for consumer in self.reported_consumers.update(host, listed):
            if consumer in self.claims:
                self._account(consumer, now)
            if consumer in self.claims or consumer in self.departed:
                self.dirty.add(consumer)

    def reshare(self, pools: Iterable[str], now: float) -> None:
        """Which of these pools share capacity has changed."""
        for consumer in {c for pool in pools for c in self.usage.consumers(pool)}:
            self._account(consumer, now)

    def await_report(self, name: str, now: float) -> None:
        """Offer a node again only once a report from after now shows it free."""
        host = self._fleet.hosts.get(name)
        if host and KIND_RULES[host.kind].exclusive:
            table = self._fleet.tables[host.kind]
            table.writable(RELEASED)[table.rows[name]] = 1
            self._released_at[name] = now

    def awaits_report(self, name: str) -> bool:
        return name in self._released_at

    def keep_if_busy(self, name: str, now: float) -> None:
        """An older report is coming back into use. It must not free what a newer one took."""
        if not self._is_idle(name):
            self.await_report(name, now)

    def forget_release(self, node: str) -> None:
        if self._released_at.pop(node, None) is not None:
            table = self._fleet.tables[self._fleet.hosts[node].kind]
            table.writable(RELEASED)[table.rows[node]] = 0

    def seen_on(self, claim: Claim) -> list[str]:
        """The hosts of its kind that list a claim's consumer."""
        hosts = self._fleet.hosts
        listing = self.reported_consumers.hosts_listing.get(claim.consumer, ())
        return [name for name in listing if hosts[name].kind == claim.item.kind]

    def _is_idle(self, name: str) -> bool:
        table = self._fleet.tables[self._fleet.hosts[name].kind]
        return bool(table.read(IDLE)[table.rows[name]])

    def _watch(self, claim: Claim, listed: frozenset[str] | None, now: float) -> None:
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
            self.await_report(claim.host, now)

    def _account(self, consumer: str, now: float, age: float = 0) -> None:
        """Bring a consumer's holds into line with its claim and with where it is seen."""
        claim, usage = self.claims.get(consumer), self.usage
        wanted = _claimed_amounts(claim) if claim else {}
        claimed = tuple(wanted)
        seen_on = (
            self.seen_on(claim)
            if claim and consumer in self.reported_consumers.hosts_listing
            else ()
        )
        elsewhere = [host for host in seen_on if host not in wanted]
        places = (claimed[0], *elsewhere, claimed[-1]) if elsewhere else claimed
        for host in set(self._fleet.places.pop(consumer, ())):
            if host not in places:
                usage.close(host, consumer)
        if claim:
            self._fleet.places[consumer] = places
            for host in elsewhere:
                self._hold(claim, host, consumer, claim.item.resources, now, shown=False)
                usage.show(host, consumer, now)
            for host, amounts in wanted.items():
                old_news = claim.state == CONFIRMED and age > self.settings.service_down_time
                shown = host == claim.host and (old_news or claim.adopted)
                self._hold(claim, host, consumer, amounts, now, shown=shown, recent=not old_news)
        if self._mirrors or self._fleet.sharing:
            self._mirror(consumer, claim, wanted, now)

    def _hold(
        self,
        claim: Claim,
        host: str,
        key: Key,
        amounts: Amounts,
        now: float,
        *,
        shown: bool,
        recent: bool = False,
    ) -> None:
        copy_on = key[1] if isinstance(key, tuple) else host
        at_home = copy_on == claim.host
        missing = self._is_missing(claim, copy_on)
        if self.usage.held(host, key) is None:
            base = claim.item.resources if at_home else amounts
            if at_home and recent and claim.grown_from is not None:
                base = claim.grown_from
            self.usage.open(host, key, base, shown=shown, missing=missing)
            if (
                claim.seen
                and at_home
                and key == claim.consumer
                and self.reported_consumers.lists(host, key)
            ):
                self.usage.show(host, key, now)
        self.usage.set_missing(host, key, missing=missing)
        in_place = at_home and claim.moving_to == claim.host
        if in_place:
            # Until the move ends the copy may have either size, so only the smaller can be shown.
            self.usage.resize(host, key, _smaller_amounts(claim))
        self.usage.resize(host, key, amounts)
        if at_home and not in_place:
            self.usage.start_counting(host, key, now, only_growth=claim.state == HELD)

    def _is_missing(self, claim: Claim, name: str) -> bool:
        """Whether the figures in use for a host must be taken to lack a claim's consumer."""
        host = self._fleet.hosts.get(name)
        listed = host.consumers if host else None
        if listed is not None and claim.consumer in listed:
            return False
        if claim.state == HELD or name != claim.host:
            return True  # no caller has confirmed a copy there, so only a listing shows one
        # A host that has never listed the consumer may know it by another name.
        return listed is not None and claim.seen

    def _mirror(
        self, consumer: str, claim: Claim | None, wanted: dict[str, Amounts], now: float
    ) -> None:
        """Charge a claim to the pools that share capacity with its own, until they too show it."""
        mirrors: set[tuple[str, Key]] = set()
        for host, amounts in wanted.items():
            assert claim is not None  # or nothing would be wanted
            for sibling in self._fleet.siblings(host) if claim.item.kind == "volume" else ():
                shown = host == claim.host and self._is_long_shown(host, consumer, now)
                self._hold(claim, sibling, (consumer, host), amounts, now, shown=shown)
                mirrors.add((sibling, (consumer, host)))
        for sibling, key in self._mirrors.pop(consumer, set()) - mirrors:
            self.usage.close(sibling, key)
        if mirrors:
            self._mirrors[consumer] = mirrors

    def _is_long_shown(self, pool: str, consumer: str, now: float) -> bool:
        """Whether a pool has shown a consumer for so long that its siblings must show it too."""
        long_ago = now - self.settings.service_down_time
        if self._newly_listed.get(pool, {}).get(consumer, -math.inf) >= long_ago:
            return False
        return self.usage.settled_before(pool, consumer, long_ago)

    def _note_newly_listed(self, pool: str, consumers: frozenset[str], now: float) -> None:
        long_ago = now - self.settings.service_down_time
        recent = {c: at for c, at in self._newly_listed.get(pool, {}).items() if at >= long_ago}
        self._newly_listed[pool] = recent | dict.fromkeys(consumers, now)


def _claimed_amounts(claim: Claim) -> dict[str, Amounts]:
    """By host, its own first. In a move to its own host, the larger of each amount."""
    here = claim.item.resources
    if claim.moving_to is None:
        return {claim.host: here}
    there = (claim.moving_item or claim.item).resources
    if claim.moving_to != claim.host:
        return {claim.host: here, claim.moving_to: there}
    larger = {name: max(here.get(name, 0), there.get(name, 0)) for name in {*here, *there}}
    return {claim.host: larger}


def _smaller_amounts(claim: Claim) -> Amounts:
    """The smaller of each amount, before and after a move."""
    here, there = claim.item.resources, (claim.moving_item or claim.item).resources
    return {name: min(amount, there[name]) for name, amount in here.items() if name in there}
