"""Sharing providers, whose room many hosts draw on."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scheduler.engine.arrays import Rows
from scheduler.engine.parts.shortfall import OutOfSteps, Steps


class SharedNeed(NamedTuple):
    """An amount that each consumer of an item takes from one of its host's sharing providers."""

    resource_class: str
    amount: int
    # A code for each host, and the providers that each code stands for. A host with none does not
    # depend on them: it has the class itself, or is ruled out in some other way.
    codes: Rows
    providers: Mapping[int, tuple[str, ...]]
    room: Mapping[str, int]  # by provider

    def providers_of(self, row: int) -> tuple[str, ...]:
        return self.providers[self.codes.item(row)]


class Draw(NamedTuple):
    """An amount that must come from one of some providers."""

    resource_class: str
    amount: int
    providers: tuple[str, ...]


def divide(draws: Sequence[Draw], room: Mapping[tuple[str, str], int]) -> list[str] | None:
    """A provider for each draw, or None if a bounded search finds no way to serve them all.

    ``room`` is by provider and class. Each draw takes the roomiest provider that works.
    """
    left, steps = dict(room), Steps()
    order = sorted(range(len(draws)), key=lambda n: (len(draws[n].providers), -draws[n].amount))
    # For each draw that has been reached, the providers still to try. The last is in use.
    stack: list[list[str]] = []
    # Each has a number of draws served and the room that they left, from which the rest failed.
    failed: set[tuple[int, ...]] = set()
    try:
        while len(stack) < len(order):
            name, amount, providers = draws[order[len(stack)]]
            roomy = [provider for provider in providers if left[provider, name] >= amount]
            if failed and (len(stack), *left.values()) in failed:
                roomy = []
            stack.append(sorted(roomy, key=lambda provider: left[provider, name]))
            while not stack[-1]:
                steps.take(1 + len(left) // 10)
                stack.pop()
                failed.add((len(stack), *left.values()))
                if not stack:
                    return None
                name, amount, _ = draws[order[len(stack) - 1]]
                left[stack[-1].pop(), name] += amount
            left[stack[-1][-1], name] -= amount
    except OutOfSteps:
        return None
    chosen = dict(zip(order, stack, strict=True))
    return [chosen[number][-1] for number in range(len(draws))]
