"""The resources and traits that a server needs of providers, in Placement's request groups.

A flavor's ``resources:`` and ``trait:`` make the unnamed group, which also gets the flavor's sizes
and what its policies imply. ``resourcesX:`` and ``traitX:`` make the group X. nova-api makes the
groups of ports, accelerators and PCI devices, and sends them ready.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import os_resource_classes

from scheduler.model.journal import Document
from scheduler.model.parts.request import UNNAMED
from scheduler.model.topology import is_true
from scheduler.nova.translate.flavors import Flavor, setting

_GROUP_SPEC = re.compile(r"(resources|trait)([A-Za-z0-9_-]{0,64}):(.*)")
_TRAIT_SIGNS = {"required": "", "forbidden": "!"}
_THREAD_TRAITS = {"require": "HW_CPU_HYPERTHREADING", "isolate": "!HW_CPU_HYPERTHREADING"}


@dataclass
class ResourceGroup:
    resources: dict[str, int] = field(default_factory=dict)
    traits: set[str] = field(default_factory=set)  # "!" forbids one.


class ResourceRequest:
    """What nova-scheduler would ask Placement for.

    ``pinned`` is the number of the guest's CPUs that its CPU policy pins. With None, the policy
    is left out, so that a host with no PCPU can count them all as VCPU.
    """

    def __init__(
        self,
        flavor: Flavor,
        properties: Mapping[str, Any],
        volume_backed: bool = False,
        pinned: int | None = 0,
        ready_made: Iterable[Document] = (),
    ) -> None:
        groups = _flavor_groups(flavor)
        self.flavor_groups = len(groups.keys() - {UNNAMED})
        for entry in ready_made:
            groups[entry["requester_id"]] = _ready_made(entry)
        unnamed = groups[UNNAMED]
        unnamed.traits.update(properties.get("traits_required") or ())
        if pinned is not None:
            _add_pinning(unnamed, flavor, properties, pinned)
        named_classes = {name for group in groups.values() for name in group.resources}
        unnamed.resources |= _default_sizes(flavor, volume_backed, named_classes)
        _add_special_memory(unnamed, flavor, properties)

        self.totals = Counter[str]()
        for group in groups.values():
            group.resources = {name: n for name, n in group.resources.items() if n}
            self.totals.update(group.resources)
        self.unnamed = groups.pop(UNNAMED)
        self.named = {name: g for name, g in groups.items() if g.resources or g.traits}

    @property
    def resources(self) -> dict[str, int]:
        """The amounts of all the groups together."""
        return dict(self.totals)

    @property
    def traits(self) -> set[str]:
        """The traits of all the groups together."""
        return self.unnamed.traits.union(*(group.traits for group in self.named.values()))

    def traits_beyond_root(self, nested_traits: Collection[str]) -> set[str]:
        """The unnamed group's traits that a provider other than a host's own may have."""
        if not self.unnamed.resources:
            return set()
        return {trait for trait in self.unnamed.traits if trait.removeprefix("!") in nested_traits}

    @property
    def mapped_groups(self) -> list[str]:
        """The groups for which an allocation request names providers."""
        return [UNNAMED, *self.named] if self.unnamed.resources else list(self.named)


def pinned_cpus(flavor: Flavor, properties: Mapping[str, Any], guest_cells: list[Document]) -> int:
    """How many CPUs the policy pins. nova-api has worked out which those are in a mixed guest."""
    policy = setting("hw:cpu_policy", flavor, properties)
    if policy == "mixed":
        return sum(len(cell.get("pcpuset") or ()) for cell in guest_cells)
    return flavor.vcpus if policy == "dedicated" else 0


def _flavor_groups(flavor: Flavor) -> defaultdict[str, ResourceGroup]:
    """Like Nova, this passes over an entry whose class or value makes no sense."""
    groups = defaultdict[str, ResourceGroup](ResourceGroup)
    for key, value in flavor.specs.items():
        if not (match := _GROUP_SPEC.fullmatch(key)):
            continue
        kind, suffix, name = match.groups()
        group = groups[suffix]
        is_class = name.startswith("CUSTOM_") or name in os_resource_classes.STANDARDS
        if kind == "trait" and value in _TRAIT_SIGNS:
            group.traits.add(_TRAIT_SIGNS[value] + name)
        elif kind == "resources" and is_class and value.strip().isdecimal():
            group.resources[name] = int(value)
    return groups


def _ready_made(entry: Document) -> ResourceGroup:
    forbidden = (f"!{trait}" for trait in entry.get("forbidden_traits") or ())
    traits = {*(entry.get("required_traits") or ()), *forbidden}
    return ResourceGroup(dict(entry.get("resources") or {}), traits)


def _add_pinning(
    unnamed: ResourceGroup, flavor: Flavor, properties: Mapping[str, Any], pinned: int
) -> None:
    if pinned:
        emulator = 1 if flavor.specs.get("hw:emulator_threads_policy") == "isolate" else 0
        unnamed.resources |= {"VCPU": flavor.vcpus - pinned, "PCPU": pinned + emulator}
    if trait := _THREAD_TRAITS.get(setting("hw:cpu_thread_policy", flavor, properties)):
        unnamed.traits.add(trait)


def _default_sizes(flavor: Flavor, volume_backed: bool, named: set[str]) -> dict[str, int]:
    """The flavor's sizes, except those that some group overrides, even with zero."""
    disk = flavor.ephemeral_gb + math.ceil(flavor.swap / 1024)
    sizes = {
        "VCPU": 0 if "PCPU" in named else flavor.vcpus,
        "MEMORY_MB": flavor.memory_mb,
        "DISK_GB": disk if volume_backed else disk + flavor.root_gb,
    }
    return {name: amount for name, amount in sizes.items() if name not in named}


def _add_special_memory(
    unnamed: ResourceGroup, flavor: Flavor, properties: Mapping[str, Any]
) -> None:
    if is_true(setting("hw:mem_encryption", flavor, properties)):
        model = setting("hw:mem_encryption_model", flavor, properties) or "amd-sev"
        unnamed.resources["MEM_ENCRYPTION_CONTEXT"] = 1
        unnamed.traits.add(f"HW_CPU_X86_{model.upper().replace('-', '_')}")
    labels = filter(None, map(str.strip, flavor.specs.get("hw:pmem", "").split(",")))
    classes = (os_resource_classes.normalize_name(f"PMEM_NAMESPACE_{label}") for label in labels)
    unnamed.resources |= Counter(classes)
