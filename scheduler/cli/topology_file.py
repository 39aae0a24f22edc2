"""Topology files in YAML or JSON, and the checks that they share with spreadsheets."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from scheduler import files
from scheduler.cli.topology_sheet import USUAL_LEVELS, Entry
from scheduler.files.source import fault
from scheduler.model import fields, limits
from scheduler.model.errors import InvalidRequest
from scheduler.model.text import quoted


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


def restore_level_spellings(entries: Sequence[Entry], known: Collection[str]) -> None:
    """Headers lose their case and hyphens in reading. Give back a known level's own spelling."""
    spellings = {files.normalise_header(level): level for level in known}
    for entry in entries:
        if entry["level"] not in known:
            entry["level"] = spellings.get(entry["level"], entry["level"])


def likely_mistakes(entries: Sequence[Entry], known_levels: Collection[str]) -> Iterator[str]:
    """Warnings about what is allowed, but is more often a stray column or a typing error."""
    levels = {entry["level"] for entry in entries if "level" in entry}
    for level in sorted(levels.difference(known_levels, USUAL_LEVELS)):
        zone = ", and sets no availability zone" if "zone" in level else ""
        yield f"{quoted(level)} is a new level{zone}"
    alike = defaultdict(list)
    for name in (entry["name"] for entry in entries):
        alike["".join(unicodedata.normalize("NFKC", name).casefold().split())].append(name)
    for names in alike.values():
        if len(names) > 1:
            yield f"{' and '.join(map(quoted, names))} are different aggregates"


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
