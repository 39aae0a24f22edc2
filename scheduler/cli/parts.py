"""A hypervisor's parts, and those that a server asks for or has, in the command's terms."""

import argparse
from collections.abc import Iterator, Mapping
from typing import Any

from scheduler.cli import arguments, words
from scheduler.cli.base import Args
from scheduler.cli.output import Block, Table
from scheduler.model import limits, sizes
from scheduler.model.errors import BadInput
from scheduler.model.parts.request import PAGE_SIZES
from scheduler.model.parts.taken import PartsTaken, page_size_text
from scheduler.model.text import counted, quoted

FLAGS = ["numa-cells", "page-size", "pci"]
_CELL_FIELDS = {"PCPU": "dedicated_cpus", "VCPU": "shared_cpus", "MEMORY_MB": "memory_mb"}
_CELL_COLUMNS = {
    "dedicated_cpus": "dedicated CPUs",
    "shared_cpus": "shared CPUs",
    "memory_mb": "MB",
}


def add_arguments(group: "argparse._ArgumentGroup") -> None:
    group.add_argument(
        "--numa-cells",
        metavar="N",
        type=arguments.whole,
        help="divide a virtual machine's PCPU, VCPU and MEMORY_MB evenly among N NUMA cells",
    )
    group.add_argument(
        "--page-size",
        metavar="SIZE",
        type=_page_size,
        help="2MB, 1GB, small, large or any; implies a NUMA cell",
    )
    group.add_argument(
        "--pci",
        metavar="TAG=VALUE,...",
        type=_tags,
        action="append",
        help="a PCI device, such as vendor_id=8086,product_id=154c",
    )


def from_flags(args: Args, resources: Mapping[str, int]) -> dict[str, Any]:
    """An item's ``parts``."""
    given = [flag for flag in FLAGS if getattr(args, flag.replace("-", "_")) is not None]
    if given and args.compute is None:
        raise BadInput(f"--{given[0]} needs --compute")
    parts: dict[str, Any] = {"pci": [{"specs": [tags]} for tags in args.pci]} if args.pci else {}
    if args.numa_cells or args.page_size:
        count = args.numa_cells or 1
        if count > limits.NUMA_CELLS:
            raise BadInput(f"--numa-cells must be at most {limits.NUMA_CELLS}")
        if "MEMORY_MB" not in resources:
            raise BadInput(f"--{given[0]} needs MEMORY_MB in --compute")
        cell = {"page_size": args.page_size} if args.page_size else {}
        for name in (name for name in _CELL_FIELDS if name in resources):
            cell[_CELL_FIELDS[name]], rest = divmod(resources[name], count)
            if rest:
                cells = counted(count, "cell")
                raise BadInput(f"--numa-cells: {resources[name]} {name} is uneven among {cells}")
        parts["numa_cells"] = [cell] * count
    return parts


def taken(answer: Mapping[str, Any], key: str = "parts_taken", on: str = "host") -> str | None:
    """The parts in a selection or a claim, on one line."""
    if key not in answer:
        return None
    return PartsTaken.from_document(answer[key]).describe(answer[on]) or None


def tables(parts: Mapping[str, list[dict[str, Any]]]) -> Iterator[Block]:
    """What is free of each of a host's parts, out of its total."""
    if cells := parts["numa_cells"]:
        keys = list(dict.fromkeys(key for cell in cells for key in cell["total"]))
        rows = [
            [
                cell["id"],
                cell["socket"],
                *(f"{cell['free'].get(key, 0)}/{cell['total'].get(key, 0)}" for key in keys),
                cell["physnets"] + ["(tunneled)"] * cell["tunneled"],
            ]
            for cell in cells
        ]
        yield ""
        yield Table(["NUMA cell", "socket", *map(_cell_column, keys), "networks"], rows)
    if pools := parts["pci_pools"]:
        rows = [
            [p["name"], f"{p['free']}/{p['total']}", p["numa_cell"], p["provider"], p["tags"]]
            for p in pools
        ]
        yield ""
        yield Table(["PCI pool", "free", "NUMA cell", "provider", "tags"], rows)
    if providers := parts["providers"]:
        rows = [
            [
                each["name"],
                each["parent"] or "(sharing)",
                words.free_of_total(each["free"], each["total"]),
                each["traits"],
            ]
            for each in providers
        ]
        yield ""
        yield Table(["provider", "parent", "free", "traits"], rows)


def _cell_column(key: str) -> str:
    size = key.removeprefix("pages_of_").removesuffix("_kb")
    return f"{page_size_text(int(size))} pages" if size.isdigit() else _CELL_COLUMNS.get(key, key)


def _page_size(text: str) -> int | str:
    """A word, or kB. A bare number is kB, as in Nova's ``hw:mem_page_size``."""
    if text.lower() in PAGE_SIZES:
        return text.lower()
    number = text.strip().rstrip("KMGIBkmgib ")
    factors = {"KB": 1, "MB": 1024, "GB": 1024**2}
    unit = sizes.parse_unit(text.strip().removeprefix(number).strip() or "KB")
    if unit not in factors or not number.isdecimal():
        raise argparse.ArgumentTypeError(
            f"expected a size such as 2MB, or small, large or any, not {quoted(text)}"
        )
    return arguments.whole(number) * factors[unit]


def _tags(text: str) -> dict[str, str]:
    return arguments.mapping(map(arguments.pair, text.split(",")), "--pci")
