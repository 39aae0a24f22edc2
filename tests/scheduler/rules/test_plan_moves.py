"""``plan_moves`` with the exact search off, so that the searches for large fleets are tested."""

import pytest

from scheduler.model import limits
from scheduler.model.errors import InvalidRequest, NotFound
from tests.support.simulated import node, server, volume


@pytest.fixture(autouse=True)
def no_exact_search(monkeypatch):
    monkeypatch.setattr(limits, "PLAN_EXACT_FLEET", 0)


def build(cloud, groups=None, **hosts):
    """Each host is its VCPUs and then its claims, such as "8 a4 b2". A name ends in its size."""
    words = {name: text.split() for name, text in hosts.items()}
    cloud.hypervisors(
        **{n: {"inventories": {"VCPU": {"total": int(w[0])}}} for n, w in words.items()}
    )
    claims = [
        {"consumer": name, "host": host, "resources": {"VCPU": int(name[1:])}}
        | {"groups": [group for group, members in (groups or {}).items() if name in members]}
        for host, (_, *names) in words.items()
        for name in names
    ]
    cloud.adopt_claims(claims=claims)


def carry_out(cloud, max_moves=None, **goal):
    """Plan, and make each wave. The waves are returned as texts such as "a4>h2 b2>h3"."""
    position = cloud.manager.position
    plan = cloud.plan_moves(goal=goal, max_moves=max_moves)
    assert cloud.manager.position == position
    for wave in plan["waves"]:
        assert [s["host"] for s in cloud.move_claims(moves=wave)] == [m["host"] for m in wave]
        cloud.confirm_claims(consumers=[move["consumer"] for move in wave])
    waves = [" ".join(f"{m['consumer']}>{m['host']}" for m in wave) for wave in plan["waves"]]
    return plan | {"waves": waves, "stuck": {s["consumer"]: s["message"] for s in plan["stuck"]}}


def test_claims_go_to_the_best_fit(cloud):
    build(cloud, h1="8 a4 b2", h2="16", h3="4", h4="2")
    plan = carry_out(cloud, drain=["h1"])
    assert (plan["complete"], plan["waves"]) == (True, ["a4>h3 b2>h4"])
    before, after = {"empty": 3, "fullest": 0.75}, {"empty": 2, "fullest": 1}
    assert plan["fleet"] == [{"kind": "compute", "hosts": 4, "before": before, "after": after}]


def test_a_drain_that_best_fit_cannot_complete_is_completed(cloud):
    build(cloud, h1="20 a5 b4 c4 d3 e2 f2", h2="10", h3="10")
    plan = carry_out(cloud, drain=["h1"])
    assert (plan["complete"], len(plan["waves"])) == (True, 1)


def test_a_claim_is_moved_aside_where_that_is_the_only_way(cloud):
    build(cloud, h1="4 a4", h2="4 b1 c1", h3="4 d2", h4="2")
    assert carry_out(cloud, drain=["h1"])["waves"] == ["d2>h2", "a4>h3"]


def test_an_anti_affine_member_is_moved_aside(cloud):
    cloud.set_group(name="g", policy="anti-affinity")
    build(cloud, {"g": ["a4", "b1"]}, h1="4 a4", h2="8 b1", h3="2")
    assert carry_out(cloud, drain=["h1"])["waves"] == ["b1>h3", "a4>h2"]


def test_room_is_cleared_for_a_whole_affinity_group(cloud):
    cloud.set_group(name="g", policy="affinity")
    build(cloud, {"g": ["a2", "b2"]}, h1="4 a2 b2", h2="4 c1", h3="3")
    assert carry_out(cloud, drain=["h1"])["waves"] == ["c1>h3", "a2>h2 b2>h2"]


@pytest.mark.parametrize(("room", "waves"), [(4, ["a2>h2"]), (3, ["a2>h3 b2>h3"])])
def test_a_group_changes_rack_only_if_it_must(cloud, room, waves):
    cloud.set_group(name="g", policy="aggregate-affinity", level="rack")
    cloud.racks(r1="h1 h2", r2="h3")
    build(cloud, {"g": ["a2", "b2"]}, h1="4 a2", h2=f"{room} b2", h3="4")
    assert carry_out(cloud, drain=["h1"])["waves"] == waves


def test_a_claim_follows_the_one_that_its_same_host_names(cloud):
    build(cloud, h1="4 b2", h2="2", h3="3")
    cloud.select(server(1, "a", hints={"same_host": ["b2"]}))
    assert carry_out(cloud, drain=["h1"])["waves"] == ["b2>h3 a>h3"]


