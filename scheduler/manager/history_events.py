"""Turns decisions and committed changes into the history's events, after the call is answered.

An event's ``message`` has only what its other fields do not say. ``history_search`` makes the
sentence that people read.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from scheduler.engine.planning.plan import Pick
from scheduler.model.claim import Claim
from scheduler.model.errors import NoValidHost
from scheduler.model.journal import Document
from scheduler.model.request import Item
from scheduler.model.reservation import Reservation
from scheduler.model.text import counted, printable, some
from scheduler.model.topology import Aggregate, Group
from scheduler.rules.call import DecisionRecord, Replacement

# Each consumer's record repeats the request, so a long request is cut to these sizes.
_SHOWN_ITEMS = 10
_SHOWN_NAMES = 20


def of_decision(decision: DecisionRecord, replaced: Sequence[Replacement]) -> Iterator[Document]:
    request, items, result = decision
    moves = {each.key: each for each in replaced if each.table == "claims" and each.old}
    whole = _abridged(request)
    has_many_items = len(whole.get("items", ())) >= _SHOWN_ITEMS
    for index, item in enumerate(items):
        shown = {**whole, "items": [_abridged(item.to_document())]} if has_many_items else whole
        asked = {"request": shown, **_needs(item)}
        for consumer in item.consumers:
            if isinstance(result, NoValidHost):
                verdict = _refusal(result, index)
            else:
                verdict = _placement(result[consumer], moves.get(consumer))
            yield {"consumer": consumer, **asked, **verdict}
    yield from of_changes([each for each in replaced if each.key not in moves])


def of_changes(replaced: Sequence[Replacement]) -> Iterator[Document]:
    """The events of a call's changes."""
    for table, key, old, new in replaced:
        if table == "claims":
            yield from _of_claim(key, old, new)
        elif table == "hosts":
            yield {"about": "host", "name": key, "host": key, **_switched(new is None, new)}
        elif table == "forgotten":
            yield {"about": "host", "name": key, "host": key, "outcome": "deleted"}
        elif table == "aggregates":
            yield from (
                {"about": "aggregate", "name": key, **e} for e in _of_aggregate(key, old, new)
            )
        elif table == "groups":
            yield {"about": "group", "name": key, **_of_group(key, old, new)}
        elif table == "reservations":
            yield {"about": "reservation", "name": key, **_of_reservation(key, old, new)}


def of_reconciliation(
    replaced: Sequence[Replacement], lapsed: Sequence[Claim]
) -> Iterator[Document]:
    """The events of what time and reports have done to claims."""
    out_of_time = {claim.consumer for claim in lapsed}
    for event in of_changes(replaced):
        cause = "as its host reports"
        if event["about"] == "reservation":
            cause = "its time ran out"
        elif event["name"] in out_of_time:
            cause = "it was not confirmed in time"
            if event["outcome"] == "released":
                event["outcome"] = "lapsed"
        elif event["outcome"] == "released":
            cause = "its host stopped listing it"
        yield {**event, "message": "; ".join(filter(None, [event.get("message"), cause]))}


def of_host_down(host: str, cause: str, claims: Sequence[Claim], count: int) -> Document:
    """``claims`` are some or all of the ``count`` that the host has."""
    had = "no claims"
    if count:
        names = sorted(claim.consumer for claim in claims)
        had = f"{counted(count, 'claim')}: {', '.join(names[:3])}" + (", ..." if count > 3 else "")
    return {
        "about": "host",
        "name": host,
        "host": host,
        "outcome": "down",
        "message": f"{cause}; it had {had}",
        "claim_count": count,
        "claims": [
            {"consumer": claim.consumer, "state": claim.state, "owner": claim.owner}
            | _needs(claim.item)
            for claim in sorted(claims, key=lambda claim: claim.consumer)
        ],
    }


def of_host_up(host: str) -> Document:
    return {"about": "host", "name": host, "host": host, "outcome": "up"}


def _needs(item: Item) -> Document:
    return {"project_id": item.project_id, "kind": item.kind, "resources": dict(item.resources)}


def _refusal(refusal: NoValidHost, index: int) -> Document:
    verdict = {"placed": False, "code": refusal.code, "message": refusal.detail}
    return {**verdict, **refusal.explanation["items"][index], "ranking": [], "outcome": "refused"}


