"""A SQLite ledger that is restored, deleted, replaced or overwritten under a scheduler."""

import contextlib
import io
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from scheduler.ledger import direct, journal, opening, tables, transfer, urls
from scheduler.model.errors import Unavailable
from tests.support.restores import Running, stored_claims

SUFFIXES = ("", "-wal", "-shm")
TABLES = (*tables.metadata.tables, tables.VERSION_TABLE)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ledger.sqlite"


@pytest.fixture
def url(path):
    return f"sqlite:///{path}"


@pytest.fixture
def running(url):
    with Running(url) as running:
        running.claim("a", "b")
        yield running


@pytest.fixture
def backup(running, path):
    """A copy that has a and b. The ledger goes on to have c as well."""
    backup = path.with_name("backup")
    sql(path, f"VACUUM INTO '{backup}'")
    running.claim("c")
    return backup


def sql(path, script):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def overwrite(source, target):
    """In another process, since closing a descriptor here would drop SQLite's locks."""
    subprocess.run(["cp", source, target], check=True)


def delete(path, suffixes=SUFFIXES):
    for suffix in suffixes:
        Path(f"{path}{suffix}").unlink()


def assert_serves(running, url, claims):
    assert running.claims() == claims
    running.claim("new")
    running.manager.keep_records()
    assert running.problem() is None
    assert stored_claims(url) == claims | {"new"}
    running.ledger.close()
    assert stored_claims(url) == claims | {"new"}


@pytest.mark.parametrize("suffixes", [SUFFIXES, [""]])
def test_deleted_files_are_unavailable_until_one_is_back(running, backup, path, url, suffixes):
    delete(path, suffixes)
    running.assert_unavailable()
    assert "deleted or moved" in running.problem()
    assert not path.exists()
    shutil.copy(backup, path)
    assert_serves(running, url, {"a", "b"})


def test_files_deleted_during_a_commit_fail_it(running, path, monkeypatch):
    execute = direct.execute

    def deleting(connection, statement, values=()):
        if statement == "COMMIT":
            delete(path)
        return execute(connection, statement, values)

    monkeypatch.setattr(direct, "execute", deleting)
    running.assert_unavailable()


def test_a_file_that_is_moved_away_and_back_loses_nothing(running, path, url):
    aside = path.rename(path.with_name("aside"))
    running.assert_unavailable()
    aside.rename(path)
    assert_serves(running, url, {"a", "b"})


def test_a_file_renamed_into_place_is_not_mixed_with_the_old_log(running, backup, path, url):
    aside = path.rename(path.with_name("aside"))
    backup.rename(path)
    with pytest.raises(Unavailable, match="replaced"):
        running.manager.keep_records()
    assert_serves(running, url, {"a", "b"})
    assert stored_claims(f"sqlite:///{aside}") == {"a", "b", "c"}


@pytest.mark.parametrize("suffixes", [["-wal"], ["-shm"], ["-wal", "-shm"]])
def test_a_deleted_log_loses_nothing(running, path, url, suffixes):
    delete(path, suffixes)
    running.claim("c")
    assert_serves(running, url, {"a", "b", "c"})


SECOND_SCHEDULER = """
import sys
from tests.support.restores import Running

with Running(sys.argv[1]) as running:
    for line in sys.stdin:
        running.claim(line.strip())
        print(*sorted(running.claims()), flush=True)
"""


@pytest.mark.parametrize("suffixes", [["-wal"], ["-shm"], ["-wal", "-shm"]])
def test_two_schedulers_stay_on_one_log(running, path, url, suffixes, pytestconfig):
    command = [sys.executable, "-c", SECOND_SCHEDULER, url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, **pipes) as other:
        print("c", file=other.stdin, flush=True)
        assert other.stdout.readline() == "a b c\n"
        delete(path, suffixes)
        running.claim("d")
        assert other.communicate("e\n")[0] == "a b c d e\n"
    assert_serves(running, url, set("abcde"))


def test_an_overwritten_file_is_not_mixed_with_the_old_log(running, backup, path, url):
    overwrite(backup, path)
    delete(path, ["-wal", "-shm"])
    assert_serves(running, url, {"a", "b"})


