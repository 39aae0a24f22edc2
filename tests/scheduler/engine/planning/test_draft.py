"""The draft: what it adds and removes, and that it leaves the fleet and other drafts alone."""

import pytest

from scheduler.engine.filters import HostFilter
from scheduler.model.allocation import Allocation
from scheduler.model.errors import NoValidHost
from scheduler.model.request import Item
from scheduler.rules.call import Call
from scheduler.rules.placing.drafts import draft_for
from tests.support.simulated import server, volume

MEMBER = Item("compute", {"VCPU": 3}, groups=("apart",))


def draft_of(cloud):
    call = Call(cloud.now, cloud.manager.policy, {})
    return cloud.manager.read(lambda state: draft_for(state, call))


def seen(draft):
    """On each hypervisor: the cores charged, the consumers, and whether the group allows more."""
    hosts, [policy] = draft.hosts("compute"), draft.group("apart")
    columns = hosts.charged("VCPU"), hosts.consumers, policy.mask("compute")
    return list(zip(*(column.tolist() for column in columns), strict=True))


EMPTY, CLAIMED, ADDED = (0, 0, True), (1, 1, False), (3, 1, False)


@pytest.fixture(params=["group read first", "group read last"])
def draft(request, cloud):
    """Two hypervisors, of which the first has a claim for a member of the group."""
    cloud.hypervisors(a={}, b={})
    cloud.set_group(name="apart", policy="anti-affinity")
    assert cloud.select(server(1, "old", groups=["apart"])) == ["a"]
    draft = draft_of(cloud)
    if request.param == "group read first":
        assert seen(draft) == [CLAIMED, EMPTY]
    yield draft
    assert seen(draft_of(cloud)) == [CLAIMED, EMPTY], "the fleet has changed"


def test_an_added_consumer_takes_room_and_joins_its_group(draft):
    assert draft.add("new", Allocation("b", MEMBER)) == ["b"]
    assert seen(draft) == [CLAIMED, ADDED]
    assert draft.hosts("compute").hosts_of("new") == ("b",)
    draft.remove("new")
    assert (seen(draft), draft.placed) == ([CLAIMED, EMPTY], {})


def test_a_removed_claim_frees_its_room_and_leaves_its_group_once(draft):
    draft.remove("old")
    draft.remove("old")
    assert (seen(draft), draft.hosts_of("old")) == ([EMPTY, EMPTY], ())


def test_a_consumer_can_leave_its_group_and_keep_its_room(draft):
    draft.remove("old", keep_room=True)
    assert seen(draft) == [(1, 1, True), EMPTY]


def test_a_consumer_that_is_added_elsewhere_holds_both_hosts(draft):
    draft.add("old", Allocation("b", MEMBER))
    assert (seen(draft), draft.hosts_of("old")) == ([CLAIMED, ADDED], ("a", "b"))
    draft.remove("old")
    assert seen(draft) == [EMPTY, EMPTY]


def test_a_consumer_is_back_after_being_left_out(draft):
    draft.add("new", Allocation("b", MEMBER))
    for consumer, expected in (("old", [EMPTY, ADDED]), ("new", [CLAIMED, EMPTY])):
        with draft.without(consumer):
            assert seen(draft) == expected
        assert (seen(draft), draft.placed) == ([CLAIMED, ADDED], {"new": "b"})


def test_a_fork_starts_from_its_parent_and_then_neither_affects_the_other(draft):
    draft.add("new", Allocation("b", MEMBER))
    fork = draft.fork()
    draft.remove("old")
    assert seen(fork.fork()) == [CLAIMED, ADDED]
    fork.remove("new")
    assert (seen(draft), seen(fork)) == ([EMPTY, ADDED], [CLAIMED, EMPTY])


def test_pools_that_share_capacity_lose_the_room_but_gain_no_consumer(cloud):
    cloud.pool("a@x")
    cloud.pool("b@x")
    cloud.set_aggregate(name="array", hosts=["a", "b"], metadata={"shared_capacity": "true"})
    draft = draft_of(cloud)
    pools = draft.hosts("volume")
    assert draft.add("v", Allocation("b@x#p", Item("volume", {"DISK_GB": 7}))) == ["b@x#p", "a@x#p"]
    assert (pools.charged("DISK_GB").tolist(), pools.consumers.tolist()) == ([7, 7], [0, 1])


def test_a_plug_in_does_not_count_a_moving_consumer_against_itself(cloud):
    class OneEach(HostFilter):
        def host_passes(self, host_state, item):
            return host_state.num_consumers < 1

    cloud.pool()
    cloud.manager.policy.filters["volume"].append(OneEach({}))
    cloud.select(volume(1))
    assert cloud.move_claim(consumer="v", item={"resources": {"DISK_GB": 2}})["host"] == "a@x#p"


def test_a_refused_move_gives_the_room_that_the_mover_could_have(cloud):
    cloud.hypervisors(h={})
    cloud.select(server(3))
    with pytest.raises(NoValidHost, match=r"needs 5 VCPU; .* h, has 4 VCPU"):
        cloud.move_claim(consumer="s", item={"resources": {"VCPU": 5}})


def test_a_moves_alternates_have_the_room_that_the_held_mover_leaves(cloud):
    for name in "abc":
        cloud.pool(f"{name}@x", 10)
    cloud.set_aggregate(name="array", hosts=["a", "b", "c"], metadata={"shared_capacity": "true"})
    assert cloud.select(volume(7)) == ["a@x#p"]
    moved = cloud.move_claim(consumer="v", alternates=2)
    assert (moved["host"], moved["alternates"]) == ("b@x#p", ["c@x#p"])
    assert cloud.move_claim(consumer="v", host="c@x#p")["host"] == "c@x#p"
