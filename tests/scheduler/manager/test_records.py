"""History and stored reports outlast a failed write."""

import contextlib

import pytest

from scheduler.ledger import decisions
from scheduler.ledger.opening import open_url
from scheduler.model.errors import Unavailable
from scheduler.simulate import Simulation
from tests.support.databases import run_sql
from tests.support.restores import Running


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/ledger.sqlite"


def refuse(url, table, when, event="INSERT"):
    """Make the database refuse these rows for as long as the table ``refusing`` has a row."""
    run_sql(url, "CREATE TABLE refusing AS SELECT 1")
    run_sql(
        url,
        f"CREATE TRIGGER refuse BEFORE {event} ON {table} WHEN EXISTS (SELECT 1 FROM refusing)"
        f" AND {when} BEGIN SELECT raise(ABORT, 'refused'); END",
    )


def history(url):
    rows = run_sql(url, "SELECT consumer FROM billet_decisions ORDER BY id")
    return "".join(consumer.decode() for (consumer,) in rows)


@pytest.mark.parametrize("written", [0, 2, 4])
def test_a_failed_write_of_history_is_taken_up_where_it_ended(url, monkeypatch, written):
    monkeypatch.setattr(decisions, "_PER_TRANSACTION", 2)
    with Running(url) as running:
        refuse(url, "billet_decisions", f"(SELECT count(*) FROM billet_decisions) >= {written}")
        running.claim(*"abcde")
        for _ in range(3):
            with pytest.raises(Unavailable, match="refused"):
                running.manager.keep_records()
        assert history(url) == "abcde"[:written]
        running.claim("f")
        run_sql(url, "DELETE FROM refusing")
        running.manager.keep_records()
        assert history(url) == "abcdef"


def test_decisions_that_the_database_always_refuses_are_left_out_alone(url, caplog):
    with Running(url) as running:
        refuse(url, "billet_decisions", "CAST(new.consumer AS TEXT) IN ('a', 'b', 'd')")
        running.claim(*"abcde")
        running.manager.keep_records()
    assert history(url) == "ce"
    assert "Leaving out the decision on 'd'" in caplog.text


def test_records_that_cannot_be_written_hold_up_no_others(url):
    with contextlib.closing(open_url(url)) as ledger:
        refuse(url, "billet_reports", "CAST(new.name AS TEXT) = 'b'")
        documents = {"a": {"not JSON": object()}, "b": {}, "c": {}}
        ledger.reports.save(documents)
        ledger.decisions.save(documents.items())
        assert [key for key, _, _ in ledger.reports.load()] == ["c"]
    assert history(url) == "bc"


@pytest.mark.parametrize("comes_back", [False, True])
def test_an_agent_is_forgotten_once_the_ledger_can_be_written(url, comes_back):
    with contextlib.closing(open_url(url)) as ledger:
        simulation = Simulation(ledger=ledger)
        manager = simulation.manager
        report = ("volume", "a@lvm", {"total_capacity_gb": 1, "free_capacity_gb": 1})
        refuse(url, "billet_reports", "1", event="DELETE")
        manager.report(*report)
        manager.keep_records()
        simulation.wait(365 * 24 * 3600)
        with pytest.raises(Unavailable, match="refused"):
            manager.keep_records()
        run_sql(url, "DELETE FROM refusing")
        if comes_back:
            manager.report(*report)
        manager.keep_records()
        assert len(list(ledger.reports.load())) == comes_back
