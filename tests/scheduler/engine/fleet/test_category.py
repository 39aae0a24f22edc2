"""A category always agrees with the plain list that it stands for."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.engine.fleet.category import Category

EDITS = st.lists(st.tuples(st.sampled_from("asr"), st.integers(0, 99), st.integers(0, 6)))


@settings(derandomize=True, deadline=None)
@given(EDITS)
def test_cached_results_follow_every_edit(edits):
    values = [0, 1]
    category = Category(values)
    for action, position, value in edits:
        if action == "a" or not values:
            values.append(value)
            category.append(value)
        elif action == "s":
            values[position % len(values)] = value
            category.set(position % len(values), value)
        else:
            category.remove(position % len(values))
            values[position % len(values)] = values[-1]
            values.pop()
        everyone = np.ones(len(values), bool)
        odd = category.where("odd", lambda v: v % 2 == 1)
        small = category.map("half", lambda v: v // 2).where("zero", lambda v: v == 0)
        assert list(everyone if odd is None else odd) == [v % 2 == 1 for v in values]
        assert list(everyone if small is None else small) == [v < 2 for v in values]
        assert list(everyone * category.numbers("same", float)) == values
        assert set(category.values().values()) == set(values)
