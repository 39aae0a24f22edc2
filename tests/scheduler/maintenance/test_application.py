"""Carrying out plans."""

import pytest

from scheduler.maintenance.application import waves_done
from scheduler.maintenance.plan_file import SavedPlan
from scheduler.model.errors import Conflict, NoValidHost
from scheduler.model.moves import Move
from tests.support.simulated import server


def outcomes(result):
    return {move["consumer"]: move["outcome"] for move in result["moves"]}


def test_a_drain_closes_its_hosts_and_migrates_a_few_at_a_time(site):
    site.cloud.racks(r1="a")
    site.put("a", server(1, "w x y z"))

    result = site.apply(site.plan(drain=["r1"]), parallel=2)

    assert (result["complete"], result["message"]) == (True, "No claim is left on r1.")
    assert outcomes(result) == dict.fromkeys("wxyz", "moved")
    assert site.service.most_at_once == 2
    assert result["reopen"] == ["billet aggregate enable r1"]
    assert "a" not in site.cloud.passing(server(1))


def test_a_host_that_an_operator_disabled_keeps_its_reason(site):
    site.cloud.set_host(name="a", enabled=False, reason="a fan")
    assert site.apply(site.plan(drain=["a", "b"]))["reopen"] == ["billet host enable b"]
    assert site.cloud.get_hosts(name="a")[0]["disabled_reason"] == "a fan"


def test_a_failure_lets_running_moves_end_and_leaves_no_hold(site):
    site.put("a", server(1, "w x y z"))
    plan = site.plan(drain=["a"])
    first, second, *others = (move.consumer for move in plan.waves[0])
    site.service.failing = {second}

    result = site.apply(plan, parallel=2)

    assert not result["complete"]
    assert outcomes(result) == {first: "moved", second: "failed"}
    assert [site.hosts()[name] for name in (second, *others)] == [("a", None)] * 3

    site.service.failing = set()
    assert site.apply(plan)["complete"]
    assert site.service.started == [first, second, second, *others]


def test_an_interrupted_run_keeps_what_is_migrating_and_goes_on(site):
    site.put("a", server(1, "x y"))
    plan = site.plan(drain=["a"])
    first, second = plan.waves[0]

    def interrupt():
        raise KeyboardInterrupt

    site.while_waiting = interrupt
    with pytest.raises(KeyboardInterrupt):
        site.apply(plan, parallel=1)
    assert site.hosts() == {first.consumer: ("a", first.host), second.consumer: ("a", None)}

    site.while_waiting = lambda: None
    assert site.apply(plan)["complete"]
    assert site.apply(plan)["complete"]
    assert site.service.started == [first.consumer, second.consumer]


def test_a_move_that_no_longer_fits_stops_the_run_before_it(site):
    site.put("a", server(4, "x"))
    plan = site.plan(drain=["a"])
    site.put(plan.waves[0][0].host, server(1, "newcomer"))

    result = site.apply(plan)

    assert result["message"].startswith("wave 1 of 1 no longer fits, so plan again")
    assert not site.service.started


def test_claims_that_changed_since_the_plan_are_passed_over_or_reported(site):
    site.put("a", server(1, "deleted moved stays"))
    plan = site.plan(drain=["a"])
    (planned,) = (move.host for move in plan.waves[0] if move.consumer == "moved")
    site.cloud.release_claims(consumers=["deleted"])
    site.cloud.move_claim(consumer="moved", host={"b": "c", "c": "b"}[planned])
    site.cloud.confirm_claims(consumers=["moved"])
    site.put("a", server(1, "newcomer"))

    result = site.apply(plan)

    assert outcomes(result) == {"deleted": "gone", "moved": "elsewhere", "stays": "moved"}
    assert (result["complete"], result["message"]) == (False, "1 claim left (newcomer); plan again")


def test_a_tenants_own_move_is_waited_for_and_not_touched(site):
    site.put("a", server(1, "x"))
    site.cloud.move_claim(consumer="x", host="b")
    site.while_waiting = lambda: site.cloud.confirm_claims(consumers=["x"])
    assert site.apply(site.plan(drain=["a"]))["complete"]
    assert not site.service.started


