"""What the callers did and were told, timed on one clock."""

import json
import threading
import time
from math import inf
from typing import Any, NamedTuple

import oslo_messaging
from kombu.exceptions import OperationalError

OK = "ok"
# The call may have taken effect, or may yet: a frozen scheduler runs it when it wakes.
UNKNOWN = "unknown"


class Call(NamedTuple):
    """One attempt at an RPC, or one thing done to the fleet: ``build``, ``destroy``, ``shrink``.

    ``outcome`` is OK, UNKNOWN or the name of an error, whose text is then the ``result``.
    """

    method: str
    arguments: dict
    start: float
    end: float
    outcome: str = OK
    result: Any = None
    server: str | None = None  # the scheduler that was called, if the caller chose one


class History:
    def __init__(self):
        self.calls = []
        self._unanswered = {}  # by thread
        self._lock = threading.Lock()

    def call(self, client, method, **arguments):
        """Make one attempt with a bare oslo.messaging client, and record it."""
        with self._lock:
            start = time.monotonic()
            self._unanswered[threading.get_ident()] = Call(method, arguments, start, inf, UNKNOWN)
        try:
            outcome, result = OK, client.call({}, method, **arguments)
        except oslo_messaging.RemoteError as error:
            # The ledger can go away between a commit and its acknowledgement.
            outcome = UNKNOWN if error.exc_type == "Unavailable" else error.exc_type
            result = error.value
        except (oslo_messaging.MessagingException, OperationalError, OSError) as error:
            outcome, result = UNKNOWN, repr(error)
        end = time.monotonic()
        call = Call(method, arguments, start, end, outcome, result, client.target.server)
        with self._lock:
            del self._unanswered[threading.get_ident()]
            self.calls.append(call)
        return call

    def so_far(self):
        """The history while callers still run. A call that is under way may have taken effect."""
        with self._lock:
            return [*self.calls, *self._unanswered.values()]

    def note(self, method, **arguments):
        now = time.monotonic()
        self.calls.append(Call(method, arguments, now, now))

    def count(self, method, outcome=OK):
        return sum((call.method, call.outcome) == (method, outcome) for call in self.calls)

    def save(self, path):
        path.write_text("".join(json.dumps(call._asdict()) + "\n" for call in self.calls))
