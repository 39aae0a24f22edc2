"""What one consumer needs of a hypervisor's parts: the ``parts`` field of an item."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

from scheduler.model import fields, limits
from scheduler.model.errors import InvalidRequest
from scheduler.model.journal import Document
from scheduler.model.text import printable, quoted

T = TypeVar("T")

# This group has whatever resources of the item no other group names.
UNNAMED = ""
PAGE_SIZES = ("small", "large", "any")
THREAD_POLICIES = ("prefer", "require", "isolate")
NUMA_POLICIES = ("legacy", "required", "socket", "preferred")
GROUP_POLICIES = ("none", "isolate")

# The tags that a pool must have, in lower case. A value of None asks that it lack the tag.
Spec = tuple[tuple[str, str | None], ...]


class GuestCell(NamedTuple):
    memory_mb: int
    dedicated_cpus: int = 0
    shared_cpus: int = 0
    page_size: int | str | None = None  # in kB, or one of PAGE_SIZES


class PciRequest(NamedTuple):
    specs: tuple[Spec, ...]  # A pool must match one of them.
    devices: int = 1
    numa_policy: str = "legacy"
    # One request group for each device, which must then come from a pool of that group's provider.
    groups: tuple[str, ...] = ()


class RequestGroup(NamedTuple):
    name: str
    resources: tuple[tuple[str, int], ...] = ()
    traits: tuple[str, ...] = ()  # "!" forbids one.
    # The provider must be in at least one aggregate of each entry.
    member_of: tuple[tuple[str, ...], ...] = ()
    not_member_of: tuple[str, ...] = ()
    in_tree: str | None = None


class PartsRequest(NamedTuple):
    numa_cells: tuple[GuestCell, ...] = ()
    thread_policy: str = "prefer"
    isolate_emulator: bool = False
    physnets: tuple[str, ...] = ()
    tunneled: bool = False
    pci: tuple[PciRequest, ...] = ()
    request_groups: tuple[RequestGroup, ...] = ()
    group_policy: str = "none"
    same_subtree: tuple[tuple[str, ...], ...] = ()

    def grouped_amounts(self) -> Counter[str]:
        """What the named groups take between them, by class."""
        amounts = Counter[str]()
        for group in self.request_groups:
            amounts.update(dict(group.resources))
        return amounts

    def to_document(self) -> Document:
        """The value as a caller would write it, without the fields that have their defaults."""
        document = _set_fields(self)
        if self.numa_cells:
            document["numa_cells"] = [_set_fields(cell) for cell in self.numa_cells]
        if self.pci:
            document["pci"] = [
                _set_fields(request) | {"specs": [dict(spec) for spec in request.specs]}
                for request in self.pci
            ]
        if self.request_groups:
            document["request_groups"] = {g.name: _group_document(g) for g in self.request_groups}
        return document


NO_PARTS = PartsRequest()


def parse_parts(value: object, field: str, *, strict: bool = True) -> PartsRequest | None:
    """Check an item's ``parts``. Returns None if they ask for nothing.

    Unless ``strict``, unknown keys are skipped: a newer release may have written them.
    """
    parts = _parser(strict)(value, field)
    _check_references(parts, field)
    return parts if parts.numa_cells or parts.pci or parts.request_groups else None


@cache
def _parser(strict: bool) -> Callable[[object, str], PartsRequest]:
    def record(entry: object, path: str, checks: _Checks, required: str = "") -> dict[str, Any]:
        if not strict and isinstance(entry, dict):
            entry = {key: each for key, each in entry.items() if key in checks}
        given = fields.record(entry, path, checks, required.split())
        return {key: checks[key](each, f"{path}.{key}") for key, each in given.items()}

    def cell(entry: object, path: str) -> GuestCell:
        return GuestCell(**record(entry, path, _CELL_CHECKS, "memory_mb"))

    def pci(entry: object, path: str) -> PciRequest:
        return PciRequest(**record(entry, path, _PCI_CHECKS, "specs"))

    def groups(entry: object, path: str) -> tuple[RequestGroup, ...]:
        if not isinstance(entry, dict):
            raise fields.wrong(path, "a mapping", entry)
        if len(entry) > limits.REQUEST_GROUPS:
            raise InvalidRequest(f"{path} must have at most {limits.REQUEST_GROUPS} groups")
        for name in entry.keys() - {UNNAMED}:
            fields.name(name, f"each key of {path}")
        return tuple(
            RequestGroup(name, **record(entry[name], f"{path}.{printable(name)}", _GROUP_CHECKS))
            for name in sorted(entry)
        )

    checks: _Checks = {
        "numa_cells": partial(each_of, check=cell, most=limits.NUMA_CELLS),
        "thread_policy": partial(fields.choice, choices=THREAD_POLICIES),
        "isolate_emulator": fields.flag,
        "physnets": fields.names,
        "tunneled": fields.flag,
        "pci": partial(each_of, check=pci, most=limits.PCI_REQUESTS),
        "request_groups": groups,
        "group_policy": partial(fields.choice, choices=GROUP_POLICIES),
        "same_subtree": _lists_of_names,
    }
    return lambda value, field: PartsRequest(**record(value, field, checks))


def check_within(parts: PartsRequest, resources: Mapping[str, int], field: str) -> None:
    """Check that an item's resources, which are its totals, cover its groups."""
    for name, amount in parts.grouped_amounts().items():
        if amount > resources.get(name, 0):
            raise InvalidRequest(
                f"{field} must include the {amount} {printable(name)} that the request groups take"
            )


