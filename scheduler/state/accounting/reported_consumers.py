"""Which hosts list which consumers, as far as live reports have said."""

from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.fleet.member_index import Index, add_to_index, remove_from_index
from scheduler.model.claim import Claim


class ReportedConsumers:
    def __init__(self, fleet: Fleet) -> None:
        # By consumer, the hosts that list it. The last to begin doing so is last.
        self.hosts_listing: Index = {}
        self._fleet = fleet
        self._listed: dict[str, frozenset[str]] = {}  # by host
        self._with_dismissals: set[str] = set()  # hosts
        # By consumer, the times of the first and last reports in a row from its host that lack it.
        self._absences: dict[str, tuple[float, float]] = {}

    def snapshot(self, fleet: Fleet) -> "ReportedConsumers":
        other = ReportedConsumers(fleet)
        other.hosts_listing = self.hosts_listing.copy()
        other._absences = self._absences.copy()
        return other

    @property
    def has_absences(self) -> bool:
        return bool(self._absences)

    def lists(self, host: str, consumer: str) -> bool:
        return host in self.hosts_listing.get(consumer, ())

    def seen_on(self, claim: Claim) -> list[str]:
        """The hosts of a claim's kind that list its consumer."""
        hosts = self._fleet.hosts
        listing = self.hosts_listing.get(claim.consumer, ())
        return [name for name in listing if hosts[name].kind == claim.item.kind]

    def update(self, host: str, listed: frozenset[str]) -> frozenset[str]:
        """Take a host's new list. Returns the consumers that came or went."""
        before = self._listed.pop(host, frozenset())
        if listed:
            self._listed[host] = listed
        if host in self._with_dismissals:
            self._with_dismissals.remove(host)
            before = frozenset(consumer for consumer in before if self.lists(host, consumer))
        if listed == before:
            return frozenset()
        add_to_index(self.hosts_listing, listed - before, host)
        remove_from_index(self.hosts_listing, before - listed, host)
        return listed ^ before

    def dismiss(self, consumer: str, host: str | None = None) -> None:
        """Ignore that hosts, or one host, list a consumer until they next report.

        The ledger has newer word of where the consumer is.
        """
        for name in self.hosts_listing.get(consumer, ()):
            if host in (None, name):
                remove_from_index(self.hosts_listing, [consumer], name)
                self._with_dismissals.add(name)

    def note_absent(self, consumer: str, now: float) -> None:
        self._absences[consumer] = self._absences.get(consumer, (now,))[0], now

    def end_absence(self, consumer: str) -> None:
        self._absences.pop(consumer, None)

    def absent_for(self, consumer: str) -> float:
        """For how long its host's reports have left a consumer out. Silence does not count."""
        first, latest = self._absences.get(consumer, (0, 0))
        return latest - first
