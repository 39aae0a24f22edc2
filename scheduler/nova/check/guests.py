"""The NUMA cells and PCI devices that nova-api works out from a flavor, as a request has them."""

import json
from collections.abc import Iterable, Mapping

from oslo_utils import strutils

from scheduler.model.errors import BadInput
from scheduler.model.journal import Document
from scheduler.model.topology import is_true
from scheduler.nova.translate.flavors import Flavor

# For each name in [pci] alias, these are its entries. A device may match any of them.
Aliases = Mapping[str, list[Document]]

FIELDS = ("numa_topology", "pci_requests")
_PAGE_SIZES = {"small": -1, "large": -2, "any": -3}
_THREAD_POLICIES = {"required": "require", "forbidden": "isolate"}


def read_aliases(lines: Iterable[str]) -> Aliases:
    aliases: dict[str, list[Document]] = {}
    for line in filter(None, lines):
        try:
            entry = json.loads(line)
            aliases.setdefault(entry["name"].strip(), []).append(entry)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise BadInput("nova.conf: each [pci] alias must be JSON with a name") from None
    return aliases


def parts(flavor: Flavor, aliases: Aliases) -> Document:
    """Raises ``ValueError`` with the reason, if nova-api could not work them out either."""
    return {
        "numa_topology": _numa_topology(flavor),
        "pci_requests": {"requests": _pci_requests(flavor, aliases)},
    }


def _numa_topology(flavor: Flavor) -> Document | None:
    specs = flavor.specs
    pinned, page_size = _pinned_cpus(flavor), _page_size(specs.get("hw:mem_page_size"))
    if not (pinned or page_size or specs.get("hw:numa_nodes") or specs.get("hw:pmem")):
        return None
    by_trait = _THREAD_POLICIES.get(specs.get("trait:HW_CPU_HYPERTHREADING", ""))
    common = {
        "pagesize": page_size,
        "cpu_thread_policy": specs.get("hw:cpu_thread_policy") or by_trait,
    }
    cells = [
        {"cpuset": sorted(cpus - pinned), "pcpuset": sorted(cpus & pinned), "memory": memory}
        for cpus, memory in _cells(flavor)
    ]
    return {
        "cells": [cell | common for cell in cells],
        "emulator_threads_policy": specs.get("hw:emulator_threads_policy"),
    }


def _cells(flavor: Flavor) -> list[tuple[set[int], int]]:
    """The CPUs and the memory of each guest cell."""
    specs, count = flavor.specs, int(flavor.specs.get("hw:numa_nodes") or 1)
    if not 0 < count <= flavor.vcpus:
        raise ValueError("hw:numa_nodes is out of range")
    if "hw:numa_cpus.0" in specs:
        keys = [(f"hw:numa_cpus.{n}", f"hw:numa_mem.{n}") for n in range(count)]
        if missing := [key for pair in keys for key in pair if key not in specs]:
            raise ValueError(f"{missing[0]} is missing")
        return [(_cpu_set(specs[cpus], flavor), int(specs[memory])) for cpus, memory in keys]
    if flavor.vcpus % count or flavor.memory_mb % count:
        raise ValueError("hw:numa_nodes does not divide its CPUs and memory")
    size = flavor.vcpus // count
    return [(set(range(n * size, (n + 1) * size)), flavor.memory_mb // count) for n in range(count)]


def _pinned_cpus(flavor: Flavor) -> set[int]:
    specs = flavor.specs
    policy = specs.get("hw:cpu_policy")
    if policy == "dedicated" or int(specs.get("resources:PCPU") or 0):
        return set(range(flavor.vcpus))
    if policy != "mixed":
        return set()
    mask = specs.get("hw:cpu_dedicated_mask")
    if not mask and is_true(specs.get("hw:cpu_realtime")):
        mask = specs.get("hw:cpu_realtime_mask") or f"0-{flavor.vcpus - 1}"
    if not mask:
        raise ValueError("the policy mixed has no mask")
    return _cpu_set(mask, flavor)


def _cpu_set(text: str, flavor: Flavor) -> set[int]:
    """A list such as ``0-5,^2``. One that begins with an exclusion starts from every CPU."""
    every = set(range(flavor.vcpus))
    named, excluded = set(every if text.strip().startswith("^") else ()), set[int]()
    for rule in filter(None, map(str.strip, text.split(","))):
        first, _, last = rule.removeprefix("^").partition("-")
        cpus = {cpu for cpu in every if int(first) <= cpu <= int(last or first)}
        (excluded if rule.startswith("^") else named).update(cpus)
    return named - excluded


def _page_size(text: str | None) -> int | None:
    """The size in KiB, or Nova's number for a word."""
    if not text:
        return None
    if text.isdecimal():
        return int(text)
    return _PAGE_SIZES.get(text) or int(strutils.string_to_bytes(text, return_int=True)) // 1024


def _pci_requests(flavor: Flavor, aliases: Aliases) -> list[Document]:
    requests = []
    for asked in filter(None, flavor.specs.get("pci_passthrough:alias", "").split(",")):
        name, _, count = (part.strip() for part in asked.partition(":"))
        if name not in aliases:
            raise ValueError(f"[pci] alias does not define {name}")
        policy = flavor.specs.get("hw:pci_numa_affinity_policy")
        requests.append(
            {
                "alias_name": name,
                "count": int(count),
                "spec": [_device_spec(entry) for entry in aliases[name]],
                "numa_policy": policy or aliases[name][0].get("numa_policy"),
            }
        )
    return requests


def _device_spec(alias: Document) -> Document:
    spec = {key: value for key, value in alias.items() if key not in ("name", "numa_policy")}
    if device_type := spec.pop("device_type", None):
        spec["dev_type"] = device_type
    if "live_migratable" in spec:
        spec["live_migratable"] = str(is_true(spec["live_migratable"])).lower()
    return spec
