"""The ledger on database servers: the common suite, and what only a server can suffer."""

import contextlib
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from scheduler.ledger.backends import Timeouts
from scheduler.ledger.opening import open_url
from scheduler.model.errors import BadInput, Unavailable
from scheduler.model.journal import Change, Entry
from tests.support import ledger_command_suite, ledger_suite
from tests.support.databases import PASSWORD, run_sql
from tests.support.ledger_proxy import Proxy
from tests.support.ledger_servers import SERVERS
from tests.support.ledgers import append, claim, content, noise
from tests.support.processes import Process, free_port, wait_until

TestJournal = ledger_suite.TestJournal
TestContent = ledger_suite.TestContent
TestOutsideTheJournal = ledger_suite.TestOutsideTheJournal
TestSchema = ledger_suite.TestSchema
TestCommands = ledger_command_suite.TestCommands
TestSeparateProcesses = ledger_command_suite.TestSeparateProcesses


@pytest.fixture(scope="module", params=SERVERS)
def server(request):
    with SERVERS[request.param]() as running:
        yield running


@pytest.fixture
def url(server):
    return server.fresh()


def answered(call):
    """The result of a call, once the ledger is back."""
    return wait_until(lambda: [call()], "the ledger to answer", ignoring=Unavailable)[0]


def relayed(url, server, proxy):
    url = url.replace(f":{server.port}/", f":{proxy.port}/")
    return f"{url}?ssl_disabled=true" if server.family == "mysql" else url  # it must see the SQL


def lock_waits(server):
    query = {
        "mysql": "SELECT 1 FROM information_schema.processlist WHERE info LIKE 'SELECT b%UPDATE'",
        "postgresql": "SELECT 1 FROM pg_locks WHERE NOT granted",
    }
    return server.first_node.sql(query[server.family])


class TestOpening(ledger_suite.Opening):
    def test_an_aggregate_larger_than_a_packet(self, ledger, server):
        text = noise(19_125_000)
        members = [text[start : start + 255] for start in range(0, len(text), 255)]
        assert len(members) == 100_000
        if server.family == "mysql":
            assert server.sql("SELECT @@max_allowed_packet") < [(19_125_000,)]
        change = Change("aggregates", "all", {"hosts": members})
        append(ledger, change)
        assert ledger.since(0) == [Entry(1, [change])]
        assert content(ledger)[1] == {("aggregates", "all"): change.value}

    def test_the_connection_s_character_set_does_not_matter(self, server, url):
        setting = {"mysql": "charset=utf8", "postgresql": "client_encoding=latin1"}[server.family]
        with contextlib.closing(open_url(f"{url}?{setting}")) as ledger:
            ledger.commit(claim(1, "😀\ud800"))
            assert content(ledger)[1] == {("claims", "😀\ud800"): {}}

    @pytest.mark.parametrize("claimed", [b"5.5.30", b"8.0.11"])
    def test_a_proxy_s_own_answer_to_the_version_misleads_nobody(self, server, url, claimed):
        """ProxySQL gives one of these by default, whichever server is behind it."""
        with (
            Proxy(server.port, {b"SELECT VERSION()": b"SELECT '%s' " % claimed}) as proxy,
            contextlib.closing(open_url(relayed(url, server, proxy))) as ledger,
        ):
            assert ledger.commit(claim(1, "a"))

    def test_an_older_format_waits_for_db_sync(self, ledger, opened, url):
        run_sql(url, "UPDATE billet_head SET format = 0, oldest_format = 0")
        with pytest.raises(BadInput, match="Run: billet db sync"):
            opened()

    @pytest.mark.parametrize(
        ("old", "new", "message"),
        [
            (PASSWORD, f"{PASSWORD}-wrong", "Access denied|authentication failed"),
            ("/ledger", "/missing", "Unknown database|does not exist"),
            ("?", "?colour=blue", "colour"),
        ],
    )
    def test_a_wrong_setting_is_bad_input(self, url, old, new, message):
        with pytest.raises(BadInput, match=message) as raised:
            open_url(f"{url}?".replace(old, new))
        assert PASSWORD not in str(raised.value)

    def test_a_server_that_is_away_is_unavailable(self, server, url):
        with pytest.raises(Unavailable, match="refused") as raised:
            open_url(url.replace(f":{server.port}/", f":{free_port()}/"))
        assert PASSWORD not in str(raised.value)


