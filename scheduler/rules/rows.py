"""Builds the ledger changes that write or end a claim."""

from scheduler.model.claim import Claim
from scheduler.model.journal import Change
from scheduler.state.state import State


def write(claim: Claim) -> Change:
    return Change("claims", claim.consumer, claim.to_document())


def depart(claim: Claim) -> list[Change]:
    """End a claim, but remember it, so that a report that lists its consumer can revive it."""
    # The departure comes first, so that a scheduler knows of it when it applies the deletion.
    return [
        Change("departed", claim.consumer, claim.staying().to_document()),
        Change("claims", claim.consumer, None),
    ]


def forget_departure(state: State, consumer: str) -> list[Change]:
    """Stop remembering a departed claim, so that no report can revive it."""
    if consumer not in state.claim_cache.departed:
        return []
    return [Change("departed", consumer, None)]
