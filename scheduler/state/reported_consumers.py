"""Which hosts list which consumers, as far as live reports have said."""

from scheduler.engine.fleet.member_index import Index, link, unlink


class ReportedConsumers:
    def __init__(self) -> None:
        self.hosts_listing: Index = {}  # by consumer, the newest sighting last
        self._listed: dict[str, frozenset[str]] = {}  # by host
        self._with_dismissals: set[str] = set()
        # The first and the latest of an unbroken run of lists from a claim's own host without it.
        self._absences: dict[str, tuple[float, float]] = {}

    def snapshot(self) -> "ReportedConsumers":
        other = ReportedConsumers()
        other.hosts_listing = self.hosts_listing.copy()
        other._absences = self._absences.copy()
        return other

    @property
    def has_absences(self) -> bool:
        return bool(self._absences)

    def lists(self, host: str, consumer: str) -> bool:
        return host in self.hosts_listing.get(consumer, ())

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
        link(self.hosts_listing, listed - before, host)
        unlink(self.hosts_listing, before - listed, host)
        return listed ^ before

    def dismiss(self, consumer: str, host: str | None = None) -> None:
        """Forget sightings, or one host's, that the ledger has overtaken, until the next report."""
        for name in self.hosts_listing.get(consumer, ()):
            if host in (None, name):
                unlink(self.hosts_listing, [consumer], name)
                self._with_dismissals.add(name)

    def note_absent(self, consumer: str, now: float) -> None:
        self._absences[consumer] = self._absences.get(consumer, (now,))[0], now

    def end_absence(self, consumer: str) -> None:
        self._absences.pop(consumer, None)

    def absent_for(self, consumer: str) -> float:
        """Only reports lengthen an absence: silence changes nothing."""
        first, latest = self._absences.get(consumer, (0, 0))
        return latest - first