def test_a_server_that_is_being_built_is_not_moved_in_the_ledger_alone(site):
    site.cloud.select(server(1, "x", hints={"force_hosts": ["a"]}), owner="nova")
    result = site.apply(site.plan(drain=["a"]))
    assert result["message"] == "wave 1 of 1 must wait, because Nova is still creating x"
    assert site.hosts() == {"x": ("a", None)}


def test_another_owners_move_stays_held_for_as_long_as_it_takes(site):
    site.put("a", server(1, "x"), owner="mine")

    def confirm_after_an_hour():
        site.cloud.wait(300)
        site.cloud.hypervisors(a={}, b={}, c={})
        if site.seconds >= 3600:
            site.cloud.confirm_claims(consumers=["x"])

    site.while_waiting = confirm_after_an_hour
    assert site.apply(site.plan(drain=["a"]), poll_interval=300)["complete"]
    assert site.said[0] == "wave 1 of 1: holding x, for owners to confirm"


@pytest.mark.parametrize(("abort", "detail"), [(True, "given up"), (False, "not ended after 60s")])
def test_another_owner_may_give_up_or_never_answer(site, abort, detail):
    site.put("a", server(1, "x"), owner="mine")
    if abort:
        site.while_waiting = lambda: site.cloud.abort_move(consumer="x")
    result = site.apply(site.plan(drain=["a"]), move_timeout=60)
    assert not result["complete"]
    assert detail in result["moves"][0]["detail"]


def test_a_later_wave_waits_for_the_report_that_shows_its_room(site):
    def report(**used):
        totals = {host: {"total": 4, "used": vcpus} for host, vcpus in used.items()}
        site.cloud.hypervisors(**{host: {"inventories": {"VCPU": totals[host]}} for host in used})

    report(a=4, b=2, c=2)
    entries = [("x", "a", 4), ("y", "b", 2)]
    claims = [{"consumer": c, "host": h, "resources": {"VCPU": n}} for c, h, n in entries]
    site.cloud.adopt_claims(claims=[claim | {"owner": "nova"} for claim in claims])
    plan = SavedPlan({"drain": ["a"]}, [[Move("y", "b", "c")], [Move("x", "a", "b")]], {})
    assert "wave 2 of 2 no longer fits" in site.apply(plan)["message"]

    began = site.seconds
    site.while_waiting = lambda: site.seconds > began + 60 and report(a=4, b=0, c=4)
    assert site.apply(plan)["complete"]


@pytest.mark.parametrize("project", ["team", None])
def test_room_that_is_made_goes_to_its_request_alone(site, project):
    for host in "abc":
        site.put(host, server(1, f"on-{host}"))
    large = server(4, "large", **{"project_id": project} if project else {})
    plan = site.plan(make_room={"items": [large]})
    thief = server(1, "thief", hints={"force_hosts": [plan.placed["large"]]})

    def try_to_take_it():
        with pytest.raises(NoValidHost):
            site.cloud.select(thief)

    site.while_waiting = try_to_take_it
    assert site.apply(plan)["complete"]
    try_to_take_it()

    assert site.cloud.select(large) == [plan.placed["large"]]
    assert site.apply(plan)["complete"]


def test_no_room_is_kept_for_a_consumer_that_has_its_claim(site):
    site.put("a", server(4, "old", project_id="team"))
    plan = site.plan(make_room={"items": [server(4, "old new", project_id="team")]})
    assert site.apply(plan)["complete"]
    assert [slot["name"] for slot in site.cloud.get_reservations()[0]["slots"]] == ["new"]


@pytest.mark.parametrize("project", ["team", None])
def test_room_is_free_again_after_its_time(site, project):
    large = server(4, "large", **{"project_id": project} if project else {})
    plan = site.plan(make_room={"items": [large]})
    site.apply(plan)
    assert site.cloud.free(plan.placed["large"]) == 0
    site.cloud.wait(601)
    site.cloud.hypervisors(a={}, b={}, c={})
    assert site.cloud.free(plan.placed["large"]) == 4


