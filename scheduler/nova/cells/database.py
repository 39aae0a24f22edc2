"""A read-only connection to one of Nova's databases."""

import re

from scheduler.ledger.backends import Timeouts
from scheduler.ledger.connection import Connection
from scheduler.ledger.urls import backend_for

_READ_ONLY = {
    "sqlite": "PRAGMA query_only = ON",
    "mysql": "SET SESSION TRANSACTION READ ONLY",
    "postgresql": "SET default_transaction_read_only = on",
}
# DevStack's URLs name an SQLAlchemy plug-in, which counts queries and is installed only for Nova.
_PLUGIN = re.compile(r"(?<=[?&])plugin=[^&]*&?")


def connect(url: str, title: str, option: str) -> Connection:
    """A connection on which the server refuses every write. It is opened when first used.

    Raises ``BadInput``, which names ``option``, if the URL is not usable.
    """
    backend = backend_for(_PLUGIN.sub("", url), Timeouts(), option)
    backend.session_setup.append(_READ_ONLY[backend.engine.dialect.name])
    return Connection(backend, title, option)