def test_what_cannot_move_is_stuck_and_the_rest_moves(cloud):
    build(cloud, h1="8 a6 b2", h2="4")
    plan = carry_out(cloud, drain=["h1"])
    assert (plan["complete"], plan["waves"]) == (False, ["b2>h2"])
    assert plan["stuck"]["a6"].startswith("needs 6 VCPU")


@pytest.mark.parametrize("most", [0, 1])
def test_a_drain_stops_at_max_moves(cloud, most):
    build(cloud, h1="8 a2 b1", h2="8")
    plan = carry_out(cloud, most, drain=["h1"])
    assert len(plan["stuck"]) == 2 - most
    assert plan["stuck"]["b1"].startswith(f"would take the plan past {most} move")


def test_a_plan_says_when_its_work_ran_out(cloud, monkeypatch):
    monkeypatch.setattr(limits, "PLAN_SECONDS", 1e-6)
    build(cloud, h1="8 a2 b1", h2="8")
    plan = carry_out(cloud, drain=["h1"])
    assert (plan["waves"], list(plan["stuck"])) == (["a2>h2"], ["b1"])
    assert "reached its limit" in plan["message"]


@pytest.mark.parametrize("short_of", ["room", "racks"])
def test_a_drain_that_counting_rules_out_is_not_searched(cloud, monkeypatch, short_of):
    monkeypatch.setattr(limits, "PLAN_EXACT_FLEET", 50)
    monkeypatch.setattr(limits, "PLAN_EXACT_SECONDS", 0)  # Any search would reach its limit.
    cloud.set_group(name="g", policy="aggregate-anti-affinity", level="rack")
    if short_of == "room":
        build(cloud, h1="8 a3 b3", h2="4 c1", h3="4 d2")
    else:
        build(cloud, {"g": ["a3", "c1"]}, h1="8 a3 b3", h2="8 c1", h3="8 d2")
    cloud.racks(r1="h1", r2="h2 h3")
    assert carry_out(cloud, drain=["r1"])["message"] == "1 claim would be left after 1 move"


def test_no_wave_is_larger_than_one_call(cloud, monkeypatch):
    monkeypatch.setattr(limits, "MOVES_PER_CALL", 2)
    build(cloud, h1="8 a1 b1 c1", h2="8")
    assert carry_out(cloud, drain=["h1"])["waves"] == ["a1>h2 b1>h2", "c1>h2"]


def test_a_deployed_node_is_stuck_and_a_held_one_moves(cloud):
    cloud.nodes("n1", "n2", "n3", "n4", "n5", {"name": "n6", "resource_class": "silver"})
    assert cloud.select(node("deployed held")) == ["n1", "n2"]
    cloud.confirm_claims(consumers=["deployed"])
    plan = carry_out(cloud, drain=["n1", "n2"])
    assert plan["waves"] == ["held>n3"]
    assert plan["stuck"]["deployed"].endswith("cannot move; 2 free gold nodes elsewhere")


def test_open_moves_are_repeated_or_awaited(cloud):
    build(cloud, h1="8 a1", h2="8 b1", h3="4")
    cloud.move_claim(consumer="a1", host="h2")
    cloud.move_claim(consumer="b1", host="h1")
    plan = carry_out(cloud, drain=["h1"])
    assert plan["waves"] == ["a1>h2"]
    assert plan["stuck"]["b1"].startswith("is moving to h1")


def test_a_back_end_stands_for_its_pools_even_if_they_are_not_reported(cloud):
    cloud.pool("b@x")
    claim = {"consumer": "v", "host": "a@x#p", "kind": "volume", "resources": {"DISK_GB": 5}}
    cloud.adopt_claims(claims=[claim])
    assert carry_out(cloud, drain=["a@x"])["waves"] == ["v>b@x#p"]


def test_room_is_made_on_the_host_that_needs_fewest_moves(cloud):
    build(cloud, h1="6 a1 b1", h2="6 c3", h3="4")
    assert carry_out(cloud, make_room={"items": [server(3)]})["waves"] == []
    assert carry_out(cloud, make_room={"items": [server(6)]})["waves"] == ["c3>h1"]
    assert cloud.select(server(6)) == ["h2"]


def test_room_is_made_for_a_whole_request_or_not_at_all(cloud):
    build(cloud, h1="4 a1", h2="4 b1", h3="2")
    request = {"items": [server(4, "x y")]}
    plan = carry_out(cloud, 1, make_room=request)
    assert (plan["complete"], plan["waves"]) == (False, [])
    assert carry_out(cloud, make_room=request)["waves"] == ["a1>h3 b1>h3"]


