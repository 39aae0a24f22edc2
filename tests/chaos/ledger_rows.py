"""The claims, read straight from the database with none of the scheduler's code."""

import json
import zlib
from collections import defaultdict

from tests.support.databases import run_sql


def claim_documents(ledger_url):
    bodies = defaultdict(bytes)
    query = "SELECT name, body FROM billet_rows ORDER BY name, part"
    for name, part in run_sql(ledger_url, query):
        table, _, key = bytes(name).decode().partition("/")
        if table == "claims":
            bodies[key] += bytes(part)
    return {
        key: json.loads(body if body.startswith(b"{") else zlib.decompress(body))
        for key, body in bodies.items()
    }
