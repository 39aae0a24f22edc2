"""Schedulers that write through different nodes of a Galera cluster, with no option set."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from scheduler.ledger import schema, tables, urls
from scheduler.ledger.backends import Timeouts
from scheduler.ledger.connection import Connection
from scheduler.ledger.opening import open_url
from scheduler.model.errors import NoValidHost, Unavailable
from scheduler.rules import batch
from tests.support.databases import connect, run_sql
from tests.support.galera import Galera
from tests.support.ledger_proxy import Proxy
from tests.support.ledgers import claim, content
from tests.support.processes import wait_until
from tests.support.restores import Running, stored_claims


@pytest.fixture(scope="module")
def cluster():
    with Galera() as cluster:
        yield cluster


@pytest.fixture
def node_urls(cluster):
    """One new database, as each node serves it."""
    database = sa.make_url(cluster.fresh()).database
    for node in cluster.nodes:
        node.sql("SELECT 1")  # It waits for the node to have the database.
    return [node.url_of(database) for node in cluster.nodes]


@pytest.fixture
def schedulers(node_urls):
    with Running(node_urls[0]) as first, Running(node_urls[1]) as second:
        yield first, second


def release(scheduler, consumer):
    scheduler.manager.call("release_claims", {"consumers": [consumer]})


def lost_races(cluster):
    counters = ("wsrep_local_cert_failures", "wsrep_local_bf_aborts")
    return sum(int(node.status(name)) for node in cluster.nodes for name in counters)


def test_no_call_fails_and_no_room_is_given_twice(cluster, schedulers, node_urls):
    def churn(name, scheduler):
        for number in range(100):
            scheduler.claim(f"{name}-{number}")
            release(scheduler, f"{name}-{number}")

    def fill(name, scheduler):
        with pytest.raises(NoValidHost):
            scheduler.claim(*(f"{name}-kept-{number}" for number in range(11)))

    before = lost_races(cluster)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(churn, "ab", schedulers))
        list(threads.map(fill, "ab", schedulers))
    assert lost_races(cluster) > before
    assert len(stored_claims(node_urls[0])) == 10


def test_a_node_that_lags_does_not_lose_a_release(cluster, schedulers, node_urls):
    first, second = schedulers
    second.claims()
    waiting = sa.text(
        "SELECT 1 FROM information_schema.processlist"
        " WHERE info LIKE '%billet_head%' AND id <> connection_id()"
    )
    with ThreadPoolExecutor(1) as thread, connect(node_urls[1]) as pause:
        pause.exec_driver_sql("SET wsrep_sync_wait = 0")
        pause.exec_driver_sql("FLUSH TABLES WITH READ LOCK")  # The node now applies nothing.
        first.claim("a")
        released = thread.submit(release, second, "a")
        wait_until(
            lambda: released.done() or pause.scalar(waiting),
            "the release to read the ledger",
        )
        pause.exec_driver_sql("UNLOCK TABLES")
        released.result()
    assert stored_claims(node_urls[0]) == set()


def test_a_slow_decision_is_not_starved_by_quick_ones(schedulers, monkeypatch):
    slow, quick = schedulers
    decide, done = batch.decide, threading.Event()
    commits = []

    def decide_slowly(*arguments):
        if threading.current_thread() is threading.main_thread():
            time.sleep(0.3)
        return decide(*arguments)

    def churn():
        while not done.is_set():
            quick.claim("quick")
            release(quick, "quick")
            commits.append(None)

    monkeypatch.setattr(batch, "decide", decide_slowly)
    with ThreadPoolExecutor(1) as thread:
        churning = thread.submit(churn)
        try:
            wait_until(lambda: commits or churning.done(), "the quick scheduler to start")
            slow.claim("a", "b", "c")
        finally:
            done.set()
        churning.result()
    assert quick.claims() == {"a", "b", "c"}


def test_a_commit_in_flight_on_another_node_cannot_land_later(cluster, node_urls):
    """The balancer sends the next connection elsewhere, where the commit holds no lock."""
    near, far = cluster.nodes
    with Proxy(near.port) as proxy:
        relayed = node_urls[0].replace(f":{near.port}/", f":{proxy.port}/") + "?ssl_disabled=true"
        with contextlib.closing(open_url(relayed, Timeouts(100, 110, 120))) as ledger:
            ledger.snapshot()
            proxy.server_port = far.port
            proxy.cut(b"COMMIT", "time")
            with pytest.raises(Unavailable):
                ledger.commit(claim(1, "a"))
            proxy.deliver.set()
            # On the first node, this waits for that commit to end.
            assert run_sql(node_urls[0], "SELECT number FROM billet_head FOR UPDATE") == [(0,)]
            assert content(ledger) == (0, {})


def test_reports_are_saved_through_a_node_whose_tables_are_of_another_age(cluster, node_urls):
    near, far = cluster.nodes
    with Proxy(near.port) as proxy:
        relayed = node_urls[0].replace(f":{near.port}/", f":{proxy.port}/")
        with contextlib.closing(open_url(relayed)) as ledger:
            ledger.snapshot()
            [(now,)] = far.sql("SELECT unix_timestamp()")
            wait_until(lambda: far.sql(f"SELECT unix_timestamp() > {now} + 1")[0][0], "a second")
            with connect(node_urls[1]) as alone:
                alone.exec_driver_sql("SET wsrep_on = OFF")
                alone.exec_driver_sql("OPTIMIZE TABLE billet_head, billet_rows")
            proxy.server_port = far.port
            ledger.reports.save({"agent": {}})
            assert [key for key, _, _ in ledger.reports.load()] == ["agent"]


def test_a_migration_goes_on_from_the_two_revisions_that_a_race_can_leave(node_urls):
    open_url(node_urls[0]).close()
    run_sql(node_urls[0], f"INSERT INTO {tables.VERSION_TABLE} VALUES ('0001')")
    run_sql(node_urls[0], "UPDATE billet_head SET format = 1")
    with contextlib.closing(Connection(urls.backend_for(node_urls[1], Timeouts()))) as connection:
        assert schema.sync(connection).format == tables.FORMAT


def test_the_scheduler_of_a_lost_node_goes_on_through_the_other(cluster):
    url, lost = cluster.fresh(), cluster.nodes[1]
    with Running(url) as first, Running(url) as second:
        first.claim("a")
        second.claim("b")
        lost.kill()
        survivor = cluster.nodes[0]
        wait_until(lambda: survivor.status("wsrep_cluster_size") == "1", "the loss to be noticed")
        first.claim("c")
        second.claim("d")
        lost.start()
        assert stored_claims(lost.url_of(sa.make_url(url).database)) == set("abcd")
