"""The history's vocabulary: outcomes, who acts, and what a search asks for.

An event is stored as a document. It is ``about`` a consumer, host, aggregate, group or reservation,
which ``name`` names. A decision's document has ``consumer`` instead, and the keys of
``DECISION_KEYS``, since earlier releases read it too.
"""

import datetime
import re
from collections.abc import Sequence
from typing import NamedTuple

from scheduler.model.errors import InvalidRequest
from scheduler.model.journal import Document
from scheduler.model.shadow import parse_time, time_text
from scheduler.model.text import quoted

CONSUMER_OUTCOMES = (
    *("placed", "refused", "adopted", "resized"),
    *("moving", "moved", "aborted", "released", "lapsed"),
)
FLEET_OUTCOMES = ("down", "up", "disabled", "enabled", "edited", "deleted")
OUTCOMES = (*CONSUMER_OUTCOMES, *FLEET_OUTCOMES)

DECISION_KEYS = (
    *("consumer", "time", "scheduler", "request_id", "method", "request"),
    *("placed", "code", "message", "hosts", "passed", "rejected", "ranking"),
)

_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


class Actor(NamedTuple):
    """Who makes a call and why, as the caller tells it. Nothing checks either."""

    name: str | None = None
    reason: str | None = None


class HistoryQuery(NamedTuple):
    """Events that match every field that is set. Times are milliseconds since 1970."""

    project_id: str | None = None
    consumer: str | None = None
    aggregate: str | None = None
    group: str | None = None
    request_id: str | None = None
    # All the names of one host, and its aggregates, since disabling one of those disables it.
    host_names: Sequence[str] = ()
    host_aggregates: Sequence[str] = ()
    outcomes: Sequence[str] = ()
    since: int | None = None
    until: int | None = None
    # The time and id of the last event of the page before.
    before: tuple[int, int] | None = None


def timestamp(seconds: float) -> str:
    """Seconds since 1970, as events give their time."""
    moment = datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)
    return moment.isoformat(timespec="milliseconds")


def milliseconds(value: object, field: str) -> int:
    """Read an ISO 8601 time. Without an offset it is in UTC."""
    return round(parse_time(value, field).timestamp() * 1000)


def moment(text: str, now: datetime.datetime) -> str:
    """``7d``, ``2026-03-01`` or ``2026-03-01T12:00``, as a time in UTC."""
    try:
        if ago := re.fullmatch(r"([0-9]{1,9})([smhdw])", text.strip()):
            return time_text(now - datetime.timedelta(seconds=int(ago[1]) * _SECONDS_IN[ago[2]]))
        return time_text(parse_time(text.strip(), "WHEN"))
    except (InvalidRequest, OverflowError):
        raise InvalidRequest(
            f"expected a time ago such as 7d, or a date such as 2026-03-01, not {quoted(text)}"
        ) from None


def subject(about: str, name: str) -> str:
    return f"{about}/{name}"


def period(outcome: str, about: str, name: str) -> str:
    """The key of a state that lasts, such as one host being ``down`` or ``disabled``."""
    return f"{outcome}/{about}/{name}"


def periods_ended(event: Document) -> list[str]:
    """The periods that an event ends. Disabling again ends the period before, and begins one."""
    about = event.get("about", "")
    outcomes = {
        "up": ["down"],
        "enabled": ["disabled"],
        "disabled": ["disabled"],
        "deleted": ["down", "disabled"],
    }.get(event.get("outcome", ""), [])
    return [period(outcome, about, event.get("host") or event["name"]) for outcome in outcomes]


def period_begun(event: Document) -> str | None:
    if event.get("outcome") not in ("down", "disabled"):
        return None
    return period(event["outcome"], event["about"], event.get("host") or event["name"])


def completed(event: Document) -> Document:
    """An event, with what a decision that an earlier release recorded leaves to be worked out."""
    if "outcome" in event:
        return event
    request = event.get("request") or {}
    items = request.get("items") or [request.get("item") or {}]
    item = next((i for i in items if event.get("consumer") in i.get("consumers", ())), items[0])
    outcome, host = "refused", None
    if event.get("placed"):
        outcome = "placed" if event["method"] == "select_destinations" else "moving"
        host = event["message"].removeprefix("placed on ")
    known = {key: item.get(key) for key in ("project_id", "kind", "resources")}
    return {**event, **known, "outcome": outcome, "host": host}
