"""What the history records, and how it is searched."""

import contextlib
import datetime
import io

import pytest

from scheduler.ledger import transfer
from scheduler.ledger.opening import open_url
from scheduler.manager.history import acting_as
from scheduler.model.errors import InvalidRequest, NotFound
from scheduler.model.history import Actor, timestamp
from scheduler.simulate import play
from tests.support.databases import run_sql
from tests.support.simulated import Simulated, node, server, volume

UUID = "0f5c3f0e-6a52-4c0b-9d53-2f1f3c0a7e11"


def lines(cloud, **filters):
    """The events, oldest first."""
    events = cloud.get_history(**filters)["events"]
    return [f"{event['name']}: {event['message']}" for event in reversed(events)]


def seconds(time):
    return datetime.datetime.fromisoformat(time).timestamp()


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/ledger.sqlite"


@pytest.fixture
def start(url):
    """Starts schedulers on one ledger. They agree on the time of day."""
    with contextlib.ExitStack() as stack:

        def start(now=0):
            scheduler = Simulated(stack.enter_context(contextlib.closing(open_url(url))))
            scheduler.now = now
            scheduler.manager.history.wall_clock = lambda: 1e9 + scheduler.now
            return scheduler

        yield start


def test_a_claims_whole_life_is_on_record(cloud):
    cloud.hypervisors(a={}, b={})
    cloud.select(server(1, project_id="p"))
    cloud.move_claim(consumer="s")
    cloud.confirm_claims(consumers=["s"])
    cloud.renew_claims(consumers=["s"])
    cloud.move_claim(consumer="s", host="a")
    cloud.abort_move(consumer="s")
    cloud.move_claims(moves=[{"consumer": "s", "from_host": "b", "host": "a"}])
    cloud.confirm_claims(consumers=["s"])
    cloud.resize_claim(consumer="s", resources={"VCPU": 2})
    with pytest.raises(Exception, match="no_capacity"):
        cloud.resize_claim(consumer="s", resources={"VCPU": 5})
    cloud.release_claims(consumers=["s", "unknown"])
    life = [
        "s: placed on a",
        "s: moved from a to b",
        "s: began to move from b to a",
        "s: gave up its move from b to a",
        "s: began to move from b to a",
        "s: moved from b to a",
        "s: resized on a: from 1 VCPU to 2 VCPU",
        "s: needs 3 VCPU more; its host, a, has 2 VCPU",
        "s: released from a",
    ]
    assert lines(cloud) == lines(cloud, consumer="s") == lines(cloud, project_id="p") == life
    assert lines(cloud, host="b") == life[1:6]
    assert lines(cloud, outcomes=["moved", "placed"]) == [life[0], life[1], life[5]]
    assert len(cloud.get_decisions(consumer="s")) == 5


def test_what_time_and_reports_do_to_claims_is_on_record(cloud):
    cloud.hypervisors(a={})
    cloud.select(server(1, "late"), ttl=5)
    cloud.wait(6)
    cloud.hypervisors(a={"consumers": ["late"]})
    assert lines(cloud)[1:] == [
        "late: lapsed on a: it was not confirmed in time",
        "late: adopted on a: as its host reports",
    ]


def test_a_decision_has_its_filter_counts_and_weights(cloud):
    cloud.pool("a@x", 100)
    cloud.pool("b@x", 500)
    cloud.pool("c@x", 5)
    cloud.select(volume(50))
    cloud.refusal(volume(600, "big", project_id="p"))
    refused, placed = cloud.get_history()["events"]
    assert refused["decision"] == {
        "code": "no_capacity",
        "hosts": 3,
        "passed": 0,
        "rejected": {"CapacityFilter": 3},
        "ranking": [],
    }
    assert placed["decision"]["ranking"] == [
        {"host": "b@x#p", "weight": 1.0, "shares": {"CapacityWeigher": 1.0}},
        {"host": "a@x#p", "weight": 0.0, "shares": {"CapacityWeigher": 0.0}},
    ]
    assert cloud.get_event(event_id=refused["id"]) == {
        **refused,
        "request": {"items": [volume(600, "big", project_id="p")]},
    }


