"""A spreadsheet of servers or volumes, as claims to adopt."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import os_resource_classes

from scheduler import files
from scheduler.cli import columns, output, request
from scheduler.files.source import fault
from scheduler.model import fields, sizes
from scheduler.model.text import quoted, some

_TEXT_FIELDS = ["consumer", "host", "kind", "owner", "project_id", "availability_zone"]
_LIST_FIELDS = ["groups", "traits"]
_FIELDS = [*_TEXT_FIELDS, *_LIST_FIELDS, "resource_class"]
# A column such as spec:storage_protocol holds one key of one of the item's mappings.
_PREFIXES = {"spec": "extra_specs", "extra_spec": "extra_specs", "extra_specs": "extra_specs"}
_PREFIXES |= {"image": "image", "qos": "qos_specs"}
_CONSUMER_ALIASES = [["instance_uuid", "server_id", "volume_id"], ["uuid"], ["id"]]
_HOST_ALIASES = [
    ["hypervisor_hostname", "os_ext_srv_attr:hypervisor_hostname", "hypervisor", "node", "pool"],
    ["os_vol_host_attr:host", "os_ext_srv_attr:host", "hostname"],
]
_ALIASES = {
    **dict.fromkeys(["project", "tenant_id"], "project_id"),
    **dict.fromkeys(["az", "zone"], "availability_zone"),
    **dict.fromkeys(["vcpus", "cpu", "cpus"], "vcpu"),
}
# These words name a size. Its unit may follow, as in "RAM (GB)" or "disk_tb".
_SIZE_WORDS = {"ram": "MEMORY_MB", "memory": "MEMORY_MB", "mem": "MEMORY_MB"}
_SIZE_WORDS |= dict.fromkeys(["disk", "size", "capacity", "storage"], "DISK_GB")
# A size with no unit is read in OpenStack's. Beyond these figures, another unit is as likely.
_LIKELY = {"MEMORY_MB": range(512, 2**24), "DISK_GB": range(10_000)}
_KEY_COLUMNS = [name for names in [*_CONSUMER_ALIASES, *_HOST_ALIASES] for name in names]
_KNOWN = [*_FIELDS, "disk_gb", "vcpu", "memory_mb"]


class Meaning(NamedTuple):
    """What one column holds."""

    field: str
    key: str | None = None  # within a mapping, such as the class within resources
    unit: str | None = None
    unit_assumed: bool = False


def read(
    path: str, column_map: columns.ColumnMap, thousands: str | None
) -> tuple[list[tuple[dict[str, Any], int]], list[str]]:
    """Each row's claim and line, and warnings about how the sheet was understood."""
    sheet = files.read_sheet(path, [*_KNOWN, *_KEY_COLUMNS, *_ALIASES, *_SIZE_WORDS, *column_map])
    meanings, passed_over = _meanings(sheet, columns.mapped(sheet, column_map))
    # A file with commas between its cells comes from where a comma is not the decimal mark.
    comma = thousands or ("," if sheet.delimiter == "," else None)
    entries = []
    for line, row in sheet.rows:
        claim: dict[str, Any] = {"resources": {}}
        for column, meaning in meanings.items():
            text = row[column]
            if not text or (columns.is_nothing(text) and not _may_be_none(meaning, text)):
                continue
            try:
                mark = comma if "," in text else thousands
                _read_cell(claim, meaning, output.unguarded(text), mark)
            except sizes.Ambiguous as error:
                problem = f"{error}; say which separates thousands, with --thousands , or ."
                raise fault(path, f"column {quoted(column)}: {problem}", line) from None
            except ValueError as error:
                advice = f"; {_unit_advice(sheet, column, meaning)}" if meaning.unit_assumed else ""
                raise fault(path, f"column {quoted(column)}: {error}{advice}", line) from None
        if not claim["resources"]:
            raise fault(path, "no resources; fill a column such as DISK_GB or resource_class", line)
        entries.append((claim, line))
    return entries, list(_warnings(sheet, meanings, passed_over))


