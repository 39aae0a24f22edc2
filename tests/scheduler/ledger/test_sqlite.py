"""Configuration, the SQLite file, and the private ledger."""

import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from scheduler.common import conf
from scheduler.ledger import connection, direct, opening
from scheduler.ledger.backends import Timeouts
from scheduler.ledger.opening import open_ledger, open_url, private_ledger
from scheduler.model.errors import BadInput, Unavailable
from scheduler.model.journal import Change, Entry
from tests.support.databases import run_sql
from tests.support.ledgers import append, claim, content


@pytest.fixture
def configure(tmp_path):
    def load(text):
        path = tmp_path / "billet.conf"
        path.write_text(text)
        return conf.load(["--config-file", str(path)], opening.register_opts)

    return load


@pytest.fixture
def path(tmp_path):
    """A closed ledger of many pages."""
    path = tmp_path / "ledger.sqlite"
    with contextlib.closing(open_url(f"sqlite:///{path}")) as ledger:
        append(ledger, *(Change("claims", str(n), {"host": "h" * 200}) for n in range(500)))
    return path


def test_the_default_is_a_durable_file_under_state_path(configure, tmp_path):
    state = tmp_path / "new" / "50%?#"
    with contextlib.closing(open_ledger(configure(f"[DEFAULT]\nstate_path = {state}"))) as ledger:
        assert [file.name for file in state.iterdir()] == ["ledger.sqlite"]
        pragmas = [sa.text(f"PRAGMA {name}") for name in ("journal_mode", "synchronous")]
        assert [ledger._connection.query(pragma)[0][0] for pragma in pragmas] == ["wal", 2]


def test_a_state_path_that_cannot_be_used_is_named(configure, path):
    with pytest.raises(BadInput, match="state_path"):
        open_ledger(configure(f"[DEFAULT]\nstate_path = {path}/below"))


def test_an_older_file_is_migrated_at_start(path):
    run_sql(f"sqlite:///{path}", "UPDATE billet_head SET format = 0")
    with contextlib.closing(open_url(f"sqlite:///{path}")) as ledger:
        assert len(content(ledger)[1]) == 500


@pytest.mark.parametrize(
    ("connection", "message"),
    [
        ("s3cret", "is not a URL"),
        ("mysql+pymysql://billet:s3cret", "is not a URL"),
        ("oracle://billet:s3cret@127.0.0.1/billet", "must start with"),
        ("mysql+pymysql://billet:s3cret@127.0.0.1", "names no database"),
        ("mysql+pymysql://billet:a@s3cret@127.0.0.1/billet", "%40"),
        ("mysql+pymysql://billet:a$s3cret@127.0.0.1/billet", r"as \$\$"),
        ("mysql+pymysql://billet:s3cret@127.0.0.1/billet?read_timeout=soon", "not valid"),
        ("sqlite://", "must name a file"),
        ("sqlite:///:memory:", "must name a file"),
        ("sqlite://var/lib/billet/ledger.sqlite", "must name a file"),
    ],
)
def test_a_bad_connection_is_explained_without_its_password(configure, connection, message, caplog):
    with pytest.raises(BadInput, match=message) as raised:
        opening.configured(configure(f"[database]\nconnection = {connection}"))
    assert "[database] connection" in str(raised.value)
    assert "s3cret" not in str(raised.value) + caplog.text


def test_connection_parameters_and_galera_s_wait_are_passed_on(configure):
    backend = opening.configured(
        configure(
            "[database]\nconnection = mysql://billet:s3cret@127.0.0.1/billet?charset=utf8\n"
            "connection_parameters = ssl_ca=/ca.pem\nmysql_wsrep_sync_wait = 1"
        )
    )
    assert backend.url.query == {"charset": "utf8", "ssl_ca": "/ca.pem"}
    assert backend.sync_wait == 1
    assert backend.name == "mysql://127.0.0.1/billet"


def test_a_missing_driver_names_the_extra(configure, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg2", None)
    with pytest.raises(BadInput, match=r"install billet-scheduler\[postgresql\]"):
        opening.configured(configure("[database]\nconnection = postgresql://127.0.0.1/billet"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:-1], "is cut short"),
        (lambda data: data[:-512], "is cut short"),
        (lambda data: data[:4096], "malformed"),
        (lambda data: data[:-4096], "malformed"),
        (lambda data: data[:-8192] + bytes(8192), "damaged|malformed"),
        (lambda data: b"x" * len(data), "not a database"),
    ],
)
def test_a_spoiled_file_is_refused_and_left_as_it_is(path, spoil, message):
    spoiled = spoil(path.read_bytes())
    path.write_bytes(spoiled)
    with pytest.raises(BadInput, match=message):
        open_url(f"sqlite:///{path}")
    assert path.read_bytes() == spoiled


def test_a_log_without_its_ledger_is_refused(path):
    path.rename(f"{path}-wal")
    with pytest.raises(BadInput, match="is missing"):
        open_url(f"sqlite:///{path}")
    assert not path.exists()


def test_a_held_lock_times_out_and_queued_callers_do_not_wait_again(path, monkeypatch):
    monkeypatch.setattr(connection, "FAIL_FAST_SECONDS", 3600)
    url = f"sqlite:///{path}"
    with contextlib.closing(open_url(url, Timeouts(lock=0))) as ledger:
        with contextlib.closing(open_url(url)) as holder, holder.locked():
            assert ledger.since(1) == []
            with pytest.raises(Unavailable, match="locked"):
                ledger.commit(claim(2, "a"))
        with pytest.raises(Unavailable, match="locked"):
            ledger.since(1)
        ledger._connection._fail_fast_until -= 3600
        assert ledger.commit(claim(2, "a"))


def test_a_full_disk_is_unavailable_and_loses_nothing(path):
    large = Entry(2, [Change("claims", f"new-{n}", {"host": "h" * 200}) for n in range(500)])
    with contextlib.closing(open_url(f"sqlite:///{path}")) as ledger:
        before = content(ledger)
        ledger._connection.query(sa.text("PRAGMA max_page_count = 1"))
        with pytest.raises(Unavailable, match="full"):
            ledger.commit(large)
        assert content(ledger) == before
        assert ledger.commit(large)


def test_private_ledgers_are_separate_and_serve_any_thread():
    one, other = private_ledger(), private_ledger()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(one.commit, claim(1, "a")).result()
        pool.submit(one.reports.save, {"agent": {}}).result()
    assert one.id != other.id
    assert (content(one), content(other)) == ((1, {("claims", "a"): {}}), (0, {}))
    assert [key for key, _, _ in one.reports.load()] == ["agent"]


@pytest.mark.parametrize("step", ["BEGIN", "UPDATE", "INSERT", "DELETE", "COMMIT"])
def test_a_private_ledger_survives_a_failure_at_each_step(step, monkeypatch):
    ledger, execute = private_ledger(), direct.execute
    ledger.commit(claim(1, "a"))

    def spoil(connection, sql, values=()):
        statement = ["SELECT injected"] if sql.startswith(step) else [sql, values]
        return execute(connection, *statement)

    with monkeypatch.context() as patch, pytest.raises(Unavailable, match="injected"):
        patch.setattr(direct, "execute", spoil)
        ledger.commit(claim(2, "b"))
    assert content(ledger) == (1, {("claims", "a"): {}})
    assert ledger.commit(claim(2, "b"))
