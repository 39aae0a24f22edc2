"""Claims and their allocations, with schedulers in this process and real Placement."""

from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from scheduler.model.errors import Conflict, NoValidHost, Unavailable
from scheduler.placement import allocator
from scheduler.rest import names
from tests.support.fleet import servers
from tests.support.processes import wait_until
from tests.support.request_hooks import lose
from tests.support.trackers import node

GOLD = {"CUSTOM_GOLD": 1}


def test_the_question_has_the_class_and_traits_and_is_not_asked_for_each_request(lab, gate):
    nodes = lab.add_nodes(3, traits=["CUSTOM_RAID"])
    lab.placement.write(nodes[0], "traits", ["CUSTOM_RAID", "CUSTOM_FAULTY"])
    scheduler = lab.scheduler()
    traits = ["CUSTOM_RAID", "!CUSTOM_FAULTY"]

    hosts = [scheduler.place(servers([name], traits=traits))[0] for name in "ab"]

    assert set(hosts) == set(nodes[1:])
    assert [path for _, path in gate.requests if "resources=" in path] == [
        "/resource_providers?resources=CUSTOM_GOLD%3A1&required=%21CUSTOM_FAULTY%2CCUSTOM_RAID"
    ]


def test_names_that_placement_has_never_heard_of_are_no_error(lab):
    (host,) = lab.add_nodes(1, traits=["ssd"])
    scheduler = lab.scheduler()
    with pytest.raises(NoValidHost, match="no_match"):
        scheduler.place(servers(["a"], resources={"CUSTOM_UNHEARD_OF": 1}))
    assert scheduler.place(servers(["a"], traits=["ssd", "!CUSTOM_UNHEARD_OF"])) == [host]


def test_an_allocation_says_whose_it_is_and_a_repeat_writes_nothing(lab, gate):
    (host,) = lab.add_nodes(1)
    scheduler, item = lab.scheduler(), servers(["web-1"], project_id="tenant")
    assert scheduler.place(item) == [host]
    gate.requests.clear()

    assert scheduler.place(item) == [host]

    assert gate.writes == []
    held = lab.placement.get(f"/allocations/{names.consumer('web-1')}")
    assert (held["project_id"], held["consumer_type"]) == ("tenant", "BILLET")
    assert lab.held("web-1") == {host: GOLD}


def test_it_asks_again_before_refusing(lab):
    (host,) = lab.add_nodes(1)
    theirs, scheduler = lab.placement.take(host, GOLD), lab.scheduler()
    with pytest.raises(NoValidHost, match=r"^no_capacity: .* is not offered by Placement"):
        scheduler.place(servers(["a"]))
    assert not scheduler.explain(request={"items": [servers(["a"])]})["feasible"]

    lab.placement.call("DELETE", f"/allocations/{theirs}")
    assert scheduler.place(servers(["a"])) == [host]
    scheduler.manager.keep_records()
    assert [decision["placed"] for decision in scheduler.get_decisions(consumer="a")] == [
        True,
        False,
    ]


def test_a_refusal_does_not_wait_for_a_restarted_scheduler_to_check_every_claim(lab, gate):
    taken, _ = lab.add_nodes(2)
    lab.placement.take(taken, GOLD)
    earlier = lab.scheduler(started=False)
    earlier.place(servers(["old"]))
    earlier.confirm_claims(consumers=["old"])
    gate.requests.clear()

    with pytest.raises(NoValidHost, match="no_capacity"):
        lab.scheduler(started=False).place(servers(["new"]))

    assert [path for _, path in gate.requests if "/allocations" in path] == []


def test_answers_are_kept_fresh_in_the_background(lab):
    nodes = lab.add_nodes(2)
    scheduler = lab.scheduler(sync_interval=0.2)

    def passed():
        return scheduler.explain(request={"items": [servers(["a"])]})["items"][0]["passed"]

    assert passed() == 2
    lab.placement.take(nodes[0], GOLD)
    wait_until(lambda: passed() == 1, "the taken node to be left out")