class TestOutages(ledger_suite.Opening):
    def test_a_restart_while_idle_fails_no_call(self, ledger, server):
        ledger.commit(claim(1, "a"))
        ledger.reports.save({"agent": {}})
        for end, call in [
            (server.stop, lambda: ledger.since(1) == []),
            (server.kill, lambda: ledger.commit(claim(2, "b"))),
            (server.kill, lambda: len(list(ledger.reports.load())) == 1),
        ]:
            end()
            server.start()
            assert call()
        assert content(ledger) == (2, {("claims", "a"): {}, ("claims", "b"): {}})

    def test_every_call_is_unavailable_until_the_server_is_back(self, ledger, server):
        ledger.commit(claim(1, "a"))
        server.kill()
        try:
            for call in [
                ledger.snapshot,
                lambda: ledger.since(1),
                lambda: ledger.commit(claim(2, "b")),
                lambda: ledger.locked().__enter__(),
                ledger.trim,
                ledger.reports.load,
                lambda: ledger.reports.save({"agent": {}}),
                lambda: ledger.reports.forget(["agent"]),
                lambda: ledger.decisions.save([("a", {})]),
                lambda: ledger.decisions.find("a", 1),
                lambda: ledger.decisions.trim(1, 1),
            ]:
                with pytest.raises(Unavailable) as raised:
                    call()
                assert raised.type is Unavailable
                assert PASSWORD not in str(raised.value)
        finally:
            server.start()
        assert ledger.commit(claim(2, "b"))

    def test_a_frozen_server_times_out(self, server, url):
        ledger = answered(lambda: open_url(url, Timeouts(holder=1, lock=1, answer=1)))
        with contextlib.closing(ledger):
            answered(ledger.snapshot)
            server.freeze()
            try:
                with pytest.raises(Unavailable, match=r"timed out|no answer"):
                    ledger.commit(claim(1, "on an open connection"))
                with pytest.raises(Unavailable, match=r"timed out|no answer"):
                    ledger.reports.save({"on a new connection": {}})
            finally:
                server.thaw()
            assert answered(lambda: content(ledger)) == (0, {})

    def test_a_connection_that_cannot_write_is_replaced(self, ledger, server):
        """As one to the old primary is, after a failover."""
        ledger.snapshot()
        read_only = {"mysql": "SESSION", "postgresql": "SESSION CHARACTERISTICS AS"}[server.family]
        ledger._connection._sql_connection.exec_driver_sql(f"SET {read_only} TRANSACTION READ ONLY")
        with pytest.raises(Unavailable, match=r"(?i)read.only"):
            ledger.commit(claim(1, "a"))
        assert ledger.commit(claim(1, "a"))

    def test_a_deadlock_is_a_lost_race(self, ledger, server, url):
        """The server is made to report one, as Galera does for a write through another node."""
        if server.family == "mysql":
            body = "SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213"
        else:
            raises = "BEGIN RAISE deadlock_detected; END"
            run_sql(url, f"CREATE FUNCTION fail() RETURNS trigger AS '{raises}' LANGUAGE plpgsql")
            body = "EXECUTE FUNCTION fail()"
        run_sql(url, f"CREATE TRIGGER fail BEFORE INSERT ON billet_rows FOR EACH ROW {body}")
        assert ledger.commit(claim(1, "a")) is False
        assert content(ledger) == (0, {})


FREEZER = """
import os, signal, sys
from scheduler.ledger.opening import open_url
from tests.support.ledgers import claim

with open_url(sys.argv[1]).locked() as locked:
    print("holding", flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)
    locked.commit(claim(1, "frozen"))
"""


