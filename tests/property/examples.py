"""How many examples run, and which.

``BILLET_EXAMPLES=50`` runs fifty times as many. ``BILLET_SEED=N`` starts from another seed.
"""

import contextlib
import json
import os
import random

import hypothesis

from scheduler.model.errors import BilletError, NoValidHost
from scheduler.simulate import Simulation

SCALE = float(os.environ.get("BILLET_EXAMPLES", 1))
FIRST_SEED = int(os.environ.get("BILLET_SEED", 0))


def seeds(count):
    return range(FIRST_SEED, FIRST_SEED + int(count * SCALE))


def examples(count):
    """Hypothesis's settings for one test: the same examples on each run, and no deadline."""
    settings = hypothesis.settings(
        max_examples=int(count * SCALE),
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    return lambda test: hypothesis.seed(FIRST_SEED)(settings(test))


class Scheduler:
    """A simulation whose methods are the RPC's, and which keeps its calls as a scenario."""

    def __init__(self, config=None, ledger=None):
        self.simulation = Simulation(config, ledger)
        self.manager = self.simulation.manager
        self.scenario = {"config": config or {}, "steps": []}

    def __getattr__(self, method):
        return lambda **arguments: self.call(method, arguments)

    def call(self, method, arguments):
        self.scenario["steps"].append({method: arguments})
        return self.manager.call(method, arguments)

    def attempt(self, method, **arguments):
        """The answer, or the error in its place."""
        try:
            return self.call(method, arguments)
        except BilletError as error:
            return error

    def would_place(self, method, **arguments):
        """Each consumer's new host, or the refusal. Nothing is claimed."""
        self.scenario["steps"].append({method: arguments, "expect": "only previewed"})
        try:
            claims = self.manager.preview(method, arguments)
        except NoValidHost as refusal:
            return refusal
        return {consumer: claim.moving_to or claim.host for consumer, claim in claims.items()}

    def report(self, service_name, host, capabilities, **rest):
        arguments = {"service_name": service_name, "host": host, "capabilities": capabilities}
        self.call("update_service_capabilities", {**arguments, **rest})

    def wait(self, seconds):
        self.scenario["steps"].append({"wait": {"seconds": seconds}})
        self.simulation.wait(seconds)

    def close(self):
        self.simulation.ledger.close()


@contextlib.contextmanager
def example(seed, make):
    """``make(chance)`` has a ``scheduler``. A failure gains a scenario for ``billet simulate``."""
    made = make(random.Random(seed))
    try:
        yield made
    except Exception as error:
        error.add_note(f"BILLET_SEED={seed}, as a scenario: {json.dumps(made.scheduler.scenario)}")
        raise
    finally:
        made.scheduler.close()
