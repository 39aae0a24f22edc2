"""Making, using and ending reservations."""

import contextlib

import pytest

from scheduler.ledger.opening import open_url
from scheduler.model import limits
from scheduler.model.errors import Conflict, InvalidRequest, NotFound, NoValidHost
from scheduler.simulate import play
from tests.support.ledgers import pass_time
from tests.support.reserving import Reserving, ours, theirs
from tests.support.simulated import node, server, volume

THICK = {"provisioning:type": "thick"}
THIN_POOL = {
    "total_capacity_gb": 100,
    "thin_provisioning_support": True,
    "thick_provisioning_support": True,
    "max_over_subscription_ratio": 10,
    "provisioned_capacity_gb": 0,
}


def on(host):
    return {"hints": {"force_hosts": [host]}}


@pytest.fixture
def s():
    return Reserving()


@pytest.fixture
def two(s):
    """Two hypervisors of 4 VCPUs, with all of h2 reserved for the team."""
    s.hypervisors(h1={}, h2={})
    s.reserve(server(4, "slot", **on("h2")))
    return s


class TestUsingSlots:
    def test_the_project_takes_its_slot_first_and_nobody_else_can(self, two):
        assert two.passing(theirs(server(1))) == two.passing(server(1)) == ["h1"]
        assert two.ranked(ours(server(1))) == ["h2", "h1"]
        assert two.select(ours(server(4, "a b"))) == ["h2", "h1"]
        assert two.slots() == {"slot": ("h2", "a")}

    def test_a_smaller_consumer_leaves_the_rest_of_its_slot_held(self, two):
        assert two.select(ours(server(1, "a")), ours(server(4, "b", **on("h1")))) == ["h2", "h1"]
        assert "3 VCPU reserved" in two.refusal(theirs(server(1, **on("h2"))))
        two.refusal(ours(server(1, "c")))
        two.release_claims(consumers=["a"])
        assert two.select(ours(server(4, "c"))) == ["h2"]

    @pytest.mark.parametrize(
        "item",
        [
            server(4, traits=["CUSTOM_FAST"]),
            server(4, hints={"ignore_hosts": ["h2"]}),
            server(1) | {"resources": {"VCPU": 1, "MEMORY_MB": 1}},
        ],
    )
    def test_a_consumer_that_does_not_suit_the_slot_takes_other_room(self, s, item):
        both = {"inventories": {"VCPU": {"total": 4}, "MEMORY_MB": {"total": 4}}}
        s.hypervisors(h1=both | {"traits": ["CUSTOM_FAST"]}, h2=both)
        s.reserve(server(4, "slot", **on("h2")))
        assert s.select(ours(item)) == ["h1"]
        assert s.slots() == {"slot": ("h2", None)}

    def test_a_larger_consumer_cannot_add_a_slot_to_other_room(self, s):
        s.hypervisors(h1={})
        s.reserve(server(2, "slot"))
        s.refusal(ours(server(3)))

    def test_each_consumer_takes_the_smallest_slot_that_holds_it(self, s):
        s.hypervisors(h1={})
        s.reserve(server(3, "large"), server(1, "small"))
        s.select(ours(server(1, "a")))
        s.select(ours(server(2, "b")))
        assert s.slots() == {"large": ("h1", "b"), "small": ("h1", "a")}

    def test_the_item_with_least_choice_chooses_first(self, s):
        s.hypervisors(h1={"traits": ["CUSTOM_FAST"]}, h2={})
        s.reserve(server(4, "x y"))
        s.hypervisors(h1={"traits": ["CUSTOM_FAST"]}, h2={}, h3={"traits": ["CUSTOM_FAST"]})
        fussy = server(4, "b", traits=["CUSTOM_FAST"])
        assert s.select(ours(server(4, "a")), ours(fussy)) == ["h2", "h1"]

    def test_two_projects_in_one_request(self, two):
        assert two.select(theirs(server(4, "a")), ours(server(4, "b"))) == ["h1", "h2"]

    def test_a_repeat_takes_no_second_slot(self, s):
        s.nodes("n1", "n2")
        s.reserve(node("x y"))
        assert s.select(ours(node("a"))) == s.select(ours(node("a")))
        assert sorted(filter(None, s.users())) == ["a"]

    def test_a_lapse_frees_the_slot_and_a_revival_takes_it_again(self, two):
        two.select(ours(server(4, "a")), ttl=5)
        two.wait(5)
        assert two.users() == [None]
        two.hypervisors(h1={}, h2={"consumers": ["a"]})
        assert (two.users(), two.free("h2")) == (["a"], 0)

    def test_an_adopted_consumer_of_the_project_takes_a_slot_on_its_host(self, two):
        claim = {"host": "h2", "resources": {"VCPU": 2}}
        two.adopt_claims(claims=[claim | {"consumer": c, "project_id": "team"} for c in "ab"])
        assert (two.users(), two.free("h2")) == (["a"], -2)

    def test_a_released_node_waits_for_a_report_and_stays_reserved(self, s):
        s.nodes("n1", "n2")
        s.reserve(node("slot", **on("n1")))
        s.select(ours(node("a")))
        s.confirm_claims(consumers=["a"])
        s.release_claims(consumers=["a"])
        s.nodes({"name": "n1", "provision_state": "cleaning"}, "n2")
        assert s.passing(ours(node())) == ["n2"]
        s.nodes("n1", "n2")
        assert (s.passing(theirs(node())), s.select(ours(node("b")))) == (["n2"], ["n1"])

    def test_a_slot_counts_towards_a_cap_on_consumers(self):
        s = Reserving(max_instances_per_host=1)
        s.hypervisors(h1={})
        s.reserve(server(1, "slot"))
        s.refusal(theirs(server(1)))
        assert s.select(ours(server(1))) == ["h1"]

    def test_alternates_begin_with_slots_and_are_never_those_of_others(self, s):
        s.hypervisors(h1={}, h2={}, h3={}, h4={})
        s.reserve(server(4, "x", **on("h3")), server(4, "y", **on("h4")))

        def hosts(item):
            (chosen,) = s.select_destinations(request={"items": [item], "alternates": 3})
            return [chosen["host"], *chosen["alternates"]]

        assert hosts(theirs(server(1, "a"))) == ["h1", "h2"]
        assert hosts(ours(server(1, "b"))) == ["h3", "h4", "h2", "h1"]