def test_edits_say_who_made_them_and_why(cloud):
    cloud.nodes({"name": "n1", "uuid": UUID}, "n2")
    with acting_as(Actor("ann", "ticket 7")):
        cloud.racks(r1="n1")
        cloud.update_aggregate(name="r1", add_hosts=["n2"], metadata={"ssd": "yes"})
        cloud.set_group(name="g", policy="affinity")
        cloud.set_host(name="n1", enabled=True)
        cloud.set_host(name="n1", enabled=False, reason="fan")
    with acting_as(Actor("bob")):
        cloud.update_aggregate(name="r1", enabled=False, reason="rewiring")
    cloud.delete_group(name="g")
    events = reversed(cloud.get_history()["events"])
    assert [(e["name"], e["message"], e["actor"], e["reason"]) for e in events] == [
        ("r1", "created; added n1; set level=rack", "ann", "ticket 7"),
        ("r1", "added n2; set ssd=yes", "ann", "ticket 7"),
        ("g", "created; set policy=affinity", "ann", "ticket 7"),
        ("n1", "disabled", "ann", "fan"),
        ("r1", "disabled", "bob", "rewiring"),
        ("g", "deleted", None, None),
    ]
    assert lines(cloud, host="n1") == lines(cloud, host=UUID) == ["n1: disabled", "r1: disabled"]
    assert cloud.get_host(name="n1")["disabled_by"] == "ann"
    in_rack = cloud.get_host(name="n2")
    assert (in_rack["disabled_by"], in_rack["disabled_aggregate"]) == ("bob", "r1")
    cloud.update_aggregate(name="r1", enabled=True)
    assert cloud.get_host(name="n2")["disabled_by"] is None


def test_a_scenario_can_name_an_actor():
    step = {"set_group": {"name": "g", "policy": "affinity"}, "actor": "ann", "reason": "why not"}
    [event] = play({"steps": [step, {"get_history": {}}]})[1]["result"]["events"]
    assert (event["actor"], event["reason"]) == ("ann", "why not")


def test_an_outage_has_its_own_time_and_the_claims_that_the_host_had(start):
    cloud = start()
    cloud.nodes({"name": "n1", "uuid": UUID})
    cloud.select(node(project_id="p"))
    cloud.confirm_claims(consumers=["i"])
    cloud.wait(500)
    cloud.release_claims(consumers=["i"])
    [down] = cloud.get_history(outcomes=["down"])["events"]
    assert down["message"] == (
        "went down: its agent, baremetal:bm, stopped reporting; it had 1 claim: i"
    )
    assert seconds(down["time"]) == 1e9 + 60
    assert cloud.get_host(name="n1")["down_since"] == down["time"]
    [claim] = cloud.get_event(event_id=down["id"])["claims"]
    assert (claim["consumer"], claim["project_id"], claim["state"]) == ("i", "p", "confirmed")
    # A scheduler that has never heard of the node still finds it by name.
    assert start().get_history(host="n1")["events"] == [down]


def test_several_schedulers_record_each_event_once(start):
    both = quick, slow = start(), start()
    for scheduler in both:
        scheduler.hypervisors(a={})
    quick.select(server(1), ttl=5)
    for _ in range(2):
        for scheduler in both:
            scheduler.wait(100)
            scheduler.hypervisors(a={})
            scheduler.wait(1)
        quick.manager.keep_records()
    # The slow one writes all that it saw only now, after the outages have ended.
    outcomes = [event["outcome"] for event in reversed(slow.get_history()["events"])]
    assert sorted(outcomes) == ["down", "down", "lapsed", "placed", "up", "up"]


def test_a_later_scheduler_ends_an_outage_that_an_earlier_one_recorded(start):
    first = start()
    first.hypervisors(a={"down": True}, b={"down": True})
    first.manager.keep_records()
    second = start(now=30)
    second.hypervisors(a={}, b={"down": True})
    second.manager.keep_records()
    assert lines(second, host="a")[1:] == ["a: came back"]
    assert len(lines(second, host="b")) == 1
    assert seconds(second.get_host(name="b")["down_since"]) == 1e9


def test_a_scheduler_that_hears_no_reports_records_no_outage(cloud):
    cloud.hypervisors(a={})
    cloud.manager.lose_reports(0)
    cloud.wait(500)
    assert lines(cloud) == []


def test_trimming_spares_what_is_still_so(start, url):
    cloud = start()
    cloud.hypervisors(a={}, b={"down": True}, c={})
    with acting_as(Actor("ann")):
        for name, enabled in [("a", False), ("c", False), ("c", True)]:
            cloud.set_host(name=name, enabled=enabled)
    cloud.select(server(1, "x y z"))
    cloud.manager.keep_records()
    cloud.manager.history.max_count = 1
    cloud.manager.history.trim()
    assert [line.split(":")[0] for line in lines(cloud)] == ["a", "c", "z", "b"]
    run_sql(url, "UPDATE billet_decisions SET written = 0")
    cloud.manager.history.trim()
    assert [line.split(":")[0] for line in lines(cloud)] == ["a", "b"]
    assert cloud.get_host(name="a")["disabled_by"] == "ann"


def test_the_outage_of_a_forgotten_host_is_trimmed_in_the_end(start, url):
    first = start()
    first.hypervisors(a={})
    first.hypervisors()
    assert lines(first) == ["a: went down: no agent lists it any more; it had no claims"]
    run_sql(url, "UPDATE billet_decisions SET written = 0")
    second = start(now=100)
    second.manager.keep_records()
    assert lines(second) == []


