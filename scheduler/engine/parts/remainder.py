"""What a reservation's slot still holds of a host's parts while a consumer is using it."""

from collections import Counter
from collections.abc import Iterable

from scheduler.model.parts.taken import CellShare, PartsTaken, ProviderShare


def remainder(held: PartsTaken, used: Iterable[PartsTaken]) -> PartsTaken:
    """The parts in ``held`` that none of ``used`` has. What those take elsewhere does not count."""
    amounts, devices = Counter[tuple[str, str]](), Counter[str]()
    cells = list(held.numa_cells)
    for taken in used:
        for _, provider, resources in taken.providers:
            amounts.update({(provider, name): amount for name, amount in resources})
        devices.update(dict(taken.pci))
        for share in taken.numa_cells:
            cells = [_cell_less(cell, share) if cell.id == share.id else cell for cell in cells]

    providers = []
    for group, provider, resources in held.providers:
        wanted = Counter({(provider, name): amount for name, amount in resources})
        left = tuple((name, amount) for (_, name), amount in (wanted - amounts).items())
        providers.append(ProviderShare(group, provider, left))
        amounts -= wanted
    pci = Counter(dict(held.pci)) - devices
    return PartsTaken(tuple(providers), tuple(cells), tuple(pci.items()))


def _cell_less(held: CellShare, used: CellShare) -> CellShare:
    memory_mb = used.memory_mb if used.page_size_kb == held.page_size_kb else 0
    return held._replace(
        memory_mb=max(held.memory_mb - memory_mb, 0),
        dedicated_cpus=max(held.dedicated_cpus - used.dedicated_cpus, 0),
        shared_cpus=max(held.shared_cpus - used.shared_cpus, 0),
    )
