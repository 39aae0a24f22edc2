"""Fits several consumers into one host at once, where taking each one's best fit may not do."""

from collections.abc import Collection, Iterator, Sequence

from scheduler.engine.parts.cells import unreached_network
from scheduler.engine.parts.fit import ItemShape, best_fit, every_fit
from scheduler.engine.parts.free import Fit, FreeParts, FreeProvider, less, provider_less
from scheduler.engine.parts.shortfall import OutOfSteps, Shortfall, Stage, Steps
from scheduler.model import limits

# The sharing providers, each with a class, that have been set aside for a consumer.
SetAside = Collection[tuple[str, str]]


def hardest_first(shape: ItemShape) -> tuple[object, ...]:
    """A key to sort by. Guests that can overcommit memory come last, since they always can."""
    cells = shape.cells
    return (
        not any(rules.needs_free_pages for rules in cells),
        -max((rules.dedicated_cpus for rules in cells), default=0),
        -max((rules.guest.memory_mb for rules in cells), default=0),
        -sum(shape.resources.values()),
    )


def count_fits(
    shape: ItemShape, free: FreeParts, sharing: Sequence[FreeProvider], most: int, steps: Steps
) -> tuple[int, bool]:
    """How many consumers of one shape fit, up to ``most``, and whether that is sure.

    Sharing providers lose no room as they are counted. ``steps`` is spent only where taking each
    consumer's best fit in turn might not place the most.
    """
    request = shape.request
    in_one_cell = len(shape.cells) == 1 and request.thread_policy == "prefer"
    if in_one_cell and not request.pci and shape.only_shares(free):
        # Most servers are like this, and then each host cell can be counted by itself.
        usable = (cell for cell in free.cells if not unreached_network(request, free, {cell.id}))
        count = sum(shape.cells[0].count(cell, free) for cell in usable)
        return min(count, most), count < most or most < limits.COUNTED_FITS
    left = free
    for count in range(most):
        fit = best_fit(shape, left, sharing)
        if isinstance(fit, Shortfall):
            if not count or _is_final(shape, free, fit.stage):
                return count, fit.stage is not Stage.SEARCH_LIMIT
            found = 0
            if not steps.exhausted:
                found = len(fit_together([(shape, ())] * most, free, sharing, steps))
            return max(count, found), not steps.exhausted
        before, left = left, less(left, fit)
        if left == before:
            return most, True  # The consumer takes nothing that the totals do not count.
    return most, most < limits.COUNTED_FITS


def _is_final(shape: ItemShape, free: FreeParts, stage: Stage) -> bool:
    """Whether like consumers would run out at this stage just as soon, whatever each had taken."""
    if stage <= Stage.NETWORKS:
        guests = {(rules.guest, rules.dedicated_cpus) for rules in shape.cells}
        return len(guests) == 1 and len(shape.cells) in (1, len(free.cells))
    if stage is Stage.PROVIDERS:
        classes = [name for piece in shape.pieces for name, _ in piece.resources]
        return len(classes) == len(set(classes))
    return stage is Stage.DEVICES and len(shape.request.pci) == 1


def fit_together(
    consumers: Sequence[tuple[ItemShape, SetAside]],
    free: FreeParts,
    sharing: Sequence[FreeProvider],
    steps: Steps,
) -> list[Fit]:
    """A fit for each consumer. If there is none for all, for as many of the first as can be."""
    longest, fits = list[Fit](), list[Fit]()

    def branch(
        free: FreeParts, sharing: Sequence[FreeProvider]
    ) -> Iterator[tuple[Fit, FreeParts, list[FreeProvider]]]:
        shape, set_aside = consumers[len(fits)]
        offered = [_offered(*each, set_aside) for each in zip(free.sharing, sharing, strict=True)]
        for fit in every_fit(shape, free, offered, steps):
            steps.take()
            left = list(sharing)
            for _, position, resources in fit.shares:
                if (at := position - len(free.providers)) >= 0:
                    left[at] = provider_less(left[at], resources)
            yield fit, less(free, fit), left

    stack, seen = [branch(free, sharing)], set[object]()
    try:
        while stack:
            found = next(stack[-1], None)
            if found is None:
                stack.pop()
                del fits[-1:]
            elif (state := (len(fits), found[1], tuple(found[2]))) not in seen:
                seen.add(state)
                fits.append(found[0])
                longest = max(longest, fits.copy(), key=len)
                if len(fits) == len(consumers):
                    break
                stack.append(branch(*found[1:]))
    except OutOfSteps:
        pass
    return longest


def _offered(name: str, provider: FreeProvider, set_aside: SetAside) -> FreeProvider:
    """A provider, without the classes of which the consumer is to use some other provider."""
    classes = {resource_class for _, resource_class in set_aside}
    rooms = (
        room
        for room in provider.rooms
        if room.resource_class not in classes or (name, room.resource_class) in set_aside
    )
    return provider._replace(rooms=tuple(rooms))