class TestGroups:
    def test_anti_affine_slots_serve_anti_affine_consumers(self, s):
        s.hypervisors(h1={}, h2={})
        s.set_group(name="g", policy="anti-affinity")
        s.reserve(server(2, "x y", groups=["g"]))
        assert s.get_groups()[0]["members"] == 0
        s.select(theirs(server(2, "o p")))
        assert sorted(s.select(ours(server(2, "a b")), group="g")) == ["h1", "h2"]

    def test_a_group_may_refuse_a_slot_s_host(self, s):
        s.hypervisors(h1={}, h2={})
        s.set_group(name="g", policy="anti-affinity")
        s.reserve(server(2, "x y", **on("h2")))
        assert s.select(ours(server(1, "a b")), group="g") == ["h2", "h1"]
        assert s.users() == ["a", None]

    def test_an_affinity_group_starts_where_it_has_most_slots(self, s):
        s.hypervisors(h1={}, h2={})
        s.set_group(name="g", policy="affinity")
        s.reserve(server(1, "x", **on("h1")), server(1, "y z", **on("h2")))
        assert s.select(ours(server(1, "a b")), group="g") == ["h2", "h2"]

    def test_a_slot_does_not_draw_an_affinity_group_where_it_cannot_all_go(self, s):
        s.hypervisors(h1={}, h2={})
        s.set_group(name="g", policy="affinity")
        s.reserve(server(1, "x", **on("h1")))
        s.select(theirs(server(3, "o", **on("h1"))))
        assert s.select(ours(server(1, "a b")), group="g") == ["h2", "h2"]

    def test_an_affinity_group_may_need_slots_and_other_room_together(self, s):
        s.hypervisors(h1={}, h2={})
        s.set_group(name="g", policy="affinity")
        s.reserve(server(1, "x y", **on("h1")), server(1, "z", **on("h2")))
        s.select(theirs(server(2, "o", **on("h1"))))
        assert s.select(ours(server(1, "a b c d")), group="g") == ["h2"] * 4
        assert s.users() == [None, None, "a"]

    def test_a_batch_cannot_pass_a_slot_to_a_consumer_of_another_project(self, two):
        two.set_group(name="g", policy="affinity")
        two.select(theirs(server(4, "o")))
        two.refusal(ours(server(1, "a")), theirs(server(1, "b")), group="g")
        two.refusal(ours(server(2, "a b")), group="g")

    def test_hints_between_consumers_hold_across_slots(self, s):
        s.hypervisors(h1={}, h2={})
        s.reserve(server(1, "x y", **on("h2")))
        apart = server(1, "a", hints={"different_host": ["b"]})
        assert sorted(s.select(ours(apart), ours(server(1, "b")))) == ["h1", "h2"]


