"""A claim that was adopted without its size must not move as if it were small."""

import pytest

from scheduler.model.errors import Conflict
from tests.support.simulated import Simulated

UNSIZED = {"consumer": "v", "host": "a@x#p", "resources": {"DISK_GB": 1}, "size_unknown": True}
SIZED = {"consumer": "v", "host": "a@x#p", "resources": {"DISK_GB": 60}, "owner": "cinder"}


@pytest.fixture
def cloud():
    cloud = Simulated()
    cloud.pool("a@x", consumers=["v"])
    cloud.pool("b@x")
    cloud.adopt_claims(claims=[UNSIZED])
    return cloud


def test_no_move_or_plan_takes_it(cloud):
    with pytest.raises(Conflict, match="adopted without its size"):
        cloud.move_claim(consumer="v")
    with pytest.raises(Conflict, match="adopted without its size"):
        cloud.move_claims(moves=[{"consumer": "v", "from_host": "a@x#p", "host": "b@x#p"}])
    [stuck] = cloud.plan_moves(goal={"drain": ["a@x#p"]})["stuck"]
    assert "adopted without its size" in stuck["message"]


def test_anybody_may_adopt_it_again_with_its_size(cloud):
    cloud.adopt_claims(claims=[SIZED])
    cloud.adopt_claims(claims=[UNSIZED])
    assert "size_unknown" not in cloud.claim("v")
    cloud.move_claim(consumer="v")
    assert cloud.free("b@x#p") == 40


def test_a_move_that_states_the_size_is_made(cloud):
    cloud.move_claim(consumer="v", host="b@x#p", item={"resources": {"DISK_GB": 60}})
    cloud.confirm_claims(consumers=["v"])
    assert "size_unknown" not in cloud.claim("v")
    assert cloud.free("b@x#p") == 40
