"""All that a scheduler knows. The ledger's part of it changes only through ``apply``."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import NoReturn

from scheduler.engine.fleet.fleet import Fleet
from scheduler.engine.fleet.sorted_names import SortedNames
from scheduler.engine.kinds import KIND_RULES
from scheduler.model import limits
from scheduler.model.claim import Claim
from scheduler.model.errors import NotFound, NotReady
from scheduler.model.host import HostState
from scheduler.model.journal import Change, Document, Row, Table
from scheduler.model.reports import WHOLE_REPORT, Report
from scheduler.model.text import printable, quoted
from scheduler.model.topology import Aggregate, Group
from scheduler.state.accounting.claim_cache import ClaimCache
from scheduler.state.accounting.reservation_cache import ReservationCache
from scheduler.state.reports.agent_reports import AgentReports
from scheduler.state.reports.readiness import Readiness
from scheduler.state.settings import Arrival, Settings
from scheduler.state.shared_items import SharedItems
from scheduler.state.unknown_fields import UnknownFields

# A watcher is told of a claim before and after each change. None means that there is no claim.
Watcher = Callable[[Claim | None, Claim | None], None]


class State:
    def __init__(self, settings: Settings) -> None:
        self.fleet = Fleet(KIND_RULES)
        self.claim_cache = ClaimCache(self.fleet, settings)
        self.agent_reports = AgentReports(self.fleet, self.claim_cache)
        self.reservations = ReservationCache(self.fleet, self.claim_cache.slot_holds)
        self.readiness = Readiness()
        self.unknown_fields = UnknownFields()
        self.watchers: list[Watcher] = []
        self.claim_order = SortedNames()
        self._aggregate_edits: dict[str, Aggregate | None] = {}
        self._items = SharedItems()

    def snapshot(self) -> "State":
        """A read-only copy, which later entries and reports do not change. Take it under the lock.

        Any rule can run on it, in one thread at a time. It copies flat containers and columns, and
        shares what is in them: claims, hosts and holds are replaced when they change. What only
        entries and reports need, such as the consumers that are dirty, is left out.
        """
        other = _Snapshot(self.settings)
        other.fleet = self.fleet.snapshot()
        other.claim_cache = self.claim_cache.snapshot(other.fleet)
        other.agent_reports = self.agent_reports.snapshot(other.fleet, other.claim_cache)
        other.reservations = self.reservations.snapshot(other.fleet)
        other.readiness = self.readiness.snapshot()
        return other

    @property
    def settings(self) -> Settings:
        return self.claim_cache.settings

    @property
    def claims(self) -> dict[str, Claim]:
        return self.claim_cache.claims

    def claim(self, consumer: str) -> Claim:
        claim = self.claim_cache.claims.get(consumer)
        if claim is None:
            message = f"consumer {quoted(consumer)} has no claim"
            if consumer in self.claim_cache.departed:
                message += "; it lapsed or its host stopped listing it"
            raise NotFound(message)
        return claim

    def host(self, name: str, now: float) -> HostState:
        """A host by either of its names."""
        host = self.fleet.hosts.get(self.fleet.resolve(name))
        if host is None:
            self.require_ready(now)
            if omission := self.agent_reports.omissions.of_host(name):
                raise NotFound(printable(omission))
            raise NotFound(f"no host {quoted(name)} has been reported")
        return host

    def require_ready(self, now: float) -> None:
        if waiting := self.readiness.waiting(now):
            raise NotReady(waiting)

    def apply_report(self, report: Report, arrival: Arrival) -> list[tuple[str, str]]:
        """Take a report. Returns what it newly leaves out, with the reasons."""
        self.reservations.room_version += 1
        known = self.agent_reports.by_sender.get(report.sender)
        before = known.rejected if known else []
        latest = self.agent_reports.apply_report(report, arrival)
        self.claim_cache.parts.flush()
        if report.sender not in self.agent_reports.by_sender:
            return [(WHOLE_REPORT, f"the scheduler already has {limits.AGENTS} agents")]
        if latest is None:
            return []
        if report.hosts and report.sender.service_name == "compute":
            hosts = latest.hosts.values()
            self.claim_cache.parts.follow_sharing(report.sender, hosts, arrival.at, latest.up_until)
        if report.hosts is not None and arrival.live:
            self.readiness.note_report(report.sender)
        return sorted(set(latest.rejected).difference(before)) if latest.rejected else []

    def lose_reports(self, since: float) -> None:
        """Note that reports cannot arrive, and wait for the senders that were up until then."""
        reports = self.agent_reports.by_sender.items()
        self.readiness.interrupt(sender for sender, latest in reports if latest.up_until > since)

    def apply(self, changes: Iterable[Change], now: float) -> None:
        """Apply the changes of one journal entry."""
        claims = self.claim_cache.claims
        for table, key, value in changes:
            old = claims.get(key) if table == "claims" else None
            self._set(table, key, value, now, 0)
            if old and value:
                self.claim_cache.build_failures.follow_claim(old, claims[key], now)
        self._flush_aggregates(now)
        self.claim_cache.parts.flush()

    def load(self, rows: Iterable[Row], now: float) -> None:
        """Make the ledger's part match all of the ledger's rows. What reports have said stays."""
        fleet, claim_cache = self.fleet, self.claim_cache
        missing: dict[Table, set[str]] = {
            "departed": set(claim_cache.departed),
            "claims": set(claim_cache.claims),
            "groups": set(fleet.groups),
            "aggregates": set(fleet.aggregates),
            "hosts": set(fleet.disabled),
            "slots": set(fleet.slots.by_key),
            "reservations": set(self.reservations.by_name),
        }
        for table, key, value, age in rows:
            missing.get(table, set()).discard(key)
            if table == "claims":
                self._flush_aggregates(now)
                if key in claim_cache.claims:
                    claim_cache.reset_before_reload(key, seen=value.get("seen", False))
                age -= self._age_of_figures(value["host"], now)
            self._set(table, key, value, now, age)
        for table, keys in missing.items():
            for key in keys:
                self._set(table, key, None, now, 0)
        self._flush_aggregates(now)
        claim_cache.parts.flush()
        claim_cache.departed = OrderedDict(
            sorted(claim_cache.departed.items(), key=lambda entry: entry[1][1])
        )

    def _age_of_figures(self, host: str, now: float) -> float:
        """How old a host's figures are. They include only claims that were old when they came."""
        source = self.agent_reports.source(host)
        return now - source.received_at if source and source.up_until > now else 0

    def _set(self, table: Table, key: str, value: Document | None, now: float, age: float) -> None:
        if self._aggregate_edits and table != "aggregates":
            self._flush_aggregates(now)
        self.unknown_fields.note(table, key, value)
        if table != "claims" or key in self.claim_cache.claims:  # A new claim only takes room.
            self.reservations.room_version += 1
        if table == "claims":
            self._set_claim(key, self._claim(key, value), now, age)
        elif table == "departed":
            self.claim_cache.set_departed(key, self._claim(key, value), now - age)
        elif table == "reservations":
            self.reservations.set_reservation(key, value, now - age)
        elif table == "slots":
            self.reservations.set_slot(key, value, now)
            if value:
                self._check_node_name(value["host"])
        else:
            self._set_topology(table, key, value, now)

    def _set_claim(self, consumer: str, new: Claim | None, now: float, age: float) -> None:
        if new and consumer not in self.claim_cache.claims:
            self.claim_order.add(consumer)
        old = self.claim_cache.claims.get(consumer)
        self.claim_cache.set_claim(consumer, new, now, age)
        if new:
            self._check_node_name(new.moving_to or new.host)
        if self.watchers and old != new:
            self._notify_watchers(old, new)

    def _set_topology(self, table: Table, key: str, value: Document | None, now: float) -> None:
        fleet = self.fleet
        if table == "aggregates":
            self._aggregate_edits[key] = Aggregate.from_document(key, value) if value else None
        elif table == "groups" and value:
            fleet.groups[key] = Group.from_document(key, value)
        elif table == "groups":
            fleet.groups.pop(key, None)
        elif table == "hosts":
            fleet.set_enabled(key, value is None, value["reason"] if value else None)
            self._check_node_name(key)
        elif table == "forgotten":
            self.reservations.forget_host(key)
            self.agent_reports.forget_host(key, now)

    def _notify_watchers(self, old: Claim | None, new: Claim | None) -> None:
        for watcher in self.watchers:
            watcher(old, new)

    def _check_node_name(self, host: str) -> None:
        """Mark a node dirty if a scheduler that did not know its UUID has written its name."""
        if (uuid := self.fleet.resolve(host)) != host:
            self.agent_reports.dirty_nodes.add(uuid)

    def _flush_aggregates(self, now: float) -> None:
        """Apply a run of edits together, so that each host's membership is worked out once."""
        if self._aggregate_edits:
            edits, self._aggregate_edits = self._aggregate_edits, {}
            if sharing := self.fleet.set_aggregates(edits):
                self.claim_cache.update_shared_capacity(sharing, now)

    def _claim(self, consumer: str, value: Document | None) -> Claim | None:
        return None if value is None else Claim.from_document(consumer, value, self._items.read)


class _Snapshot(State):
    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError("a snapshot of the state cannot be changed")

    apply = load = apply_report = lose_reports = _refuse