class TestPools:
    def test_reports_never_settle_a_slot(self, s):
        s.pool(free=100)
        s.reserve(volume(60, "slot"))
        s.report_often(lambda: s.pool(free=100))
        assert s.free() == 40

    def test_a_volume_in_a_slot_is_counted_once_as_it_settles_and_goes(self, s):
        s.pool(free=100)
        s.reserve(volume(60, "slot"))
        s.select(ours(volume(50, "a")))
        s.confirm_claims(consumers=["a"])
        assert s.free() == 40
        s.report_often(lambda: s.pool(free=50))
        assert s.free() == 40
        s.release_claims(consumers=["a"])
        s.refusal(ours(volume(60, "b")))  # The pool may still have the old volume.
        s.pool(free=100)
        assert (s.free(), s.select(ours(volume(60, "b"))), s.free()) == (40, ["a@x#p"], 40)

    def test_a_pool_that_has_shrunk_serves_as_many_slots_as_it_can(self, s):
        s.pool(free=100)
        s.reserve(volume(50, "x y"))
        s.pool(free=60)
        (finding,) = s.audit()
        assert finding["message"].endswith("is on a@x#p, which is short of 40 DISK_GB")
        s.select(ours(volume(50, "a")))
        s.refusal(ours(volume(50, "b")))

    def test_a_thin_slot_holds_thin_room(self, s):
        s.pool(**THIN_POOL)
        s.reserve(volume(800, "slot"))
        s.refusal(theirs(volume(201)))
        s.select(theirs(volume(200, "o")), ours(volume(800, "a")))

    def test_a_later_thin_volume_does_not_block_a_thick_slot(self, s):
        s.pool(**THIN_POOL)
        s.reserve(volume(80, "slot", extra_specs=THICK))
        s.refusal(theirs(volume(21, extra_specs=THICK)))
        s.select(theirs(volume(500, "o")))
        s.select(ours(volume(80, "a", extra_specs=THICK)))
        assert s.users() == ["a"]

    def test_a_thin_slot_is_no_way_into_another_s_thick_room(self, s):
        s.pool(**THIN_POOL)
        s.reserve(volume(80, "slot", extra_specs=THICK), name="thick", project_id="other")
        s.reserve(volume(500, "slot"))
        s.refusal(ours(volume(50, extra_specs=THICK)))

    @pytest.mark.parametrize("shared_first", [True, False])
    def test_pools_that_share_capacity_share_the_slot(self, s, shared_first):
        def share():
            s.set_aggregate(name="san", hosts=["a", "b"], metadata={"shared_capacity": "true"})

        s.pool("a@x")
        s.pool("b@x")
        steps = [share, lambda: s.reserve(volume(60, "slot", **on("a")))]
        for step in steps if shared_first else reversed(steps):
            step()
        assert (s.free("a@x#p"), s.free("b@x#p")) == (40, 40)
        s.refusal(ours(volume(50, **on("b"))))
        assert s.select(ours(volume(50, "a"))) == ["a@x#p"]
        assert (s.free("a@x#p"), s.free("b@x#p")) == (40, 40)
        with pytest.raises(NoValidHost):
            s.move_claim(consumer="a", host="b@x#p")
        s.delete_aggregate(name="san")
        assert (s.free("a@x#p"), s.free("b@x#p")) == (40, 100)


