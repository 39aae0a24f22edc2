"""The parts that one consumer was given on its host."""

from functools import partial
from typing import Any, NamedTuple

from scheduler.model import fields, limits
from scheduler.model.journal import Document
from scheduler.model.parts.request import UNNAMED, each_of
from scheduler.model.text import counted

_NAMED_PARTS = 8


class ProviderShare(NamedTuple):
    """What one request group takes from one provider. The root has its host's name."""

    group: str
    provider: str
    resources: tuple[tuple[str, int], ...]


class CellShare(NamedTuple):
    """What one of a guest's cells takes from one of the host's."""

    id: int
    memory_mb: int = 0
    # This counts an isolated emulator thread, and the siblings that isolated CPUs leave idle.
    dedicated_cpus: int = 0
    shared_cpus: int = 0
    page_size_kb: int = 0  # This is 0 if the cell reports no pages.


class PartsTaken(NamedTuple):
    providers: tuple[ProviderShare, ...] = ()
    numa_cells: tuple[CellShare, ...] = ()  # in the order of the guest's cells
    pci: tuple[tuple[str, int], ...] = ()  # each pool's name, and the devices taken from it

    def to_document(self) -> Document:
        """The form in which the ledger keeps it."""
        groups: Document = {}
        for group, provider, resources in self.providers:
            groups.setdefault(group, {})[provider] = dict(resources)
        cells = [cell._asdict() for cell in self.numa_cells]
        return {"request_groups": groups, "numa_cells": cells, "pci": dict(self.pci)}

    def view(self) -> Document:
        """The form in which callers get it, which adds Placement's allocations and mappings."""
        allocations: dict[str, dict[str, int]] = {}
        mappings: dict[str, list[str]] = {}
        for group, provider, resources in self.providers:
            mappings.setdefault(group, []).append(provider)
            for name, amount in resources:
                amounts = allocations.setdefault(provider, {})
                amounts[name] = amounts.get(name, 0) + amount
        return {**self.to_document(), "allocations": allocations, "mappings": mappings}

    def describe(self, host: str) -> str:
        """The parts on one line. What comes from the host's own provider is left out."""
        named = [f"NUMA cell {cell.id} ({_amounts_text(cell)})" for cell in self.numa_cells] + [
            f"{counted(count, 'device')} of PCI pool {pool}" for pool, count in self.pci
        ]
        for provider, amounts in self.view()["allocations"].items():
            if provider != host:
                sizes = " and ".join(f"{amount} {name}" for name, amount in amounts.items())
                named.append(f"{sizes} from {provider}")
        if len(named) > _NAMED_PARTS:
            named[_NAMED_PARTS:] = [f"and {len(named) - _NAMED_PARTS} more"]
        return ", ".join(named)

    @classmethod
    def from_document(cls, document: Document) -> "PartsTaken":
        """Read back ``to_document``. Fields from a newer release are ignored."""
        shares = (
            ProviderShare(group, provider, tuple(sorted(resources.items())))
            for group, providers in document.get("request_groups", {}).items()
            for provider, resources in providers.items()
        )
        cells = (
            CellShare(*(cell.get(key, 0) for key in CellShare._fields))
            for cell in document.get("numa_cells", ())
        )
        pci = sorted(document.get("pci", {}).items())
        return cls(tuple(sorted(shares)), tuple(cells), tuple(pci))


def parse_taken(value: object, field: str) -> PartsTaken:
    """Check parts that a caller says a consumer has. A selection's own are accepted as they are."""
    given = fields.record(value, field, [*PartsTaken().view()])
    amounts = partial(fields.mapping, check=fields.whole)
    groups = given.get("request_groups", {UNNAMED: given.get("allocations", {})})
    if not isinstance(groups, dict) or len(groups) > limits.REQUEST_GROUPS + 1:
        expected = f"a mapping of at most {limits.REQUEST_GROUPS} groups"
        raise fields.wrong(f"{field}.request_groups", expected, groups)
    key = "request_groups" if "request_groups" in given else "allocations"
    for name, providers in groups.items():
        fields.text(name, f"each key of {field}.{key}")
        fields.mapping(providers, f"{field}.{key}", amounts)
    cells = each_of(given.get("numa_cells", []), f"{field}.numa_cells", _cell, limits.NUMA_CELLS)
    pci = amounts(given.get("pci", {}), f"{field}.pci")
    return PartsTaken.from_document({"request_groups": groups, "numa_cells": cells, "pci": pci})


def page_size_text(size_kb: int) -> str:
    for unit, factor in ("GB", 1024**2), ("MB", 1024):
        if size_kb >= factor:
            return f"{size_kb // factor} {unit}"
    return f"{size_kb} kB"


def _amounts_text(cell: CellShare) -> str:
    cpus = ((cell.dedicated_cpus, "dedicated CPU"), (cell.shared_cpus, "shared CPU"))
    pages = f" in {page_size_text(cell.page_size_kb)} pages" if cell.page_size_kb else ""
    return ", ".join([*(counted(*each) for each in cpus if each[0]), f"{cell.memory_mb} MB{pages}"])


def _cell(value: object, field: str) -> dict[str, Any]:
    given = fields.record(value, field, CellShare._fields, required=["id"])
    return {key: fields.whole(entry, f"{field}.{key}", 0) for key, entry in given.items()}