def _meanings(sheet: files.Sheet, given: dict[str, str]) -> tuple[dict[str, Meaning], list[str]]:
    """What each column that is read holds, and the columns that are passed over unasked."""
    given = given | {columns.key_column(sheet, given, "host", _HOST_ALIASES): "host"}
    given |= {columns.key_column(sheet, given, "consumer", _CONSUMER_ALIASES): "consumer"}
    meanings: dict[str, Meaning] = {}
    passed_over, unknown = [], []
    for column, header in sheet.headers.items():
        if given.get(column) == "" or (column not in given and column in columns.COMMENTS):
            continue
        meaning = _meaning(given.get(column) or (header if ":" in header else column))
        if column in given and meaning is None:
            raise fault(sheet.path, f"--map: {_not_a_field(given[column])}")
        if meaning and (column in given or meaning.field not in ("consumer", "host")):
            meanings[column] = meaning
        elif meaning or column in columns.DESCRIPTIVE or column in _KEY_COLUMNS:
            passed_over.append(header)
        elif any(row[column] for _, row in sheet.rows):
            unknown.append(column)
    if unknown:
        first = unknown[0]
        skip = " ".join(columns.map_flag(sheet, column, "") for column in unknown)
        advice = f"Use {columns.map_flag(sheet, first, 'FIELD')}, or pass over with {skip}"
        raise fault(sheet.path, f"column {_not_a_field(first)}. {advice}".replace("?.", "?"))
    _check_distinct(sheet, meanings)
    return meanings, passed_over


def _meaning(header: str) -> Meaning | None:
    prefix, _, key = header.partition(":")
    if key.strip() and files.normalise_header(prefix) in _PREFIXES:
        return Meaning(_PREFIXES[files.normalise_header(prefix)], key.strip())
    name = files.normalise_header(header)
    name = _ALIASES.get(name, name)
    if name in _FIELDS:
        return Meaning(name)
    if name.upper() in os_resource_classes.STANDARDS or name.startswith("custom_"):
        return Meaning("resources", name.upper())
    word, *rest = re.findall(r"[a-z0-9]+", name) or [""]
    units = [sizes.parse_unit(each) for each in rest if each not in ("in", "size")]
    if word not in _SIZE_WORDS or None in units or len(units) > 1:
        return None
    return Meaning("resources", _SIZE_WORDS[word], units[0] if units else None, not units)


def _not_a_field(name: str) -> str:
    return f"{quoted(name)} is not a field of a claim or a resource class" + fields.guess(
        name, _KNOWN
    )


def _check_distinct(sheet: files.Sheet, meanings: dict[str, Meaning]) -> None:
    first_with: dict[tuple[str, str | None], str] = {}
    for column, meaning in meanings.items():
        first = first_with.setdefault((meaning.field, meaning.key), column)
        if first != column:
            both = f"{quoted(sheet.headers[first])} and {quoted(sheet.headers[column])}"
            advice = f"pass one over, as in {columns.map_flag(sheet, column, '')}"
            raise fault(sheet.path, f"{both} both give {meaning.key or meaning.field}; {advice}")


def _may_be_none(meaning: Meaning, text: str) -> bool:
    """Whether this is the word none as a real value, as it is of many extra specs."""
    return meaning.field in _PREFIXES.values() and text.lower() == "none"


def _read_cell(claim: dict[str, Any], meaning: Meaning, text: str, thousands: str | None) -> None:
    field, key = meaning.field, meaning.key
    if field == "resources" and key:
        amount = sizes.amount(text, key, meaning.unit, thousands)
        if amount and meaning.unit_assumed and text[-1].isdigit() and amount not in _LIKELY[key]:
            raise ValueError(f"{quoted(text)} is not likely to be in {sizes.unit_of(key)}")
        if amount:
            claim[field][key] = amount
    elif key:
        claim.setdefault(field, {})[key] = text
    elif field == "resource_class":
        claim["resources"][request.node_class(text)] = 1
    elif field in _LIST_FIELDS:
        claim[field] = [name.strip() for name in text.split(",") if name.strip()]
    else:
        claim[field] = text.lower() if field == "kind" else text


def _unit_advice(sheet: files.Sheet, column: str, meaning: Meaning) -> str:
    word = (meaning.key or "").partition("_")[0]
    flags = (columns.map_flag(sheet, column, f"{word}_{unit}") for unit in ("MB", "GB"))
    return f"state its unit with {' or '.join(flags)}"


def _warnings(
    sheet: files.Sheet, meanings: dict[str, Meaning], passed_over: list[str]
) -> Iterator[str]:
    for column, meaning in meanings.items():
        if meaning.unit_assumed and any(row[column][-1:].isdigit() for _, row in sheet.rows):
            header, unit = quoted(sheet.headers[column]), sizes.unit_of(meaning.key or "")
            advice = _unit_advice(sheet, column, meaning)
            yield f"{header} has no unit, and was read in {unit}, as OpenStack lists it; {advice}"
    if passed_over:
        yield f"passed over the columns {some(passed_over, 20)}; --map COLUMN=FIELD reads one"