class TestMoves:
    def test_a_move_takes_a_slot_and_keeps_its_own_until_it_is_confirmed(self, s):
        s.hypervisors(h1={}, h2={}, h3={})
        s.reserve(server(4, "x", **on("h1")), server(4, "y", **on("h3")))
        s.select(ours(server(4, "a", **on("h1"))))
        s.confirm_claims(consumers=["a"])
        assert (s.move_claim(consumer="a")["host"], s.users()) == ("h3", ["a", "a"])
        s.abort_move(consumer="a")
        assert s.users() == ["a", None]
        s.move_claims(moves=[{"consumer": "a", "from_host": "h1", "host": "h3"}])
        s.confirm_claims(consumers=["a"])
        assert (s.users(), s.passing(theirs(server(1)))) == ([None, "a"], ["h2"])

    def test_a_held_claim_leaves_its_slot_at_once(self, two):
        two.select(ours(server(4, "a")))
        assert (two.move_claim(consumer="a")["host"], two.users()) == ("h1", [None])
        two.refusal(theirs(server(1)))

    def test_no_move_of_another_project_takes_a_slot(self, two):
        two.select(theirs(server(1, "o")))
        for arguments in ({}, {"host": "h2", "force": True}):
            with pytest.raises(NoValidHost, match="reserved"):
                two.move_claim(consumer="o", **arguments)

    @pytest.mark.parametrize("by_moving", [False, True])
    def test_a_consumer_grows_into_its_slot_and_then_past_it(self, s, by_moving):
        def grow(consumer, cores):
            if by_moving:
                item = {"resources": {"VCPU": cores}}
                s.move_claim(consumer=consumer, host="h1", item=item)
                s.confirm_claims(consumers=[consumer])
            else:
                s.resize_claim(consumer=consumer, resources={"VCPU": cores})

        s.hypervisors(h1={"inventories": {"VCPU": {"total": 6}}})
        s.reserve(server(4, "slot"))
        s.select(ours(server(1, "a")), theirs(server(1, "o")))
        s.confirm_claims(consumers=["a", "o"])
        with pytest.raises(NoValidHost):
            grow("o", 3)
        for cores, free in ((4, 1), (5, 0), (2, 1)):
            grow("a", cores)
            assert (s.free("h1"), s.users()) == (free, ["a"])
        with pytest.raises(NoValidHost):
            grow("a", 6)

    def test_a_consumer_grows_into_a_larger_slot_if_it_must(self, s):
        s.hypervisors(h1={})
        s.reserve(server(1, "small"), server(3, "large"))
        s.select(ours(server(1, "a")))
        s.resize_claim(consumer="a", resources={"VCPU": 3})
        assert (s.users(), s.free("h1")) == ([None, "a"], 0)