def _placement(pick: Pick, move: Replacement | None) -> Document:
    event = {
        "placed": True,
        "code": None,
        "message": printable(f"placed on {pick.host}{pick.allocation.parts_text}"),
        **pick.filter_counts._asdict(),
        "ranking": [
            {"host": name, "weight": w, "shares": shares} for name, w, shares in pick.ranking
        ],
        "outcome": "placed",
        "host": pick.host,
    }
    if move and move.new:
        # A held claim changes hosts at once. A confirmed one holds both until the move ends.
        event["outcome"] = "moving" if "moving_to" in move.new else "moved"
        event["from_host"] = move.old.host
    return event


def _of_claim(consumer: str, old: Claim | None, document: Document | None) -> Iterator[Document]:
    new = Claim.from_document(consumer, document) if document else None
    claim = new or old
    assert claim is not None
    event = {"about": "consumer", "name": consumer, "host": claim.host, **_needs(claim.item)}
    if old is None or new is None:
        yield {**event, "outcome": "adopted" if new else "released"}
    elif new.host != old.host:
        yield {**event, "outcome": "moved", "from_host": old.host}
    elif new.item.resources != old.item.resources:
        change = f"from {_amounts(old.item.resources)} to {_amounts(new.item.resources)}"
        yield {**event, "outcome": "resized", "message": change}
    elif old.moving_to not in (None, old.host) and not new.moving_to:
        yield {**event, "outcome": "aborted", "host": old.moving_to, "from_host": old.host}


def _switched(enabled: bool, row: Mapping[str, Any] | None) -> Document:
    if enabled:
        return {"outcome": "enabled"}
    return {"outcome": "disabled", **({"reason": row["reason"]} if row and row["reason"] else {})}


def _of_aggregate(name: str, old: Aggregate | None, row: Document | None) -> Iterator[Document]:
    if row is None:
        yield {
            "outcome": "deleted",
            "message": f"it had {some(old.hosts if old else ()) or 'no hosts'}",
        }
        return
    new, before = Aggregate.from_document(name, row), old or Aggregate(name)
    edits = [] if old else ["created"]
    if added := sorted(set(new.hosts).difference(before.hosts)):
        edits.append(f"added {some(added, _SHOWN_NAMES)}")
    if removed := sorted(set(before.hosts).difference(new.hosts)):
        edits.append(f"removed {some(removed, _SHOWN_NAMES)}")
    edits += _edits(
        {"level": before.level, **before.metadata}, {"level": new.level, **new.metadata}
    )
    if edits:
        yield {"outcome": "edited", "message": "; ".join(edits)}
    if (new.enabled, new.reason) != (before.enabled, before.reason):
        yield _switched(new.enabled, row)


def _of_group(name: str, old: Group | None, row: Document | None) -> Document:
    if row is None:
        return {"outcome": "deleted"}
    before = (old or Group(name, "")).to_document()
    edits = _edits(before, Group.from_document(name, row).to_document())
    return {"outcome": "edited", "message": "; ".join(edits if old else ["created", *edits])}


def _of_reservation(name: str, old: Reservation | None, row: Document | None) -> Document:
    if row is None:
        return {"outcome": "deleted", "project_id": old.project_id if old else None}
    new = Reservation.from_document(name, row)
    slots = counted(sum(len(item.consumers) for item in new.items), "slot")
    message = f"{'replaced' if old else 'created'} with {slots}"
    return {"outcome": "edited", "message": message, "project_id": new.project_id}


def _edits(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    def shown(value: Any) -> str:
        return some(value, _SHOWN_NAMES) if isinstance(value, list) else str(value)[:200]

    edits = []
    for key in {**before, **after}:
        old, new = before.get(key), after.get(key)
        if old != new:
            was = f" (was {shown(old)})" if old else ""
            edits.append((f"set {key}={shown(new)}" if new else f"unset {key}") + was)
    return edits


def _amounts(resources: Mapping[str, int]) -> str:
    return ", ".join(f"{amount} {name}" for name, amount in resources.items())


def _abridged(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _abridged(entry) for key, entry in value.items()}
    if isinstance(value, list):
        more = [f"and {len(value) - _SHOWN_NAMES} more"] if len(value) > _SHOWN_NAMES else []
        return [*map(_abridged, value[:_SHOWN_NAMES]), *more]
    return value
