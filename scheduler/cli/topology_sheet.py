"""A spreadsheet of hosts and their racks, as aggregates."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from scheduler import files
from scheduler.cli import columns, output
from scheduler.files.source import fault
from scheduler.model import fields
from scheduler.model.errors import BadInput, InvalidRequest
from scheduler.model.text import counted, quoted, some

Entry = dict[str, Any]

# Any word may be a level. These usual ones help to find the header line, and cause no warning.
USUAL_LEVELS = ["rack", "row", "room", "power"]
# Each of these lies within those before it, so its name need be unique only there.
_NESTING = """
    region site datacenter data_center dc building floor location hall room pod row rack chassis
""".split()  # noqa: SIM905
_HOST_ALIASES = [["hostname"], ["fqdn"], ["name"], ["node", "node_name", "server", "device"]]


class Place(NamedTuple):
    """One cell's value, and the values in its row of the columns that enclose it."""

    level: str
    name: str
    within: tuple[str, ...]


class TopologySheet(NamedTuple):
    sheet: files.Sheet
    host_column: str
    meanings: dict[str, str]  # the level that each other column would be
    chosen: list[str]  # the columns that --level named
    renamed: list[str]  # the levels that --map named


def read(
    path: str, only: Sequence[str] = (), column_map: columns.ColumnMap | None = None
) -> TopologySheet:
    """Read a sheet that has a host column and a column for each level."""
    aliases = [name for names in _HOST_ALIASES for name in names]
    sheet = files.read_sheet(path, ["host", *aliases, *USUAL_LEVELS, *only, *(column_map or ())])
    if not sheet.rows:
        raise fault(path, "there are no rows under the header")
    given = columns.mapped(sheet, column_map or {})
    host_column = columns.key_column(sheet, given, "host", _HOST_ALIASES)
    meanings = {
        column: files.normalise_header(given.get(column, column))
        for column in sheet.headers
        if column != host_column and given.get(column, column) not in ("", *columns.COMMENTS)
    }
    column_of = {level: column for column, level in meanings.items()}
    for level in only:
        if files.normalise_header(level) not in column_of:
            raise columns.no_column(sheet, level)
    chosen = list(dict.fromkeys(column_of[files.normalise_header(level)] for level in only))
    return TopologySheet(sheet, host_column, meanings, chosen, list(given.values()))


def as_aggregates(
    topology: TopologySheet,
    existing: Sequence[Mapping[str, Any]] = (),
    known_levels: Collection[str] = (),
) -> tuple[list[Entry], list[str]]:
    """The sheet's aggregates, and warnings about how it was understood.

    ``existing`` are the cloud's aggregates, whose names are kept where the sheet's are not unique.
    """
    path = topology.sheet.path
    warnings: list[str] = []
    levels = topology.chosen or _level_columns(topology, known_levels, warnings)
    members = _members(topology, levels, warnings)
    names = _aggregate_names(members, existing, warnings)
    entries: dict[str, Entry] = {}
    for place, hosts in members.items():
        name = names[place]
        entry = entries.setdefault(name, {"name": name, "level": place.level, "hosts": []})
        if entry["level"] != place.level:
            problem = f"{quoted(name)} names both a {entry['level']} and a {place.level}"
            raise fault(path, f"{problem}; give them different names")
        entry["hosts"] += hosts
    return [entries[name] for name in sorted(entries)], warnings


def _level_columns(
    topology: TopologySheet, known_levels: Collection[str], warnings: list[str]
) -> list[str]:
    """The columns that are levels.

    A sheet that is kept for another purpose has many columns that are not. So unless its hosts'
    column is called host, a new level counts only if a flag names it.
    """
    sheet, meanings = topology.sheet, topology.meanings
    named = {*USUAL_LEVELS, *map(files.normalise_header, [*known_levels, *topology.renamed])}
    made_for_billet = topology.host_column == "host"
    levels = [
        column
        for column, meaning in meanings.items()
        if meaning in named or (made_for_billet and meaning not in columns.DESCRIPTIVE)
    ]
    if not levels:
        problem = "beside the host column there must be one for a level, such as rack"
        raise fault(sheet.path, f"{problem}; --level COLUMN names it")
    if others := [sheet.headers[column] for column in meanings if column not in levels]:
        warnings.append(f"passed over the columns {some(others, 20)}; --level COLUMN reads one")
    return levels


def _members(
    topology: TopologySheet, levels: list[str], warnings: list[str]
) -> dict[Place, list[str]]:
    sheet, meanings = topology.sheet, topology.meanings
    nested = sorted(
        (c for c in meanings if meanings[c] in _NESTING), key=lambda c: _NESTING.index(meanings[c])
    )
    enclosing = {c: nested[: nested.index(c)] if c in nested else [] for c in levels}
    members = defaultdict(list)
    first_seen: dict[tuple[str, str], tuple[Place, int]] = {}
    blank, unnamed = defaultdict(list), []
    for line, row in sheet.rows:
        host = _cell(sheet, line, "host", row[topology.host_column])
        if not host:
            unnamed.append(line)
            continue
        for column in levels:
            level = meanings[column]
            name = _cell(sheet, line, level, row[column])
            if not name:
                blank[level].append(host)
                continue
            within = tuple(_cell(sheet, line, outer, row[outer]) for outer in enclosing[column])
            place = Place(level, name, within)
            first, first_line = first_seen.setdefault((host, level), (place, line))
            if first != place:
                where = first.name if first.name != name else "/".join([*first.within, name])
                problem = f"{quoted(host)} is already in {level} {quoted(where)}"
                raise fault(sheet.path, f"{problem}, on line {first_line}", line)
            if first_line == line:
                members[place].append(host)
    if len(unnamed) == len(sheet.rows):
        raise fault(sheet.path, "the host is missing", unnamed[0])
    if unnamed:
        lines = some([f"line {line}" for line in unnamed])
        warnings.append(f"passed over {counted(len(unnamed), 'row')} with no host: {lines}")
    # Blanks get a warning, because a spreadsheet saves a merged cell's value in its first row only.
    for level, hosts in blank.items():
        warnings.append(f"{counted(len(hosts), 'row')} with no {level}: {some(hosts)}")
    return members


