"""Which parts the claims hold on each hypervisor, and which of those its figures include.

    providers        They include a claim once its hold on the host has settled. A sharing provider
                     that lists its own consumers goes by that list instead.
    cells and pools  They include the consumers in ``parts_include``. If the report has no such
                     list, they go by the hold too.

No list says which parts a consumer has. So if a claim gets new parts on a host whose figures name
it already, they are held until a report has come that must have been sampled after the change.
"""

from collections.abc import Iterable, Iterator, Mapping

from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.parts.holds import PartsHold, takes_parts
from scheduler.model.claim import HELD, Claim
from scheduler.model.host import HostState
from scheduler.model.parts.host import ResourceProvider
from scheduler.model.reports import Sender
from scheduler.model.reservation import Slot
from scheduler.state.accounting.usage import UsageTracker
from scheduler.state.settings import Arrival


class PartsTracker:
    def __init__(self, fleet: Fleet, usage: UsageTracker, claims: Mapping[str, Claim]) -> None:
        self._fleet = fleet
        self._usage = usage
        self._claims = claims
        self._dirty: set[str] = set()  # hosts
        # By host, the consumers of which its figures may show earlier parts, each with the time of
        # the first live report since the change.
        self._awaited: dict[str, dict[str, float | None]] = {}
        # By sharing provider and sender, its figures and the time until which they are current.
        self._sharing: dict[str, dict[Sender, tuple[ResourceProvider, float]]] = {}

    def follow_claim(self, old: Claim | None, new: Claim | None) -> None:
        known = self._fleet.parts.use
        for claim in filter(None, (old, new)):
            self._dirty.update(host for host in (claim.host, claim.moving_to) if host in known)
        for name in {new.host, new.moving_to} if new else ():
            host = self._fleet.hosts.get(name or "")
            if new and host and _may_show_earlier_parts(host, old, new):
                self._awaited.setdefault(host.name, {})[new.consumer] = None

    def follow_slot(self, slot: Slot) -> None:
        """A reservation's slot has come to its host, changed there, or left it."""
        if slot.host in self._fleet.parts.use:
            self._dirty.add(slot.host)

    def follow_host(self, name: str, host: HostState | None) -> None:
        """A host has new figures, which may settle its holds. With None, it is gone."""
        if (host and host.parts) or name in self._fleet.parts.use:
            self._dirty.add(name)
        if not (host and host.parts):
            self._awaited.pop(name, None)

    def count_live_report(self, host: str, arrival: Arrival, interval: float) -> None:
        """The first report after a change may have been sampled before it, but not the second."""
        left: dict[str, float | None] = {
            consumer: arrival.at if first is None else first
            for consumer, first in self._awaited.pop(host, {}).items()
            if first is None or arrival.sent_after < first + interval / 2
        }
        if left:
            self._awaited[host] = left

    def flush(self) -> None:
        """Work out again what is left on each host that has changed. Entries and reports end so."""
        while self._dirty:
            name = self._dirty.pop()
            host = self._fleet.hosts.get(name)
            holds = tuple(self._holds(host)) if host and host.parts else ()
            self._fleet.parts.set_host(name, host, holds)

    def follow_sharing(
        self, sender: Sender, hosts: Iterable[HostState], now: float, until: float
    ) -> None:
        """Take the sharing providers in a report, once its hosts have been flushed.

        Several agents may report one provider. A claim settles by its own host's agent, and another
        agent's later report may have been sampled earlier. So the most use that any shows counts.
        """
        reached = self._fleet.parts.sharing
        for name in self._sharing.keys() - reached.keys():
            del self._sharing[name]
        listed = (
            p for host in (hosts if reached else ()) if host.parts for p in host.parts.sharing
        )
        for name, provider in {p.name: p for p in listed if p.name in reached}.items():
            others = {s: f for s, f in self._sharing.get(name, {}).items() if f[1] > now}
            figures = self._sharing[name] = others | {sender: (provider, until)}
            self._fleet.parts.note_sharing(_most_used(provider, (p for p, _ in figures.values())))

    def _holds(self, host: HostState) -> Iterator[PartsHold]:
        assert host.parts
        name, includes = host.name, host.parts.includes
        awaited = self._awaited.get(name, ())
        for consumer in sorted(self._usage.consumers(name)):
            claim = self._claims[consumer]
            in_place = claim.host == claim.moving_to
            # While a move on one host is open, its growth belongs to the new parts.
            settled = self._usage.has_settled(name, consumer, ignoring_growth=in_place)
            providers_show = settled
            cells_show = settled if includes is None else consumer in includes
            if consumer in awaited:
                providers_show = cells_show = False
            if claim.host == name and takes_parts(claim.item, host):
                yield PartsHold(consumer, claim.item, claim.parts_taken, providers_show, cells_show)
            item = claim.moving_item or claim.item
            if claim.moving_to == name and takes_parts(item, host):
                if in_place and consumer not in awaited:
                    providers_show = cells_show = consumer in host.parts.includes_resized
                yield PartsHold(
                    consumer, item, claim.moving_parts, providers_show, cells_show, destination=True
                )
        slots = (slot for slot in self._fleet.slots.on(name) if takes_parts(slot.item, host))
        yield from map(PartsHold.of_slot, sorted(slots, key=lambda slot: slot.key))


def _most_used(newest: ResourceProvider, copies: Iterable[ResourceProvider]) -> ResourceProvider:
    used: dict[str, int] = {}
    for each in (each for copy in copies for each in copy.inventories):
        if each.used is not None:
            used[each.resource_class] = max(each.used, used.get(each.resource_class, 0))
    inventories = (each._replace(used=used.get(each.resource_class)) for each in newest.inventories)
    return newest._replace(inventories=tuple(inventories))


def _may_show_earlier_parts(host: HostState, old: Claim | None, new: Claim) -> bool:
    """Whether a claim has just got parts on a host whose figures count it with other ones."""
    if host.parts is None:
        return False
    listed = host.consumers if host.parts.includes is None else host.parts.includes
    named, resized = new.consumer in (listed or ()), new.consumer in host.parts.includes_resized
    if host.name == new.moving_to and new.moving_parts:
        is_new = old is None or (old.moving_to, old.moving_parts) != (host.name, new.moving_parts)
        return is_new and (resized if host.name == new.host else named)
    if host.name != new.host:
        return False
    if new.state == HELD and new.parts_taken:
        return named and (old is None or (old.host, old.parts_taken) != (new.host, new.parts_taken))
    return old is not None and old.host == new.host and _was_resized(old, new) and not resized


def _was_resized(old: Claim, new: Claim) -> bool:
    """Whether a claim has other parts than before, and has not merely learnt which they are."""
    if old.moving_parts is not None and new.parts_taken == old.moving_parts != old.parts_taken:
        return True
    learnt = old.item.parts is None and old.item.resources == new.item.resources
    return old.item.parts != new.item.parts and not learnt
