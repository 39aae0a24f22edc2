"""Which holds a claim needs: on its hosts, on others that list it, and on pools beside those."""

import math

from scheduler.engine.fleet.fleet import Fleet
from scheduler.model.claim import CONFIRMED, HELD, Claim
from scheduler.state.accounting.reported_consumers import ReportedConsumers
from scheduler.state.accounting.usage import Amounts, Key, UsageTracker
from scheduler.state.settings import Settings


class ClaimHolds:
    def __init__(
        self, fleet: Fleet, usage: UsageTracker, reported: ReportedConsumers, settings: Settings
    ) -> None:
        self.settings = settings
        self._fleet = fleet
        self._usage = usage
        self._reported = reported
        # By consumer, its holds on the pools that share capacity with its own.
        self._sibling_holds: dict[str, set[tuple[str, Key]]] = {}
        # By consumer, its pool and amounts, if those holds would all have settled long ago. They
        # would subtract nothing, so they are opened only once its claim changes.
        self.at_rest: dict[str, tuple[str, Amounts]] = {}
        # By pool, the consumers that lately joined its list, and when they did.
        self._newly_listed: dict[str, dict[str, float]] = {}

    def update(self, consumer: str, claim: Claim | None, now: float, age: float = 0) -> None:
        """Bring a consumer's holds into line with its claim and with the hosts that list it."""
        if claim is None:
            self.close_all(consumer)
            return
        claimed = _claimed_amounts(claim)
        hosts, unclaimed = tuple(claimed), []
        if consumer in self._reported.hosts_listing:
            unclaimed = [host for host in self._reported.seen_on(claim) if host not in claimed]
        if unclaimed:
            hosts = (hosts[0], *unclaimed, hosts[-1])
        before = self._fleet.consumer_hosts.get(consumer)
        if before:
            for host in set(before).difference(hosts):
                self._usage.close(host, consumer)
        self._fleet.consumer_hosts[consumer] = hosts

        for host in unclaimed:
            self._set_hold(claim, host, consumer, claim.item.resources, now, reported=False)
            self._usage.mark_reported(host, consumer, now)
        # Every host that is up has reported since a claim this old was confirmed.
        old = claim.state == CONFIRMED and age > self.settings.service_down_time
        for host, amounts in claimed.items():
            reported = host == claim.host and (old or claim.adopted)
            self._set_hold(claim, host, consumer, amounts, now, reported=reported, recent=not old)
        if self._sibling_holds or self.at_rest or self._fleet.sharing_aggregates:
            self._update_sibling_holds(claim, claimed, now)

    def close_all(self, consumer: str) -> None:
        for host in set(self._fleet.consumer_hosts.pop(consumer, ())):
            self._usage.close(host, consumer)
        self.at_rest.pop(consumer, None)
        for sibling, key in self._sibling_holds.pop(consumer, ()):
            self._usage.close(sibling, key)

    def note_newly_listed(self, pool: str, consumers: frozenset[str], now: float) -> None:
        long_ago = now - self.settings.service_down_time
        recent = {c: at for c, at in self._newly_listed.get(pool, {}).items() if at >= long_ago}
        self._newly_listed[pool] = recent | dict.fromkeys(consumers, now)

    def forget_newly_listed(self, pool: str) -> None:
        self._newly_listed.pop(pool, None)

    def _set_hold(
        self,
        claim: Claim,
        host: str,
        key: Key,
        amounts: Amounts,
        now: float,
        *,
        reported: bool,
        recent: bool = False,
    ) -> None:
        """Open or update one hold.

        The flags matter only to a new hold. ``reported`` says that the host's figures already
        include it, and ``recent`` that they may lack the claim's last growth.
        """
        usage = self._usage
        copy_on = key[1] if isinstance(key, tuple) else host
        at_home = copy_on == claim.host
        missing = self._is_missing(claim, copy_on)
        if usage.held(host, key) is None:
            base = claim.item.resources if at_home else amounts
            if at_home and recent and claim.grown_from is not None:
                base = claim.grown_from
            usage.open(host, key, base, reported=reported, missing=missing)
            if missing and base is amounts and claim.moving_to is None:
                return  # This is nearly every new claim, and none of the steps below changes it.
            if claim.seen and at_home and key == claim.consumer and self._reported.lists(host, key):
                usage.mark_reported(host, key, now)
        usage.set_missing(host, key, missing=missing)
        in_place = at_home and claim.moving_to == claim.host
        if in_place:
            # Until the move ends the copy may have either size, so only the smaller can settle.
            usage.resize(host, key, _smaller_amounts(claim))
        usage.resize(host, key, amounts)
        if at_home and not in_place:
            usage.start_counting(host, key, now, only_growth=claim.state == HELD)

    def _is_missing(self, claim: Claim, name: str) -> bool:
        """Whether the figures in use for a host must be taken to lack a claim's consumer."""
        host = self._fleet.hosts.get(name)
        listed = host.consumers if host else None
        if listed is not None and claim.consumer in listed:
            return False
        if claim.state == HELD or name != claim.host:
            return True  # No caller has confirmed a copy there, so only a listing proves one.
        # A host that has never listed the consumer may know it by another name.
        return listed is not None and claim.seen

    def _update_sibling_holds(self, claim: Claim, claimed: dict[str, Amounts], now: float) -> None:
        """Charge a claim to the pools that share capacity with its own, until they report it."""
        consumer = claim.consumer
        rested_on, rested_amounts = self.at_rest.pop(consumer, (None, {}))
        if consumer not in self._sibling_holds and self._is_at_rest(claim, now):
            if self._fleet.sharing_aggregate(claim.host):
                self.at_rest[consumer] = claim.host, claim.item.resources
            return
        holds: set[tuple[str, Key]] = set()
        if claim.item.kind == "volume":
            for pool, amounts in claimed.items():
                for sibling in self._fleet.siblings(pool):
                    key = consumer, pool
                    if pool == rested_on:
                        self._usage.open(sibling, key, rested_amounts, reported=True, missing=False)
                    reported = pool == claim.host and self._settled_long_ago(pool, consumer, now)
                    self._set_hold(claim, sibling, key, amounts, now, reported=reported)
                    holds.add((sibling, key))
        for sibling, stale in self._sibling_holds.pop(consumer, set()) - holds:
            self._usage.close(sibling, stale)
        if holds:
            self._sibling_holds[consumer] = holds

    def _is_at_rest(self, claim: Claim, now: float) -> bool:
        is_still = claim.item.kind == "volume" and claim.state == CONFIRMED and not claim.moving_to
        return is_still and self._settled_long_ago(claim.host, claim.consumer, now)

    def _settled_long_ago(self, pool: str, consumer: str, now: float) -> bool:
        """Whether a pool has reported a consumer for so long that its siblings must have too."""
        long_ago = now - self.settings.service_down_time
        if self._newly_listed.get(pool, {}).get(consumer, -math.inf) >= long_ago:
            return False
        return self._usage.settled_before(pool, consumer, long_ago)


def _claimed_amounts(claim: Claim) -> dict[str, Amounts]:
    """What a claim takes from each host, its own first.

    In a move to its own host, it takes the larger of each amount.
    """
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