class TestFrozenScheduler:
    @pytest.fixture
    def ledger(self, url):
        """The one that waits, for long enough that a slow machine does not matter."""
        with contextlib.closing(open_url(url, Timeouts(lock=40, answer=50))) as ledger:
            yield ledger

    def test_it_loses_the_lock_and_the_others_go_on(self, ledger, url, tmp_path, pytestconfig):
        command = [sys.executable, "-c", FREEZER, url]
        env = {"PYTHONPATH": pytestconfig.rootpath}
        with Process("frozen", command, tmp_path, env=env) as frozen:
            frozen.wait_for_log("holding")
            assert ledger.since(0) == []
            assert ledger.commit(claim(1, "awake"))
            frozen.send_signal(signal.SIGCONT)
            assert frozen.wait() == 1
            # In a cluster it may find the head changed before its own node has dropped it.
            assert "errors.Unavailable: The ledger" in frozen.log()
        assert content(ledger) == (1, {("claims", "awake"): {}})

    def test_also_in_the_middle_of_a_long_answer(self, ledger, url, server):
        def catch_up():
            with contextlib.closing(open_url(relayed(url, server, proxy))) as frozen:
                proxy.cut(b"FROM billet_journal", "attention")
                with frozen.locked() as locked:
                    locked.since(0)

        append(ledger, Change("hosts", "more than the sockets hold", {"x": noise(12 * 2**20)}))
        with ThreadPoolExecutor(1) as pool, Proxy(server.port) as proxy:
            outcome = pool.submit(catch_up)
            wait_until(proxy.has_cut.is_set, "the read")
            assert ledger.commit(claim(2, "awake"))
        assert isinstance(outcome.exception(), Unavailable)


def commit_plainly(ledger, entry):
    assert ledger.commit(entry)


def commit_locked(ledger, entry):
    with ledger.locked() as locked:
        locked.commit(entry)


@pytest.mark.parametrize("commit", [commit_plainly, commit_locked])
class TestLostConnections(ledger_suite.Opening):
    @pytest.fixture
    def proxy(self, server):
        with Proxy(server.first_node.port) as proxy:  # tests/galera changes nodes.
            yield proxy

    @pytest.fixture
    def ledger(self, server, proxy, url):
        patient = Timeouts(holder=100, lock=110, answer=120)
        with contextlib.closing(open_url(relayed(url, server, proxy), patient)) as ledger:
            ledger.snapshot()
            yield ledger

    @pytest.mark.parametrize("lose", ["request", "answer"])
    @pytest.mark.parametrize(
        "step", [b"UPDATE billet_head", b"INTO billet_journal", b"DELETE", b"INTO billet_rows"]
    )
    def test_before_the_commit_nothing_is_written(self, ledger, proxy, commit, step, lose):
        proxy.cut(step, lose)
        with pytest.raises(Unavailable):
            commit(ledger, claim(1, "a"))
        assert content(ledger) == (0, {})
        commit(ledger, claim(1, "a"))

    def test_a_lost_commit_is_not_taken_for_written(self, ledger, proxy, commit):
        proxy.cut(b"COMMIT", "request")
        with pytest.raises(Unavailable):
            commit(ledger, claim(1, "a"))
        assert content(ledger) == (0, {})

    def test_nor_is_another_s_entry_of_that_number(self, ledger, proxy, commit, opened):
        other = opened()

        @sa.event.listens_for(ledger._connection.backend.engine, "connect", once=True)
        def write_before_it_reconnects(*_):
            assert other.commit(claim(1, "a"))

        proxy.cut(b"COMMIT", "request")
        with pytest.raises(Unavailable):
            commit(ledger, claim(1, "a"))
        assert ledger.since(0) == [claim(1, "a")]

    def test_a_lost_acknowledgement_is_settled(self, ledger, proxy, commit):
        proxy.cut(b"COMMIT", "answer")
        commit(ledger, claim(1, "a"))
        assert proxy.has_cut.is_set()
        commit(ledger, claim(2, "b"))

    def test_a_commit_in_flight_is_waited_for(self, ledger, proxy, commit, server):
        proxy.cut(b"COMMIT", "time")
        with ThreadPoolExecutor(1) as pool:
            outcome = pool.submit(commit, ledger, claim(1, "a"))
            wait_until(lambda: outcome.done() or lock_waits(server), "it to wait for the lock")
            proxy.deliver.set()
            outcome.result()
        assert content(ledger) == (1, {("claims", "a"): {}})

    def test_no_later_read_overtakes_an_unsettled_commit(self, ledger, proxy, commit, server):
        proxy.cut(b"COMMIT", "time", then_refuse=True)
        with pytest.raises(Unavailable):
            commit(ledger, claim(1, "a"))
        proxy.refusing = False
        with ThreadPoolExecutor(1) as pool:
            entries = pool.submit(ledger.since, 0)
            wait_until(lambda: entries.done() or lock_waits(server), "it to wait for the lock")
            proxy.deliver.set()
            assert entries.result() == [claim(1, "a")]
