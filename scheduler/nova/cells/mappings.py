"""The cells and the mapped hosts that Nova's API database lists."""

from typing import NamedTuple
from urllib.parse import urlsplit

import sqlalchemy as sa

from scheduler.ledger.connection import Connection
from scheduler.model.errors import BadInput

CELL0 = "00000000-0000-0000-0000-000000000000"  # It has only servers that were never placed.

_CELLS = sa.text("SELECT uuid, name, database_connection, disabled FROM cell_mappings")
_HOSTS = sa.text("SELECT host FROM host_mappings")


class CellMapping(NamedTuple):
    """Never log one of these, since its URL has a password."""

    uuid: str
    name: str
    url: str  # It may have placeholders.
    disabled: bool = False


def read_cells(api_database: Connection) -> list[CellMapping]:
    return [
        CellMapping(uuid, name or uuid, url or "", bool(disabled))
        for uuid, name, url, disabled in api_database.query(_CELLS)
        if uuid != CELL0
    ]


def read_hosts(api_database: Connection) -> frozenset[str]:
    """The hosts of nova-compute services that Nova's conductor can find a cell for."""
    return frozenset(host for (host,) in api_database.query(_HOSTS))


def fill_in(cell: CellMapping, template: str | None) -> str:
    """The cell's URL, with each placeholder replaced by that part of ``template``."""
    if template is None:
        return cell.url
    try:
        return cell.url.format_map(_url_parts(template))
    except (LookupError, ValueError, AttributeError):
        return cell.url  # Nova too takes it as it stands, since a password may have a brace.


def require_filled_in(cell: CellMapping, url: str) -> None:
    """Raise ``BadInput`` if a placeholder is left where a database's address should be."""
    scheme, _, rest = url.partition("://")
    if "{" in scheme or "{" in rest.rpartition("@")[2].partition("?")[0]:
        raise BadInput(
            f"The URL of cell {cell.name} has placeholders. Set [nova] cell_database_template to "
            "Nova's [database] connection."
        )


def _url_parts(url: str) -> dict[str, object]:
    parts = urlsplit(url)
    names = ("scheme", "username", "password", "hostname", "port", "query", "fragment")
    return {name: getattr(parts, name) for name in names} | {"path": parts.path.lstrip("/")}
