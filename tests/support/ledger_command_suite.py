"""``billet db``, and a ledger that processes share. It needs the fixture ``url``."""

import contextlib
import io
import json
import sys

import pytest

from scheduler.cli.main import BilletApp
from scheduler.ledger.opening import open_url
from scheduler.model.journal import Change
from tests.support.databases import PASSWORD, run_sql
from tests.support.ledger_suite import Opening
from tests.support.ledgers import HOSTILE_NAMES, append, claim, content, noise, pass_time
from tests.support.processes import Process


def everything(url):
    """All that a ledger holds, with ages to the thousand seconds."""
    with contextlib.closing(open_url(url)) as ledger:
        return (
            [(*row[:3], row.age // 1000) for row in ledger.snapshot()[1]],
            [(key, value, age // 1000) for key, value, age in ledger.reports.load()],
            ledger.decisions.find("vm", 1000),
        )


class Commands(Opening):
    @pytest.fixture
    def db(self, tmp_path):
        """Runs ``billet db``. Returns its result, or its message if it is expected to fail."""

        def run(url, *words, status=0):
            conf = tmp_path / "billet.conf"
            conf.write_text(f"[database]\nconnection = {url}\n")
            out, err = io.StringIO(), io.StringIO()
            argv = ["--config-file", str(conf), "db", *map(str, words), "-f", "json"]
            assert BilletApp(out, err).run(argv) == status, err.getvalue()
            assert PASSWORD not in out.getvalue() + err.getvalue()
            assert err.getvalue().count("\n") == bool(status)
            return err.getvalue() if status else json.loads(out.getvalue())

        return run

    @pytest.fixture
    def source(self, tmp_path):
        """The URL of a SQLite ledger with something of everything."""
        url = f"sqlite:///{tmp_path}/source.sqlite"
        with contextlib.closing(open_url(url)) as ledger:
            append(ledger, *(Change("claims", name, {name: name}) for name in HOSTILE_NAMES))
            ledger.reports.save({"volume:a": {"free": float("inf")}})
            pass_time(url, 5500)
            append(ledger, Change("aggregates", "large", {"hosts": noise(300_000)}))
            ledger.decisions.save([("vm", {"n": n}) for n in range(600)])
        return url

    @pytest.fixture
    def export(self, db, source, tmp_path):
        db(source, "export", tmp_path / "export.jsonl")
        return tmp_path / "export.jsonl"


class TestCommands(Commands):
    def test_sync_creates_once_and_version_never(self, db, url, tmp_path):
        assert "There is no ledger" in db(url, "version", status=2)
        assert "There is no ledger" in db(url, "export", tmp_path / "export.jsonl", status=2)
        made = db(url, "sync")
        assert (made["state"], made["entry"]) == ("usable", 0)
        assert db(url, "sync") == db(url, "version") == made

    def test_sync_migrates_forwards_only(self, db, url):
        made = db(url, "sync")
        run_sql(url, "UPDATE billet_head SET format = 0, oldest_format = 0")
        assert db(url, "version")["state"] == "needs_sync"
        assert db(url, "sync") == made
        run_sql(url, "UPDATE billet_head SET format = 99")
        assert db(url, "sync") == made | {"format": 99}
        run_sql(url, "UPDATE billet_head SET oldest_format = 99")
        assert db(url, "version")["state"] == "too_new"
        assert "Upgrade Billet" in db(url, "sync", status=2)

    def test_a_ledger_moves_there_and_back(self, db, source, export, url, tmp_path):
        counts = db(url, "import", export)
        assert (counts["claims"], counts["decisions"]) == (len(HOSTILE_NAMES), 600)
        assert db(url, "export", export) == counts
        back = f"sqlite:///{tmp_path}/back.sqlite"
        db(back, "import", export)
        assert everything(source) == everything(url) == everything(back)
        assert len({db(each, "version")["id"] for each in (source, url, back)}) == 3

    def test_a_running_scheduler_reloads_after_an_import(self, db, export, ledger, url):
        ledger.snapshot()
        ledger.reports.save({"volume:a": {"newer": True}})
        db(url, "import", export)
        assert not ledger.commit(claim(1, "decided on an empty ledger"))
        assert ledger.since(0) is None
        append(ledger, Change("claims", "later", {}))
        assert [value for _, value, _ in ledger.reports.load()] == [{"newer": True}]

    def test_import_never_overwrites(self, db, export, ledger, url):
        ledger.commit(claim(1, "mine"))
        assert "is not empty" in db(url, "import", export, status=1)
        assert content(ledger) == (1, {("claims", "mine"): {}})

    def test_an_import_that_fails_late_leaves_nothing(self, db, export, ledger, url):
        run_sql(url, "ALTER TABLE billet_decisions RENAME COLUMN body TO gone")
        db(url, "import", export, status=2)
        assert content(ledger) == (0, {})
        assert list(ledger.reports.load()) == []


WRITER = """
import sys
from scheduler.common import concurrency
concurrency.start()
import threading, time
from scheduler.ledger.opening import open_url
from tests.support.ledgers import claim

url, name = sys.argv[1:]
first, second = open_url(url), open_url(url)

def write_one(ledger, key):
    number = ledger.snapshot()[0]
    with ledger.locked() as locked:
        time.sleep(0.005)  # the other thread now runs into the lock, and must yield
        number += len(locked.since(number))
        locked.commit(claim(number + 1, key))

def write(ledger, key):
    for n in range(10):
        ledger.despite_races(lambda: write_one(ledger, f"{key}-{n}"))

other = threading.Thread(target=write, args=[first, f"{name}-1"])
other.start()
write(second, f"{name}-2")
other.join()
"""


class TestSeparateProcesses(Opening):
    def test_threads_and_eventlet_share_a_new_ledger(self, url, opened, tmp_path, pytestconfig):
        with contextlib.ExitStack() as stack:
            writers = []
            for kind in ("threading", "eventlet"):
                env = {"BILLET_CONCURRENCY": kind, "PYTHONPATH": pytestconfig.rootpath}
                command = [sys.executable, "-c", WRITER, url, kind]
                writers.append(stack.enter_context(Process(kind, command, tmp_path, env=env)))
            assert [writer.wait() for writer in writers] == [0, 0]
            number, rows = content(opened())
            assert number == len(rows) == 40
