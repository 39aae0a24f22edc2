import random

import pytest

from scheduler.engine.fleet.sorted_names import SortedNames


@pytest.mark.parametrize("changes_between_reads", [1, 30, 150, 2000])
def test_it_agrees_with_sorting_whatever_comes_and_goes(changes_between_reads):
    chance, order, present = random.Random(1), SortedNames(), set()
    for turn in range(40):
        for _ in range(changes_between_reads):
            name = str(chance.randrange(1000))
            if chance.random() < (0.9 if turn % 20 >= 10 else 0.1):
                present.discard(name)
            elif name not in present:
                present.add(name)
                order.add(name)
        marker = str(chance.randrange(1000))
        assert list(order.after(None, present)) == sorted(present)
        assert list(order.after(marker, present)) == sorted(n for n in present if n > marker)
