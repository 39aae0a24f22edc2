"""Prometheus metrics. A scrape reads counters and the last census, never the manager's state."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import prometheus_client
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from scheduler import summaries
from scheduler.manager import Manager
from scheduler.model import events
from scheduler.model.errors import NoValidHost
from scheduler.model.host import KINDS, NODE_CONDITIONS
from scheduler.model.text import printable
from scheduler.monitoring.census import Census
from scheduler.monitoring.health import Health
from scheduler.rpc.results import Amounts
from scheduler.summaries import ClassInZone

L = TypeVar("L", bound=tuple[str, ...])

LABEL_VALUES = 30  # How many filters, classes or zones keep their own names as labels.
OTHER = "(other)"
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15)
# Each gauge of the hosts that are in service, with its key in ``Amounts`` and its help.
_CAPACITY_GAUGES = {
    "capacity": ("size", "The size of the hosts in service."),
    "promisable_capacity": ("total", "What may be promised in all, with thin pools' ratios."),
    "free_capacity": ("free", "What can still be placed on hosts in service."),
    "written_capacity": ("written", "What is physically in use on pools."),
    "reserved_capacity": ("reserved", "What reservations hold for later."),
    "fenced_capacity": ("fenced_total", "What only certain images or projects may be promised."),
    "fenced_free_capacity": ("fenced_free", "What is free for certain images or projects only."),
}


class Metrics(Collector):
    def __init__(self, manager: Manager, health: Health, dropped: Callable[[], int]) -> None:
        self.census: Census | None = None
        self._manager = manager
        self._health = health
        self._dropped = dropped
        self._filters: set[str] = set()
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = prometheus_client.CollectorRegistry()
        registry.register(self)
        prometheus_client.ProcessCollector(registry=registry)
        self._seconds = prometheus_client.Histogram(
            "billet_decision_seconds",
            "Time from a call reaching the manager to its answer, the commit included.",
            ["method", "outcome"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self._refusals = prometheus_client.Counter(
            "billet_refusals",
            "Refusals, by code and by the filter that removed the last hosts.",
            ["code", "filter"],
            registry=registry,
        )
        self._conflicts = prometheus_client.Counter(
            "billet_commit_conflicts",
            "Commits that another scheduler got ahead of, and that were decided again.",
            registry=registry,
        )
        self._lapses = prometheus_client.Counter(
            "billet_lapses", "Held claims and moves whose time ran out.", registry=registry
        )
        for outcome in ("placed", "refused"):  # Start at 0, so the first call shows as a rise.
            self._seconds.labels("select_destinations", outcome)

    def on_event(self, event: events.Event) -> None:
        match event:
            case events.Decided(method=method, refusal=refusal, seconds=seconds):
                self._seconds.labels(method, "refused" if refusal else "placed").observe(seconds)
                if refusal:
                    self._refusals.labels(refusal.code, self._filter_label(refusal)).inc()
            case events.Lapsed():
                self._lapses.inc()
            case events.LostRace():
                self._conflicts.inc()

    def collect(self) -> Iterator[Metric]:
        passing = {(check,): not problem for check, problem in self._health.problems().items()}
        yield _gauge("health", "1 if the check passes.", ["check"], passing)
        checks = self._manager.faults.checks
        warnings = {(check.name,): len(check.faults) for check in checks if check.warning}
        yield _gauge("warnings", "Faults that do not stop scheduling.", ["check"], warnings)
        lag = self._manager.link_status()["lag"]
        lags: dict[tuple[()], float] = {} if lag is None else {(): lag}
        yield _gauge("report_lag_seconds", "Age of the last heartbeat to come back.", [], lags)
        yield CounterMetricFamily(
            "billet_notifications_dropped",
            "Notifications that found the queue for the broker full.",
            self._dropped(),
        )
        if census := self.census:
            yield from _fleet_gauges(census)

    def _filter_label(self, refusal: NoValidHost) -> str:
        """The filter that removed an item's last hosts, or ``none`` if no filter did."""
        items = refusal.explanation.get("items", ())
        rejections = [item["rejected"] for item in items if not item["passed"] and item["rejected"]]
        name = printable(next(reversed(rejections[0]))) if rejections else "none"
        if len(self._filters) < LABEL_VALUES:
            self._filters.add(name)
        return name if name in self._filters else OTHER


def _fleet_gauges(census: Census) -> Iterator[Metric]:
    for name, counts, states in [
        ("hosts", census.hosts, summaries.HOST_STATES),
        ("agents", census.agents.by_state, ("up", "down")),
        ("claims", census.claims, ("held", "confirmed", "moving")),
    ]:
        values = {
            (kind, state): counts[kind, state]
            for kind in KINDS
            for state in states
            if kind == "baremetal" or state not in NODE_CONDITIONS
        }
        yield _gauge(name, f"{name.title()}, by state.", ["kind", "state"], values)
    rejected = {(kind,): census.agents.rejected_hosts[kind] for kind in KINDS}
    yield _gauge("rejected_hosts", "Malformed hosts left out of reports.", ["kind"], rejected)
    ages = {(kind,): age for kind, age in census.agents.report_age.items()}
    yield _gauge(
        "report_age_seconds", "The longest silence of an agent that is up.", ["kind"], ages
    )
    slots = {(state,): count for state, count in census.slots.items()}
    yield _gauge("reservation_slots", "Slots of reservations, by state.", ["state"], slots)
    yield from _capacity_gauges(census)


def _capacity_gauges(census: Census) -> Iterator[Metric]:
    # Agents choose classes and zones, so there could be any number of them.
    keys = sorted(census.capacity)
    classes = _most_common(key.resource_class for key in keys)
    zones = _most_common(key.zone for key in keys)
    sums: dict[ClassInZone, Amounts] = defaultdict(summaries.no_amounts)
    for (kind, resource_class, zone), amounts in census.capacity.items():
        labels = ClassInZone(
            kind,
            resource_class if resource_class in classes else OTHER,
            zone if zone in zones else OTHER,
        )
        summaries.add_to(sums[labels], amounts)
    for name, (key, text) in _CAPACITY_GAUGES.items():
        figures: Mapping[ClassInZone, Mapping[str, Any]] = sums
        values = {labels: each[key] for labels, each in figures.items() if each[key] is not None}
        yield _gauge(name, text, ClassInZone._fields, values)

    thin_zones = _most_common(sorted(census.fullest_thin_pools))
    fullest: dict[tuple[str], float] = {}
    for zone, share in census.fullest_thin_pools.items():
        label = (printable(zone) if zone in thin_zones else OTHER,)
        fullest[label] = max(share, fullest.get(label, 0))
    text = "How much of the fullest thin pool is written."
    yield _gauge("thin_pool_written_ratio", text, ["zone"], fullest)


def _most_common(names: Iterable[str]) -> set[str]:
    return {name for name, _ in Counter(names).most_common(LABEL_VALUES)}


def _gauge(name: str, text: str, labels: Iterable[str], values: Mapping[L, float]) -> Metric:
    family = GaugeMetricFamily(f"billet_{name}", text, labels=list(labels))
    # Two labels can look the same once they are escaped, and a series must not be repeated.
    series: dict[tuple[str, ...], float] = defaultdict(float)
    for key, value in values.items():
        series[tuple(map(printable, key))] += value
    for escaped, value in series.items():
        family.add_metric(escaped, value)
    return family
