"""The files that ``billet db export`` writes and ``billet db import`` reads."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from scheduler.ledger import transfer
from scheduler.model.errors import Unavailable
from tests.support.ledger_command_suite import Commands, everything
from tests.support.processes import PATIENCE


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/ledger.sqlite"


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
        def fail(connection, last, ledger_format):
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
