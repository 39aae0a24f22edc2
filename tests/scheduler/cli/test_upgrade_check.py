import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

from scheduler.cli import upgrade
from scheduler.ledger import tables
from tests.support.commands import Billet

SAMPLE = Path(__file__).parents[3] / "etc/billet.conf"


@pytest.fixture
def billet(tmp_path):
    (tmp_path / "own.conf").write_text(f"[DEFAULT]\nstate_path = {tmp_path}\n")
    billet = Billet(f"--config-file={SAMPLE}", f"--config-file={tmp_path}/own.conf")
    billet.ok("db sync")
    return billet


def findings(billet):
    done = billet("upgrade check --json")
    checks = json.loads(done.out)["checks"]
    assert done.status == max(check["result"] for check in checks)
    return done.status, " ".join(check["details"] for check in checks if check["result"])


def test_the_sample_passes(billet):
    assert billet.ok("upgrade check").out.count("Result: Success") == 3


@pytest.mark.parametrize(
    ("text", "status", "detail"),
    [
        ("[filter_scheduler]\nvolume_filters = GoneFilter", 2, "GoneFilter"),
        ("[scheduler]\nclaim_ttl = soon", 2, "[scheduler] claim_ttl"),
        ("[oslo_messaging_rabbit]\nrabbit_quorum_queue = false", 1, "RabbitMQ 4.3"),
        ("[oslo_messaging_rabbit]\nuse_queue_manager = true", 1, "use_queue_manager"),
        ("transport_url = rabit://me:hunter2@127.0.0.1/", 2, "transport_url"),
        ("a line with no sign but a password hunter2", 2, "own.conf"),
    ],
)
def test_options(billet, tmp_path, text, status, detail):
    with open(tmp_path / "own.conf", "a") as file:
        file.write(text)
    found, details = findings(billet)
    assert found == status
    assert detail in details
    assert "hunter2" not in details


def test_an_old_ledger_is_a_warning_and_is_left_as_it_is(billet, monkeypatch):
    before = billet.json("db version")
    with monkeypatch.context() as patch:
        patch.setattr(tables, "FORMAT", tables.FORMAT + 1)
        status, details = findings(billet)
    assert status == 1
    assert "billet db sync" in details
    assert billet.json("db version") == before


def test_a_ledger_that_is_too_new_is_a_failure(billet, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "ledger.sqlite")) as database, database:
        database.execute(f"UPDATE {tables.head.name} SET format = 99, oldest_format = 99")
    status, details = findings(billet)
    assert status == 2
    assert "format 99" in details


def test_a_missing_ledger_is_a_failure_and_none_is_made(billet, tmp_path):
    (tmp_path / "ledger.sqlite").unlink()
    assert findings(billet)[0] == 2
    assert not (tmp_path / "ledger.sqlite").exists()


def test_a_crash_is_not_taken_for_a_warning(billet, monkeypatch):
    monkeypatch.setitem(upgrade._CHECKS, "Ledger", lambda conf: 1 / 0)
    assert billet("upgrade check").status == 255
