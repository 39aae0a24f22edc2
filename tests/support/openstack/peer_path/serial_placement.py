"""Placement's WSGI application, serving one request at a time.

When two writes meet, Placement retries one on a second connection while the first still has
SQLite's only lock, and so waits for itself. Clients still race, between their requests.
"""

import threading

from wsgi_applications import load

_application = load("placement.wsgi.api")
_turn = threading.Lock()


def application(environ, start_response):
    with _turn:
        return _application(environ, start_response)
