"""A move may use again the room that an earlier move took, and no more than that."""

import pytest

from scheduler.model.errors import NoValidHost
from tests.support.simulated import volume


def move(cloud, host, size):
    item = {"resources": {"DISK_GB": size}}
    return cloud.move_claim(consumer="v", host=host, item=item)["host"]


def adopt(cloud):
    cloud.adopt_claims(claims=[{"consumer": "v", "host": "a@x#p", "resources": {"DISK_GB": 40}}])


@pytest.fixture
def array(cloud):
    """Pools a and b share 100 GB, of which a volume on a has long had 40."""
    cloud.set_aggregate(name="array", hosts=["a", "b"], metadata={"shared_capacity": "true"})
    for report in range(9):
        cloud.pool("a@x", 60, consumers=["v"])
        cloud.pool("b@x", 60, consumers=[])
        if not report:
            adopt(cloud)
        cloud.wait(10)
    return cloud


@pytest.mark.parametrize(
    ("first", "second", "most"), [("b@x#p", "a@x#p", 100), ("a@x#p", "b@x#p", 60)]
)
def test_a_second_move_on_shared_capacity_has_the_room_of_the_first(array, first, second, most):
    move(array, first, 60)
    with pytest.raises(NoValidHost):
        move(array, second, most + 1)
    assert move(array, second, most) == second
    assert (array.free("a@x#p"), array.free("b@x#p")) == (0, 0)
    array.refusal(volume(1, "other"))


def test_a_smaller_copy_that_a_move_left_behind_is_not_room_for_the_whole_claim(cloud):
    cloud.pool("a@x", 60, consumers=["v"])
    cloud.pool("b@x", 20, consumers=[])
    adopt(cloud)
    move(cloud, "b@x#p", 10)
    cloud.wait(10)
    cloud.pool("b@x", 10, consumers=["v"])
    cloud.abort_move(consumer="v")
    for size in (40, 21):
        with pytest.raises(NoValidHost):
            move(cloud, "b@x#p", size)
    assert move(cloud, "b@x#p", 20) == "b@x#p"