def test_losing_one_node_moves_the_whole_group_to_another_rack(lab):
    racks = [lab.add_nodes(2), lab.add_nodes(2)]
    scheduler = lab.scheduler()
    for number, nodes in enumerate(racks):
        scheduler.set_aggregate(name=f"r{number}", hosts=nodes, level="rack")
    scheduler.set_group(name="g", policy="aggregate-affinity", level="rack")
    taken = lab.take_chosen_node(scheduler, "b")

    hosts = scheduler.place(servers(["a", "b"]), group="g")

    assert [set(hosts)] == [set(rack) for rack in racks if taken[0] not in rack]
    assert [lab.held(name) for name in "ab"] == [{host: GOLD} for host in hosts]
    assert scheduler.audit() == []


def test_losing_one_node_with_no_other_leaves_nothing_claimed_or_allocated(lab, monkeypatch):
    monkeypatch.setattr(allocator, "BATCH", 1)
    nodes = lab.add_nodes(2)
    scheduler = lab.scheduler()
    taken = lab.take_chosen_node(scheduler, "b")

    with pytest.raises(NoValidHost, match="no_capacity"):
        scheduler.place(servers(["a", "b"]))

    assert scheduler.get_claims() == []
    assert lab.held("a") == lab.held("b") == {}
    assert scheduler.place(servers(["c"])) == [host for host in nodes if host not in taken]


def test_a_provider_deleted_under_a_claim_does_not_poison_the_consumer(lab, gate):
    lab.add_nodes(2)
    scheduler = lab.scheduler()

    def delete():
        lab.placement.call("DELETE", f"/resource_providers/{scheduler.get_claims()[0]['host']}")

    gate.once("POST", "/allocations", delete)
    (host,) = scheduler.place(servers(["a"]))

    assert list(lab.placement.providers()) == [host]
    assert lab.held("a") == {host: GOLD}


def test_a_call_that_was_overtaken_leaves_the_newer_claim_its_allocation(lab, gate):
    first, second = lab.add_nodes(2)
    scheduler = lab.scheduler()

    def overtake():
        scheduler.release_claims(consumers=["a"])
        scheduler.place(servers(["a"], hints={"force_hosts": [second]}))

    gate.once("POST", "/allocations", overtake)

    assert scheduler.place(servers(["a"], hints={"force_hosts": [first]})) == [second]
    assert lab.held("a") == {second: GOLD}


def test_a_consumer_with_another_services_allocation_is_a_conflict(lab):
    nodes = lab.add_nodes(2)
    theirs, scheduler = lab.placement.take(nodes[0], GOLD), lab.scheduler()

    with pytest.raises(Conflict, match="another service"):
        scheduler.place(servers([theirs]))

    assert scheduler.get_claims() == []
    assert lab.held(theirs) == {nodes[0]: GOLD}


def test_a_lapse_frees_the_node_at_once(lab):
    (host,) = lab.add_nodes(1)
    scheduler = lab.scheduler()
    scheduler.place(servers(["a"]), ttl=5)
    lab.wait(6)
    assert scheduler.place(servers(["b"])) == [host]
    assert lab.held("a") == {}

    lab.wait(1000)
    wait_until(lambda: not lab.held("b"), "the allocation to lapse with no call")


@pytest.mark.parametrize("ending", ["confirm", "abort"])
def test_a_confirmed_claim_holds_both_nodes_while_it_moves(lab, ending):
    lab.add_nodes(2)
    scheduler = lab.scheduler()
    (source,) = scheduler.place(servers(["a"]))
    scheduler.confirm_claims(consumers=["a"])
    lab.edit_node(source, provision_state="active", instance_uuid="a")

    target = scheduler.move_claim(consumer="a")["host"]
    assert lab.held("a") == {source: GOLD, target: GOLD}

    if ending == "confirm":
        scheduler.confirm_claims(consumers=["a"])
    else:
        scheduler.abort_move(consumer="a")
    assert lab.held("a") == {target if ending == "confirm" else source: GOLD}


def test_a_move_passes_over_a_taken_node_or_changes_nothing(lab):
    nodes = lab.add_nodes(4)
    scheduler = lab.scheduler()
    (source,) = scheduler.place(servers(["a"]))
    *taken, free = (host for host in nodes if host != source)
    for host in taken:
        lab.placement.take(host, GOLD)

    with pytest.raises(NoValidHost):
        scheduler.move_claim(consumer="a", host=taken[0], force=True)
    assert scheduler.get_claims()[0]["host"] == source
    assert lab.held("a") == {source: GOLD}

    assert scheduler.move_claim(consumer="a", from_host=source)["host"] == free
    assert scheduler.move_claim(consumer="a", from_host=source)["host"] == free
    assert lab.held("a") == {free: GOLD}


