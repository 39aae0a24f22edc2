"""Calls that wait for the scheduler at the same time, and so share a commit."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from scheduler.engine.filters import Filter
from scheduler.model.errors import Conflict, NotFound, NoValidHost, Unavailable
from tests.support.processes import wait_until
from tests.support.simulated import node, volume


def at_once(cloud, *items):
    """Select each item from its own thread, all in one batch. Returns the finished futures."""
    group_commit, futures = cloud.manager._group_commit, []

    def queue_up(_state):
        for item in items:
            futures.append(pool.submit(cloud.select, item))
            wait_until(
                lambda: group_commit._open and len(group_commit._open.calls) == len(futures),
                "a call to join",
                interval=0.001,
            )

    with ThreadPoolExecutor(len(items)) as pool:
        cloud.manager.read(queue_up)
    return futures


def entries(cloud):
    return cloud.manager.position[1]


def test_they_share_one_entry_and_each_gets_its_own_answer(cloud):
    cloud.pool(free=100)
    items = volume(60, "a"), volume(60, "b"), volume(1, "c", groups=["no"]), volume(40, "d")
    a, b, c, d = at_once(cloud, *items)
    assert a.result() == d.result() == ["a@x#p"]
    assert isinstance(b.exception(), NoValidHost) and "has 40" in str(b.exception())
    assert isinstance(c.exception(), NotFound)
    assert (entries(cloud), cloud.free()) == (1, 0)
    assert [cloud.get_decisions(consumer=c)[0]["placed"] for c in "abd"] == [True, False, True]


def test_a_repeat_of_a_call_in_the_same_batch_claims_nothing_more(cloud):
    cloud.pool("a@x", 100)
    cloud.pool("b@x", 90)
    first, repeat, other = at_once(cloud, volume(50), volume(50), volume(20))
    assert first.result() == repeat.result() == ["a@x#p"]
    assert isinstance(other.exception(), Conflict)
    assert (entries(cloud), cloud.free("a@x#p"), cloud.free("b@x#p")) == (1, 50, 90)


def test_a_consumer_that_a_host_already_lists_is_decided_after_the_rest(cloud):
    cloud.hypervisors(big={"inventories": {"VCPU": {"total": 9}}}, listing={"consumers": ["a"]})
    cloud.set_group(name="g", policy="anti-affinity")
    item = {"kind": "compute", "resources": {"VCPU": 1}, "groups": ["g"]}
    futures = at_once(cloud, {**item, "consumers": ["a"]}, {**item, "consumers": ["b"]})
    assert futures[1].result() == ["big"]  # so it came first: "a" would have barred both hosts


def test_a_plug_in_that_fails_on_one_call_spoils_no_other(cloud):
    class Fussy(Filter):
        def mask(self, hosts, item):
            if item.consumers == ("b",):
                raise ZeroDivisionError

    cloud.nodes("n0", "n1")
    cloud.manager.policy.filters["baremetal"].append(Fussy({}))
    a, b, c = at_once(cloud, node("a"), node("b"), node("c"))
    assert (a.result(), c.result()) == (["n0"], ["n1"])
    assert isinstance(b.exception(), ZeroDivisionError)


def test_slow_decisions_do_not_pile_up_in_one_entry(cloud):
    class Slow(Filter):
        def mask(self, hosts, item):
            cloud.now += 0.03

    cloud.pool(free=100)
    cloud.manager.policy.filters["volume"].append(Slow({}))
    futures = at_once(cloud, *(volume(1, name) for name in "abcd"))
    assert [future.result() for future in futures] == [["a@x#p"]] * 4
    assert entries(cloud) == 3


def test_a_follower_is_not_refused_because_its_leader_waited_too_long(cloud, monkeypatch):
    real_turn = cloud.manager._replica.turn

    def give_up_once():
        if threading.current_thread() is threading.main_thread():
            return real_turn()
        monkeypatch.undo()
        with real_turn():  # The main thread holds the turn until the follower has joined.
            raise Unavailable("overloaded")

    cloud.pool(free=100)
    monkeypatch.setattr(cloud.manager._replica, "turn", give_up_once)
    leader, follower = at_once(cloud, volume(1, "a"), volume(1, "b"))
    assert isinstance(leader.exception(), Unavailable)
    assert follower.result() == ["a@x#p"]


def test_a_failed_commit_fails_them_all_and_holds_nothing(cloud, monkeypatch):
    def away(entry):
        raise Unavailable("the ledger is away")

    cloud.pool(free=100)
    cloud.set_group(name="g", policy="anti-affinity")
    with monkeypatch.context() as patch:
        patch.setattr(cloud.ledger, "commit", away)
        futures = at_once(cloud, volume(60, "a", groups=["g"]), volume(40, "b"), volume(1, "c"))
    for future in futures:
        with pytest.raises(Unavailable, match="the ledger is away"):
            future.result()
    assert cloud.select(volume(100, "d", groups=["g"])) == ["a@x#p"]


def test_a_follower_gets_its_answer_while_a_later_call_holds_the_turn(cloud, monkeypatch):
    group_commit, replica = cloud.manager._group_commit, cloud.manager._replica
    real_wake = group_commit._wake_followers

    def wake_while_the_turn_is_taken(batch):
        if len(batch.calls) == 1:
            return real_wake(batch)
        with replica.turn():
            real_wake(batch)
            return wait_until(follower_is_done.is_set, "the follower's answer", interval=0.001)

    follower_is_done = threading.Event()
    cloud.pool(free=100)
    cloud.manager.listen(lambda event: follower_is_done.set())
    monkeypatch.setattr(group_commit, "_wake_followers", wake_while_the_turn_is_taken)
    leader, follower = at_once(cloud, volume(1, "a"), volume(1, "b"))
    assert leader.result() == follower.result() == ["a@x#p"]
