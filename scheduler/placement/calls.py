"""One RPC call on its way to the manager, and the limits on retrying it."""

import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from scheduler.engine.context import Exclude
from scheduler.manager import Manager
from scheduler.model.claim import Claim

ATTEMPTS = 50
SECONDS = 40  # No attempt starts later than this, because the caller is about to time out.
GAVE_UP = "Placement refused one choice after another; try again"


class ManagerCall(NamedTuple):
    manager: Manager
    method: str
    arguments: Mapping[str, Any]
    request_id: str | None

    def run(self, exclude: Exclude) -> Any:
        """Have the manager serve the call, without the hosts that ``exclude`` rules out."""
        return self.manager.call(self.method, self.arguments, exclude, self.request_id)

    def preview(self, exclude: Exclude) -> Mapping[str, Claim | None]:
        """The claims that the call would write, by consumer. A preview changes nothing."""
        return self.manager.preview(self.method, self.arguments, exclude)


def attempts() -> Iterator[int]:
    """Yield once for each attempt, until the attempts or the time run out."""
    deadline = time.monotonic() + SECONDS
    for number in range(ATTEMPTS):
        if time.monotonic() >= deadline:
            return
        yield number
