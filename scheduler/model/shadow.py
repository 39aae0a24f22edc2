"""What a shadow finds when it compares Billet's answer to a request with the real scheduler's."""

import datetime
import uuid
from collections.abc import Mapping, Sequence

from scheduler.model import fields, limits
from scheduler.model.journal import Document
from scheduler.model.text import counted

SERVICES = ("nova", "cinder")
SILENT_SECONDS = 300  # A running shadow is heard from every minute.

# The real scheduler placed the request, and Billet would have refused it.
WOULD_REFUSE = "would_refuse"
# Billet would have placed the request, but one of its rules forbids the real host.
RULED_OUT = "ruled_out"
# The real scheduler refused the request, and Billet would have placed it.
WOULD_PLACE = "would_place"
# The real pool had no room, once the requests before this one are counted.
OVERCOMMITTED = "overcommitted"
# The real host is against the policy of one of the request's groups.
BROKE_GROUP = "broke_group"
SAME_HOST = "same_host"
# Billet would have chosen another host, and has nothing against the real one.
OTHER_HOST = "other_host"
BOTH_REFUSED = "both_refused"
# The request never reached Billet, or did so too late.
MISSED = "missed"
UNJUDGED = "unjudged"

RISKS = (WOULD_REFUSE, RULED_OUT)
DIFFERENCES = (*RISKS, WOULD_PLACE, OVERCOMMITTED, BROKE_GROUP)
AGREEMENTS = (SAME_HOST, OTHER_HOST, BOTH_REFUSED)
LISTED = (*DIFFERENCES, MISSED, UNJUDGED)  # A report lists these, and only counts the others.
OUTCOMES = (*DIFFERENCES, *AGREEMENTS, MISSED, UNJUDGED)
TITLES = {
    WOULD_REFUSE: "Billet would have refused",
    RULED_OUT: "Billet would have ruled out the real host",
    WOULD_PLACE: "Refused, but Billet would have placed",
    OVERCOMMITTED: "Over-committed a pool",
    BROKE_GROUP: "Broke a group",
    SAME_HOST: "Both chose the same host",
    OTHER_HOST: "Billet would have chosen another host",
    BOTH_REFUSED: "Both refused",
    MISSED: "Missed",
    UNJUDGED: "Could not be judged",
}

_REQUIRED = ("id", "time", "operation", "consumers", "outcome")
_OPTIONAL = ("request_id", "hosts", "billet_hosts", "reason", "seconds")


def new_request(
    time: datetime.datetime, operation: str, consumers: Sequence[str], request_id: str | None
) -> Document:
    """The fields of a record that are known before the request is judged."""
    return {
        "id": uuid.uuid4().hex,
        "time": time_text(time),
        "operation": operation,
        "consumers": list(consumers),
        "request_id": request_id,
    }


def verdict(counts: Mapping[str, int]) -> str:
    """What a report's count of each outcome says about switching to Billet."""
    if risks := sum(counts[outcome] for outcome in RISKS):
        return f"Switching is a risk: see the {counted(risks, 'request')} listed first."
    unknown = counts[MISSED] + counts[UNJUDGED]
    judged = sum(counts.values()) - unknown
    if not judged:
        return "No request was judged in this period, so the report shows nothing either way."
    found = f"No risk was found in {counted(judged, 'request')}."
    if unknown:
        return f"{found} {unknown:,} more went unjudged or missed, and could hide one."
    return found


def parse_record(value: object, field: str) -> Document:
    """One entry of ``record_shadowed_requests``, with every field present."""
    given = fields.record(value, field, (*_REQUIRED, *_OPTIONAL), _REQUIRED)
    seconds = fields.optional(fields.figure, given.get("seconds"), f"{field}.seconds")
    if seconds is not None and not 0 <= seconds <= limits.REPORT_INTERVAL:
        raise fields.wrong(f"{field}.seconds", f"from 0 to {limits.REPORT_INTERVAL}", seconds)

    def names(key: str, least: int = 0) -> list[str]:
        most = limits.CONSUMERS_PER_REQUEST
        return list(fields.names(given.get(key, []), f"{field}.{key}", most, least))

    return {
        "id": fields.name(given["id"], f"{field}.id"),
        "time": time_text(parse_time(given["time"], f"{field}.time")),
        "operation": fields.name(given["operation"], f"{field}.operation"),
        "request_id": fields.optional(fields.name, given.get("request_id"), f"{field}.request_id"),
        "consumers": names("consumers", least=1),
        "outcome": fields.choice(given["outcome"], f"{field}.outcome", OUTCOMES),
        "hosts": names("hosts"),
        "billet_hosts": names("billet_hosts"),
        "reason": fields.text(given.get("reason", ""), f"{field}.reason"),
        "seconds": seconds,
    }


def parse_time(value: object, field: str) -> datetime.datetime:
    """An ISO 8601 date or time. Without an offset it is UTC, as OpenStack's times are."""
    try:
        moment = datetime.datetime.fromisoformat(fields.name(value, field).replace("Z", "+00:00"))
        moment = moment.replace(tzinfo=moment.tzinfo or datetime.timezone.utc)
        return moment.astimezone(datetime.timezone.utc)
    except (ValueError, OverflowError):
        raise fields.wrong(field, "a time such as 2026-03-01T12:00:00Z", value) from None


def time_text(moment: datetime.datetime) -> str:
    return moment.isoformat(timespec="milliseconds")