class TestSpareRoom:
    @pytest.fixture
    def spare(self, s):
        s.hypervisors(h1={}, h2={}, h3={})
        s.reserve(server(4, "slot", **on("h3")), project_id=None)
        s.select(theirs(server(3, "a", **on("h1"))))
        s.confirm_claims(consumers=["a"])
        return s

    def test_no_placement_or_resize_uses_it(self, spare):
        spare.refusal(server(4, "b c"))
        spare.refusal(ours(server(4, "b c")))

    def test_only_a_move_that_would_be_refused_uses_it(self, spare):
        assert spare.move_claim(consumer="a")["host"] == "h2"
        spare.abort_move(consumer="a")
        spare.select(server(4, "b"))
        assert (spare.move_claim(consumer="a")["host"], spare.users()) == ("h3", ["a"])
        spare.confirm_claims(consumers=["a"])
        spare.release_claims(consumers=["a"])
        assert spare.passing(server(1)) == ["h1"]

    def test_one_slot_serves_one_of_several_moves(self, spare):
        spare.select(server(1, "b", **on("h1")))
        with pytest.raises(NoValidHost):
            spare.move_claims(moves=[{"consumer": name, "host": "h3"} for name in "ab"])
        assert spare.users() == [None]

    def test_growth_in_place_is_not_a_move_that_may_use_it(self, s):
        s.hypervisors(h1={})
        s.select(server(1, "a"))
        s.reserve(server(3, "slot"), project_id=None)
        with pytest.raises(NoValidHost):
            s.move_claim(consumer="a", item={"resources": {"VCPU": 2}})

    def test_a_drain_uses_it_last_and_other_plans_never(self, spare):
        def destinations(goal):
            return [move["host"] for wave in spare.plan_moves(goal=goal)["waves"] for move in wave]

        assert destinations({"drain": ["h1"]}) == ["h2"]
        spare.select(server(4, "b"))
        assert destinations({"drain": ["h1"]}) == ["h3"]
        assert destinations({"make_room": {"items": [server(4, "new")]}}) == []
        assert destinations({"balance": "compute"}) == []


class TestPlans:
    def test_a_drain_uses_the_slots_of_the_claim_s_project_only(self, two):
        two.select(ours(server(2, "a", **on("h1"))), theirs(server(2, "o")))
        plan = two.plan_moves(goal={"drain": ["h1"]})
        assert plan["waves"] == [[{"consumer": "a", "from_host": "h1", "host": "h2"}]]
        assert [stuck["consumer"] for stuck in plan["stuck"]] == ["o"]

    def test_a_claim_that_leaves_its_slot_makes_no_room_for_others(self, s):
        s.hypervisors(h1={}, h2={})
        s.reserve(server(2, "slot", **on("h2")))
        s.select(ours(server(2, "a")), theirs(server(2, "o", **on("h1"))))
        plan = s.plan_moves(goal={"make_room": {"items": [theirs(server(4, "new"))]}})
        assert plan["waves"] == [[{"consumer": "o", "from_host": "h1", "host": "h2"}]]

    def test_a_request_that_has_a_slot_needs_no_moves(self, two):
        two.select(server(4, "o"))
        plan = two.plan_moves(goal={"make_room": {"items": [ours(server(4))]}})
        assert (plan["complete"], plan["waves"]) == (True, [])