def test_a_file_overwritten_under_its_old_log_is_checked(running, backup, path, url):
    """The old log has every page that the copy changes, so here the result is the old ledger."""
    number = running.manager.position[1]
    overwrite(backup, path)
    assert running.ledger.since(number) is None
    assert_serves(running, url, {"a", "b", "c"})


@pytest.mark.parametrize("content", [b"", b"x" * 8192])
def test_a_file_overwritten_with_no_ledger_is_unavailable(running, backup, path, url, content):
    junk = path.with_name("junk")
    junk.write_bytes(content)
    overwrite(junk, path)
    running.assert_unavailable()
    delete(path)
    backup.rename(path)
    assert_serves(running, url, {"a", "b"})


def test_an_emptied_log_is_noticed(running, path, url):
    sql(path, "PRAGMA wal_checkpoint(TRUNCATE)")
    running.claim("c")
    Path(f"{path}-wal").write_bytes(b"")
    assert_serves(running, url, {"a", "b"})


def test_a_checkpoint_is_not_taken_for_overwriting(running, path):
    for consumer in "cde":
        sql(path, "PRAGMA wal_checkpoint(RESTART)")
        assert running.ledger.since(running.manager.position[1]) == []
        running.claim(consumer)


@pytest.mark.parametrize(("upkeep", "restart"), [("VACUUM", False), ("ANALYZE", True)])
def test_upkeep_fails_no_call_when_a_later_commit_checkpoints_it(url, path, upkeep, restart):
    with contextlib.ExitStack() as stack:
        running = stack.enter_context(Running(url))
        running.claim("a")
        sql(path, "CREATE TABLE spare AS SELECT zeroblob(200000); DROP TABLE spare")
        sql(path, "PRAGMA wal_checkpoint(RESTART)")
        running.claim("b")
        sql(path, upkeep)
        if restart:
            running = stack.enter_context(Running(url))
        checkpointed_at = path.stat().st_mtime_ns
        while path.stat().st_mtime_ns == checkpointed_at:
            running.manager.call("renew_claims", {"consumers": ["a"]})
        assert_serves(running, url, {"a", "b"})


@pytest.mark.parametrize("checksums", [True, False])
@pytest.mark.parametrize("later", ["", "c"])
def test_a_dump_restored_a_statement_at_a_time(running, path, url, later, checksums):
    if not checksums:  # The tokens are made as the first release wrote them.
        sql(
            path,
            "UPDATE billet_head SET token = replace(token, 'r', '0');"
            "UPDATE billet_journal SET token = replace(token, 'r', '0'),"
            " parent = replace(parent, 'r', '0')",
        )
    with contextlib.closing(sqlite3.connect(path)) as connection:
        dump = [line for line in connection.iterdump() if line.startswith(("CREATE", "INSERT"))]
    running.claim(*later)
    sql(path, "".join(f"DROP TABLE {table};" for table in TABLES))
    last = max(n for n, line in enumerate(dump) if line.startswith('INSERT INTO "billet_rows'))
    for statement in dump[: last + 1]:
        running.assert_unavailable()
        sql(path, statement)
    sql(path, "".join(dump[last + 1 :]))
    assert_serves(running, url, {"a", "b"})


@pytest.mark.parametrize(
    ("damage", "sign"),
    [
        ("DELETE FROM billet_rows WHERE name = CAST('claims/a' AS BLOB)", "1 rows are not the 2"),
        ("DELETE FROM billet_rows WHERE name = CAST('claims/b' AS BLOB)", "row 'b' is not as"),
        ("UPDATE billet_head SET number = number - 1", "goes past its head"),
    ],
)
def test_rows_changed_by_hand_are_noticed(url, path, damage, sign, monkeypatch):
    with Running(url) as running:
        running.claim("a", "b")
        running.ledger.trim(entries=1)
        sql(path, damage)
        later = journal.time.monotonic() + 2
        monkeypatch.setattr(journal.time, "monotonic", lambda: later)
        assert sign in running.problem()
        running.assert_unavailable()
    with pytest.raises(Unavailable, match=sign):
        stored_claims(url)
    with opening.connected(urls.backend_for(url, opening.TIMEOUTS), create=False) as connection:
        with pytest.raises(Unavailable, match=sign):
            transfer.export(connection, io.BytesIO())
        assert transfer.export(connection, io.BytesIO(), check=False)["claims"] >= 1
