"""Small helpers for the ledger's tests."""

import base64
import random

from scheduler.model.journal import Change, Entry
from tests.support.databases import run_sql

HOSTILE_NAMES = [
    *("a", "A", "a ", " a", "a\0", "a\0b", "a/b", "", "á", "a\u0301", "ß", "ss", "1", "01"),
    *("😀", "😁", "\ud83d", "\ud83d\ude00", "\udc80", "\ufeff", "\u2028", "😀" * 255),
    *("'; DROP TABLE billet_rows; --", '"', "\\", "%", "%s", "%(name)s", ":name", "?", "_"),
    *("=1+1", "line\nbreak\r", "\x1b[2J"),
]


def claim(number, consumer):
    return Entry(number, [Change("claims", consumer, {})])


def append(ledger, *changes):
    assert ledger.commit(Entry(ledger.snapshot()[0] + 1, list(changes)))


def content(ledger):
    number, rows = ledger.snapshot()
    return number, {(row.table, row.key): row.value for row in rows}


def noise(size):
    """Text that no compression brings below ``size`` bytes."""
    return base64.b64encode(random.Random(size).randbytes(size)).decode()


def pass_time(url, seconds):
    for table in ("billet_rows", "billet_reports", "billet_decisions"):
        run_sql(url, f"UPDATE {table} SET written = written - :seconds", seconds=seconds)
