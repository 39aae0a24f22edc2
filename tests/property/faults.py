"""Failures of the SQLite driver, at a chosen step of a commit."""

import contextlib
import dataclasses
import functools
import sqlite3
from collections.abc import Callable
from unittest import mock

STEPS = (
    "BEGIN IMMEDIATE",
    "UPDATE billet_head",
    "INSERT INTO billet_journal",
    "DELETE FROM billet_rows",
    "INSERT INTO billet_rows",
    "COMMIT",
    "SELECT billet_head",
)


@dataclasses.dataclass
class Fault:
    step: str
    after: bool = False  # the statement runs, and its answer is lost
    lasting: bool = False  # every later statement fails too
    # Instead of a failure: what another scheduler does just before the step.
    rival: Callable[[], None] | None = None
    struck: bool = False


class Driver:
    def __init__(self):
        self.fault = None

    @contextlib.contextmanager
    def installed(self):
        """Applies to the connections that are opened meanwhile."""
        run = self._run

        class Cursor(sqlite3.Cursor):
            def execute(self, statement, parameters=()):
                return run(super().execute, statement, parameters)

        class Connection(sqlite3.Connection):
            def cursor(self):
                return super().cursor(Cursor)

        with mock.patch("sqlite3.connect", functools.partial(sqlite3.connect, factory=Connection)):
            yield self

    def _run(self, execute, statement, parameters):
        fault = self.fault
        if fault and fault.struck and fault.lasting:
            raise _failure()
        if fault and not fault.struck and statement.startswith(fault.step):
            fault.struck = True
            if fault.rival:
                fault.rival()
            else:
                if fault.after:
                    execute(statement, parameters)
                raise _failure()
        return execute(statement, parameters)


def _failure():
    return sqlite3.OperationalError("disk I/O error")
