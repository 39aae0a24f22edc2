"""The requests that Nova's API database keeps for its servers."""

import json
from collections.abc import Sequence

import sqlalchemy as sa

from scheduler.common.batches import batches
from scheduler.ledger.connection import Connection
from scheduler.model.journal import Document

_AT_ONCE = 200
_SPECS = sa.table("request_specs", sa.column("instance_uuid"), sa.column("spec", sa.Text))
# A request is about 5 kB, and most have neither of these objects in them.
_WITH_PARTS = sa.select(_SPECS).where(
    _SPECS.c.instance_uuid.in_(sa.bindparam("servers", expanding=True)),
    _SPECS.c.spec.contains('"InstanceNUMACell"') | _SPECS.c.spec.contains('"InstancePCIRequest"'),
)


def with_parts(api_database: Connection, servers: Sequence[str]) -> dict[str, Document]:
    """By server, the ``RequestSpec`` of each that has a NUMA topology or PCI requests."""
    return {
        server: json.loads(text)
        for batch in batches(servers, _AT_ONCE)
        for server, text in api_database.query(_WITH_PARTS, {"servers": batch})
    }
