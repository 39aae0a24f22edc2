"""Writing results in each format. Every cell and line passes through here, and is made safe."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from scheduler.model.errors import BadInput
from scheduler.model.text import natural, printable, quoted

# A spreadsheet runs such text as a formula unless a quote comes first. Text that already has
# quotes there gets one more, so that ``unguarded`` can always remove exactly one.
_FORMULA = re.compile(r"'*\s*[=+\-@]")


class Figures(str):
    """A cell's text, with the numbers in it. Each has a name to add to its column's heading."""

    numbers: Mapping[str, float | None]

    def __new__(cls, text: str, numbers: Mapping[str, float | None]) -> "Figures":
        made = super().__new__(cls, text)
        made.numbers = numbers
        return made


@dataclass(frozen=True)
class Table:
    """Rows under headings. With ``record``, its one row is shown a field to a line."""

    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    record: bool = False

    def pick(self, wanted: Sequence[str]) -> "Table":
        """Keep the named columns, in the order asked for."""
        known = [_key(column) for column in self.columns]
        for name in wanted:
            if _key(name) not in known:
                raise BadInput(f"--column: no column {quoted(name)}; there are {', '.join(known)}")
        places = [known.index(_key(name)) for name in wanted]
        rows = [[row[place] for place in places] for row in self.rows]
        return replace(self, columns=[self.columns[place] for place in places], rows=rows)

    def sorted(self) -> "Table":
        """The rows in the order of their first cells, with ``rack2`` before ``rack10``."""
        return replace(self, rows=sorted(self.rows, key=lambda row: natural(cell(row[0]))))

    def as_numbers(self) -> "Table":
        """Each number of a cell of ``Figures`` in a column of its own."""
        table = replace(self, columns=[], rows=[[] for _ in self.rows])
        for place, heading in enumerate(self.columns):
            cells = [row[place] for row in self.rows]
            numbers = [each.numbers if isinstance(each, Figures) else {} for each in cells]
            names = dict.fromkeys(name for each in numbers for name in each)
            for name in names:
                values = (each.get(name) for each in numbers)
                table = table.with_column(f"{heading} {name}".strip(), values)
            if not names:
                table = table.with_column(heading, cells)
        return table

    def with_column(self, name: str, values: Iterable[object]) -> "Table":
        rows = [[*row, value] for row, value in zip(self.rows, values, strict=True)]
        return replace(self, columns=[*self.columns, name], rows=rows)


# A string is a line of prose, shown in the table format only.
Block = Table | str


def record(fields: Mapping[str, object]) -> Table:
    """One thing's fields."""
    return Table(list(fields), [list(fields.values())], record=True)


def cell(value: object) -> str:
    """Any plain value as one line of text."""
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{round(value, 3) + 0:.15g}"  # Adding 0 turns -0.0 into 0.0.
        case list() | tuple():
            return ", ".join(map(cell, value))
        case dict():
            return ", ".join(f"{cell(key)}={cell(item)}" for key, item in value.items())
    return printable(value)


def as_table(blocks: Iterable[Block]) -> str:
    """Aligned columns and prose, for a person."""
    lines: list[str] = []
    for block in blocks:
        lines += [printable(block)] if isinstance(block, str) else _aligned(block)
    return "".join(f"{line}\n" for line in lines)


def as_values(tables: Iterable[Table]) -> str:
    """Bare values, for a shell: a row to a line, or a record's field to a line."""
    return "".join(
        ("\n" if table.record else " ").join(cell(value) or "-" for value in row) + "\n"
        for table in tables
        for row in table.rows
    )


def as_csv(table: Table) -> str:
    """CSV that a spreadsheet shows as text."""
    out = io.StringIO()
    rows = [table.columns, *table.rows]
    csv.writer(out, lineterminator="\n").writerows(map(guarded, row) for row in rows)
    return out.getvalue()


def guarded(value: object) -> str:
    """A cell that no spreadsheet takes for a formula."""
    text = cell(value)
    return f"'{text}" if not _is_number(value) and _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    """Undo ``guarded``."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def as_json(result: object) -> str:
    """JSON in ASCII, so that no control code survives."""
    return json.dumps(result, indent=2) + "\n"


def as_yaml(result: object) -> str:
    """YAML with no aliases, and with control codes and newlines escaped."""
    import yaml

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def text(dumper: Dumper, value: str) -> yaml.Node:
        style = None if value.isprintable() else '"'
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, style)

    Dumper.add_representer(str, text)
    return yaml.dump(result, Dumper=Dumper, sort_keys=False, width=2**30)


def clipped(text: str, columns: int) -> str:
    """As much of printable text as fits in so many columns of a terminal."""
    while text and _width(text) > columns:
        text = text[:-1]
    return text


def _aligned(table: Table) -> list[str]:
    if table.record:
        fields = zip(table.columns, table.rows[0], strict=True)
        rows = [[cell(name), cell(value) or "-"] for name, value in fields]
        numeric = [False, False]
    else:
        rows = [[cell(name).upper() for name in table.columns]]
        rows += [[cell(value) or "-" for value in row] for row in table.rows]
        numeric = [any(_is_number(row[n]) for row in table.rows) for n in range(len(rows[0]))]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(_padded, row, widths, numeric)).rstrip() for row in rows]


def _padded(text: str, width: int, right: bool) -> str:
    padding = " " * (width - _width(text))
    return padding + text if right else text + padding


def _width(text: str) -> int:
    """How many columns of a terminal printable text takes."""
    if text.isascii():
        return len(text)
    import wcwidth  # Imported here, since it is slow to load and most output is ASCII.

    return wcwidth.wcswidth(text)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _key(column: str) -> str:
    return re.sub(r"[ -]", "_", column.lower())
