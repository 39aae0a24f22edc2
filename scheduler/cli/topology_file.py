"""Topology files: aggregates in YAML or JSON, or a spreadsheet of hosts and their racks."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from scheduler import files
from scheduler.cli import output
from scheduler.files.source import fault
from scheduler.model import fields, limits
from scheduler.model.errors import BadInput, InvalidRequest
from scheduler.model.text import counted, quoted, some

Entry = dict[str, Any]

# Any word may be a level. These usual ones help to find the header line, and cause no warning.
_USUAL_LEVELS = ["rack", "row", "room", "power"]
# These columns of a spreadsheet are for people, and are ignored.
COMMENT_COLUMNS = ["comment", "comments", "description", "note", "notes", "remark", "remarks"]


def read_document(path: str) -> list[Entry]:
    """Read ``aggregates:``, a list of ``{name, hosts, level, metadata}``, or that list alone."""
    document = files.read_document(path)
    try:
        if not isinstance(document, list):
            given = fields.record(document, "the file", ["aggregates"])
            document = given.get("aggregates")
        listed = fields.listing(document, "aggregates", limits.AGGREGATES)
        entries = [_entry(entry, f"aggregates[{index}]") for index, entry in enumerate(listed)]
        fields.distinct([entry["name"] for entry in entries], "aggregates[].name")
    except InvalidRequest as error:
        raise fault(path, str(error)) from None
    return entries


def read_table(path: str, only: Sequence[str] = ()) -> tuple[list[Entry], list[str]]:
    """Read a host column and a column for each level. Returns aggregates and warnings."""
    rows = files.read_table(path, ["host", *_USUAL_LEVELS, *only])
    levels = _levels(path, rows, only)
    entries: dict[str, Entry] = {}
    places: dict[tuple[str, str], tuple[str, int]] = {}
    blank = defaultdict(list)
    for line, row in rows:
        host = _cell(path, line, "host", row["host"])
        for level in levels:
            if not row[level]:
                blank[level].append(host)
                continue
            name = _cell(path, line, level, row[level])
            entry = entries.setdefault(name, {"name": name, "level": level, "hosts": []})
            first, first_line = places.setdefault((host, level), (name, line))
            if entry["level"] != level:
                problem = f"{quoted(name)} names both a {entry['level']} and a {level}"
                raise fault(path, f"{problem}; give them different names", line)
            if first != name:
                problem = f"{quoted(host)} is already in {level} {quoted(first)}"
                raise fault(path, f"{problem}, on line {first_line}", line)
            if first_line == line:
                entry["hosts"].append(host)
    # Blanks get a warning, because a spreadsheet saves a merged cell's value in its first row only.
    warnings = [
        f"{counted(len(hosts), 'row')} with no {level}: {some(hosts)}"
        for level, hosts in blank.items()
    ]
    return [entries[name] for name in sorted(entries)], warnings


def restore_level_spellings(entries: Sequence[Entry], known: Collection[str]) -> None:
    """Headers lose their case and hyphens in reading. Give back a known level's own spelling."""
    spellings = {files.normalise_header(level): level for level in known}
    for entry in entries:
        if entry["level"] not in known:
            entry["level"] = spellings.get(entry["level"], entry["level"])


def likely_mistakes(entries: Sequence[Entry], known_levels: Collection[str]) -> Iterator[str]:
    """Warnings about what is allowed, but is more often a stray column or a typing error."""
    levels = {entry["level"] for entry in entries if "level" in entry}
    for level in sorted(levels.difference(known_levels, _USUAL_LEVELS)):
        zone = ", and sets no availability zone" if "zone" in level else ""
        yield f"{quoted(level)} is a new level{zone}"
    alike = defaultdict(list)
    for name in (entry["name"] for entry in entries):
        alike["".join(unicodedata.normalize("NFKC", name).casefold().split())].append(name)
    for names in alike.values():
        if len(names) > 1:
            yield f"{' and '.join(map(quoted, names))} are different aggregates"


def as_table(entries: Sequence[Entry]) -> output.Table:
    """The table that ``read_table`` reads. It holds only aggregates with a level and hosts."""
    entries = [entry for entry in entries if entry.get("level") and entry["hosts"]]
    levels = sorted({entry["level"] for entry in entries})
    headers = ["host", *map(files.normalise_header, levels)]
    for level, header in zip(levels, headers[1:], strict=True):
        if (
            header in ("", *COMMENT_COLUMNS)
            or headers.count(header) > 1
            or output.guarded(level) != level
        ):
            raise BadInput(f"the level {quoted(level)} cannot head a CSV column; use -f yaml")
    places: dict[str, dict[str, str]] = defaultdict(dict)
    for entry in entries:
        for text in (entry["name"], *entry["hosts"]):
            if not text.isprintable() or text != text.strip() or f"{text} ".startswith("# "):
                raise BadInput(f"the name {quoted(text)} would not survive in CSV; use -f yaml")
        for host in entry["hosts"]:
            places[host][entry["level"]] = entry["name"]
    rows = [[host, *map(places[host].get, levels)] for host in sorted(places)]
    return output.Table(["host", *levels], rows)


def _entry(value: object, field: str) -> Entry:
    given = fields.record(value, field, ["name", "hosts", "level", "metadata"], ["name", "hosts"])
    hosts = fields.listing(given["hosts"], f"{field}.hosts", limits.AGGREGATE_MEMBERS)
    entry: Entry = {
        "name": _name(given["name"], f"{field}.name"),
        "hosts": [_name(host, f"{field}.hosts[{index}]") for index, host in enumerate(hosts)],
    }
    if "level" in given:
        entry["level"] = _name(given["level"], f"{field}.level")
    if "metadata" in given:
        metadata = fields.mapping(given["metadata"], f"{field}.metadata", fields.scalar_text)
        entry["metadata"] = metadata
    return entry


def _name(value: object, field: str) -> str:
    # Racks are often called 101 or 2.5, and the reader keeps a number's spelling.
    return fields.name(str(value) if type(value) in (int, float) else value, field)


def _levels(path: str, rows: list[tuple[int, dict[str, str]]], only: Sequence[str]) -> list[str]:
    if not rows:
        raise fault(path, "there are no rows under the header")
    columns = list(rows[0][1])
    levels = [*map(files.normalise_header, only)] or [
        c for c in columns if c not in ("host", *COMMENT_COLUMNS)
    ]
    for name in ["host", *levels]:
        if name not in columns:
            raise fault(path, f"no column {quoted(name)}; there are {', '.join(columns)}")
    if not levels:
        raise fault(path, "beside the host column there must be one for a level, such as rack")
    return list(dict.fromkeys(levels))


def _cell(path: str, line: int, column: str, text: str) -> str:
    if not text:
        raise fault(path, f"the {column} is missing", line)
    if "\n" in text:
        raise fault(path, f"the {column} {quoted(text)} runs over more than one line", line)
    try:
        return fields.name(output.unguarded(text), f"the {column}")
    except InvalidRequest as error:
        raise fault(path, str(error), line) from None
