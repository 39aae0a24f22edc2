"""The requests that the writer makes. tests/openstack checks it against a real Placement."""

import pytest

from scheduler.model.errors import Conflict, Unavailable
from scheduler.rest.allocation_writer import ATTEMPTS, AllocationWriter
from scheduler.rest.placement_client import CONCURRENT_UPDATE, ConsumerState, PlacementDown, Refused

OLD, NEW = {"old": {"VCPU": 1}}, {"new": {"VCPU": 1}}
CONSUMER_RACE = Refused(409, CONCURRENT_UPDATE, "consumer generation conflict - expected 2")
PROVIDER_RACE = Refused(409, CONCURRENT_UPDATE, "Inventory and/or allocations changed")


class OneConsumer:
    """Checks the consumer's generation as Placement does, after raising the given errors."""

    def __init__(self, allocations=None, generation=None, errors=()):
        self.allocations, self.generation = allocations or {}, generation
        self.errors, self.requests = list(errors), []

    def read_consumer(self, consumer):
        self.requests.append("read")
        return ConsumerState(self.allocations, self.generation if self.allocations else None)

    def allocate(self, states, version):
        (state,) = states.values()
        self.requests.append(state.generation)
        if self.errors:
            raise self.errors.pop(0)
        if state.generation != self.generation:
            raise CONSUMER_RACE
        self.allocations = state.allocations


def add_new(consumer, held):
    return ConsumerState(held.allocations | NEW)


@pytest.mark.parametrize(
    ("before", "expect_new", "requests"),
    [
        ({}, True, [None]),
        ({}, False, ["read", None]),
        ({"allocations": OLD, "generation": 3}, True, [None, "read", 3]),
        ({"allocations": OLD, "generation": 3}, False, ["read", 3]),
        ({"generation": 0}, True, [None, "read", 0]),
        ({"generation": 0}, False, ["read", None, 0]),
        ({"errors": [PROVIDER_RACE]}, True, [None, None]),
        ({"allocations": OLD, "generation": 3, "errors": [CONSUMER_RACE]}, False, ["read", 3] * 2),
    ],
)
def test_an_update_builds_on_what_is_held_in_the_fewest_requests(before, expect_new, requests):
    placement = OneConsumer(**before)
    AllocationWriter(placement).update(["c"], add_new, expect_new=expect_new)
    assert placement.allocations == before.get("allocations", {}) | NEW
    assert placement.requests == requests


def test_a_consumer_that_has_changed_since_it_was_read_is_left_alone():
    placement = OneConsumer(OLD, 3)
    writer = AllocationWriter(placement)
    assert not writer.replace({"c": ConsumerState(NEW, None)})
    assert not writer.replace({"c": ConsumerState(NEW, 2)})
    assert not writer.delete("c", ConsumerState(OLD, 2))
    assert placement.allocations == OLD


def test_the_caller_can_refuse_what_it_finds():
    def only_if_empty(consumer, held):
        if held.allocations:
            raise Conflict("it is another's")
        return ConsumerState(NEW)

    placement = OneConsumer(OLD, 3)
    with pytest.raises(Conflict):
        AllocationWriter(placement).update(["c"], only_if_empty, expect_new=True)
    assert placement.allocations == OLD


@pytest.mark.parametrize("error", [PlacementDown("timed out"), Refused(409, "", "no room")])
def test_only_a_lost_race_is_tried_again(error):
    placement = OneConsumer(errors=[error])
    with pytest.raises(type(error)):
        AllocationWriter(placement).update(["c"], add_new, expect_new=True)
    assert placement.requests == [None]


@pytest.mark.parametrize("race", [CONSUMER_RACE, PROVIDER_RACE])
def test_races_are_not_run_for_ever(race):
    placement = OneConsumer(OLD, 3, errors=[race] * 100)
    with pytest.raises(Unavailable, match="kept changing"):
        AllocationWriter(placement).update(["c"], add_new)
    assert placement.requests.count(3) == ATTEMPTS
