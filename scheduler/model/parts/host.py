"""The parts that a hypervisor has. ``scheduler.model.reports.compute_parts`` reads them."""

from typing import NamedTuple

# Names and values, sorted by name. The values are in lower case.
Tags = tuple[tuple[str, str], ...]


class PagePool(NamedTuple):
    """A cell's memory pages of one size."""

    size_kb: int
    total: int
    reserved: int
    used: int

    @property
    def free_kb(self) -> int:
        return max(self.total - self.reserved - self.used, 0) * self.size_kb


class NumaCell(NamedTuple):
    id: int
    socket: int | None
    memory_mb: int
    memory_used_mb: int
    shared_cpus: int
    shared_cpus_used: int
    dedicated_cpus: int
    threads_per_core: int
    # For each core that has any, its dedicated CPUs that are not pinned. The most come first.
    free_threads: tuple[int, ...]
    # Whether the shared and the dedicated CPUs are the same ones.
    cpus_overlap: bool
    pages: tuple[PagePool, ...]  # The smallest size comes first.
    physnets: frozenset[str]
    tunneled: bool


class PciPool(NamedTuple):
    """PCI devices that are interchangeable."""

    name: str
    total: int
    used: int | None  # None if the report does not show usage
    numa_cell: int | None
    provider: str | None
    tags: Tags


class ProviderInventory(NamedTuple):
    resource_class: str
    total: int
    reserved: int
    allocation_ratio: float
    used: int | None  # None if the report does not show usage
    min_unit: int
    max_unit: int
    step_size: int

    @property
    def capacity(self) -> int:
        return int((self.total - self.reserved) * self.allocation_ratio)


class ResourceProvider(NamedTuple):
    """A resource provider, in Placement's sense."""

    name: str
    parent: str | None
    inventories: tuple[ProviderInventory, ...]
    traits: frozenset[str]
    member_of: frozenset[str]
    # For a sharing provider, the consumers that its figures include, if the report lists them.
    consumers: frozenset[str] | None = None

    def has(self, resource_class: str) -> bool:
        return any(each.resource_class == resource_class for each in self.inventories)


class HostParts(NamedTuple):
    # The root comes first, under the host's name, and every other comes after its parent.
    providers: tuple[ResourceProvider, ...]
    # The sharing providers that have an aggregate in common with one of those.
    sharing: tuple[ResourceProvider, ...]
    # The classes that some provider other than the root has.
    nested_classes: frozenset[str]
    cells: tuple[NumaCell, ...]
    cells_show_usage: bool
    cpu_allocation_ratio: float
    ram_allocation_ratio: float
    pools: tuple[PciPool, ...]
    # The consumers that the cells' and pools' figures include, if the report says.
    includes: frozenset[str] | None
    # The consumers that are being resized here, and whose new parts those figures include too.
    includes_resized: frozenset[str]

    @property
    def show_usage(self) -> bool:
        """Whether any figure of a cell, a pool or a provider other than the root does."""
        nested = (i for p in (*self.providers[1:], *self.sharing) for i in p.inventories)
        figures = (*(each.used for each in nested), *(pool.used for pool in self.pools))
        return self.cells_show_usage or any(used is not None for used in figures)
