"""Several schedulers on one topic."""

import itertools
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.integration import freezing_scheduler
from tests.integration.sites import BIG, SMALL, Site, claims, select
from tests.support.ledger_servers import SERVERS


def test_two_schedulers_share_one_sqlite_file(site):
    site.storage()
    clients = [site.serving(name)[1] for name in ("one", "two")]

    with ThreadPoolExecutor(8) as callers:
        answers = list(callers.map(lambda n: select(clients[n % 2], f"volume-{n}"), range(50)))

    assert Counter(answers) == {BIG: 20, SMALL: 10, "no_capacity": 20}
    granted = {f"volume-{n}": host for n, host in enumerate(answers) if host != "no_capacity"}
    assert [claims(client) for client in clients] == [granted, granted]


@pytest.mark.parametrize("kind", SERVERS)
def test_a_scheduler_that_freezes_with_the_lock_does_not_stop_the_others(kind, broker, tmp_path):
    with (
        SERVERS[kind]() as database,
        ThreadPoolExecutor(1) as caller,
        Site(tmp_path, broker.fresh_url(), {"database": {"connection": database.url}}) as site,
    ):
        site.storage()
        _, healthy = site.serving("healthy")
        frozen, client = site.serving(
            "frozen", command=[sys.executable, freezing_scheduler.__file__]
        )
        interrupted = caller.submit(select, client, "interrupted", 150)
        frozen.wait_for_log(freezing_scheduler.FROZEN)

        assert select(healthy, "winner", 150) == BIG

        frozen.thaw()
        assert interrupted.result() in ("Unavailable", "NotReady", "no_capacity")
        assert site.answer(client, "later", besides=["Unavailable", "NotReady"]) == SMALL
        assert claims(client) == {"winner": BIG, "later": SMALL}


def test_a_scheduler_with_a_separate_ledger_refuses_to_serve(site, tmp_path):
    site.storage()
    _, first = site.serving()
    anyone = site.bare_client()
    (tmp_path / "separate").mkdir()
    intruder = site.scheduler("intruder", {"DEFAULT": {"state_path": tmp_path / "separate"}})

    # Whatever is granted while it starts must be in the first scheduler's ledger.
    for number in itertools.takewhile(lambda _: intruder.running, range(1200)):
        host = site.answer(anyone, f"volume-{number}", besides=["NotReady", "Unavailable"])
        assert claims(first) == {f"volume-{number}": host}
        first.call({}, "release_claims", consumers=[f"volume-{number}"])

    assert intruder.wait() == 1
    assert "separate ledger" in intruder.log()
    assert "Traceback" not in intruder.log()
    assert select(anyone, "afterwards") == BIG