def test_consolidation_fills_no_host_that_could_be_emptied(cloud):
    build(cloud, h1="2 a1", h2="2 b1", h3="8 c1 d1 e1", h4="16")
    assert carry_out(cloud, consolidate="compute")["waves"] == ["a1>h3 b1>h3"]


def test_consolidation_keeps_the_large_host_if_moves_allow(cloud):
    build(cloud, h1="16 a1", h2="4 b1 c2", h3="4 d2 e2")
    assert cloud.plan_moves(goal={"consolidate": "compute"}, max_moves=1)["waves"] == [
        [{"consumer": "a1", "from_host": "h1", "host": "h2"}]
    ]
    assert carry_out(cloud, consolidate="compute")["fleet"][0]["after"]["empty"] == 2


def test_consolidation_brings_a_large_empty_host_into_use(cloud):
    build(cloud, h1="4 a3", h2="4 b3", h3="4 c3", h4="16")
    assert carry_out(cloud, 1, consolidate="compute")["waves"] == []
    assert carry_out(cloud, consolidate="compute")["waves"] == ["a3>h4 b3>h4 c3>h4"]


def test_consolidation_fills_a_host_that_a_slot_keeps_in_use(cloud):
    build(cloud, h1="4 a3", h2="4")
    slot = server(1, "slot", hints={"force_hosts": ["h2"]})
    cloud.set_reservation(name="r", request={"items": [slot]})
    assert carry_out(cloud, consolidate="compute")["waves"] == ["a3>h2"]


def test_consolidation_of_a_small_fleet_moves_claims_aside(cloud, monkeypatch):
    monkeypatch.setattr(limits, "PLAN_EXACT_FLEET", 3)
    build(cloud, h1="10 a4", h2="10 b6 c1", h3="10 d7 e2")
    assert carry_out(cloud, consolidate="compute")["fleet"][0]["after"]["empty"] == 1


def test_balance_has_a_host_make_way_for_a_larger_claim(cloud):
    build(cloud, h1="10 a5 b5", h2="10 c3 d3", h3="4")
    assert carry_out(cloud, 1, balance="compute")["waves"] == []
    assert carry_out(cloud, balance="compute")["fleet"][0]["after"]["fullest"] == 0.8


def test_balance_relieves_the_fullest_host_first(cloud):
    build(cloud, h1="8 a4 b2 c2", h2="8 d3 e3", h3="8", h4="8")
    assert carry_out(cloud, 1, balance="compute")["waves"] == ["a4>h3"]
    assert carry_out(cloud, balance="compute")["fleet"][0]["after"]["fullest"] == 0.5


def test_pools_are_balanced_by_their_reported_space(cloud):
    cloud.pool("a@x", free=400)
    cloud.select(volume(300))
    cloud.confirm_claims(consumers=["v"])
    cloud.pool("b@x", free=900)
    plan = carry_out(cloud, balance="volume")
    assert (plan["waves"], plan["fleet"][0]["after"]["fullest"]) == (["v>b@x#p"], 0.6)


@pytest.mark.parametrize("goal", ["consolidate", "balance"])
@pytest.mark.parametrize("kind", ["compute", "volume", "baremetal"])
def test_a_fleet_with_nothing_to_gain_has_no_moves(cloud, goal, kind):
    cloud.nodes("n1", "n2")
    cloud.pool(free="unknown", total_capacity_gb="unknown")
    cloud.select(node(), volume(1))
    assert carry_out(cloud, **{goal: kind})["waves"] == []


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"goal": {}}, InvalidRequest, "exactly one"),
        ({"goal": {"drain": ["h1"], "balance": "compute"}}, InvalidRequest, "exactly one"),
        ({"goal": {"drain": []}}, InvalidRequest, "goal.drain"),
        ({"goal": {"drain": ["nowhere"]}}, NotFound, "nowhere"),
        ({"goal": {"balance": "racks"}}, InvalidRequest, "goal.balance"),
        ({"goal": {"make_room": {"items": [server(1, groups=["g"])]}}}, NotFound, "group"),
        ({"goal": {"drain": ["h1"]}, "max_moves": -1}, InvalidRequest, "max_moves"),
    ],
)
def test_a_bad_goal_is_refused(cloud, arguments, error, text):
    build(cloud, h1="4")
    with pytest.raises(error, match=text):
        cloud.plan_moves(**arguments)
