"""Hooks with which a test sees the requests to another service, and delays or loses them."""

import contextlib
import threading


class Lost(Exception):
    """A hook raises this to leave the request without an answer."""


def lose(*request):
    raise Lost


def _let_through(method, path):
    pass


class RequestHooks:
    """``before`` and ``after`` are called with each request's method and path.

    ``requests`` lists those that arrived.
    """

    def __init__(self):
        self.requests = []
        self.before = self.after = _let_through

    @property
    def writes(self):
        return [request for request in self.requests if request[0] != "GET"]

    def once(self, method, fragment, action, when="before"):
        """Run ``action`` at the first such request. Returns an event, set when that arrives."""
        arrived = threading.Event()

        def hook(its_method, path):
            if its_method == method and fragment in path and not arrived.is_set():
                arrived.set()
                action()

        setattr(self, when, hook)
        return arrived

    def always(self, method, fragment, action):
        """Run ``action`` before every such request."""

        def hook(its_method, path):
            if its_method == method and fragment in path:
                action()

        self.before = hook

    @contextlib.contextmanager
    def shut(self):
        """Lose every request, as in an outage."""
        self.before = lose
        try:
            yield
        finally:
            self.before = _let_through