def each_of(
    value: object, field: str, check: Callable[[Any, str], T], most: int, least: int = 0
) -> tuple[T, ...]:
    entries = fields.listing(value, field, most, least)
    return tuple(check(entry, f"{field}[{index}]") for index, entry in enumerate(entries))


def tags(value: object, field: str) -> Spec:
    """A pool's tags or a request's spec. Their values are compared without regard to case."""
    given = fields.mapping(value, field, partial(fields.optional, fields.scalar_text))
    return tuple((key, text and text.lower()) for key, text in sorted(given.items()))


def page_size_kb(value: object, field: str) -> int:
    size = fields.whole(value, field)
    if size & (size - 1):
        raise fields.wrong(field, "a power of two", value)
    return size


def _check_references(parts: PartsRequest, field: str) -> None:
    named = {group.name for group in parts.request_groups} - {UNNAMED}
    for key, lists in ("same_subtree", parts.same_subtree), ("pci", [r.groups for r in parts.pci]):
        if unknown := {name for names in lists for name in names} - named:
            raise InvalidRequest(f"{field}.{key} names {quoted(min(unknown))}, which is no group")
    if any(request.groups and len(request.groups) != request.devices for request in parts.pci):
        raise InvalidRequest(f"{field}.pci[].groups must name one group for each device")
    if any(group.name == UNNAMED and group.resources for group in parts.request_groups):
        raise InvalidRequest(
            f"{field}.request_groups: the unnamed group takes the rest of the item's resources, "
            "and cannot list any"
        )
    if parts.isolate_emulator and not any(cell.dedicated_cpus for cell in parts.numa_cells):
        raise InvalidRequest(f"{field}.isolate_emulator needs a cell with dedicated_cpus")


def _page_size(value: object, field: str) -> int | str:
    if isinstance(value, str):
        return fields.choice(value, field, PAGE_SIZES)
    return page_size_kb(value, field)


def _set_fields(value: Any) -> Document:
    """The fields of a named tuple that differ from their defaults, as JSON."""
    defaults = value._field_defaults
    return {
        key: _lists(entry)
        for key, entry in value._asdict().items()
        if key not in defaults or entry != defaults[key]
    }


def _lists(value: Any) -> Any:
    return [_lists(entry) for entry in value] if isinstance(value, tuple) else value


def _group_document(group: RequestGroup) -> Document:
    document = _set_fields(group)
    del document["name"]
    return document | ({"resources": dict(group.resources)} if group.resources else {})


_Checks = Mapping[str, Callable[[Any, str], Any]]
_cpus = partial(fields.whole, least=0, most=limits.CPUS_PER_CELL)
_lists_of_names = partial(each_of, check=partial(fields.names, least=1), most=limits.REQUEST_GROUPS)
_CELL_CHECKS: _Checks = {
    "memory_mb": fields.whole,
    "dedicated_cpus": _cpus,
    "shared_cpus": _cpus,
    "page_size": _page_size,
}
_PCI_CHECKS: _Checks = {
    "specs": partial(each_of, check=tags, most=limits.PCI_REQUESTS, least=1),
    "devices": fields.whole,
    "numa_policy": partial(fields.choice, choices=NUMA_POLICIES),
    "groups": fields.names,
}
_GROUP_CHECKS: _Checks = {
    "resources": lambda value, field: tuple(
        sorted(fields.mapping(value, field, fields.whole).items())
    ),
    "traits": fields.names,
    "member_of": _lists_of_names,
    "not_member_of": fields.names,
    "in_tree": fields.name,
}
