"""The RPC methods that read the history. They query the ledger, and hardly touch the lock."""

import itertools
import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from scheduler.ledger.decisions import DecisionStore, StoredEvent
from scheduler.model import fields, history, limits
from scheduler.model.errors import InvalidRequest, NotFound
from scheduler.model.history import HistoryQuery
from scheduler.model.journal import Document
from scheduler.model.text import printable, quoted
from scheduler.rules import known_names
from scheduler.state.state import State

if TYPE_CHECKING:
    from scheduler.manager.manager import Manager

# By default a client tries a call this many times, and each try may leave a record.
_TRIES = 3
_OLD_ROWS_AT_ONCE = 2000
_EDITS = {"edited", "deleted", "disabled", "enabled"}
_SHOWN_AS_STORED = (
    *("time", "outcome", "project_id", "kind", "resources", "host", "from_host"),
    *("actor", "reason", "method", "request_id", "scheduler"),
)
_SENTENCES = {
    "placed": "placed on {host}",
    "adopted": "adopted on {host}",
    "resized": "resized on {host}",
    "moving": "began to move from {from_host} to {host}",
    "moved": "moved from {from_host} to {host}",
    "aborted": "gave up its move from {from_host} to {host}",
    "released": "released from {host}",
    "lapsed": "lapsed on {host}",
    "down": "went down",
    "up": "came back",
    "edited": "",
    "refused": "",
}


def get_decisions(manager: "Manager", consumer: object, limit: object = 10) -> list[Document]:
    name = fields.name(consumer, "consumer")
    most = fields.whole(10 if limit is None else limit, "limit", most=1000)
    manager.history.flush()
    found = manager.history.store.find(name, most * _TRIES)
    distinct = [next(alike) for _, alike in itertools.groupby(found, _identity)]
    return [_decision(stored) for stored in distinct[:most]]


def get_history(
    manager: "Manager",
    project_id: object = None,
    consumer: object = None,
    host: object = None,
    aggregate: object = None,
    group: object = None,
    request_id: object = None,
    outcomes: object = None,
    since: object = None,
    until: object = None,
    limit: object = 100,
    marker: object = None,
) -> Document:
    most = fields.whole(100 if limit is None else limit, "limit", most=limits.EVENTS_PER_PAGE)
    wanted = fields.optional(fields.names, outcomes, "outcomes") or ()
    query = HistoryQuery(
        fields.optional(fields.name, project_id, "project_id"),
        fields.optional(fields.name, consumer, "consumer"),
        fields.optional(fields.name, aggregate, "aggregate"),
        fields.optional(fields.name, group, "group"),
        fields.optional(fields.name, request_id, "request_id"),
        outcomes=sorted({fields.choice(each, "each outcome", history.OUTCOMES) for each in wanted}),
        since=fields.optional(history.milliseconds, since, "since"),
        until=fields.optional(history.milliseconds, until, "until"),
        before=fields.optional(_position, marker, "marker"),
    )
    if name := fields.optional(fields.name, host, "host"):
        query = manager.read(lambda state: _about_host(state, name, query))

    store = _up_to_date(manager)
    found = store.search(query, most + 1)
    if not found:
        _require_possible(query)
        _require_known(manager, query)
    page = found[:most]
    distinct = {_identity(stored.document): stored for stored in page}.values()
    events = sorted(distinct, key=lambda stored: (stored.happened, stored.id), reverse=True)
    return {
        "events": [_view(stored) for stored in events],
        "next": f"{page[-1].happened}-{page[-1].id}" if len(found) > most else None,
    }


def get_event(manager: "Manager", event_id: object) -> Document:
    number = fields.whole(event_id, "event_id", most=2**63 - 1)
    stored = _up_to_date(manager).event(number)
    if stored is None:
        raise NotFound(f"the history has no event {number}; it may have been trimmed")
    details = ("request", "claims", "claim_count")
    return _view(stored) | {key: stored.document[key] for key in details if key in stored.document}


def get_host(manager: "Manager", name: object) -> Document:
    wanted = fields.name(name, "name")
    try:
        host: Document = manager.call("get_hosts", {"name": wanted})[0]
    except NotFound as error:
        manager.read(known_names.KnownNames).require("host", wanted, problem=str(error))
        raise
    since = dict.fromkeys(["down_since", "disabled_by", "disabled_at", "disabled_aggregate"])
    if host["up"] and host["enabled"]:
        return host | since

    names = [each for each in (host["name"], host["node_name"]) if each]
    causes = manager.read(lambda state: list(_disabled(state, names, host["aggregates"])))
    periods = [history.period("down", "host", host["name"])] if not host["up"] else []
    if causes:
        about, cause = causes[0]
        periods += [
            history.period("disabled", about, n) for n in (names if about == "host" else [cause])
        ]
        since["disabled_aggregate"] = cause if about == "aggregate" else None
    elif not host["enabled"]:
        since["disabled_by"] = f"agent {host['agent']}"
    for event in _up_to_date(manager).beginnings(periods):
        if event["outcome"] == "down":
            since["down_since"] = event["time"]
        else:
            since["disabled_by"], since["disabled_at"] = event.get("actor"), event["time"]
    return host | since


