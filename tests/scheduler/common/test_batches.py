import pytest

from scheduler.common.batches import batches, bisect_on_failure


class Store:
    """Takes a batch whole, or refuses it whole if it has a bad item."""

    def __init__(self, *bad):
        self.bad, self.taken, self.calls = set(bad), [], 0

    def add(self, items):
        self.calls += 1
        if bad := self.bad.intersection(items):
            raise ValueError(min(bad))
        self.taken += items


def test_batches_keep_the_order_and_none_is_empty():
    assert list(batches(range(5), 2)) == [[0, 1], [2, 3], [4]]
    assert list(batches("ab", 2)) == [["a", "b"]]
    assert list(batches([], 2)) == []


@pytest.mark.parametrize("bad", [(), (0,), (6,), (2, 3), tuple(range(7))])
def test_every_good_item_is_taken_once_and_each_bad_one_is_reported_with_its_error(bad):
    store, failures = Store(*bad), []

    def note(item, error):
        failures.append((item, *error.args))

    assert bisect_on_failure(store.add, range(7), (ValueError,), note) == 7 - len(bad)
    assert store.taken == [item for item in range(7) if item not in bad]
    assert failures == [(item, item) for item in bad]


@pytest.mark.parametrize(("size", "bad", "calls"), [(0, (), 0), (1024, (), 1), (1024, (5,), 21)])
def test_one_bad_item_costs_two_calls_for_each_halving(size, bad, calls):
    store = Store(*bad)
    bisect_on_failure(store.add, range(size), (ValueError,))
    assert store.calls == calls


def test_any_other_error_ends_the_work_at_once():
    store = Store(3)
    with pytest.raises(ValueError, match="3"):
        bisect_on_failure(store.add, range(8), (KeyError,))
    assert store.calls == 1