def _aggregate_names(
    members: dict[Place, list[str]], existing: Sequence[Mapping[str, Any]], warnings: list[str]
) -> dict[Place, str]:
    """A name for each place. It is the cell's, unless that would make one aggregate of two places.

    Rack 1 beside row 1 becomes rack-1. R01 in each of two sites becomes North/R01 and South/R01.
    """
    namesakes, levels_of = defaultdict(list), defaultdict(set)
    for place in members:
        namesakes[place.level, place.name].append(place)
        levels_of[place.name].add(place.level)
    clashing = {level for levels in levels_of.values() if len(levels) > 1 for level in levels}
    if clashing:
        levels = sorted(clashing)
        warnings.append(
            f"{' and '.join(levels)} share names, so their aggregates are named as in {levels[0]}-1"
        )
    former = defaultdict(list)  # the existing aggregates, by level and the end of their name
    for aggregate in existing:
        level = files.normalise_header(aggregate["level"] or "")
        former[level, aggregate["name"].rpartition("/")[2]].append(aggregate)

    names = {}
    for (level, cell), places in namesakes.items():
        prefixed = f"{level}-{cell}"
        qualifiers = _qualifiers(places)
        alone = len(set(qualifiers.values())) == 1
        alike = [one for end in (cell, prefixed) for one in former[level, end.rpartition("/")[2]]]
        for place in places:
            new = "/".join([*qualifiers[place], prefixed if level in clashing else cell])
            kept = (one["name"] for one in alike if _stands_for(one, place, members[place], alone))
            names[place] = max(kept, key=len, default=new)
        if not alone:
            spread = some(["/".join(each) for each in dict.fromkeys(qualifiers.values())])
            chosen = list(dict.fromkeys(names[place] for place in places))
            outcome = f"became {some(chosen)}" if len(chosen) > 1 else "stays one aggregate"
            warnings.append(f"the {level} {quoted(cell)} is in {spread}, and {outcome}")
    return names


def _qualifiers(places: list[Place]) -> dict[Place, tuple[str, ...]]:
    """For places of one name, the fewest enclosing values that tell them apart, outermost first."""
    found: dict[Place, tuple[str, ...]] = dict.fromkeys(places, ())
    for index in range(len(places[0].within)):
        # A blank tells nothing apart: it is most often the lower part of a merged cell.
        told = {(found[place], place.within[index]) for place in places if place.within[index]}
        if len(told) > len({outer for outer, _ in told}):
            found = {place: (*found[place], place.within[index] or "-") for place in places}
    return found


def _stands_for(aggregate: Mapping[str, Any], place: Place, hosts: list[str], alone: bool) -> bool:
    """Whether an existing aggregate is this place, which is ``alone`` if it has no namesake."""
    name = aggregate["name"]
    for end in (place.name, f"{place.level}-{place.name}"):
        if name == end:
            return alone or not set(hosts).isdisjoint(aggregate["hosts"])
        if name.endswith(f"/{end}"):
            return set(name.removesuffix(f"/{end}").split("/")) <= set(place.within)
    return False


def _cell(sheet: files.Sheet, line: int, column: str, text: str) -> str:
    """A name, or "" for a cell that has none."""
    if columns.is_nothing(text):
        return ""
    if "\n" in text:
        raise fault(sheet.path, f"the {column} {quoted(text)} runs over more than one line", line)
    try:
        return fields.name(output.unguarded(text), f"the {column}")
    except InvalidRequest as error:
        raise fault(sheet.path, str(error), line) from None


def as_table(entries: Sequence[Entry]) -> output.Table:
    """The sheet that ``read`` reads. It holds only aggregates with a level and hosts."""
    entries = [entry for entry in entries if entry.get("level") and entry["hosts"]]
    levels = sorted({entry["level"] for entry in entries})
    headers = ["host", *map(files.normalise_header, levels)]
    for level, header in zip(levels, headers[1:], strict=True):
        if (
            header in ("", *columns.COMMENTS)
            or headers.count(header) > 1
            or output.guarded(level) != level
        ):
            raise BadInput(f"the level {quoted(level)} cannot head a CSV column; use -f yaml")
    places: dict[str, dict[str, str]] = defaultdict(dict)
    for entry in entries:
        for text in (entry["name"], *entry["hosts"]):
            if not _survives(text):
                raise BadInput(f"the name {quoted(text)} would not survive in CSV; use -f yaml")
        for host in entry["hosts"]:
            places[host][entry["level"]] = entry["name"]
    rows = [[host, *map(places[host].get, levels)] for host in sorted(places)]
    return output.Table(["host", *levels], rows)


def _survives(name: str) -> bool:
    cell = output.guarded(name)
    is_plain = name.isprintable() and name == name.strip()
    return is_plain and not columns.is_nothing(cell) and not files.is_passed_over([cell])
