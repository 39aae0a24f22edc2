"""The hosts that a call may not use, on stale answers and while Placement is down."""

import pytest

from scheduler.model.errors import NoValidHost, Unavailable
from tests.support.fleet import servers, volumes
from tests.support.placement_lab import GOLD, on, with_disk
from tests.support.trackers import node, pool

REQUEST = {"items": [servers(["a"])]}


def test_a_stale_answer_is_renewed_before_a_refusal_and_leaves_no_history(lab, scheduler):
    (host,) = lab.add_nodes(1)
    theirs = lab.placement.take(host, GOLD)
    with pytest.raises(NoValidHost, match=r"^no_capacity: .* is not offered by Placement"):
        scheduler.place(servers(["a"]))
    lab.placement.call("DELETE", f"/allocations/{theirs}")

    assert scheduler.place(servers(["a"])) == [host]

    scheduler.manager.keep_records()
    decisions = scheduler.get_decisions(consumer="a")
    assert [decision["placed"] for decision in decisions] == [True, False]


def test_questions_are_not_answered_from_a_stale_exclusion(lab, scheduler):
    (host,) = lab.add_nodes(1)
    theirs = lab.placement.take(host, GOLD)
    assert not scheduler.explain(request=REQUEST)["feasible"]
    lab.placement.call("DELETE", f"/allocations/{theirs}")
    assert scheduler.explain(request=REQUEST)["feasible"]


def test_a_refusal_that_placement_did_not_cause_asks_it_nothing(lab, gate, scheduler):
    taken, _ = lab.add_nodes(2)
    lab.placement.take(taken, GOLD)
    scheduler.explain(request=REQUEST)
    gate.requests.clear()

    with pytest.raises(NoValidHost):
        scheduler.place(servers(["a", "b", "c"]))

    assert gate.requests == []


def test_a_call_that_loses_its_last_host_after_the_preview_asks_again(lab, scheduler, monkeypatch):
    freed, last = lab.add_nodes(2)
    theirs = lab.placement.take(freed, GOLD)
    scheduler.explain(request=REQUEST)
    lab.placement.call("DELETE", f"/allocations/{theirs}")
    other, preview = lab.scheduler(started=False), scheduler.manager.preview

    def preview_then_lose_the_host(*arguments):
        result = preview(*arguments)
        other.place(servers(["b"], **on(last)))
        return result

    monkeypatch.setattr(scheduler.manager, "preview", preview_then_lose_the_host)

    assert scheduler.place(servers(["a"])) == [freed]


@pytest.mark.parametrize("cached", [True, False], ids=["cached candidates", "no candidates"])
def test_in_an_outage_only_what_needs_placement_is_unavailable(lab, gate, scheduler, cached):
    nodes = lab.add_nodes(2)
    lab.add(node(uuid=None, name="untracked"))
    if cached:
        scheduler.explain(request=REQUEST)
    gate.requests.clear()

    with gate.shut():
        with pytest.raises(Unavailable, match="Placement is unavailable") as error:
            scheduler.place(servers(["a", "b"]))
        assert type(error.value) is Unavailable
        assert scheduler.get_claims() == []
        assert scheduler.place(servers(["a"])) == ["untracked"]
        with pytest.raises(Unavailable):
            scheduler.get_capacity(request={"items": [servers(["x"])]})
        with pytest.raises(NoValidHost, match="no_match"):
            scheduler.place(servers(["b"], traits=["CUSTOM_NOWHERE"]))

    # Only the first call waited for a timeout. With cached candidates it got as far as writing.
    assert [method for method, _ in gate.requests] == ["POST" if cached else "GET"]
    scheduler.step.write_overdue()
    assert set(scheduler.place(servers(["b", "c"]))) == set(nodes)


def test_an_answered_call_can_be_repeated_in_an_outage(lab, gate, scheduler):
    lab.add_nodes(2)
    hosts = scheduler.place(servers(["a"]))
    with gate.shut():
        with pytest.raises(Unavailable):
            scheduler.place(servers(["b"]))
        assert scheduler.place(servers(["a"])) == hosts


def test_a_scheduler_that_starts_in_an_outage_knows_which_pools_have_allocations(
    lab, gate, scheduler
):
    lab.set_pools(pool("one"))
    scheduler.place(volumes(["v"], 300))
    with gate.shut(), pytest.raises(Unavailable, match="Placement is unavailable"):
        lab.scheduler(started=False).place(volumes(["w"], 250))


def test_in_an_outage_even_an_untracked_node_cannot_have_shared_resources(lab, gate, scheduler):
    lab.add(node(uuid=None, name="untracked"))
    with gate.shut(), pytest.raises(Unavailable, match="Placement is unavailable"):
        scheduler.place(with_disk(["db"], 10))
    assert scheduler.get_claims() == []
