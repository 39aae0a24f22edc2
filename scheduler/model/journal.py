"""What passes between the rules and the ledger. The ledger stores documents and knows no rule."""

from typing import Any, Literal, NamedTuple

Document = dict[str, Any]
# The table "hosts" has a row only for each host that is disabled.
RowTable = Literal["claims", "departed", "aggregates", "groups", "hosts", "reservations", "slots"]
# "forgotten" never has a row. A deletion there tells every scheduler of a delete_host.
Table = Literal[RowTable, "forgotten"]


class Change(NamedTuple):
    """One row written, or deleted when ``value`` is None. An entry changes a row only once."""

    table: Table
    key: str
    value: Document | None


class Entry(NamedTuple):
    """Changes that commit together. Numbers start at 1 and have no gaps."""

    number: int
    changes: list[Change]


class Row(NamedTuple):
    """A current row, and the seconds since it was last written, by the database's clock."""

    table: Table
    key: str
    value: Document
    age: float
