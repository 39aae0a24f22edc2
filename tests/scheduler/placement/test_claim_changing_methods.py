"""Placement's allocations follow the claims, so no change to a claim may pass the step by."""

from scheduler.rules import methods

# These methods change claims, and need no handler for the reason given.
NOT_HANDLED = {
    "renew_claims": "It changes only when a claim lapses, which Placement does not record.",
}


def test_the_step_handles_every_method_that_changes_claims(scheduler):
    handled = scheduler.step._handlers.keys()
    assert methods.CHANGING_CLAIMS - handled == NOT_HANDLED.keys()
    assert handled <= scheduler.manager.signatures.keys()
