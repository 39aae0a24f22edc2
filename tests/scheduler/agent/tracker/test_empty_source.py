"""A source that lists nothing removes no provider."""

import pytest

from scheduler.rest import auth
from tests.support.fake_placement import FakeAdapter, FakePlacement
from tests.support.trackers import node, node_tracker, pool, pool_tracker


@pytest.mark.parametrize(
    ("tracker", "host", "other"),
    [(node_tracker, node(), node()), (pool_tracker, pool("p"), pool("q"))],
)
def test_its_providers_are_reserved_until_it_lists_something(
    tmp_path, monkeypatch, tracker, host, other
):
    placement = FakePlacement()
    monkeypatch.setattr(auth, "adapter", lambda *_: FakeAdapter(placement))
    publish = tracker(tmp_path, {"endpoint_override": "unused"})
    publish(host)
    [provider] = placement.providers().values()

    for _ in range(2):
        publish()
    [inventory] = placement.read(provider, "inventories").values()
    assert inventory["reserved"] == inventory["total"]

    publish(other)
    assert provider not in placement.providers().values()
