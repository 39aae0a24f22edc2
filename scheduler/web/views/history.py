"""The history, and one event in full."""

from typing import Any

from scheduler.model.history import OUTCOMES
from scheduler.rpc import results
from scheduler.web import parameters
from scheduler.web.route import Route
from scheduler.web.sources import Sources

_EVENTS = 50


def search_history(
    sources: Sources, project: str | None = None, outcome: str | None = None, **filters: Any
) -> results.HistoryPage:
    """Events that match every filter, newest first."""
    outcomes = [outcome] if outcome else None
    return sources.client.get_history(project, outcomes=outcomes, limit=_EVENTS, **filters)


def show_event(sources: Sources, id: int) -> results.Event:
    """One event: how a decision went, or what a host had when it went down."""
    return sources.client.get_event(id)


ROUTES = [
    Route(
        "history",
        search_history,
        [
            parameters.text("project", "A project's id."),
            parameters.text("consumer", "A server or volume."),
            parameters.text("host", "What happened on or to this host."),
            parameters.text("aggregate", "Edits of this aggregate."),
            parameters.text("group", "Edits of this group."),
            parameters.text("request_id", "What the call with this id did."),
            parameters.choice("outcome", "What happened.", OUTCOMES),
            parameters.time("since", "The period's start"),
            parameters.time("until", "The period's end"),
            parameters.text("marker", "The value of next in the page before."),
        ],
    ),
    Route("event", show_event, [parameters.whole("id", "An event's id.", 2**53, required=True)]),
]
