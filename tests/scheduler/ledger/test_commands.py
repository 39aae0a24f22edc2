"""billet db, and the ledger across processes. tests/integration runs the classes on servers."""

import contextlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from scheduler.cli.main import BilletApp
from scheduler.ledger import transfer
from scheduler.ledger.opening import open_url
from scheduler.model.errors import Unavailable
from scheduler.model.journal import Change
from tests.scheduler.ledger.test_any_database import Opening
from tests.support.databases import PASSWORD, run_sql
from tests.support.ledgers import HOSTILE_NAMES, append, claim, content, noise, pass_time
from tests.support.processes import PATIENCE, Process


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/ledger.sqlite"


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
        assert not ledger.commit(claim(1, "judged on an empty ledger"))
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


class TestFiles(Commands):
    def test_a_spoiled_export_is_refused_before_a_ledger_is_made(self, db, export, url, tmp_path):
        whole = export.read_bytes()
        lines = whole.splitlines(keepends=True)
        for spoiled, message in [
            (b"", "is not a file from billet db export"),
            (whole.decode(errors="replace").encode("utf-16"), "is not a file from"),
            (b"".join(lines[:-1]), f"is cut short: it ends at line {len(lines) - 1}"),
            (whole[:1000], "line 2 is cut short or damaged"),
            (b"".join(lines[:5] + lines[6:]), "checksum"),
            (whole.replace(b'"n":7}', b'"n":8}'), "checksum"),
            (whole + whole, f"line {len(lines) + 1} comes after the end"),
            (lines[0] + b'{"table":"claims"}\n', "line 2 is not a valid record"),
            (lines[0] + b"[" * 100_000, "line 2 is cut short or damaged"),
            (whole.replace(b'"entry":', b'"entry":-'), "line 1 is not a valid header"),
            (whole.replace(b'"oldest_format":', b'"oldest_format":9'), "Upgrade Billet"),
        ]:
            export.write_bytes(spoiled)
            assert message in db(url, "import", export, status=2)
        assert "No such file" in db(url, "import", tmp_path / "missing", status=2)
        assert not (tmp_path / "ledger.sqlite").exists()

    def test_an_export_saved_on_windows_reads_the_same(self, db, source, export, url):
        export.write_bytes(b"\xef\xbb\xbf" + export.read_bytes().replace(b"\n", b"\r\n\r\n"))
        db(url, "import", export)
        assert everything(url) == everything(source)

    def test_export_replaces_only_an_export(self, db, source, tmp_path):
        before = everything(source)
        for name in ("source.sqlite", "source.sqlite-wal", "billet.conf", "."):
            assert "not an earlier export" in db(source, "export", tmp_path / name, status=2)
        assert "No such file" in db(source, "export", tmp_path / "no" / "file", status=2)
        assert everything(source) == before

    def test_a_failed_export_keeps_the_last(self, db, source, export, tmp_path, monkeypatch):
        def fail(link, last):
            raise Unavailable("gone")
            yield

        before, files = export.read_bytes(), set(tmp_path.iterdir())
        monkeypatch.setattr(transfer, "_decisions", fail)
        db(source, "export", export, status=3)
        assert (export.read_bytes(), set(tmp_path.iterdir())) == (before, files)

    def test_through_a_pipe(self, source, url):
        def billet(url, command, **options):
            argv = [Path(sys.executable).with_name("billet"), "--config-file", os.devnull]
            env = os.environ | {"OS_DATABASE__CONNECTION": url}
            options |= {"stdout": subprocess.PIPE, "check": True, "timeout": PATIENCE}
            return subprocess.run([*argv, "db", command, "-"], env=env, **options).stdout

        billet(url, "import", input=billet(source, "export"))
        assert everything(url) == everything(source)


WRITER = """
import sys
from scheduler import concurrency
concurrency.start()
import threading, time
from scheduler.ledger.opening import open_url
from tests.support.ledgers import claim

url, name = sys.argv[1:]
first, second = open_url(url), open_url(url)

def write(ledger, key):
    for n in range(10):
        number = ledger.snapshot()[0]
        with ledger.locked() as locked:
            time.sleep(0.005)  # the other thread now runs into the lock, and must yield
            number += len(locked.since(number))
            locked.commit(claim(number + 1, f"{key}-{n}"))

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
