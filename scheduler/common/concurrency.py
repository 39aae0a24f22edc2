"""The choice between native threads and eventlet. No other module knows of eventlet."""

import contextlib
import os
import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from scheduler.common import service_backend

if TYPE_CHECKING:  # eventlet should be the first to import it
    import threading

T = TypeVar("T")


def start() -> None:
    """Apply ``BILLET_CONCURRENCY``. A daemon calls this before it imports anything else."""
    hush()
    choice = os.environ.get("BILLET_CONCURRENCY") or "threading"
    if choice not in ("threading", "eventlet"):
        _refuse(f"BILLET_CONCURRENCY must be threading or eventlet, not {choice!r}")
    if choice == "eventlet":
        try:
            import eventlet
        except ImportError:
            _refuse("BILLET_CONCURRENCY=eventlet needs the eventlet extra to be installed")
        eventlet.monkey_patch()

    service_backend.choose(choice)


def hush() -> None:
    """Hide the long warning that eventlet gives when oslo.messaging imports it."""
    warnings.filterwarnings("ignore", message=r"\s*Eventlet is deprecated")
    warnings.filterwarnings("ignore", module=r"dns\.")


def is_green() -> bool:
    """Whether threads in this process are eventlet's."""
    patcher = sys.modules.get("eventlet.patcher")
    return patcher is not None and bool(patcher.is_monkey_patched("thread"))


def run_native(work: Callable[[], T]) -> T:
    """Run work that blocks outside Python, which would otherwise stall every green thread."""
    if not is_green():
        return work()
    from eventlet import tpool

    result: T = tpool.execute(work)
    return result


def join(thread: "threading.Thread", seconds: float | None) -> None:
    """Wait a while for a thread to end. On Python 3.13, eventlet's join raises if it does not."""
    if not is_green():
        thread.join(seconds)
        return
    import eventlet

    with contextlib.suppress(eventlet.Timeout):
        thread.join(seconds)


def _refuse(message: str) -> None:
    print(message, file=sys.stderr)
    raise SystemExit(2)