def _disabled(state: State, names: list[str], aggregates: list[str]) -> Iterator[tuple[str, str]]:
    """What operators have disabled to keep a host out of service, the host itself first."""
    if names[0] in state.fleet.disabled:
        yield "host", names[0]
    for name in aggregates:
        if name in state.fleet.aggregates and not state.fleet.aggregates[name].enabled:
            yield "aggregate", name


def _up_to_date(manager: "Manager") -> DecisionStore:
    """The store, once it has all that this scheduler knows."""
    manager.note_outages()
    manager.history.flush()
    manager.history.store.index_old_rows(_OLD_ROWS_AT_ONCE)
    return manager.history.store


def _position(marker: object, field: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,18})-([0-9]{1,18})", fields.name(marker, field))
    if match is None:
        raise fields.wrong(field, "the value of next in the page before", marker)
    return int(match[1]), int(match[2])


def _about_host(state: State, name: str, query: HistoryQuery) -> HistoryQuery:
    host = state.fleet.hosts.get(state.fleet.resolve(name))
    if host is None:
        return query._replace(host_names=[name])
    aggregates = [aggregate.name for aggregate in host.aggregates[: limits.GROUPS_PER_ITEM]]
    return query._replace(host_names=[host.name, host.label], host_aggregates=aggregates)


def _require_possible(query: HistoryQuery) -> None:
    """Refuse filters that no event could match, since "none" would read as "nothing happened"."""
    if query.since is not None and query.until is not None and query.since > query.until:
        raise InvalidRequest("since is later than until")
    no_edits = query.outcomes and _EDITS.isdisjoint(query.outcomes)
    if no_edits or query.project_id or query.consumer:
        if query.aggregate:
            raise InvalidRequest("aggregate finds only its edits; for its hosts, filter by host")
        if query.group:
            raise InvalidRequest("group finds only its edits; for its members, filter by consumer")


def _require_known(manager: "Manager", query: HistoryQuery) -> None:
    """Refuse a name that neither the state nor any event has, or a typo would read as calm."""
    store = manager.history.store
    if query.request_id and not store.search(HistoryQuery(request_id=query.request_id), 1):
        raise NotFound(f"nothing is on record about request {quoted(query.request_id)}")
    host = query.host_names[0] if query.host_names else None
    for noun, name, alone in [
        ("project", query.project_id, HistoryQuery(project_id=query.project_id)),
        ("consumer", query.consumer, HistoryQuery(consumer=query.consumer)),
        ("aggregate", query.aggregate, HistoryQuery(aggregate=query.aggregate)),
        ("group", query.group, HistoryQuery(group=query.group)),
        ("host", host, HistoryQuery(host_names=query.host_names)),
    ]:
        if name is None or store.search(alone, 1):
            continue
        known = manager.read(known_names.KnownNames)
        recorded: Collection[str] = store.projects() if noun == "project" else ()
        known.require(noun, name, recorded, f"nothing is on record about {noun} {quoted(name)}")


def _identity(event: Document) -> object:
    """Equal for the records of one refusal, which a client repeats if the answer was lost."""
    if event.get("placed", True) or not event["request_id"]:
        return object()
    return repr([event[key] for key in ("consumer", "request_id", "method", "request", "code")])


def _decision(event: Document) -> Document:
    decision = {key: event[key] for key in history.DECISION_KEYS}
    return {**decision, "ranking": _ranking(event)}


def _ranking(event: Document) -> list[Document]:
    names = event.get("node_names", {})
    return [
        {**entry, "node_name": names[entry["host"]]} if entry["host"] in names else entry
        for entry in event["ranking"]
    ]


def _view(stored: StoredEvent) -> Document:
    event = history.completed(stored.document)
    names = event.get("node_names", {})
    view = {key: event.get(key) for key in _SHOWN_AS_STORED}
    about, name = event.get("about", "consumer"), event.get("name") or event["consumer"]
    decision = None
    if "placed" in event:
        counts = {key: event[key] for key in ("code", "hosts", "passed", "rejected")}
        decision = {**counts, "ranking": _ranking(event)}
    return {
        "id": stored.id,
        "about": about,
        "name": names.get(name, name) if about == "host" else name,
        "message": _sentence(event, names),
        **view,
        "node_names": names,
        "decision": decision,
    }


def _sentence(event: Document, node_names: Document) -> str:
    """What happened, in words that follow the name of what it happened to."""
    hosts = {key: event.get(key) or "another host" for key in ("host", "from_host")}
    labels = {key: node_names.get(name, name) for key, name in hosts.items()}
    outcome: str = event["outcome"]
    opening = _SENTENCES.get(outcome, outcome).format(**labels)
    detail = None if event.get("placed") else event.get("message")
    return printable(": ".join(filter(None, [opening, detail])))
