"""Claims, and one consumer's story."""

from typing_extensions import TypedDict

from scheduler.model.claim import CONFIRMED, HELD
from scheduler.rpc import results
from scheduler.web import parameters
from scheduler.web.route import Route
from scheduler.web.sources import Sources
from scheduler.web.views import paging


class ClaimList(TypedDict):
    claims: list[results.Claim]
    next: str | None


class ConsumerView(TypedDict):
    consumer: str
    claim: results.Claim | None
    history: results.HistoryPage


def list_claims(sources: Sources, project: str | None = None, **filters: str) -> ClaimList:
    """Claims that match every filter, by consumer."""
    found = sources.client.find_claims(
        limit=paging.ROWS + 1, consumers=None, project_id=project, **filters
    )
    shown = found[: paging.ROWS]
    return {"claims": shown, "next": shown[-1]["consumer"] if len(found) > len(shown) else None}


def show_claim(sources: Sources, consumer: str) -> ConsumerView:
    """A consumer's claim and history. One that was refused or released has no claim."""
    claims = sources.client.get_claims(consumers=[consumer])
    history = sources.client.get_history(consumer=consumer, limit=paging.RECENT_EVENTS)
    return {"consumer": consumer, "claim": next(iter(claims), None), "history": history}


ROUTES = [
    Route(
        "claims",
        list_claims,
        [
            parameters.text("project", "A project's id."),
            parameters.text("host", "A host that they are on, or are moving to."),
            parameters.text("aggregate", "A rack or other aggregate."),
            parameters.text("group", "A group."),
            parameters.text("owner", "The label that their caller gave."),
            parameters.choice("state", "Their state.", (HELD, CONFIRMED)),
            parameters.text("marker", "The value of next in the page before."),
        ],
    ),
    Route("claim", show_claim, [parameters.text("consumer", "A server or volume.", required=True)]),
]