class TestHostsOutOfService:
    @pytest.mark.parametrize(
        "fail",
        [
            lambda s: s.set_host(name="h2", enabled=False),
            lambda s: s.hypervisors(h1={}, h2={"down": True}),
            lambda s: s.hypervisors(h1={}),
            lambda s: s.delete_host(name="h2"),
        ],
    )
    def test_a_slot_moves_before_anybody_can_take_the_room(self, two, fail):
        fail(two)
        two.refusal(theirs(server(1)))
        assert (two.slots(), two.audit()) == ({"slot": ("h1", None)}, [])

    def test_a_slot_moves_when_its_host_falls_silent(self, s):
        s.pool("a@x")
        s.reserve(volume(100, "slot"))
        s.report_often(lambda: s.pool("b@x"))
        assert s.slots() == {"slot": ("b@x#p", None)}

    def test_a_slot_that_cannot_move_is_in_the_audit_until_there_is_room(self, two):
        two.select(server(1, "o"))
        two.set_host(name="h2", enabled=False)
        (finding,) = two.audit()
        assert (finding["type"], finding["host"]) == ("reservation", "h2")
        assert "slot of reservation r is on h2, which is disabled" in finding["message"]
        assert two.get_reservations()[0]["slots"][0]["problem"] == "its host is disabled"
        two.release_claims(consumers=["o"])
        assert (two.audit(), two.slots()) == ([], {"slot": ("h1", None)})

    def test_a_slot_in_use_moves_once_its_claim_has_gone(self, two):
        two.select(ours(server(4, "a")))
        two.set_host(name="h2", enabled=False)
        assert two.slots() == {"slot": ("h2", "a")}
        two.release_claims(consumers=["a"])
        assert two.slots() == {"slot": ("h1", None)}

    @pytest.mark.parametrize("confirmed", [False, True])
    @pytest.mark.parametrize(("cores", "user", "free"), [(2, "a", 2), (1, None, 1)])
    def test_a_slot_goes_with_a_claim_that_fills_it(self, s, confirmed, cores, user, free):
        s.hypervisors(h1={}, h2={})
        s.reserve(server(2, "slot", **on("h2")))
        s.select(ours(server(cores, "a")))
        if confirmed:
            s.confirm_claims(consumers=["a"])
        s.set_host(name="h2", enabled=False)
        s.move_claim(consumer="a")
        s.confirm_claims(consumers=["a"])
        assert (s.slots(), s.free("h1")) == ({"slot": ("h1", user)}, free)

    def test_a_slot_follows_no_claim_to_a_host_that_it_would_not_accept(self, s):
        s.hypervisors(h1={}, h2={"traits": ["CUSTOM_FAST"]})
        s.reserve(server(2, "slot", traits=["CUSTOM_FAST"]))
        s.select(ours(server(2, "a")))
        s.set_host(name="h2", enabled=False)
        s.move_claim(consumer="a")
        assert s.slots() == {"slot": ("h2", None)}

    def test_a_slot_takes_no_room_of_another_reservation(self, two):
        two.reserve(server(1, "slot"), name="second")
        two.set_host(name="h2", enabled=False)
        assert two.slots() == {"slot": ("h2", None)}

    def test_a_slot_keeps_apart_from_the_others_of_its_group(self, s):
        s.hypervisors(h1={}, h2={})
        s.set_group(name="g", policy="anti-affinity")
        s.reserve(server(1, "x y", groups=["g"]))
        s.set_host(name="h2", enabled=False)
        assert s.hosts() == ["h1", "h2"]
        s.hypervisors(h1={}, h2={}, h3={})
        assert s.hosts() == ["h1", "h3"]

    def test_affine_slots_move_together_or_not_at_all(self, s):
        s.hypervisors(h1={})
        s.set_group(name="g", policy="affinity")
        s.reserve(server(2, "x y", groups=["g"]))
        s.hypervisors(h1={"down": True}, h2={"inventories": {"VCPU": {"total": 3}}})
        assert s.hosts() == ["h1", "h1"]
        s.hypervisors(h1={"down": True}, h2={})
        assert s.hosts() == ["h2", "h2"]

    def test_a_slot_keeps_within_its_hosts_if_it_can(self, s):
        s.hypervisors(h1={}, h2={}, h3={})
        s.reserve(server(1, "slot", hints={"force_hosts": ["h1", "h3"]}))
        s.set_host(name="h1", enabled=False)
        assert s.hosts() == ["h3"]

    def test_a_slot_moves_within_the_capacity_that_it_shares(self, s):
        s.pool("a@x")
        s.pool("b@x")
        s.set_aggregate(name="san", hosts=["a", "b"], metadata={"shared_capacity": "true"})
        s.reserve(volume(50, "x y", **on("a")))
        s.set_host(name="a@x#p", enabled=False)
        assert (s.hosts(), s.free("b@x#p")) == (["b@x#p", "b@x#p"], 0)

    def test_a_slot_leaves_a_node_in_maintenance(self, s):
        s.nodes("n1", "n2")
        s.reserve(node("slot"))
        s.nodes({"name": "n1", "maintenance": True}, "n2")
        assert s.hosts() == ["n2"]

    def test_a_slot_follows_a_node_to_its_uuid(self, s):
        uuid = "0b5e9f2c-1111-4222-8333-444455556666"
        s.nodes("n1", "n2")
        s.reserve(node("x y"))
        s.select(ours(node("a", **on("n1"))))
        s.nodes({"name": "n1", "uuid": uuid}, "n2")
        assert s.slots() == {"x": (uuid, "a"), "y": ("n2", None)}


