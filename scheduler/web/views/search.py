"""Finding anything by its name or id."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from typing_extensions import TypedDict

from scheduler.model.errors import NotFound
from scheduler.web import parameters
from scheduler.web.route import Route
from scheduler.web.sources import Sources

_MOST = 100
# By type, the filter of the history that finds what the fleet no longer has, or never had.
_ON_RECORD = {
    "consumer": "consumer",
    "request": "request_id",
    "project": "project_id",
    "former host": "host",
}


class SearchMatch(TypedDict):
    type: str
    name: str
    label: str


class SearchResult(TypedDict):
    read_at: str
    matches: list[SearchMatch]
    more: bool
    nearest: list[SearchMatch]


def search(sources: Sources, q: str) -> SearchResult:
    """Hosts, aggregates, groups, zones and agents by part of a name; the rest by the whole."""
    fleet, wanted = sources.fleet, q.strip() or q
    folded = wanted.casefold()
    found = [each for each in fleet.names if folded in each.folded]
    exact = [_match(*each[:3]) for each in found if wanted in (each.name, each.label)]
    partial = (_match(*each[:3]) for each in found if wanted not in (each.name, each.label))
    exact += (_match(noun, wanted) for noun in _in_the_ledger(sources, wanted))
    if not exact:
        exact += (_match(noun, wanted) for noun in _on_record(sources, wanted))
    matches = [*exact, *itertools.islice(partial, _MOST + 1)]
    return {
        "read_at": fleet.read_at,
        "matches": matches[:_MOST],
        "more": len(matches) > _MOST,
        "nearest": [] if matches else [_match(*each[:3]) for each in fleet.nearest(wanted)],
    }


def _match(noun: str, name: str, label: str | None = None) -> SearchMatch:
    return {"type": noun, "name": name, "label": label or name}


def _in_the_ledger(sources: Sources, name: str) -> Iterator[str]:
    if sources.client.get_claims(consumers=[name]):
        yield "consumer"
    if sources.client.get_claims(limit=1, project_id=name):
        yield "project"
    with contextlib.suppress(NotFound):
        sources.client.get_reservations(name=name)
        yield "reservation"


def _on_record(sources: Sources, name: str) -> Iterator[str]:
    """A miss costs the scheduler a search for the nearest name, so this ends at the first hit."""
    for noun, key in _ON_RECORD.items():
        only: dict[str, Any] = {key: name}
        with contextlib.suppress(NotFound):
            if sources.client.get_history(limit=1, **only)["events"]:
                yield noun
                return


ROUTES = [
    Route("search", search, [parameters.text("q", "A name or id.", required=True)], waits_for=["q"])
]