def test_an_export_keeps_the_history_searchable(start, tmp_path):
    cloud = start()
    cloud.hypervisors(a={}, b={})
    cloud.select(server(1, project_id="p"))
    with acting_as(Actor("ann")):
        cloud.set_host(name="a", enabled=False)
    before, out = cloud.get_history(), io.BytesIO()
    transfer.export(cloud.ledger._background, out)
    with contextlib.closing(open_url(f"sqlite:///{tmp_path}/copy.sqlite")) as ledger:
        transfer.LoadedArchive(io.BytesIO(out.getvalue()), "file").import_into(ledger._background)
        copy = Simulated(ledger)
        copy.hypervisors(a={}, b={})
        assert copy.get_history() == before
        assert copy.get_host(name="a")["disabled_by"] == "ann"


def test_decisions_of_an_earlier_release_are_found(start):
    cloud = start()
    cloud.hypervisors(a={})
    cloud.select(server(1, project_id="p"))
    [decision] = cloud.get_decisions(consumer="s")
    cloud.ledger.decisions.save([("s", decision)])
    old, new = cloud.get_history(project_id="p", host="a", outcomes=["placed"])["events"]
    assert old == {**new, "id": old["id"]}


def test_pages_and_times_leave_nothing_out(start):
    cloud = start()
    cloud.pool(free=1000)
    for number in range(5):
        cloud.select(volume(1, f"a{number} b{number}"))
        cloud.wait(1)
    names, marker = [], None
    while not names or marker:
        page = cloud.get_history(limit=3, marker=marker)
        names += [event["name"] for event in page["events"]]
        marker = page["next"]
    assert names == [f"{letter}{number}" for number in (4, 3, 2, 1, 0) for letter in "ba"]
    within = cloud.get_history(since=timestamp(1e9 + 1), until=timestamp(1e9 + 3))["events"]
    assert [event["name"] for event in within] == ["b2", "a2", "b1", "a1"]
    for bad in [{"limit": 1001}, {"marker": "x"}, {"since": "noon"}, {"outcomes": ["lost"]}]:
        with pytest.raises(InvalidRequest):
            cloud.get_history(**bad)


def test_a_refusal_that_a_client_repeats_appears_once(cloud):
    for _ in range(3):
        with pytest.raises(Exception, match="no_match"):
            arguments = {"request": {"items": [server(1, "a b")]}}
            cloud.manager.call("select_destinations", arguments, request_id="req-1")
    assert len(lines(cloud)) == 2


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"host": "hots1"}, "did you mean 'host1'"),
        ({"host": "rack1"}, "is an aggregate, not a host"),
        ({"project_id": "tenannt"}, "did you mean 'tenant'"),
        ({"consumer": "webb"}, "did you mean 'web'"),
        ({"aggregate": "rack2"}, "did you mean 'rack1'"),
        ({"group": "g"}, "nothing is on record about group 'g'"),
    ],
)
def test_a_filter_that_names_nothing_known_is_refused(cloud, filters, message):
    cloud.hypervisors(host1={}, idle={})
    cloud.racks(rack1="host1")
    cloud.select(server(1, "web"))
    cloud.refusal(server(99, "big", project_id="tenant"))
    with pytest.raises(NotFound, match=message):
        cloud.get_history(**filters)
    assert lines(cloud, host="idle") == lines(cloud, project_id="tenant", consumer="web") == []


def test_a_request_id_finds_what_its_call_did(cloud):
    cloud.hypervisors(a={})
    for name in ("one", "two"):
        arguments = {"request": {"items": [server(1, name)]}}
        cloud.manager.call("select_destinations", arguments, request_id=f"req-{name}")
    assert lines(cloud, request_id="req-one") == ["one: placed on a"]
    with pytest.raises(NotFound, match="nothing is on record about request 'req-3'"):
        cloud.get_history(request_id="req-3")


def test_a_reservations_life_is_on_record(cloud):
    cloud.hypervisors(a={})
    cloud.set_reservation(name="r", request={"items": [server(1, "x y")]}, project_id="p", ttl=5)
    cloud.wait(6)
    assert lines(cloud, project_id="p") == [
        "r: created with 2 slots",
        "r: deleted: its time ran out",
    ]


@pytest.mark.parametrize(
    ("filters", "problem"),
    [
        ({"aggregate": "r1", "outcomes": ["down"]}, "aggregate finds only its edits"),
        ({"aggregate": "r1", "consumer": "s"}, "aggregate finds only its edits"),
        ({"group": "g", "outcomes": ["placed", "refused"]}, "group finds only its edits"),
        ({"since": "2026-03-02", "until": "2026-03-01"}, "since is later than until"),
    ],
)
def test_a_search_that_could_never_match_is_refused(cloud, filters, problem):
    cloud.hypervisors(a={})
    cloud.racks(r1="a")
    cloud.set_group(name="g", policy="affinity")
    cloud.select(server(1, groups=["g"]))
    with pytest.raises(InvalidRequest, match=problem):
        cloud.get_history(**filters)
    assert lines(cloud, aggregate="r1", outcomes=["down", "disabled"]) == []
