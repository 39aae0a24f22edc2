"""Work that is done again and again in the background."""

import logging
import threading
from collections.abc import Callable

from scheduler.common.conf_check import safe_message
from scheduler.model.errors import BilletError

LOG = logging.getLogger(__name__)


def repeat(
    action: Callable[[], None], seconds: float, stopping: threading.Event, heading: str
) -> None:
    """Run an action, pausing between rounds, until told to stop. A lasting error is logged once."""
    complaint = None
    while not stopping.is_set():
        try:
            action()
            complaint = None
        except Exception as error:  # a loop must outlive whatever one round meets
            message = safe_message(error)
            if message != complaint and not stopping.is_set():
                is_bug = not isinstance(error, BilletError)
                LOG.warning("%s: %s", heading, message, exc_info=is_bug)
            complaint = message
        stopping.wait(seconds)
