"""What the columns of an operator's spreadsheet mean, and the ``--map`` flag that settles it."""

import argparse
import shlex
from collections.abc import Iterable, Mapping, Sequence

from scheduler import files
from scheduler.cli import arguments
from scheduler.files.source import fault
from scheduler.model.text import quoted

# These columns are for people, and are passed over without a word.
COMMENTS = ["comment", "comments", "description", "note", "notes", "remark", "remarks"]
# These describe a machine or a volume. They say neither where it is nor what it takes.
DESCRIPTIVE = """
    asset asset_tag bmc created created_at device_type flavor flavour ip ip_address ipmi
    last_updated mac mac_address make manufacturer model name networks os platform position
    primary_ip purchase_date purchased role serial serial_number state status tags type updated
    updated_at vendor warranty
""".split()  # noqa: SIM905
# People write these in a cell that has no value.
_NOTHING = {"", "-", "--", "\u2013", "\u2014", "n/a", "#n/a", "n.a.", "none", "null"}

ColumnMap = Mapping[str, str]  # from a header, as it was typed, to a field or to "" for none


def add_map_argument(parser: argparse.ArgumentParser, example: str) -> None:
    parser.add_argument(
        "--map",
        metavar="COLUMN=FIELD",
        type=arguments.pair,
        action="append",
        help=f"what a CSV column means, as in {example}; COLUMN= passes it over; repeatable",
    )


def map_flag(sheet: files.Sheet, column: str, field: str) -> str:
    """The flag that gives a column this meaning, ready to be pasted into a shell."""
    return f"--map {shlex.quote(f'{sheet.headers[column]}={field}')}"


def is_nothing(cell: str) -> bool:
    return cell.lower() in _NOTHING


def mapped(sheet: files.Sheet, column_map: ColumnMap) -> dict[str, str]:
    """The meanings that ``--map`` gave, by the sheet's names for its columns."""
    meanings = {}
    for header, field in column_map.items():
        column = sheet.find(header)
        if column is None:
            raise no_column(sheet, header)
        meanings[column] = field.strip()
    return meanings


def key_column(
    sheet: files.Sheet, meanings: Mapping[str, str], field: str, aliases: Iterable[Sequence[str]]
) -> str:
    """The column of a field that every row needs. ``aliases`` are its other names, best first."""
    given = [column for column, meaning in meanings.items() if meaning.lower() == field]
    by_name = ([c for c in sheet.headers if c in names and c not in meanings] for names in aliases)
    own = [field] if field in sheet.headers and field not in meanings else []
    candidates = next(filter(None, [given, own, *by_name]), None)
    if candidates is None:
        raise no_column(sheet, field, f". Name it with --map COLUMN={field}")
    if len(candidates) > 1:
        either = " or ".join(quoted(sheet.headers[column]) for column in candidates)
        flag = map_flag(sheet, candidates[0], field)
        raise fault(sheet.path, f"the {field} may be in {either}; say which, as in {flag}")
    return candidates[0]


def no_column(sheet: files.Sheet, name: str, advice: str = "") -> Exception:
    present = ", ".join(sheet.headers.values())
    return fault(sheet.path, f"no column {quoted(name)}; there are {present}{advice}")
