"""Which providers the cache reads. tests/openstack checks it against a real Placement."""

import pytest

from scheduler.nova.sync.providers import NodeProviders
from scheduler.rest.placement_client import PlacementDown, Refused
from scheduler.rest.provider_cache import ProviderCache
from scheduler.rest.provider_readers import AllocationsReader


class Providers:
    """Providers a, b and c, on each of which one server holds a VCPU."""

    def __init__(self):
        self.generations = dict.fromkeys("abc", 1)
        self.errors, self.reads = {}, ""

    def request(self, method, path):
        listed = [
            {"uuid": uuid, "root_provider_uuid": uuid, "generation": generation}
            for uuid, generation in self.generations.items()
        ]
        return {"resource_providers": listed}

    def providers(self, required):
        return []

    def read(self, uuid, part):
        self.reads += uuid
        if uuid in self.errors:
            raise self.errors.pop(uuid)
        held = {"server": {"resources": {"VCPU": 1}}}
        return held if part == "allocations" else {}, self.generations[uuid]


@pytest.fixture
def placement():
    return Providers()


@pytest.fixture
def cache(placement):
    cache = ProviderCache(AllocationsReader(placement))
    cache.refresh(placement.generations)
    placement.reads = ""
    return cache


def test_changed_providers_come_first_then_new_ones_then_those_asked_for(placement, cache):
    placement.generations |= {"c": 2, "d": 1}
    cache.refresh(placement.generations, reread=["a", "c", "unlisted"])
    assert placement.reads == "cda"
    assert cache.unchanged(placement.generations) == list("bcda")


def test_an_invalid_provider_is_read_once(placement, cache):
    cache.invalidate(["b"])
    for _ in range(2):
        cache.refresh(placement.generations)
    assert placement.reads == "b"


def test_a_provider_that_is_unlisted_or_deleted_is_dropped(placement, cache):
    placement.errors["b"] = Refused(404, "", "no such provider")
    cache.refresh({"a": 1, "b": 2})
    assert cache.by_consumer() == {"server": {"a": {"VCPU": 1}}}
    assert not cache.unread


def test_what_there_was_no_time_for_is_known_to_be_unread(placement, cache):
    placement.generations = dict.fromkeys("abc", 2)
    cache.refresh(placement.generations, seconds=-1)
    assert cache.has_read(["a"])
    assert not cache.has_read(["a", "b"])
    cache.refresh(placement.generations)
    assert placement.reads == "abc"


def test_an_outage_ends_the_refresh_and_keeps_what_was_read(placement, cache):
    placement.generations = dict.fromkeys("abc", 2)
    placement.errors["b"] = PlacementDown("away")
    with pytest.raises(PlacementDown):
        cache.refresh(placement.generations)
    cache.refresh(placement.generations)
    assert placement.reads == "abbc"


def test_nova_is_told_of_a_node_that_was_read_just_before_an_outage(placement):
    nodes = NodeProviders(placement, resync_interval=1e9)
    assert nodes.refresh(None) == {"a", "b", "c"}
    placement.generations |= {"a": 2, "b": 2}
    placement.errors["b"] = PlacementDown("away")
    with pytest.raises(PlacementDown):
        nodes.refresh(None)
    assert nodes.refresh(None) == {"a", "b"}
    assert nodes.refresh(None, stale=["c"]) == {"c"}
