"""Spaces out the sign-ins that Keystone refuses, so that an old password does not lock the user."""

import threading
import time
from collections.abc import Callable
from typing import Any

from keystoneauth1 import exceptions
from keystoneauth1.identity.base import BaseIdentityPlugin

# These are the seconds to wait after each refusal in a row. The last one repeats.
PAUSES = (15, 60, 240, 600)


class SignInRefused(exceptions.ClientException):
    """Keystone has just refused the credentials, or did so too recently to be asked again."""

    def __init__(self, source: str) -> None:
        super().__init__(f"Keystone refused the credentials in {source}")
        self.cure = "Correct them or unlock the user, and then send SIGHUP."


class Backoff:
    """The refusals of one set of credentials."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()  # Sessions that share credentials try them one at a time.
        self._refusals = 0
        self._not_before = clock()

    def attempt(self, sign_in: Callable[[], Any], source: str) -> Any:
        with self._lock:
            if self._clock() < self._not_before:
                raise SignInRefused(source)
            try:
                access = sign_in()
            except (exceptions.Unauthorized, exceptions.Forbidden):
                self._not_before = self._clock() + PAUSES[min(self._refusals, len(PAUSES) - 1)]
                self._refusals += 1
                raise SignInRefused(source) from None
            self._refusals = 0
            return access

    def end_pause(self) -> None:
        self._not_before = self._clock()


# Keystone counts a user's failures wherever they come from, and a volume agent has a session for
# each back end. The keys are hashes of the credentials.
_backoffs: dict[str, Backoff] = {}


def back_off(plugin: object, source: str) -> None:
    """Make a new plug-in back off, beginning with one try at once. ``source`` is for messages."""
    if not isinstance(plugin, BaseIdentityPlugin):
        return  # It has a fixed token, or none.
    key = plugin.get_cache_id()
    backoff = _backoffs.setdefault(key, Backoff()) if key else Backoff()
    backoff.end_pause()
    sign_in = plugin.get_auth_ref

    def get_auth_ref(session: Any, **options: Any) -> Any:
        return backoff.attempt(lambda: sign_in(session, **options), source)

    # A wrapper class would hide the other methods that some plug-ins override.
    plugin.get_auth_ref = get_auth_ref  # type: ignore[method-assign]
