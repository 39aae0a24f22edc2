"""Placement's allocations follow the claims, so no change to a claim may pass the step by."""

from oslo_config import cfg

from scheduler.placement.step import PlacementStep
from scheduler.rest import placement_options
from scheduler.rules import methods
from tests.support.simulated import Simulated

# These methods change claims, and need no handler for the reason given.
NOT_HANDLED = {
    "renew_claims": "It changes only when a claim lapses, which Placement does not record.",
}


def test_the_step_handles_every_method_that_changes_claims():
    conf = cfg.ConfigOpts()
    placement_options.register(conf)
    conf([], default_config_files=[], default_config_dirs=[], use_env=False)
    conf.set_override("endpoint_override", "http://127.0.0.1:1", "placement")  # It is not called.
    cloud = Simulated()
    handled = PlacementStep(conf, cloud.manager)._handlers.keys()
    cloud.ledger.close()
    assert methods.CHANGING_CLAIMS - handled == NOT_HANDLED.keys()
    assert handled <= cloud.manager.signatures.keys()
