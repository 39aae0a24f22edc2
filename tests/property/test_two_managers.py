"""Two managers on one SQLite ledger, with failures, must act as one that never fails."""

import contextlib
import random
import shutil
from collections import Counter

from scheduler.ledger.opening import open_url
from tests.property.columns import columns
from tests.property.examples import seeds
from tests.property.faults import STEPS, Driver
from tests.property.pair import Pair
from tests.support.notes import add_note

STEPS_PER_RUN = 120


def test_calls_take_effect_once_and_in_one_order(tmp_path):
    open_url(f"sqlite:///{tmp_path}/empty").close()
    seen = Counter()
    with Driver().installed() as driver:
        for seed in seeds(6):
            path = shutil.copy(tmp_path / "empty", tmp_path / str(seed))
            with contextlib.closing(Pair(random.Random(seed), f"sqlite:///{path}", driver)) as pair:
                run(pair, seed)
                seen += pair.seen
    failures = {(step, after) for step in STEPS for after in (False, True)}
    verdicts = {
        (method, verdict)
        for method, answer in [
            ("select_destinations", "list"),
            ("move_claim", "dict"),
            ("resize_claim", "dict"),
        ]
        for verdict in (answer, "NoValidHost")
    }
    assert {*failures, *verdicts, "race", "lost acknowledgement", "lapse"} <= seen.keys()


def run(pair, seed):
    try:
        for _ in range(STEPS_PER_RUN):
            pair.step()
        with contextlib.closing(pair.start()) as rebuilt:
            pair.settle(0, rebuilt)
            for scheduler in pair.schedulers:
                assert columns(scheduler) == columns(rebuilt)
                assert scheduler.get_hosts() == rebuilt.get_hosts()
    except Exception as error:
        add_note(error, "\n".join([f"BILLET_SEED={seed}", *pair.log]))
        raise
