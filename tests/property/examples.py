"""How many examples run, and which.

``BILLET_EXAMPLES=50`` runs fifty times as many. ``BILLET_SEED=N`` starts from another seed.
"""

import contextlib
import json
import os
import random

import hypothesis

from tests.support.notes import add_note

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


@contextlib.contextmanager
def example(seed, make):
    """``make(chance)`` has a ``scheduler``. A failure gains a scenario for ``billet simulate``."""
    made = make(random.Random(seed))
    try:
        yield made
    except Exception as error:
        add_note(error, f"BILLET_SEED={seed}, as a scenario: {json.dumps(made.scheduler.scenario)}")
        raise
    finally:
        made.scheduler.close()
