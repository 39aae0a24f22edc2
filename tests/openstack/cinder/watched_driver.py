"""Billet's driver, with a line in the log for each kind of SQL statement that its own code sends.

This runs inside cinder-scheduler.
"""

import logging
import traceback

import sqlalchemy

from scheduler.cinder.driver import BilletScheduler

__all__ = ["BilletScheduler"]

_seen = set()


@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def _note(connection, cursor, statement, parameters, context, many):
    verb = statement.split()[0]
    callers = (frame.f_globals["__name__"] for frame, _ in traceback.walk_stack(None))
    if verb not in _seen and any(name.startswith("scheduler.") for name in callers):
        _seen.add(verb)
        logging.getLogger(__name__).warning("SQL under Billet's code: %s", verb)
