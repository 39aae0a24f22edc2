"""The servers that the ledger's tests run on. ``BILLET_TEST_DATABASES`` names others."""

import os

from tests.support.databases import MariaDB, MySQL8, PostgreSQL
from tests.support.galera import Galera

_KNOWN = {server.name: server for server in (MariaDB, PostgreSQL, MySQL8, Galera)}
_CHOSEN = os.environ.get("BILLET_TEST_DATABASES") or "mariadb,postgresql"
SERVERS = {name: _KNOWN[name] for name in _CHOSEN.split(",")}
