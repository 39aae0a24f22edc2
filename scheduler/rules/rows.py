"""The changes that write a claim, or take one away."""

from scheduler.model.claim import Claim
from scheduler.model.journal import Change, Document
from scheduler.state.state import State


def write(claim: Claim, item: Document | None = None) -> Change:
    return Change("claims", claim.consumer, claim.to_document(item))


def depart(claim: Claim) -> list[Change]:
    """End a claim in a way that a report can undo."""
    # In this order, so that whoever applies it knows that the claim may come back.
    return [
        Change("departed", claim.consumer, claim.staying().to_document()),
        Change("claims", claim.consumer, None),
    ]


def forget_departure(state: State, consumer: str) -> list[Change]:
    return [Change("departed", consumer, None)] if consumer in state.claim_cache.departed else []
