"""While the database or the broker is away callers are told so, and then service resumes."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from scheduler.client import SchedulerClient, Unreachable
from tests.integration.sites import BIG, SMALL, Site, claims, select
from tests.support.databases import PASSWORD, MariaDB, PostgreSQL

DOWN_TIME = 15


@pytest.mark.parametrize(
    ("kind", "concurrency"), [(MariaDB, "threading"), (PostgreSQL, "eventlet")]
)
def test_callers_get_unavailable_until_the_database_is_back(kind, concurrency, broker, tmp_path):
    with kind() as database:
        options = {"database": {"connection": database.url}}
        with Site(tmp_path, broker.fresh_url(), options, concurrency) as site:
            site.storage()
            scheduler, client = site.serving()
            assert select(client, "before", 150) == BIG

            database.kill()
            assert select(client, "during") == "Unavailable"
            database.start()
            assert site.answer(client, "during", besides=["Unavailable"]) == SMALL

            # Were each to wait its turn to time out, the last would get no answer in a minute.
            database.freeze()
            with ThreadPoolExecutor(12) as callers:
                answers = set(callers.map(lambda _: select(client, "after"), range(12)))
            assert answers == {"Unavailable"}
            database.thaw()
            assert site.answer(client, "after", besides=["Unavailable"]) == SMALL

            assert claims(client) == {"before": BIG, "during": SMALL, "after": SMALL}
            assert PASSWORD not in scheduler.log()


def test_a_long_broker_outage_ends_in_no_false_refusal(broker, tmp_path):
    options = {
        "DEFAULT": {"service_down_time": DOWN_TIME},
        "oslo_messaging_rabbit": {"rabbit_interval_max": 1},
    }
    with contextlib.ExitStack() as stack:
        # One outage serves for both kinds of concurrency.
        sites = [
            stack.enter_context(Site(tmp_path / name, broker.fresh_url(), options, name))
            for name in ("threading", "eventlet")
        ]
        agents = [site.storage() for site in sites]
        clients = [site.serving()[1] for site in sites]
        patient = stack.enter_context(SchedulerClient(sites[0].conf(), timeout=5, retries=0))
        assert len(patient.get_hosts()) == 2

        broker.stop()
        try:
            for agent in agents:
                agent.freeze()  # so that callers are back before any report is
            silenced = time.monotonic()
            with pytest.raises(Unreachable):
                patient.get_hosts()
            time.sleep(max(0, silenced + DOWN_TIME - time.monotonic()))
        finally:
            broker.start()

        for site, client in zip(sites, clients, strict=True):
            assert site.answer(client, "volume") == "NotReady"
        for agent in agents:
            agent.thaw()
        for site, client in zip(sites, clients, strict=True):
            assert site.answer(client, "volume", besides=["NotReady"]) == BIG
            assert not any(broker.password in daemon.log() for daemon in site.daemons)
        sites[0].wait_until(patient.get_hosts, "the client to reconnect", ignoring=Unreachable)