class TestMaking:
    def test_a_refusal_holds_nothing(self, s):
        s.nodes("n1")
        with pytest.raises(NoValidHost, match="room for 1"):
            s.reserve(node("x y"))
        assert (s.get_reservations(), s.select(node())) == ([], ["n1"])

    def test_slots_are_not_claims_whatever_their_names(self, s):
        s.hypervisors(h1={})
        s.select(server(1, "a"))
        s.reserve(server(2, "a"))
        assert (s.free("h1"), len(s.get_claims()), s.get_hosts()[0]["claims"]) == (1, 1, 1)
        s.release_claims(consumers=["a"])
        assert (s.free("h1"), s.get_hosts()[0]["reserved"]) == (2, {"VCPU": 2})

    def test_a_second_reservation_does_not_draw_on_the_first(self, two):
        with pytest.raises(NoValidHost, match="such as 'r' on h2, hold room for 1 more"):
            two.reserve(server(4, "x y"), name="second")

    def test_slots_may_be_on_hosts_that_are_kept_for_the_project(self, s):
        s.hypervisors(h1={})
        s.set_aggregate(name="own", hosts=["h1"], metadata={"filter_tenant_id": "team"})
        with pytest.raises(NoValidHost):
            s.reserve(server(1, "slot"), project_id="other")
        s.reserve(server(1, "slot"))

    def test_the_solver_places_slots_that_need_it(self, s):
        sizes = {"h1": 10, "h2": 10}
        s.hypervisors(
            **{name: {"inventories": {"VCPU": {"total": n}}} for name, n in sizes.items()}
        )
        items = [server(5, "a"), server(4, "b"), server(3, "c d e"), server(2, "f")]
        s.reserve(*items)
        s.select(*map(ours, items))
        assert all(s.users())

    def test_a_repeat_changes_nothing_not_even_the_end(self, s):
        s.nodes("n1")
        s.reserve(node("slot"), ttl=10)
        s.select(ours(node("a")))
        s.wait(4)
        assert s.reserve(node("slot"), ttl=10) == s.get_reservations()[0]
        assert (s.users(), s.get_reservations()[0]["expires_in"]) == (["a"], 6)

    def test_a_replacement_keeps_the_slots_that_it_does_not_change(self, s):
        s.nodes("n1", "n2", "n3")
        s.reserve(node("x y"), ttl=10)
        s.select(ours(node("a")))
        s.reserve(node("x z w"))
        assert s.slots() == {"x": ("n1", "a"), "z": ("n2", None), "w": ("n3", None)}
        assert s.get_reservations()[0]["expires_in"] is None

    def test_a_replacement_may_use_the_old_room_and_a_refused_one_leaves_it(self, s):
        s.hypervisors(h1={})
        s.reserve(server(3, "slot"))
        with pytest.raises(NoValidHost):
            s.reserve(server(5, "slot"))
        assert s.free("h1") == 1
        s.reserve(server(4, "slot"), project_id="other")
        s.refusal(ours(server(1)))
        s.select(theirs(server(4)))

    def test_free_slots_are_placed_again_if_the_new_ones_need_that(self, s):
        s.hypervisors(h1={}, h2={})
        s.reserve(server(2, "x y"))
        s.reserve(server(2, "x y"), server(4, "z"))
        assert (s.free("h1"), s.free("h2")) == (0, 0)

    def test_claims_stay_when_it_ends(self, two):
        two.select(ours(server(1, "a")))
        two.delete_reservation(name="r")
        assert (two.claim("a")["host"], two.free("h2")) == ("h2", 3)
        two.reserve(server(3, "slot", **on("h2")))
        assert two.users() == [None]
        for method in (two.delete_reservation, two.get_reservations):
            with pytest.raises(NotFound, match="reservation 'gone' does not exist"):
                method(name="gone")

    def test_listing_in_pages(self, s):
        s.hypervisors(h1={})
        for name in ("c", "a/1", "b"):
            s.reserve(server(1, "slot"), name=name)
        assert [r["name"] for r in s.get_reservations(limit=1, marker="a/1")] == ["b"]

    def test_limits(self, two, monkeypatch):
        monkeypatch.setattr(limits, "SLOTS", 2)
        with pytest.raises(InvalidRequest, match="over 2 slots"):
            two.reserve(server(1, "x y"), name="second")
        monkeypatch.setattr(limits, "RESERVATIONS", 1)
        with pytest.raises(InvalidRequest, match="already 1 reservations"):
            two.reserve(server(1, "x"), name="second")
        two.reserve(server(1, "x y"))

    @pytest.mark.parametrize(
        ("slots", "error"),
        [
            ([], InvalidRequest),
            ([{"name": "y", "host": "h1"}], InvalidRequest),
            ([{"name": "x", "host": "h1", "consumer": "nobody"}], NotFound),
            ([{"name": "x", "host": "h1", "consumer": "a"}], Conflict),
            ([{"name": "x", "host": "h2", "consumer": "a"}], Conflict),
        ],
    )
    def test_slots_that_are_given_must_be_possible(self, two, slots, error):
        two.select(ours(server(1, "a")))
        with pytest.raises(error):
            two.reserve(server(1, "x"), name="second", slots=slots)


