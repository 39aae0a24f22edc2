"""One RPC call on its way to the manager, and how often it may be tried."""

import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from scheduler.engine.context import Exclude
from scheduler.manager import Manager
from scheduler.model.claim import Claim

ATTEMPTS = 50
SECONDS = 40  # after which no new attempt starts: the caller is about to give up
GAVE_UP = "Placement refused one choice after another; try again"


class ManagerCall(NamedTuple):
    manager: Manager
    method: str
    arguments: Mapping[str, Any]
    request_id: str | None

    def run(self, exclude: Exclude) -> Any:
        return self.manager.call(self.method, self.arguments, exclude, self.request_id)

    def preview(self, exclude: Exclude) -> Mapping[str, Claim | None]:
        """The claims that the call would write. It changes nothing."""
        return self.manager.preview(self.method, self.arguments, exclude)


def attempts() -> Iterator[int]:
    deadline = time.monotonic() + SECONDS
    return (number for number in range(ATTEMPTS) if time.monotonic() < deadline)
