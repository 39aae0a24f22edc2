"""The requests that shadows have judged, and the report on them."""

import datetime
import math
from collections import Counter

from scheduler.ledger.shadowed_requests import OutcomeCount, Period, ShadowedRequestStore
from scheduler.model import fields, limits, shadow
from scheduler.model.errors import InvalidRequest
from scheduler.model.journal import Document

_SHOWN_NAMES = 20  # A report shows this many of a request's consumers and hosts.
_PERCENTILES = {"median": 0.5, "p99": 0.99, "max": 1.0}
_FOR_EVER = 1e12


class ShadowLog:
    def __init__(self, store: ShadowedRequestStore) -> None:
        self._store = store

    def record(
        self, service: object, requests: object, notes: object = None, checked_until: object = None
    ) -> None:
        """Store requests, and note that the service's shadow is running."""
        name = fields.choice(service, "service", shadow.SERVICES)
        listed = fields.listing(requests, "requests", limits.SHADOWED_PER_CALL)
        records = [shadow.parse_record(entry, f"requests[{n}]") for n, entry in enumerate(listed)]
        texts = fields.optional(_notes, notes, "notes") or []
        checked = fields.optional(shadow.parse_time, checked_until, "checked_until")
        now = datetime.datetime.now(datetime.timezone.utc)
        status = {
            "last_seen": shadow.time_text(now),
            "checked_until": checked and shadow.time_text(checked),
            "notes": texts,
        }
        self._store.save(name, [(_unix(record["time"], "time"), record) for record in records])
        self._store.save_shadow(name, now.timestamp(), status)

    def report(self, since: object, until: object, service: object, limit: object) -> Document:
        services = list(shadow.SERVICES)
        if service is not None:
            services = [fields.choice(service, "service", services)]
        period = Period(
            services,
            -_FOR_EVER if since is None else _unix(since, "since"),
            _FOR_EVER if until is None else _unix(until, "until"),
        )
        if period.since > period.until:
            raise InvalidRequest("since is later than until")
        most = fields.whole(limit, "limit", least=0, most=limits.SHADOWED_LISTED)
        rows = self._store.count(period)
        counts = dict.fromkeys(shadow.OUTCOMES, 0)
        for row in rows:
            counts[row.outcome] = counts.get(row.outcome, 0) + row.requests
        first = min((row.first for row in rows), default=None)
        return {
            "requests": sum(counts.values()),
            "first": None if first is None else _text(first),
            "counts": counts,
            "risks": sum(counts[outcome] for outcome in shadow.RISKS),
            "seconds": _percentiles(rows),
            "findings": [
                _abridged(record)
                for outcome in shadow.LISTED
                if counts[outcome]
                for record in self._store.newest(period, outcome, most)
            ],
            "shadows": [found for found in map(self._store.shadow, services) if found],
        }

    def checked_until(self, service: str) -> datetime.datetime | None:
        """The time up to which the service's shadow has looked for requests that it missed."""
        status = self._store.shadow(service) or {}
        return fields.optional(shadow.parse_time, status.get("checked_until"), "checked_until")

    def end(self, service: str) -> None:
        """Note that Billet serves the service now, so that a later shadow has missed nothing."""
        status = self._store.shadow(service)
        if status and status["checked_until"]:
            last_seen = _unix(status["last_seen"], "last_seen")
            self._store.save_shadow(service, last_seen, status | {"checked_until": None})

    def since(self, service: str, moment: datetime.datetime) -> list[Document]:
        """The whole records of a service's requests from a time on."""
        return self._store.newest(Period([service], moment.timestamp(), _FOR_EVER), None, None)

    def trim(self) -> None:
        self._store.trim(limits.SHADOWED_SECONDS, limits.SHADOWED_REQUESTS)


def _notes(value: object, field: str) -> list[str]:
    listed = fields.listing(value, field, limits.SHADOW_NOTES)
    return [fields.text(note, f"{field}[{index}]") for index, note in enumerate(listed)]


def _unix(value: object, field: str) -> float:
    return shadow.parse_time(value, field).timestamp()


def _text(unix_time: float) -> str:
    epoch = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)
    return shadow.time_text(epoch + datetime.timedelta(seconds=unix_time))


def _percentiles(rows: list[OutcomeCount]) -> dict[str, float] | None:
    counts: Counter[int] = Counter()
    for row in rows:
        if row.microseconds is not None:
            counts[row.microseconds] += row.requests
    found: dict[str, float] = {}
    total, so_far = counts.total(), 0
    for microseconds in sorted(counts):
        so_far += counts[microseconds]
        for name, share in _PERCENTILES.items():
            if so_far >= math.ceil(share * total):
                found.setdefault(name, microseconds / 1e6)
    return found or None


def _abridged(record: Document) -> Document:
    shown = {key: record[key][:_SHOWN_NAMES] for key in ("consumers", "hosts", "billet_hosts")}
    return {**record, **shown, "count": len(record["consumers"])}
