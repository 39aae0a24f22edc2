"""Shows nodes by name in tables. Answers have their UUIDs, which mean nothing to a person."""

import dataclasses
import re
from collections.abc import Mapping

from scheduler.cli.output import Block, Table
from scheduler.model import limits

_HOST_COLUMNS = {"host", "from", "to", "alternates", "added", "removed", "hosts", "moving to"}
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def uuids_in(blocks: list[Block]) -> list[str]:
    """The hosts in these tables that may be nodes."""
    found: dict[str, None] = {}
    for table in (block for block in blocks if isinstance(block, Table)):
        places = [place for place, name in enumerate(table.columns) if name in _HOST_COLUMNS]
        for value in (row[place] for row in table.rows for place in places):
            names = value if isinstance(value, list) else [value]
            found |= {name: None for name in names if isinstance(name, str) and _UUID.match(name)}
    return list(found)[: limits.HOSTS]


def renamed(blocks: list[Block], names: Mapping[str, str]) -> list[Block]:
    def shown(value: object) -> object:
        if isinstance(value, list):
            return [shown(each) for each in value]
        return names.get(value, value) if isinstance(value, str) else value

    def with_names(table: Table) -> Table:
        is_host = [name in _HOST_COLUMNS for name in table.columns]
        rows = [
            [shown(value) if host else value for value, host in zip(row, is_host, strict=True)]
            for row in table.rows
        ]
        return dataclasses.replace(table, rows=rows)

    return [with_names(block) if isinstance(block, Table) else block for block in blocks]
