"""Failures of the SQLite driver, at a chosen step of a commit."""

import contextlib
import dataclasses
import sqlite3
from collections.abc import Callable

import sqlalchemy as sa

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
        hooks = {"do_execute": self._one, "do_executemany": self._many}
        for event, hook in hooks.items():
            sa.event.listen(sa.Engine, event, hook)
        try:
            yield self
        finally:
            for event, hook in hooks.items():
                sa.event.remove(sa.Engine, event, hook)

    def _one(self, cursor, statement, parameters, context):
        return self._run(cursor.execute, statement, parameters)

    def _many(self, cursor, statement, parameters, context):
        return self._run(cursor.executemany, statement, parameters)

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
        execute(statement, parameters)
        return True


def _failure():
    error = sqlite3.OperationalError("disk I/O error")
    error.sqlite_errorcode = sqlite3.SQLITE_IOERR
    return error
