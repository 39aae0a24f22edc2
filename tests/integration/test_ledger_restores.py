"""Dumps made and restored by the servers' own tools, under schedulers that run or start."""

import contextlib
import os
import re
import subprocess

import pytest
import sqlalchemy as sa

from scheduler.model.errors import BadInput, Unavailable
from tests.support.databases import PASSWORD, USER, run_sql
from tests.support.ledger_servers import SERVERS
from tests.support.processes import LOOPBACK, wait_until
from tests.support.restores import Running, stored_claims


@pytest.fixture(scope="module", params=SERVERS)
def server(request):
    with SERVERS[request.param]() as running:
        yield running


@pytest.fixture
def url(server):
    return server.fresh()


def run_tool(server, url, command, text=None):
    user = "--user" if server.family == "mysql" else "--username"
    where = [f"--host={LOOPBACK}", f"--port={server.port}", f"{user}={USER}"]
    env = os.environ | {"MYSQL_PWD": PASSWORD, "PGPASSWORD": PASSWORD}
    command = [*command, *where, sa.make_url(url).database]
    done = subprocess.run(command, input=text, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def steps(server, dump):
    """A dump's statements that change tables, each with the settings that it needs."""
    if server.family == "mysql":
        return re.findall(r"^(?:DROP|CREATE|INSERT) .*?;$", dump, re.MULTILINE | re.DOTALL)
    pattern = r"^(?:COPY .*?^\\\.|(?:ALTER|DROP|CREATE|SELECT pg_catalog.setval).*?;)$"
    return re.findall(pattern, dump, re.MULTILINE | re.DOTALL)


def next_second(server):
    """MariaDB tells to the second when a table was made, and no real ledger is that young."""
    if server.family == "mysql":
        [(now,)] = server.sql("SELECT unix_timestamp()")
        wait_until(lambda: server.sql(f"SELECT unix_timestamp(now(3)) > {now}.1 + 1")[0][0], "1 s")


def remove_checksums(url):
    """Make the tokens as the first release wrote them."""
    run_sql(url, "UPDATE billet_head SET token = replace(token, 'r', '0')")
    run_sql(
        url,
        "UPDATE billet_journal"
        " SET token = replace(token, 'r', '0'), parent = replace(parent, 'r', '0')",
    )


@pytest.mark.parametrize("checksums", [True, False])
@pytest.mark.parametrize("later", ["", "c"])
def test_nothing_is_acknowledged_from_the_head_s_restore_to_the_rows(server, url, later, checksums):
    with Running(url) as running, Running(url) as idle:
        running.claim("a", "b")
        running.manager.keep_records()
        if not checksums:
            remove_checksums(url)
        assert running.claims() == idle.claims() == {"a", "b"}
        options = ["--skip-extended-insert"] if server.family == "mysql" else []
        statements = steps(server, run_tool(server, url, [*server.dump_command, *options]))
        running.claim(*later)
        next_second(server)
        first = next(n for n, s in enumerate(statements) if re.match("DROP TABLE.*_(head|rows)", s))
        last = max(n for n, s in enumerate(statements) if "billet_rows" in s)
        for number, statement in enumerate(statements):
            run_tool(server, url, server.load_command, statement + "\n")
            if first <= number < last:
                running.assert_unavailable()
                with contextlib.suppress(Unavailable):
                    running.manager.keep_records()
                if run_sql(url, tables_query(server)):  # An empty database is a first start.
                    with pytest.raises((Unavailable, BadInput)):
                        stored_claims(url)
        idle.claim("d")
        running.claim("e")
        running.manager.keep_records()
        assert running.claims() == idle.claims() == stored_claims(url) == set("abde")
        assert running.problem() is None


def tables_query(server):
    schema = "database()" if server.family == "mysql" else "'public'"
    return (
        "SELECT 1 FROM information_schema.tables"
        f" WHERE table_schema = {schema} AND table_name <> 'billet_revision'"
    )


def test_a_commit_right_after_the_very_same_head_is_back_is_refused(server, url):
    with Running(url) as running:
        running.claim("a", "b")
        statements = steps(server, run_tool(server, url, server.dump_command))
        next_second(server)
        head = next(n for n, s in enumerate(statements) if re.match("(INSERT|COPY).*_head", s))
        run_tool(server, url, server.load_command, "\n".join([*statements[: head + 1], ""]))
        running.assert_unavailable()
        run_tool(server, url, server.load_command, "\n".join([*statements[head + 1 :], ""]))
        assert running.claims() == {"a", "b"}


def test_a_whole_dump_is_reloaded(server, url):
    with Running(url) as running:
        running.claim("a", "b")
        dump = run_tool(server, url, server.dump_command)
        running.claim("c")
        run_tool(server, url, server.load_command, dump)
        running.claim("d")
        assert running.claims() == stored_claims(url) == set("abd")


def test_rebuilding_the_tables_fails_no_call(server, url):
    with Running(url) as running:
        running.claim("a")
        next_second(server)
        rebuild = {
            "mysql": "OPTIMIZE TABLE billet_head, billet_rows",
            "postgresql": "VACUUM FULL",
        }
        run_sql(url, rebuild[server.family])
        running.claim("b")
        assert running.claims() == stored_claims(url) == {"a", "b"}