@pytest.mark.parametrize(
    ("x", "y", "done"), [("a", "b", 0), ("c", "b", 1), ("c", "a", 2), ("a", "a", 3), ("d", "a", 3)]
)
def test_the_ledger_shows_how_far_a_plan_has_got_even_if_a_consumer_returns(x, y, done):
    waves = [[Move("x", "a", "c")], [Move("y", "b", "a")], [Move("x", "c", "a")]]
    assert waves_done(waves, {"x": {"host": x}, "y": {"host": y}}) == done


def test_another_owners_held_claim_is_not_moved_in_the_ledger_alone(site):
    site.cloud.select(server(1, "x", hints={"force_hosts": ["a"]}), owner="mine")
    result = site.apply(site.plan(drain=["a"]))
    assert result["message"] == "wave 1 of 1 must wait, because its owner is still creating x"
    assert site.hosts() == {"x": ("a", None)}


def test_a_stop_leaves_the_hold_of_a_move_that_replaced_the_plans(site):
    site.put("a", server(1, "x y"))
    plan = SavedPlan({"drain": ["a"]}, [[Move("x", "a", "b"), Move("y", "a", "b")]], {})

    def resize_and_interrupt():
        site.cloud.move_claim(consumer="y", host="c", item={"resources": {"VCPU": 2}})
        raise KeyboardInterrupt

    site.while_waiting = resize_and_interrupt
    with pytest.raises(KeyboardInterrupt):
        site.apply(plan, parallel=1)
    assert site.hosts()["y"] == ("a", "c")


@pytest.fixture
def plan_with_a_group(site):
    site.cloud.set_group(name="pair", policy="affinity")
    site.put("a", server(1, "p q", groups=["pair"]))
    site.put("a", server(1, "x y"))
    return SavedPlan({"drain": ["a"]}, [[Move(name, "a", "b") for name in "pxyq"]], {})


def test_a_group_that_has_begun_to_move_is_kept_together_after_a_failure(site, plan_with_a_group):
    site.service.failing = {"x"}
    result = site.apply(plan_with_a_group, parallel=1)
    assert outcomes(result) == {"p": "moved", "x": "failed", "q": "moved"}
    assert site.hosts()["y"] == ("a", None)


@pytest.mark.parametrize(("failing", "is_split"), [("p", False), ("q", True)])
def test_a_group_that_a_failure_splits_is_named(site, plan_with_a_group, failing, is_split):
    site.service.failing = {failing}
    result = site.apply(plan_with_a_group, parallel=1)
    assert (site.hosts()["p"] != site.hosts()["q"]) == is_split
    assert ("the members of pair are apart" in result["message"]) == is_split

    site.service.failing = set()
    assert site.apply(plan_with_a_group)["complete"]


def test_a_name_of_both_an_aggregate_and_a_host_closes_both(site):
    site.cloud.racks(a="b")
    site.apply(site.plan(drain=["a"]))
    assert site.cloud.passing(server(1)) == ["c"]


def room_on(host, project="team"):
    request = {"items": [server(4, "large", project_id=project)]}
    return SavedPlan({"make_room": request}, [[Move(f"on-{host}", host, "c")]], {"large": host})


def test_a_second_plan_replaces_the_room_that_a_stopped_one_kept(site):
    for host in "abc":
        site.put(host, server(1, f"on-{host}"))
    site.service.failing = {"on-a"}
    assert "the reservation room-for-large stays" in site.apply(room_on("a"))["message"]

    assert site.apply(room_on("b"))["complete"]
    assert (site.cloud.free("a"), site.cloud.free("b")) == (3, 0)


def test_another_projects_reservation_is_neither_counted_on_nor_replaced(site):
    site.apply(room_on("a"))
    with pytest.raises(Conflict, match="not for this request's project"):
        site.apply(room_on("b", project="other"))
