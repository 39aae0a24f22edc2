"""Parses agents' reports. Each kind of host has a module here, which must have these names:

``LIST_KEY``              The key under which a report lists its hosts.
``entries(report)``       That list, not yet checked.
``label(entry)``          What to call an entry that cannot be parsed.
``parse(entry, origin)``  The entry as a ``HostState``. It raises ``InvalidRequest`` for a bad one.
``written(host)``         An entry that ``parse`` would read as that host.
``REPORT_KEYS``           The keys of the report itself that ``parse`` reads.
``figures_in(entry)``     The part of an entry that usually changes from one report to the next.
``update(host, figures, origin)``
                          Gives a copy of a host such figures, exactly as ``parse`` would.
"""

import datetime
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from scheduler.model import fields, limits
from scheduler.model.errors import InvalidRequest
from scheduler.model.host import KINDS, HostState, copy_host
from scheduler.model.journal import Document
from scheduler.model.reports import baremetal, common, compute, compute_parts, fingerprints, volume
from scheduler.model.reports.compute_parts import SHARING_KEY
from scheduler.model.reports.origin import Origin

if sys.version_info >= (3, 11):
    _parse_time = datetime.datetime.fromisoformat
else:  # Python 3.10 reads only what its own isoformat() writes: no "Z", and no nanoseconds.
    from iso8601 import parse_date as _parse_time

T = TypeVar("T")

_FORMATS = {"volume": volume, "baremetal": baremetal, "compute": compute}
WHOLE_REPORT = "(report)"


class Sender(NamedTuple):
    """Who reports. Each part of a split report is a sender of its own."""

    service_name: str
    host: str
    part: int = 0

    @property
    def agent(self) -> str:
        return f"{self.service_name}:{self.host}"


class Report(NamedTuple):
    sender: Sender
    # None if the report as a whole is unusable, which is not the same as listing no host.
    hosts: dict[str, HostState] | None
    # The hosts and fields that were left out, each with the reason.
    rejected: list[tuple[str, str]]
    cluster_name: str | None = None
    timestamp: datetime.datetime | None = None
    interval: float | None = None
    parts: int = 1
    # Whether the report is second-hand, and used only for hosts that no other live agent lists.
    fallback: bool = False
    # The entries of ``rejected`` for which a whole host, or the whole report, was left out.
    omitted: Sequence[tuple[str, str]] = ()


def parse_report(
    service_name: object,
    host: object,
    capabilities: object,
    timestamp: object = None,
    cluster_name: object = None,
    *,
    over_subscription: float = 20.0,
    last_hosts: Callable[[Sender], Iterable[HostState]] = lambda sender: (),
) -> Report:
    """Parse as much of a report as is valid. Raises only if it is not clear who sent it.

    ``last_hosts`` only saves work: it gives the hosts that were parsed from a sender's last report.
    """
    kind = fields.choice(service_name, "service_name", KINDS)
    sender = Sender(kind, fields.name(host, "host"))
    rejected: list[tuple[str, str]] = []

    def lenient(check: Callable[[Any, str], T], value: object, field: str) -> T | None:
        try:
            return fields.optional(check, value, field)
        except InvalidRequest as error:
            rejected.append((WHOLE_REPORT, str(error)))
            return None

    try:
        if not isinstance(capabilities, dict):
            raise fields.wrong("capabilities", "a mapping", capabilities)
        cluster = fields.optional(fields.name, cluster_name or None, "cluster_name")
        index, parts = _part(capabilities.get("part"))
        sender = sender._replace(part=index)
        parser = _FORMATS[kind]
        listed = fields.listing(
            parser.entries(capabilities), parser.LIST_KEY, limits.HOSTS_PER_REPORT
        )
    except InvalidRequest as error:
        rejected.append((WHOLE_REPORT, str(error)))
        return Report(sender, None, rejected, omitted=rejected)

    zone = lenient(fields.name, capabilities.get("availability_zone") or None, "availability_zone")
    member = sender.host if cluster else None
    origin = Origin(capabilities, cluster or sender.host, zone, over_subscription, member)
    if sharing := lenient(compute_parts.parse_sharing, capabilities.get(SHARING_KEY), SHARING_KEY):
        origin = origin._replace(sharing=sharing)
    hosts = {}
    omitted = []
    known: dict[int | None, HostState] = {
        host.fingerprint: host for host in last_hosts(sender) if host.fingerprint is not None
    }
    is_own_entry = capabilities.get(parser.LIST_KEY) is None
    of_origin = fingerprints.of_origin(origin, parser.REPORT_KEYS, is_own_entry)
    for index, entry in enumerate(listed):
        try:
            figures = parser.figures_in(common.entry(entry))
            fingerprint = fingerprints.of_entry(entry, figures, of_origin)
            if fingerprint in known:
                state = copy_host(known[fingerprint])
                parser.update(state, figures, origin)
            else:
                state = parser.parse(entry, origin)
                state.fingerprint = fingerprint
        except InvalidRequest as error:
            label = parser.label(entry) if isinstance(entry, dict) else None
            is_named = isinstance(label, str) and 0 < len(label) <= limits.NAME_LENGTH
            omitted.append((str(label) if is_named else f"{parser.LIST_KEY}[{index}]", str(error)))
            continue
        hosts[state.name] = state
        if state.consumers is None and "consumers" in entry and common.lists_too_many(entry):
            reason = f"the list has over {limits.CONSUMERS_PER_HOST} entries; the host is kept"
            rejected.append((f"{state.label} (consumers)", reason))
    rejected += omitted

    interval = partial(fields.seconds, most=limits.REPORT_INTERVAL)
    return Report(
        sender,
        hosts,
        rejected,
        cluster,
        lenient(_timestamp, timestamp, "timestamp"),
        lenient(interval, capabilities.get("report_interval"), "report_interval"),
        parts,
        bool(lenient(fields.flag, capabilities.get("fallback"), "fallback")),
        omitted,
    )


def write_report(report: Report, hosts: Collection[HostState]) -> Document:
    """Arguments of ``update_service_capabilities`` that report ``hosts`` as ``report`` did."""
    parser = _FORMATS[report.sender.service_name]
    capabilities: Document = {parser.LIST_KEY: [parser.written(host) for host in hosts]}
    if sharing := {p.name: p for host in hosts if host.parts for p in host.parts.sharing}:
        capabilities[SHARING_KEY] = list(map(compute_parts.written_provider, sharing.values()))
    if report.interval:
        capabilities["report_interval"] = report.interval
    if report.fallback:
        capabilities["fallback"] = True
    if report.parts > 1:
        capabilities["part"] = [report.sender.part, report.parts]
    return {
        "service_name": report.sender.service_name,
        "host": report.sender.host,
        "capabilities": capabilities,
        "cluster_name": report.cluster_name,
    }


def _part(value: object) -> tuple[int, int]:
    if value is None:
        return 0, 1
    index, count = fields.listing(value, "part", most=2, least=2)
    count = fields.whole(count, "part[1]", 1, limits.REPORT_PARTS)
    return fields.whole(index, "part[0]", 0, count - 1), count


def _timestamp(value: Any, field: str) -> datetime.datetime:
    try:
        parsed = _parse_time(value)
    except (TypeError, ValueError):
        raise fields.wrong(field, "an ISO 8601 time", value) from None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=datetime.timezone.utc)