class TestTime:
    def test_it_ends_after_its_ttl(self, s):
        s.nodes("n1")
        s.reserve(node("slot"), ttl=10)
        s.wait(9.5)
        assert "n1, is reserved" in s.refusal(node())
        s.wait(0.5)
        assert (s.get_reservations(), s.select(node())) == ([], ["n1"])

    def test_a_restart_keeps_slots_users_and_the_end(self, tmp_path):
        url = f"sqlite:///{tmp_path}/ledger.sqlite"
        with contextlib.closing(open_url(url)) as ledger:
            first = Reserving(ledger)
            first.hypervisors(h1={}, h2={})
            first.reserve(server(3, "x y"), ttl=10_000)
            pass_time(url, 6000)
            first.select(ours(server(1, "a")))
            slots = first.slots()
        with contextlib.closing(open_url(url)) as ledger:
            s = Reserving(ledger)
            s.manager.start()
            s.manager.regain_reports()
            s.hypervisors(h1={}, h3={})  # The slot on h2 waits for that host's first report.
            assert (s.slots(), s.free("h1")) == (slots, 1)
            assert 3000 < s.get_reservations()[0]["expires_in"] <= 4000
            s.report_often(lambda: s.hypervisors(h1={}, h3={}))
            assert s.hosts() == ["h1", "h3"]
            s.wait(4000)
            assert s.get_reservations() == []


class TestShowing:
    def test_capacity(self, two):
        def capacity(item):
            found = two.get_capacity(request={"items": [item]})
            return found["count"], found["reserved"]

        assert (capacity(theirs(server(2))), capacity(ours(server(2)))) == ((2, 2), (3, 1))

    def test_explaining_a_host(self, two):
        def reasons(item):
            (found,) = two.explain_host(request={"items": [item]}, host="h2")["items"]
            return [reason["reason"] for reason in found["reasons"]]

        assert reasons(theirs(server(1))) == ["has 0 VCPU besides 4 VCPU reserved"]
        assert reasons(ours(server(1))) == []

    def test_the_audit_blames_no_claim_for_a_slot_s_room(self, two):
        two.adopt_claims(claims=[{"consumer": "o", "host": "h2", "resources": {"VCPU": 1}}])
        assert [(f["type"], f["consumer"]) for f in two.audit()] == [("reservation", None)]

    def test_a_snapshot_has_the_reservations_as_they_stand(self, two):
        two.reserve(server(1, "x y"), name="second", project_id="other", ttl=100)
        two.select(theirs(server(1, "o")))
        two.set_host(name="h2", enabled=False)
        two.wait(10)
        scenario = two.get_snapshot()
        scenario["steps"] += [{"get_reservations": {}}, {"get_hosts": {"name": "h1"}}]
        *_, reservations, host = play(scenario)
        assert reservations["result"] == two.get_reservations()
        assert host["result"][0]["free"] == {"VCPU": 2}
