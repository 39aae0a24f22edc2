"""Fits several consumers into one host at once, where taking each one's best fit may not do."""

from collections.abc import Collection, Iterator, Sequence

from scheduler.engine.parts.fit import ItemShape, every_fit
from scheduler.engine.parts.free import Fit, FreeParts, FreeProvider, less, provider_less
from scheduler.engine.parts.shortfall import OutOfSteps, Steps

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


def fit_together(
    consumers: Sequence[tuple[ItemShape, SetAside]],
    free: FreeParts,
    sharing: Sequence[FreeProvider],
) -> list[Fit]:
    """A fit for each consumer. If there is none for all, for as many of the first as can be."""
    steps, longest, fits = Steps(len(consumers)), list[Fit](), list[Fit]()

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
