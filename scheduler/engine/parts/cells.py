"""Puts a guest's cells in a host's NUMA cells, by the rules that nova-compute applies."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from scheduler.engine.parts.free import FreeParts
from scheduler.engine.parts.shortfall import Shortfall, Stage, Steps
from scheduler.model.parts.host import NumaCell, PagePool
from scheduler.model.parts.request import GuestCell, PartsRequest
from scheduler.model.parts.taken import CellShare, page_size_text
from scheduler.model.text import counted

# For each of the guest's cells, what it would take from each host cell that has room for it.
Options = list[list[CellShare]]


class _Check(NamedTuple):
    """A guest cell needs ``amount`` of something, and ``measure`` says what a host cell has."""

    stage: Stage
    amount: int
    what: str
    measure: Callable[[NumaCell, FreeParts], int]


class CellRules:
    """What one of a guest's cells needs of a host cell."""

    def __init__(self, request: PartsRequest, position: int) -> None:
        self.guest = guest = request.numa_cells[position]
        self._pinned = any(cell.dedicated_cpus for cell in request.numa_cells)
        self._floating = not self._pinned or any(cell.shared_cpus for cell in request.numa_cells)
        self._policy = request.thread_policy
        self._emulator = int(request.isolate_emulator and position == 0)
        # Only ordinary memory that no pinned CPU uses can be overcommitted.
        self.needs_free_pages = self._pinned or guest.page_size is not None
        self.dedicated_cpus = guest.dedicated_cpus + self._emulator
        self.checks = list(self._checks())

    def share(self, cell: NumaCell, free: FreeParts) -> CellShare | None:
        for _, amount, _, measure in self.checks:
            if measure(cell, free) < amount:
                return None
        guest = self.guest
        size = next(
            (p.size_kb for p in self._pages(cell) if self._room_in(p) >= guest.memory_mb), 0
        )
        cpus = self.dedicated_cpus * (cell.threads_per_core if self._policy == "isolate" else 1)
        return CellShare(cell.id, guest.memory_mb, cpus, guest.shared_cpus, size)

    def count(self, cell: NumaCell, free: FreeParts) -> int:
        """How many such guest cells one host cell holds, if they take any threads."""
        if self.share(cell, free) is None:
            return 0
        guest, counts = self.guest, []
        if self.dedicated_cpus:
            counts.append(sum(cell.free_threads) // self.dedicated_cpus)
        if guest.shared_cpus:
            counts.append(_shared_cpus_left(cell, free) // guest.shared_cpus)
        if self._floating:
            counts.append(_memory_left(cell, free) // guest.memory_mb)
        if self.needs_free_pages and cell.pages:
            counts.append(sum(self._room_in(p) // guest.memory_mb for p in self._pages(cell)))
        elif self._pinned:
            counts.append((cell.memory_mb - cell.memory_used_mb) // guest.memory_mb)
        return min(counts)

    def shortfall(self, free: FreeParts) -> Shortfall:
        """The first check that leaves no cell, with the most that the cells before it have."""
        cells: Sequence[NumaCell] = free.cells
        for stage, amount, what, measure in self.checks:
            passing = [cell for cell in cells if measure(cell, free) >= amount]
            if not passing:
                where = "one NUMA cell" if len(cells) == len(free.cells) else "a cell with its CPUs"
                most = max(0, *(measure(cell, free) for cell in cells))
                return Shortfall(stage, f"{amount} {what} in {where}", most)
            cells = passing
        raise AssertionError("some cell has room")

    def _checks(self) -> Iterator[_Check]:
        guest, cpus = self.guest, self.dedicated_cpus
        if cpus:
            what = "dedicated CPU" if cpus == 1 else "dedicated CPUs"
            yield _Check(Stage.DEDICATED_CPUS, cpus, what, lambda cell, _: sum(cell.free_threads))
            if self._policy == "require":
                yield _Check(Stage.THREADS, guest.dedicated_cpus, "sibling threads", _siblings)
            elif self._policy == "isolate":
                yield _Check(Stage.THREADS, cpus, "isolated cores", self._isolated_cores)
        if self._floating:
            yield _Check(Stage.SHARED_CPUS, guest.shared_cpus, "shared CPUs", _shared_cpus)
        yield _Check(Stage.MEMORY, guest.memory_mb, _memory_text(guest), self._memory)

    def _isolated_cores(self, cell: NumaCell, _: FreeParts) -> int:
        if cell.threads_per_core > 1 and not cell.cpus_overlap:
            return 0  # The host could not keep the siblings idle, since it counts threads.
        whole = cell.free_threads.count(cell.threads_per_core)
        # An emulator thread can do with any other core that has a thread free.
        return whole + min(self._emulator, len(cell.free_threads) - whole)

    def _memory(self, cell: NumaCell, free: FreeParts) -> int:
        if cell.pages or self.guest.page_size:
            room = max(map(self._room_in, self._pages(cell)), default=0)
        else:
            room = cell.memory_mb - (cell.memory_used_mb if self._pinned else 0)
        return min(room, _memory_left(cell, free)) if self._floating else room

    def _pages(self, cell: NumaCell) -> Sequence[PagePool]:
        """The sizes that the guest accepts, the largest first."""
        size = self.guest.page_size
        if size is None or size == "small":
            return cell.pages[:1]
        if size == "large":
            return cell.pages[:0:-1]
        return [pages for pages in reversed(cell.pages) if size in ("any", pages.size_kb)]

    def _room_in(self, pages: PagePool) -> int:
        """The MB that the guest could have in one size. Its memory must be whole pages."""
        if self.guest.memory_mb * 1024 % pages.size_kb:
            return 0
        return (pages.free_kb if self.needs_free_pages else pages.total * pages.size_kb) // 1024


def options(
    rules: Sequence[CellRules], request: PartsRequest, free: FreeParts
) -> Options | Shortfall:
    if len(free.cells) < len(rules):
        return Shortfall(Stage.CELLS, counted(len(rules), "NUMA cell"), len(free.cells))
    cells = _in_order_of_preference(request, free) if len(free.cells) > len(rules) else free.cells
    found: Options = []
    for position, each in enumerate(rules):
        if position and _alike(rules[position - 1], each):
            found.append(found[-1])
            continue
        found.append([share for cell in cells if (share := each.share(cell, free))])
        if not found[-1]:
            return each.shortfall(free)
    return found


def arrangements(found: Options, steps: Steps) -> Iterator[tuple[CellShare, ...]]:
    """Each way to give every guest cell a host cell of its own. Swaps of like cells are skipped."""

    def extend(chosen: tuple[CellShare, ...], start: int) -> Iterator[tuple[CellShare, ...]]:
        if len(chosen) == len(found):
            yield chosen
            return
        shares, used = found[len(chosen)], {share.id for share in chosen}
        alike = sum(later is shares for later in found[len(chosen) + 1 :])
        for position in range(start, len(shares) - alike):
            steps.take()
            if shares[position].id not in used:
                yield from extend((*chosen, shares[position]), position + 1 if alike else 0)

    if len({share.id for shares in found for share in shares}) >= len(found):
        yield from extend((), 0)


def unreached_network(request: PartsRequest, free: FreeParts, ids: set[int]) -> str | None:
    """A network that the host ties to some cell, but to none of these."""
    for physnet in request.physnets:
        tied = {cell.id for cell in free.cells if physnet in cell.physnets}
        if tied and not tied & ids:
            return f"physnet {physnet}"
    tied = {cell.id for cell in free.cells if cell.tunneled} if request.tunneled else set()
    return "tunneled networks" if tied and not tied & ids else None


def _in_order_of_preference(request: PartsRequest, free: FreeParts) -> list[NumaCell]:
    """The order in which nova-compute tries cells by default, so that it is likely to agree.

    Cells with devices are for the guests that want devices. After that, the emptiest is first.
    """
    pinned, sign = any(cell.dedicated_cpus for cell in request.numa_cells), -1 if request.pci else 1

    def key(cell: NumaCell) -> tuple[int, int, int]:
        devices = sum(pool.free for pool in free.pools if pool.numa_cell == cell.id)
        load = -sum(cell.free_threads) if pinned else cell.shared_cpus_used
        return sign * devices, load, cell.memory_used_mb - cell.memory_mb

    return sorted(free.cells, key=key)


def _alike(first: CellRules, second: CellRules) -> bool:
    return (first.guest, first.dedicated_cpus) == (second.guest, second.dedicated_cpus)


def _siblings(cell: NumaCell, _: FreeParts) -> int:
    """The most CPUs that can be had by taking the same number, two or more, from several cores."""
    cores = enumerate(cell.free_threads, 1)
    return max((count * threads for count, threads in cores if threads > 1), default=0)


def _shared_cpus(cell: NumaCell, free: FreeParts) -> int:
    """A guest may overcommit against others, but not against itself."""
    return min(cell.shared_cpus, _shared_cpus_left(cell, free))


def _shared_cpus_left(cell: NumaCell, free: FreeParts) -> int:
    return int(cell.shared_cpus * free.cpu_allocation_ratio) - cell.shared_cpus_used


def _memory_left(cell: NumaCell, free: FreeParts) -> int:
    return int(cell.memory_mb * free.ram_allocation_ratio) - cell.memory_used_mb


def _memory_text(guest: GuestCell) -> str:
    size = guest.page_size
    if size is None or size == "any":
        return "MB of memory"
    return f"MB of {size} pages" if isinstance(size, str) else f"MB in {page_size_text(size)} pages"
