"""CSV files, as people and spreadsheets save them."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from scheduler.files.source import Path, fault, read_text, suffix
from scheduler.model.text import counted, quoted

_DELIMITERS = ",;\t|"
_DECLARED_DELIMITER = re.compile(r'"?sep=([^"\n])"?[,;\t]*\n', re.IGNORECASE)
_HEADER_WITHIN = 50  # The header is one of the first so many lines that are not blank.
_TOTALS = re.compile(r"(.* |sub-?)?totals?( ?[:(].*| [0-9].*)?|sum:?", re.IGNORECASE)
_FIGURE = re.compile(r"[0-9][0-9.,'\s]*([KMGTP]i?B)?", re.IGNORECASE)

Rows = list[tuple[int, dict[str, str]]]  # (line number, {normalised header: cell})


class Sheet(NamedTuple):
    path: Path
    headers: dict[str, str]  # each column's header as it was written, by its normalised form
    delimiter: str
    rows: Rows

    def find(self, header: str) -> str | None:
        """The column with this header, whatever its case and spacing."""
        wanted = _without_separators(header)
        return next((name for name in self.headers if _without_separators(name) == wanted), None)


class _Header(NamedTuple):
    known_columns: int
    lines_before: int
    delimiter: str
    names: list[str]
    written: list[str]


def is_table(path: Path) -> bool:
    """Whether a file's name says that it is CSV. Spreadsheets save tab-separated text as .txt."""
    return suffix(path) in (".csv", ".tsv", ".txt")


def normalise_header(header: str) -> str:
    """``Resource Class`` and ``resource-class`` are both ``resource_class``."""
    return re.sub(r"[\s_-]+", "_", header.replace("\u200b", "").lower()).strip("_")


def read_table(path: Path, known_headers: Collection[str]) -> Rows:
    """The rows of ``read_sheet``."""
    return read_sheet(path, known_headers).rows


def read_sheet(path: Path, known_headers: Collection[str]) -> Sheet:
    """Read a CSV file.

    The header is the early line with the most ``known_headers``; that also settles the delimiter.
    Titles above it, blank rows, ``#`` comments, totals and repeats of it are skipped. Every row has
    every named column, known or not, and cells are stripped.
    """
    text = read_text(path)
    known: dict[str, str] = {}
    for name in known_headers:
        known.setdefault(_without_separators(name), normalise_header(name))
    header = _find_header(text, known)
    if header is None:
        raise fault(path, f"no header line; expected columns from: {', '.join(known.values())}")
    seen = set()
    for name in filter(None, header.names):
        if name in seen:
            raise fault(path, f"the column {quoted(name)} is given twice", header.lines_before + 1)
        seen.add(name)

    rows = []
    for line, cells in _records(path, text, header):
        if is_passed_over(cells) or _repeats_header(cells, header, known):
            continue
        row = {}
        for column, (name, cell) in enumerate(
            itertools.zip_longest(header.names, cells, fillvalue=""), 1
        ):
            if name:
                row[name] = cell
            elif cell and column > len(header.names):
                raise fault(
                    path,
                    f"{quoted(cell)} is beyond the header's {counted(len(header.names), 'column')};"
                    f" put quotes around a cell that contains {quoted(header.delimiter)}",
                    line,
                )
        rows.append((line, row))
    headers = {name: cell for name, cell in zip(header.names, header.written, strict=False) if name}
    return Sheet(path, headers, header.delimiter, rows)


def is_passed_over(cells: list[str]) -> bool:
    """Whether a row is blank, a comment, or the totals of the rows above it."""
    if not any(cells) or cells[0] == "#" or cells[0].startswith("# "):
        return True
    words = [cell for cell in cells if cell and not _FIGURE.fullmatch(cell)]
    return len(words) == 1 and bool(_TOTALS.fullmatch(words[0]))


def _without_separators(header: str) -> str:
    return normalise_header(header).replace("_", "")


def _names(cells: list[str], known: dict[str, str]) -> list[str]:
    names = [known.get(_without_separators(cell)) or normalise_header(cell) for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _find_header(text: str, known: dict[str, str]) -> _Header | None:
    declared = _DECLARED_DELIMITER.match(text)
    lines = ((index, line) for index, line in enumerate(io.StringIO(text)) if line.strip())
    delimiters = declared[1] if declared else _DELIMITERS
    best = None
    for index, line in itertools.islice(lines, _HEADER_WITHIN):
        for delimiter in delimiters:
            try:
                cells = next(_reader(iter([line]), delimiter, strict=False))
            except csv.Error:
                continue
            names = _names(cells, known)
            count = len(set(known.values()).intersection(names))
            if count > (best.known_columns if best else 0):
                best = _Header(count, index, delimiter, names, [cell.strip() for cell in cells])
    return best


def _reader(lines: Iterator[str], delimiter: str, strict: bool) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=strict)


def _records(path: Path, text: str, header: _Header) -> Iterator[tuple[int, list[str]]]:
    skipped = header.lines_before + 1
    # The reader is strict, or a stray quote would swallow every row after it. A strict reader
    # refuses spaces after a closing quote, so those are removed first.
    if '" ' in text:
        quoted_cell = rf'((?<![^\n{re.escape(header.delimiter)}]) *"[^"]*(?:""[^"]*)*"(?!")) *'
        text = re.sub(quoted_cell, r"\1", text)
    reader = _reader(itertools.islice(io.StringIO(text), skipped, None), header.delimiter, True)
    line = skipped + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        problem = "a quote is never closed" if "end of data" in str(error) else error
        raise fault(path, f"not valid CSV: {problem}", line) from None


def _repeats_header(cells: list[str], header: _Header, known: dict[str, str]) -> bool:
    return _names(cells[:1], known) == header.names[:1] and _names(cells, known) == header.names
