"""Daemons that are killed, and what a scheduler knows when it starts again."""

import queue
import time

import oslo_messaging

from tests.integration.sites import BIG, SMALL, Site, claims, hosts_up, select
from tests.support.databases import run_sql

QUICKLY_DOWN = {"DEFAULT": {"service_down_time": 3}}


def wait_for_stored_reports(site):
    (ledger,) = (site.directory / "state").glob("*.sqlite")
    query = "SELECT name FROM billet_reports"
    site.wait_until(lambda: run_sql(f"sqlite:///{ledger}", query), "the report to be stored")


def test_a_killed_agent_goes_down_and_comes_back(either_site):
    site = either_site
    agent = site.storage()
    _, client = site.serving(options=QUICKLY_DOWN)

    agent.kill()
    site.wait_until(lambda: hosts_up(client) == {BIG: False, SMALL: False}, "the pools to go down")
    assert site.answer(client, "volume", besides=["NotReady"]) == "hosts_down"

    agent.start()
    assert site.answer(client, "volume", besides=["hosts_down", "NotReady"]) == BIG


def test_a_claim_survives_kill_9(either_site):
    site = either_site
    site.storage()
    scheduler, client = site.serving()
    assert select(client, "first", 150) == BIG

    scheduler.kill()
    scheduler.start()
    site.wait_until_ready(client, hosts=2)

    assert claims(client) == {"first": BIG}
    assert select(client, "first", 150) == BIG
    assert select(client, "second", 150) == "no_capacity"


def test_a_restarted_scheduler_lists_stored_hosts_and_is_not_ready_until_they_report(site):
    agent = site.storage()
    scheduler, client = site.serving()
    wait_for_stored_reports(site)
    agent.freeze()
    scheduler.kill()
    scheduler.start()

    # With nothing stored it would wait for only one report_interval, so watch for three.
    assert site.answer(client, "volume") == "NotReady"
    for _ in range(6):
        time.sleep(0.5)
        assert select(client, "volume") == "NotReady"
    assert set(hosts_up(client)) == {BIG, SMALL}

    agent.thaw()
    assert site.answer(client, "volume", besides=["NotReady"]) == BIG


class Witness:
    """Hears the schedulers' fanout, as a scheduler that starts now would."""

    target = oslo_messaging.Target(version="1.1")

    def __init__(self):
        self.reports = queue.Queue()

    def update_service_capabilities(self, context, host, **_):
        self.reports.put(host)

    def heartbeat(self, context, **_):
        pass


def hear_a_report(site):
    witness = Witness()
    transport = oslo_messaging.get_rpc_transport(site.conf())
    target = oslo_messaging.Target(exchange="elsewhere", topic="billet-scheduler", server="witness")
    server = oslo_messaging.get_rpc_server(transport, target, [witness])
    server.start()
    try:
        return site.wait_until(witness.reports.get_nowait, "a report", ignoring=queue.Empty)
    finally:
        server.stop()
        server.wait()
        transport.cleanup()


def test_old_reports_from_a_stream_do_not_revive_a_dead_host(broker, tmp_path):
    options = {**QUICKLY_DOWN, "oslo_messaging_rabbit": {"rabbit_stream_fanout": True}}
    with Site(tmp_path, broker.fresh_url(), options) as site:
        agent = site.storage()
        scheduler, client = site.serving()
        wait_for_stored_reports(site)
        scheduler.kill()
        # A new consumer is sent the stream's last chunk. Make that a report, not a heartbeat.
        site.ask_to_report(agent)
        hear_a_report(site)
        agent.kill()
        assert hear_a_report(site) == "storage@disks"

        scheduler.start()
        assert site.answer(client, "volume", besides=["NotReady"]) == "hosts_down"
        assert claims(client) == {}