def test_adoption_allocates_a_running_node_and_leaves_anothers_allocation(lab):
    ours, (node_of_theirs,) = str(uuid4()), lab.add_nodes(1)
    (running,) = lab.add_nodes(1, provision_state="active", instance_uuid=ours)
    theirs, scheduler = lab.placement.take(node_of_theirs, GOLD), lab.scheduler()
    pairs = {ours: running, theirs: node_of_theirs}

    scheduler.adopt_claims(
        claims=[{"consumer": name, "host": host, "resources": GOLD} for name, host in pairs.items()]
    )
    assert lab.held(ours) == {running: GOLD}
    assert scheduler.audit() == []

    scheduler.release_claims(consumers=[ours, theirs])
    assert lab.held(ours) == {}
    assert lab.held(theirs) == {node_of_theirs: GOLD}
    assert lab.placement.providers("resources=CUSTOM_GOLD:1") == {}


def test_novas_claims_are_left_to_novas_front_end(lab, gate):
    lab.add_nodes(1)
    scheduler = lab.scheduler()
    scheduler.place(servers(["a"]), owner="nova")
    assert scheduler.audit() == []
    assert gate.writes == []


def test_schedulers_that_race_give_each_node_once_and_repeats_agree(lab):
    nodes = lab.add_nodes(5)
    lab.placement.take(nodes[0], GOLD)
    schedulers = [lab.scheduler(sync_interval=0.3), lab.scheduler(sync_interval=0.3)]

    def place(scheduler, consumer):
        try:
            return consumer, scheduler.place(servers([consumer]))[0]
        except NoValidHost:
            return None

    with ThreadPoolExecutor(12) as pool:
        calls = [pool.submit(place, one, consumer) for consumer in "abcdef" for one in schedulers]
    answers = sorted({call.result() for call in calls} - {None})

    assert sorted(host for _, host in answers) == sorted(nodes[1:])
    assert [(c["consumer"], c["host"]) for c in schedulers[0].get_claims()] == answers
    assert all(lab.held(consumer) == {host: GOLD} for consumer, host in answers)


def test_while_placement_is_down_only_what_needs_it_is_unavailable(lab, gate):
    lab.add_nodes(3)
    lab.add(node(uuid=None, name="untracked"))
    scheduler = lab.scheduler()
    kept = servers(["kept", "released"], hints={"ignore_hosts": ["untracked"]})
    hosts = scheduler.place(kept)

    with gate.shut():
        with pytest.raises(Unavailable) as error:
            scheduler.place(servers(["a", "b"]))
        assert type(error.value) is Unavailable
        assert scheduler.place(kept) == hosts
        assert scheduler.place(servers(["a"])) == ["untracked"]
        with pytest.raises(Unavailable):
            scheduler.move_claim(consumer="kept")
        with pytest.raises(Unavailable):
            scheduler.get_capacity(request={"items": [servers(["x"])]})
        with pytest.raises(NoValidHost, match="no_match"):
            scheduler.place(servers(["b"], traits=["CUSTOM_NOWHERE"]))
        scheduler.release_claims(consumers=["released"])
        assert [claim["consumer"] for claim in scheduler.get_claims()] == ["a", "kept"]

    wait_until(lambda: not lab.held("released"), "the release to reach Placement")
    assert lab.held("kept") == {hosts[0]: GOLD}
    assert len(scheduler.place(servers(["b", "c"]))) == 2


def test_an_allocation_whose_answer_was_lost_is_taken_back(lab, gate):
    lab.add_nodes(1)
    scheduler = lab.scheduler()
    gate.once("POST", "/allocations", lose, when="after")

    with pytest.raises(Unavailable):
        scheduler.place(servers(["a"]))

    assert scheduler.get_claims() == []
    wait_until(lambda: not lab.held("a"), "the allocation to be deleted")
