"""What holds on every database. A module that runs these classes gives the fixture ``url``."""

import contextlib
import functools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from scheduler.ledger import codec, direct, tables
from scheduler.ledger.opening import open_url
from scheduler.ledger.shadowed_requests import Period
from scheduler.model.errors import BadInput, NoValidHost, Unavailable
from scheduler.model.history import HistoryQuery, timestamp
from scheduler.model.journal import Change, Entry
from tests.support.databases import connect, run_sql
from tests.support.ledgers import HOSTILE_NAMES, append, claim, content, noise, pass_time


def before_each_write(monkeypatch, note):
    execute = direct.execute

    def noting(connection, sql, values=()):
        note(sql)
        return execute(connection, sql, values)

    monkeypatch.setattr(direct, "execute", noting)


class Opening:
    @pytest.fixture
    def opened(self, url):
        """Opens the test's ledger, as one more scheduler would."""
        with contextlib.ExitStack() as stack:
            yield lambda: stack.enter_context(contextlib.closing(open_url(url)))

    @pytest.fixture
    def ledger(self, opened):
        return opened()


class TestJournal(Opening):
    def test_entries_and_rows_outlive_the_writer(self, ledger, opened):
        assert content(ledger) == (0, {})
        entries = [
            Entry(1, [Change("claims", "a", {"n": 1}), Change("groups", "a", {"policy": "x"})]),
            Entry(2, [Change("claims", "a", None), Change("departed", "a", {"n": 1})]),
            Entry(3, [Change("groups", "a", {}), Change("hosts", "never there", None)]),
            Entry(4, []),
        ]
        assert all(map(ledger.commit, entries))
        ledger.close()
        again = opened()
        assert again.id == ledger.id
        assert content(again) == (4, {("departed", "a"): {"n": 1}, ("groups", "a"): {}})
        assert [again.since(n) for n in range(6)] == [*(entries[n:] for n in range(5)), None]

    def test_only_the_next_entry_commits(self, ledger, opened):
        other = opened()
        other.snapshot()
        assert ledger.commit(claim(1, "first"))
        assert not other.commit(claim(1, "second"))
        assert not other.commit(claim(3, "early"))
        assert other.since(0) == [claim(1, "first")]
        assert other.commit(claim(2, "second"))
        assert content(ledger) == (2, {("claims", "first"): {}, ("claims", "second"): {}})

    def test_racing_writers_lose_no_update(self, opened):
        def count(ledger):
            for _ in range(25):
                number, rows = content(ledger)
                total = rows.get(("hosts", "total"), {"n": 0})["n"]
                if ledger.commit(Entry(number + 1, [Change("hosts", "total", {"n": total + 1})])):
                    continue
                ledger.despite_races(functools.partial(count_locked, ledger, number))

        def count_locked(ledger, number):
            with ledger.locked() as locked:
                last = locked.since(number)[-1]
                value = {"n": last.changes[0].value["n"] + 1}
                locked.commit(Entry(last.number + 1, [Change("hosts", "total", value)]))

        ledgers = [opened() for _ in range(4)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(count, ledgers))
        assert content(ledgers[0]) == (100, {("hosts", "total"): {"n": 100}})

    def test_a_snapshot_is_of_one_moment(self, ledger, opened):
        other = opened()
        ledger.commit(claim(1, "old"))

        @sa.event.listens_for(ledger._connection.backend.engine, "before_cursor_execute")
        def write_between_head_and_rows(connection, cursor, statement, *_):
            if "FROM billet_rows" in statement:
                append(other, Change("claims", "old", None), Change("claims", "new", {}))

        assert content(ledger) == (1, {("claims", "old"): {}})
        assert content(other)[1] == {("claims", "new"): {}}

    def test_the_lock_keeps_writers_waiting(self, ledger, opened, monkeypatch):
        other, trying = opened(), threading.Event()
        other.snapshot()
        with ThreadPoolExecutor(1) as pool, ledger.locked() as locked:
            before_each_write(monkeypatch, lambda sql: trying.set())
            engine = other._connection.backend.engine  # In a cluster, it waits by asking.
            sa.event.listen(engine, "before_cursor_execute", lambda *_: trying.set())
            rival = pool.submit(other.commit, claim(1, "rival"))
            trying.wait()
            locked.commit(claim(1, "holder"))
            assert rival.result() is False  # and the commit released the lock
            with pytest.raises(RuntimeError, match="has ended"):
                locked.commit(claim(1, "twice"))
        assert content(other) == (1, {("claims", "holder"): {}})

    def test_leaving_the_lock_frees_it(self, ledger, opened):
        with ledger.locked() as locked:
            assert locked.since(0) == []
        with pytest.raises(NoValidHost), ledger.locked():
            raise NoValidHost("no_capacity", "full")
        assert opened().commit(claim(1, "a"))

    def test_a_commit_that_fails_part_way_leaves_nothing(self, ledger, url):
        ledger.commit(claim(1, "a"))
        run_sql(url, "ALTER TABLE billet_rows RENAME TO aside")
        with pytest.raises(Unavailable, match="billet_rows"):
            ledger.commit(claim(2, "b"))
        run_sql(url, "ALTER TABLE aside RENAME TO billet_rows")
        assert ledger.since(1) == []
        assert ledger.commit(claim(2, "c"))
        assert content(ledger) == (2, {("claims", "a"): {}, ("claims", "c"): {}})

    def test_a_large_entry_takes_few_statements(self, ledger, monkeypatch):
        ledger.commit(claim(1, "a"))
        seen, dumped, dump = [], [], codec.dump
        engine = ledger._connection.backend.engine
        sa.event.listen(engine, "before_cursor_execute", lambda *args: seen.append(args[2]))
        before_each_write(monkeypatch, seen.append)
        monkeypatch.setattr(codec, "dump", lambda value: dumped.append(value) or dump(value))
        assert ledger.since(1) == []
        assert len(seen) == 1
        assert ledger.commit(claim(2, "b"))
        lease_checks = int(ledger._connection.backend.clustered)
        assert len(seen) == 1 + 6 + lease_checks
        assert ledger.commit(Entry(3, [Change("claims", str(n), {"n": n}) for n in range(1000)]))
        assert len(seen) == 1 + 6 + 10 + 2 * lease_checks
        assert dumped.count({"n": 7}) == 1

    def test_ages_count_from_the_last_write(self, ledger, url):
        append(ledger, Change("claims", "old", {}), Change("claims", "renewed", {}))
        pass_time(url, 5000)
        append(ledger, Change("claims", "renewed", {}))
        assert {r.key: r.age // 1000 for r in ledger.snapshot()[1]} == {"old": 5, "renewed": 0}
        pass_time(url, -9000)
        assert [row.age for row in ledger.snapshot()[1]] == [0, 0]

    @pytest.mark.parametrize("caught_up_to", [1, 2, 3])
    def test_a_restore_is_noticed_even_once_the_numbers_recur(self, opened, url, caught_up_to):
        ledger, other = opened(), opened()
        ledger.commit(claim(1, "kept"))
        [(token,)] = run_sql(url, "SELECT token FROM billet_head")
        ledger.commit(claim(2, "lost"))
        run_sql(url, "UPDATE billet_head SET number = 1, token = :token", token=token)
        run_sql(url, "DELETE FROM billet_journal WHERE number = 2")
        for number in range(2, caught_up_to + 1):
            assert other.commit(claim(number, "after the restore"))
        assert not ledger.commit(claim(3, "decided on a lost history"))
        assert ledger.since(2) is None
        assert ledger.since(ledger.snapshot()[0]) == []

    def test_another_ledger_in_its_place_is_noticed(self, ledger, url):
        run_sql(url, "UPDATE billet_head SET ledger_id = 'another'")
        assert ledger.since(0) is None
        ledger.snapshot()
        assert (ledger.id, ledger.since(0)) == ("another", [])

    def test_trimming_by_count_and_by_size(self, ledger, opened):
        ledger.trim()
        entries = [Entry(n, [Change("claims", "a", {"x": "y" * 10_000})]) for n in range(1, 11)]
        assert all(map(ledger.commit, entries))
        ledger.trim()
        assert ledger.since(0) == entries
        for bound, kept in [({"entries": 6}, 6), ({"size": 35_000}, 3), ({"size": 1}, 1)]:
            ledger.trim(**bound)
            assert ledger.since(10 - kept) == entries[-kept:]
            assert ledger.since(9 - kept) is None
        assert not opened().commit(claim(1, "a trimmed number is not free"))

    def test_a_damaged_row_is_named(self, ledger, url):
        ledger.commit(claim(1, "db-1"))
        run_sql(url, "UPDATE billet_rows SET body = :body", body=b'{"ho')
        with pytest.raises(Unavailable, match="claims row 'db-1' is damaged"):
            content(ledger)

    def test_a_closed_ledger_stays_closed(self, ledger):
        ledger.close()
        with pytest.raises(Unavailable, match="closed"):
            ledger.since(0)


class TestContent(Opening):
    def test_names_compare_exactly(self, ledger):
        documents = {name: {name: [name]} for name in HOSTILE_NAMES}
        changes = [Change("claims", name, value) for name, value in documents.items()]
        append(ledger, *changes)
        ledger.reports.save(documents)
        ledger.decisions.save(list(documents.items()))
        assert ledger.since(0) == [Entry(1, changes)]
        assert {key: value for key, value, _ in ledger.reports.load()} == documents
        for name in HOSTILE_NAMES:
            assert ledger.decisions.find(name, 10) == [documents[name]]
            assert content(ledger)[1] == {("claims", k): v for k, v in documents.items()}
            append(ledger, Change("claims", name, None))
            del documents[name]

    def test_values_come_back_as_they_went(self, ledger):
        value = {"z": 2**70, "a": [0.1, float("inf"), None, True, 1.0], "": {}}
        append(ledger, Change("hosts", "h", value))
        assert repr(content(ledger)[1]["hosts", "h"]) == repr(value)

    def test_the_longest_report_keys_are_distinct(self, ledger):
        # Random, since PostgreSQL would compress a repetitive key to fit its index.
        stem = "".join(map(chr, random.Random(0).choices(range(0x10000, 0x10FFFF), k=599)))
        reports = {stem + last: {"last": last} for last in "😀😁"}
        ledger.reports.save(reports)
        assert {key: value for key, value, _ in ledger.reports.load()} == reports

    def test_ten_thousand_claims_in_one_entry(self, ledger):
        changes = [Change("claims", f"vm-{n}", {"host": f"h{n}"}) for n in range(10_000)]
        append(ledger, *changes)
        assert ledger.since(0) == [Entry(1, changes)]
        assert content(ledger)[1] == {(table, key): value for table, key, value in changes}
        append(ledger, *(change._replace(value=None) for change in changes))
        assert content(ledger) == (2, {})

    def test_a_document_in_parts_leaves_none_behind(self, ledger, url):
        large = Change("aggregates", "a", {"hosts": noise(3 * codec.PART_BYTES)})
        append(ledger, large)
        assert ledger.since(0) == [Entry(1, [large])]
        assert content(ledger)[1] == {("aggregates", "a"): large.value}
        assert run_sql(url, "SELECT count(*) > 2 FROM billet_rows") == [(True,)]
        append(ledger, large._replace(value={}))
        ledger.trim(entries=1)
        for table in ("billet_rows", "billet_journal"):
            assert run_sql(url, f"SELECT count(*) FROM {table}") == [(1,)]


class TestOutsideTheJournal(Opening):
    def test_reports_are_replaced_aged_and_forgotten(self, ledger, url):
        ledger.reports.save({f"agent-{n}": {"n": n} for n in range(450)})
        pass_time(url, 5000)
        large = {"pools": noise(2 * codec.PART_BYTES)}
        ledger.reports.save({"agent-1": large})
        ledger.reports.forget(["unknown", *(f"agent-{n}" for n in range(2, 450))])
        ledger.reports.save({})
        ledger.reports.forget([])
        loaded = [(key, value, age // 1000) for key, value, age in ledger.reports.load()]
        assert loaded == [("agent-0", {"n": 0}, 5), ("agent-1", large, 0)]
        assert ledger.since(0) == []

    def test_schedulers_save_the_same_reports_while_one_commits(self, opened):
        def save(ledger):
            for _ in range(10):
                ledger.reports.save({f"agent-{n}": {"n": n} for n in range(20)})
                ledger.decisions.save([("vm", {})])
                ledger.decisions.trim(3600, 5)
                ledger.trim(entries=3)

        ledgers = [opened() for _ in range(3)]
        with ThreadPoolExecutor(3) as pool:
            savers = pool.map(save, ledgers)
            assert all(ledgers[0].commit(claim(n, "vm")) for n in range(1, 31))
            list(savers)
        assert sorted(value["n"] for _, value, _ in ledgers[0].reports.load()) == list(range(20))

    def test_shadowed_requests_are_counted_listed_and_trimmed(self, ledger):
        store, now = ledger.shadowed_requests, time.time()
        period = Period(["nova"], 0, now + 1)
        records = [
            (now - 500 + n, {"id": f"\0{n}", "outcome": "ab"[n % 2], "seconds": 0.01234})
            for n in range(500)
        ]
        store.save("nova", records)
        store.save("nova", records[-2:])
        store.save("cinder", records[:1])
        store.save_shadow("nova", now, {"notes": []})

        counts = sorted(row[:3] for row in store.count(period))
        assert counts == [("a", 12000, 250), ("b", 12000, 250)]
        assert [found["id"] for found in store.newest(period, "a", 2)] == ["\x00498", "\x00496"]
        store.trim(max_age=3600, max_count=3)
        assert len(store.newest(period, None, None)) == 3
        assert store.shadow("nova") == {"service": "nova", "notes": []}
        store.trim(max_age=0.5, max_count=3)
        assert not store.count(period)

    def test_decisions_are_found_newest_first_and_trimmed(self, ledger, url):
        def found(consumer, limit=2**70):
            return [decision["n"] for decision in ledger.decisions.find(consumer, limit)]

        ledger.decisions.trim(1000, 10)
        ledger.decisions.save([("ab"[n % 2], {"n": n}) for n in range(500)])
        assert (found("a", 3), found("nobody")) == ([498, 496, 494], [])
        ledger.decisions.trim(1000, 5)
        assert (found("a"), found("b")) == ([498, 496], [499, 497, 495])
        pass_time(url, 5000)
        ledger.decisions.save([("a", {"n": 500})])
        ledger.decisions.trim(1000, 5)
        assert (found("a"), found("b")) == ([500], [])

    def test_events_are_searched_by_any_name_and_an_outage_is_kept_once(self, ledger, url):
        def event(second, outcome, host, **more):
            about = {"about": "host", "name": host, "host": host}
            return "", {"time": timestamp(1e9 + second), "outcome": outcome, **about, **more}

        def found(**filters):
            return [e.document["outcome"] for e in store.search(HistoryQuery(**filters), 10)]

        store, long = ledger.decisions, "\U0001f642" * 255
        placed = event(2, "placed", "A", project_id=long, request_id="req-1")
        store.save([event(1, "down", long), placed, event(0, "down", "a")])
        store.save([event(1.5, "down", long), event(3, "up", "a")])
        assert store.hosts_down() == {long}
        assert found() == ["up", "placed", "down", "down"]
        assert found(host_names=["a"]) == ["up", "down"]
        assert found(project_id=long) == found(request_id="req-1") == ["placed"]
        assert found(outcomes=["down", "up"], since=10**12 + 1000, until=10**12 + 3000) == ["down"]
        assert store.projects() == [long]
        pass_time(url, 5000)
        store.trim(1000, 1000)
        assert found() == ["down"]

    def test_a_huge_decision_is_left_out_alone(self, ledger, caplog):
        ledger.decisions.save([("vm", {"request": noise(3 * 2**20)}), ("vm", {"n": 1})])
        assert ledger.decisions.find("vm", 10) == [{"n": 1}]
        assert "'vm': it is too large" in caplog.text


class TestSchema(Opening):
    def test_the_migrations_make_the_tables(self, ledger, url):
        options = {"version_table": tables.VERSION_TABLE}
        with connect(url) as connection:
            context = MigrationContext.configure(connection, opts=options)
            assert compare_metadata(context, tables.metadata) == []
            assert context.get_current_revision() == f"{tables.FORMAT:04}"
            inspector = sa.inspect(connection)
            for name, table in tables.metadata.tables.items():  # Alembic leaves these two out
                keys = inspector.get_pk_constraint(name)["constrained_columns"]
                assert keys == table.primary_key.columns.keys()
                assert ("written" in table.c) == any(
                    column["name"] == "written" and column["default"]
                    for column in inspector.get_columns(name)
                )

    def test_schedulers_that_start_at_once_make_one_ledger(self, opened):
        with ThreadPoolExecutor(4) as pool:
            ledgers = list(pool.map(lambda _: opened(), range(4)))
        assert len({ledger.id for ledger in ledgers}) == 1

    def test_a_creation_that_was_cut_short_is_finished(self, ledger, opened, url):
        for table in ("billet_head", tables.VERSION_TABLE):
            run_sql(url, f"DELETE FROM {table}")
        run_sql(url, "DROP TABLE billet_reports")
        assert list(opened().reports.load()) == []

    @pytest.mark.parametrize(
        ("damage", "message"),
        [
            ("DELETE FROM billet_head", "has lost its head"),
            ("DROP TABLE billet_head", "has lost its head"),
            ("DROP TABLE billet_rows", "has lost the table billet_rows"),
        ],
    )
    def test_a_damaged_ledger_is_not_made_anew(self, ledger, opened, url, damage, message):
        ledger.commit(claim(1, "a"))
        run_sql(url, damage)
        with pytest.raises(BadInput, match=message):
            opened()
        assert run_sql(url, "SELECT number FROM billet_journal") == [(1,)]

    def test_another_program_s_database_is_left_alone(self, opened, url):
        run_sql(url, "CREATE TABLE instances (id INTEGER)")
        with pytest.raises(BadInput, match="not a Billet ledger: it has the table 'instances'"):
            opened()
        with connect(url) as connection:
            assert sa.inspect(connection).get_table_names() == ["instances"]

    def test_a_newer_format_is_used_if_it_allows_this_one(self, ledger, opened, url):
        later = Change("quotas", "q", {})
        append(ledger, later, Change("claims", "a", {}))
        run_sql(url, "UPDATE billet_head SET format = format + 1")
        run_sql(url, f"UPDATE {tables.VERSION_TABLE} SET version_num = 'unknown'")
        run_sql(url, "CREATE TABLE billet_later (id INTEGER)")
        run_sql(url, "ALTER TABLE billet_rows ADD COLUMN later INTEGER")
        older = opened()
        assert older.commit(claim(2, "b"))
        assert older.since(0) == [claim(1, "a"), claim(2, "b")]
        assert content(older) == (2, {("claims", "a"): {}, ("claims", "b"): {}})
        assert run_sql(url, "SELECT format FROM billet_head") == [(tables.FORMAT + 1,)]

    def test_a_format_that_shuts_this_one_out(self, ledger, opened, url):
        ledger.snapshot()
        run_sql(url, "UPDATE billet_head SET format = 99, oldest_format = 98")
        with pytest.raises(BadInput, match="needs a release with format 98"):
            opened()
        assert not ledger.commit(claim(1, "from a scheduler that was already running"))
        with pytest.raises(Unavailable, match="needs a release with format 98"):
            ledger.since(0)
