"""Each of the checker's rules can fail, and none fails on what a correct scheduler may do."""

import ast
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.chaos.checker import Group, Layout, check, check_limits
from tests.chaos.history import OK, UNKNOWN, Call, History
from tests.chaos.holds import Row, holds_in, stories
from tests.chaos.operations import REQUIRED, count_operations

LAYOUT = Layout(
    pools={"p1": 100, "p2": 100},
    racks={"a1": "a", "a2": "a", "a3": "a", "b1": "b"},
    hypervisors={
        "h1": {
            "VCPU": {"total": 6, "reserved": 1, "allocation_ratio": 1.5},
            "MEMORY_MB": {"total": 100},
        },
        "h2": {"VCPU": {"total": 8, "used": 0}, "MEMORY_MB": {"total": 100, "used": 0}},
    },
    groups={
        "apart": Group("anti-affinity"),
        "together": Group("affinity"),
        "racks-apart": Group("aggregate-anti-affinity"),
        "two-a-rack": Group("aggregate-anti-affinity", 2),
        "one-rack": Group("aggregate-affinity"),
    },
)


NODE = {"CUSTOM_GOLD": 1}


def gb(size):
    return {"DISK_GB": size}


def flavor(vcpus, memory=10):
    return {"VCPU": vcpus, "MEMORY_MB": memory}


class Script:
    """Writes a history, one call after another unless ``at`` gives a call's start and end."""

    def __init__(self):
        self.calls = []
        self.ledger = {}

    def add(self, method, outcome=OK, result=None, at=None, server=None, **arguments):
        start, end = at or (10 * len(self.calls), 10 * len(self.calls) + 1)
        self.calls.append(Call(method, arguments, start, end, outcome, result, server))

    def select(self, amounts=NODE, group=None, outcome=OK, at=None, ttl=None, server=None, **hosts):
        project = hosts.pop("project", None)
        request = {
            "items": [{"consumers": list(hosts), "resources": amounts, "project_id": project}]
        }
        request |= {"group": group} if group else {}
        request |= {"ttl": ttl} if ttl else {}
        result = [{"consumer": name, "host": host} for name, host in hosts.items()]
        self.add("select_destinations", outcome, result, at, server, request=request)
        if outcome == OK and not ttl:
            for name, host in hosts.items():
                self.ledger[name] = Row(host, amounts, groups=(group,) if group else ())

    def release(self, consumer, outcome=OK, at=None, server=None):
        self.add("release_claims", outcome, at=at, server=server, consumers=[consumer])
        self.ledger.pop(consumer, None)

    def resize(self, consumer, amounts, outcome=OK, at=None):
        self.add("resize_claim", outcome, at=at, consumer=consumer, resources=amounts)
        if outcome == OK:
            row = self.ledger[consumer]
            self.ledger[consumer] = row._replace(amounts=row.amounts | amounts)

    def move(self, consumer, host, force=False, amounts=None):
        item = {"item": {"resources": amounts}} if amounts else {}
        self.add("move_claim", result={"host": host}, consumer=consumer, force=force, **item)
        row = self.ledger[consumer]
        self.ledger[consumer] = row._replace(moving_to=host, moving_amounts=amounts)

    def move_several(self, outcome=OK, **hosts):
        moves = [{"consumer": name, "host": host} for name, host in hosts.items()]
        self.add("move_claims", outcome, moves, moves=moves)
        for name, host in hosts.items() if outcome == OK else ():
            self.ledger[name] = self.ledger[name]._replace(moving_to=host)

    def reserve(self, host, amounts=NODE):
        made = {"slots": [{"host": host, "resources": amounts}]}
        self.add("set_reservation", result=made, name="r", request={}, project_id="team")

    def confirm_move(self, consumer):
        row = self.ledger[consumer]
        self.add("confirm_claims", consumers=[consumer], hosts={consumer: row.moving_to})
        self.ledger[consumer] = Row(row.moving_to, row.moving_amounts, "confirmed", row.groups)

    def abort_move(self, consumer):
        self.add("abort_move", consumer=consumer)
        self.ledger[consumer] = self.ledger[consumer]._replace(moving_to=None, moving_amounts=None)

    def adopt(self, consumer, host, amounts, group, at=None):
        claim = {"consumer": consumer, "host": host, "resources": amounts, "groups": [group]}
        self.add("adopt_claims", at=at, claims=[claim])
        self.ledger[consumer] = Row(host, amounts, "confirmed", (group,))

    def change_rack(self, node, old, new):
        self.add("update_aggregate", name=old, remove_hosts=[node])
        self.add("update_aggregate", name=new, add_hosts=[node])

    def broken(self):
        """The rules broken, less the one that wants the fleet filled."""
        return {rule for rule, _ in check(LAYOUT, self.calls, self.ledger)} - {"not placeable"}


@pytest.fixture
def script():
    return Script()


def test_it_imports_nothing_of_the_scheduler():
    for name in ("checker", "holds", "history", "ledger_rows"):
        tree = ast.parse(Path(__file__).with_name(f"{name}.py").read_text())
        imports = [
            ast.unparse(n) for n in ast.walk(tree) if type(n) in (ast.Import, ast.ImportFrom)
        ]
        assert imports
        assert not [line for line in imports if "scheduler" in line]


def test_a_node_given_twice_is_found_even_if_both_are_released(script):
    script.select(x="a1")
    script.select(y="a1")
    script.release("x")
    script.release("y")
    assert script.broken() == {"node given twice"}


def test_overlapping_calls_may_not_share_a_node(script):
    script.select(x="a1", at=(0, 5))
    script.select(y="a1", at=(1, 4))
    assert script.broken() == {"node given twice"}


@pytest.mark.parametrize("outcome", [OK, UNKNOWN])
def test_a_node_may_be_given_again_once_a_release_is_sent(script, outcome):
    script.select(x="a1")
    script.release("x", outcome, at=(5, 50))
    script.select(y="a1", at=(2, 6))
    assert script.broken() == set()


def test_a_release_that_is_under_way_is_in_the_history_so_far():
    history, violations = History(), []

    def select(consumer):
        request = {"items": [{"consumers": [consumer], "resources": NODE}]}
        answer = [{"consumer": consumer, "host": "a1"}]
        history.call(client(lambda: answer), "select_destinations", request=request)

    def client(serve):
        return SimpleNamespace(call=lambda *_, **__: serve(), target=SimpleNamespace(server=None))

    def select_and_check():
        with ThreadPoolExecutor(1) as thread:
            thread.submit(select, "y").result()
        for calls in history.calls, history.so_far():
            found = check_limits(LAYOUT, calls, holds_in(stories(calls)))
            violations.append([violation.rule for violation in found])

    select("x")
    history.call(client(select_and_check), "release_claims", consumers=["x"])
    assert violations == [["node given twice"], []]


@pytest.mark.parametrize(("at", "broken"), [((8, 9), {"node given twice"}), ((8, 11), set())])
def test_a_hold_is_certain_only_for_its_ttl(script, at, broken):
    script.select(x="a1", ttl=10, at=(0, 3))
    script.select(y="a1", at=at)
    assert script.broken() == broken


@pytest.mark.parametrize(("size", "broken"), [(40, set()), (41, {"pool over-committed"})])
def test_a_pool_may_be_filled_and_no_more(script, size, broken):
    script.select(gb(30), x="p1", y="p1")
    script.select(gb(size), z="p1")
    assert script.broken() == broken


def test_a_deleted_volume_frees_its_room_before_its_release(script):
    script.select(gb(100), x="p1")
    script.add("destroy", consumer="x", host="p1")
    script.select(gb(100), y="p1")
    script.release("x")
    assert script.broken() == set()


def test_a_shrunken_pool_binds_only_later_grants(script):
    script.select(gb(60), x="p1")
    script.add("shrink", host="p1", size=50)
    assert script.broken() == set()
    script.select(gb(10), y="p1")
    assert script.broken() == {"pool over-committed"}


def test_a_revived_claim_may_overfill_a_pool_but_then_counts(script):
    script.select(gb(60), ttl=2, x="p1")
    script.select(gb(60), y="p1")
    script.add("build", consumer="x", host="p1", amounts=gb(60))
    claim = {"consumer": "x", "host": "p1", "state": "confirmed"}
    script.add("get_claims", result=[claim], consumers=["x"])
    script.ledger["x"] = Row("p1", gb(60), "confirmed")
    assert script.broken() == set()
    script.select(gb(10), z="p1")
    assert script.broken() == {"pool over-committed"}


def test_a_move_holds_both_hosts_until_it_ends(script):
    script.select(x="a1")
    script.move("x", "a2")
    script.select(y="a1")
    script.select(z="a2")
    found = [v.detail for v in check(LAYOUT, script.calls, script.ledger) if "twice" in v.rule]
    assert found == ["a1 went to ['x', 'y']", "a2 went to ['x', 'z']"]


@pytest.mark.parametrize(
    ("group", "hosts", "kept"),
    [
        ("apart", ["p1", "p2"], True),
        ("apart", ["p1", "p1"], False),
        ("together", ["p1", "p1"], True),
        ("together", ["p1", "p2"], False),
        ("racks-apart", ["a1", "b1"], True),
        ("racks-apart", ["a1", "a2"], False),
        ("two-a-rack", ["a1", "a2", "b1"], True),
        ("two-a-rack", ["a1", "a2", "a3"], False),
        ("one-rack", ["a1", "a2"], True),
        ("one-rack", ["a1", "b1"], False),
    ],
)
def test_policies(script, group, hosts, kept):
    for number, host in enumerate(hosts):
        amounts = gb(1) if host in LAYOUT.pools else NODE
        script.select(amounts, group, **{f"member-{number}": host})
    assert script.broken() == (set() if kept else {"group rule broken"})


@pytest.mark.parametrize(("force", "broken"), [(True, set()), (False, {"group rule broken"})])
def test_only_a_forced_move_may_break_a_policy(script, force, broken):
    script.select(group="racks-apart", x="a1", y="b1")
    script.move("y", "a2", force)
    assert script.broken() == broken


def test_force_does_not_waive_capacity(script):
    script.select(x="a1", y="b1")
    script.move("y", "a1", force=True)
    assert script.broken() == {"node given twice"}


@pytest.mark.parametrize(("at", "broken"), [((4, 9), set()), ((7, 9), {"group rule broken"})])
def test_an_adoption_binds_only_grants_asked_for_after_it(script, at, broken):
    script.adopt("x", "p1", gb(10), "apart", at=(5, 6))
    script.select(gb(10), "apart", at=at, y="p1")
    assert script.broken() == broken


def test_an_aggregate_edit_may_break_a_policy_but_binds_later_grants(script):
    script.select(group="racks-apart", x="a1")
    script.select(group="racks-apart", y="b1")
    script.change_rack("a1", "a", "b")
    script.release("y")
    script.select(group="racks-apart", z="a2")
    assert script.broken() == set()
    script.select(group="racks-apart", w="b1")
    assert script.broken() == {"group rule broken"}


@pytest.mark.parametrize(
    "row",
    [
        None,
        Row("p2", gb(10), "confirmed"),
        Row("p1", gb(20), "confirmed"),
        Row("p1", gb(10), "held"),
    ],
)
def test_an_acknowledged_claim_must_be_in_the_ledger_as_it_was_left(script, row):
    script.select(gb(10), x="p1")
    script.add("confirm_claims", consumers=["x"], hosts={"x": "p1"})
    script.ledger = {"x": Row("p1", gb(10), "confirmed")}
    assert script.broken() == set()
    script.ledger = {"x": row} if row else {}
    assert "claim lost" in script.broken()


def test_a_claim_that_goes_missing_before_its_release_is_lost(script):
    script.select(x="a1")
    script.add("get_claims", result=[], consumers=["x"])
    script.release("x")
    assert script.broken() == {"claim lost"}


def test_a_repeat_must_give_the_same_host(script):
    script.select(x="a1")
    script.select(x="a2")
    script.release("x")
    assert script.broken() == {"claim lost"}


@pytest.mark.parametrize(
    ("kept", "broken"), [("", set()), ("xy", set()), ("x", {"half batch"})], ids=str
)
def test_an_unanswered_batch_may_be_claimed_or_not_but_only_whole(script, kept, broken):
    script.select(gb(10), outcome=UNKNOWN, x="p1", y="p1")
    script.ledger = {name: Row("p1", gb(10)) for name in kept}
    assert script.broken() == broken


def test_half_a_batch_in_a_listing_is_found(script):
    script.select(gb(10), outcome=UNKNOWN, x="p1", y="p1")
    script.add("get_claims", result=[{"consumer": "x", "host": "p1"}], consumers=["x", "y"])
    assert script.broken() == {"half batch"}


def test_an_unanswered_call_may_land_after_the_release_but_not_on_a_taken_node(script):
    script.select(outcome=UNKNOWN, x="a1")
    script.release("x")
    script.select(y="a2")
    script.ledger["x"] = Row("a1", NODE)
    assert script.broken() == set()
    script.ledger["x"] = Row("a2", NODE)
    assert script.broken() == {"node given twice"}


@pytest.mark.parametrize("outcome", [OK, "NoValidHost"])
def test_a_refused_or_released_claim_may_not_be_in_the_ledger(script, outcome):
    script.select(outcome=outcome, x="a1")
    script.release("x")
    script.ledger["x"] = Row("a1", NODE)
    assert script.broken() == {"claim from nowhere"}


@pytest.mark.parametrize("outcome", ["NotFound", "KeyError"])
def test_an_error_that_the_call_cannot_deserve_is_found(script, outcome):
    script.select(x="a1")
    script.add("confirm_claims", outcome, consumers=["x"], hosts={"x": "a1"})
    assert script.broken() == {"wrong error"}


def test_the_fleet_must_end_full(script):
    script.select(w="a1", x="a2", y="a3", z="b1")
    script.select(gb(100), big="p1")
    script.select(gb(90), most="p2")
    script.select(flavor(7, 100), whole="h1")
    script.select(flavor(8, 100), other="h2")
    (violation,) = check(LAYOUT, script.calls, script.ledger)
    assert violation == ("not placeable", "p2 was left with room for {'DISK_GB': 10}")
    script.select(gb(10), rest="p2")
    assert check(LAYOUT, script.calls, script.ledger) == []
    script.resize("other", {"MEMORY_MB": 99})
    (violation,) = check(LAYOUT, script.calls, script.ledger)
    assert violation == ("not placeable", "h2 was left with room for {'MEMORY_MB': 1}")


OVERFULL = {"hypervisor over-committed"}


@pytest.mark.parametrize(
    ("amounts", "broken"),
    [
        (flavor(3, 90), set()),
        (flavor(4, 90), OVERFULL),
        (flavor(3, 91), OVERFULL),
        ({"VGPU": 1}, OVERFULL),
    ],
)
def test_each_class_of_a_hypervisor_is_limited_by_its_reserve_and_ratio(script, amounts, broken):
    script.select(flavor(4), x="h1")
    script.select(amounts, y="h1")
    assert script.broken() == broken


@pytest.mark.parametrize(
    ("host", "before", "after", "broken"),
    [
        ("p1", gb(40), gb(60), set()),
        ("p1", gb(40), gb(61), {"pool over-committed"}),
        ("h2", flavor(3), {"VCPU": 5}, set()),
        ("h2", flavor(3), {"VCPU": 6}, OVERFULL),
        ("h2", flavor(3), flavor(1, 91), OVERFULL),
    ],
)
@pytest.mark.parametrize("growth_first", [True, False])
def test_growth_needs_room_and_takes_it(script, host, before, after, broken, growth_first):
    script.select(before, x=host)
    script.resize("x", after, at=(5, 6) if growth_first else (25, 26))
    script.select(before, y=host)
    assert script.broken() == broken


@pytest.mark.parametrize("outcome", [UNKNOWN, "NoValidHost", "NotReady"])
def test_growth_counts_only_once_it_is_acknowledged(script, outcome):
    script.select(gb(40), x="p1")
    script.resize("x", gb(100), outcome)
    script.select(gb(60), y="p1")
    assert script.broken() == set()


@pytest.mark.parametrize(
    ("outcome", "at", "broken"),
    [
        (OK, (5, 50), set()),
        (UNKNOWN, (5, 50), set()),
        ("NotReady", (5, 50), {"pool over-committed"}),
        (OK, (22, 50), {"pool over-committed"}),
    ],
)
def test_shrinking_frees_room_once_it_is_sent(script, outcome, at, broken):
    script.select(gb(100), x="p1")
    script.resize("x", gb(40), outcome, at)
    script.select(gb(60), y="p1")
    assert script.broken() == broken


@pytest.mark.parametrize(("size", "broken"), [(55, set()), (61, {"pool over-committed"})])
def test_a_claim_may_shrink_on_an_overfull_pool_but_not_grow(script, size, broken):
    script.select(gb(60), x="p1")
    script.add("shrink", host="p1", size=50)
    script.resize("x", gb(size))
    assert script.broken() == broken


def test_growth_is_judged_by_the_limit_at_its_first_attempt(script):
    script.select(gb(10), x="p1")
    script.resize("x", gb(60), UNKNOWN)
    script.add("shrink", host="p1", size=50)
    script.resize("x", gb(60))
    assert script.broken() == set()


@pytest.mark.parametrize("size", [10, 30])
@pytest.mark.parametrize("seen_in", ["listing", "ledger"])
def test_a_resize_that_was_acknowledged_must_last(script, size, seen_in):
    script.select(gb(20), x="p1")
    script.resize("x", gb(size))
    if seen_in == "listing":
        claim = {"consumer": "x", "host": "p1", "resources": gb(20)}
        script.add("get_claims", result=[claim], consumers=["x"])
    else:
        script.ledger["x"] = Row("p1", gb(20))
    assert script.broken() == {"claim lost"}


@pytest.mark.parametrize(("size", "broken"), [(20, set()), (30, set()), (10, {"claim lost"})])
def test_unanswered_growth_may_land_after_its_repeat_was_refused(script, size, broken):
    script.select(gb(20), x="p1")
    script.resize("x", gb(30), UNKNOWN)
    script.resize("x", gb(30), "NoValidHost")
    script.ledger["x"] = Row("p1", gb(size))
    assert script.broken() == broken


@pytest.mark.parametrize(
    ("host", "vcpus", "broken"),
    [("h1", 5, set()), ("h1", 6, OVERFULL), ("h2", 2, set()), ("h2", 3, OVERFULL)],
)
def test_a_move_holds_the_old_item_here_and_the_new_one_there(script, host, vcpus, broken):
    script.select(flavor(2), x="h1")
    script.move("x", "h2", amounts=flavor(6))
    script.select(flavor(vcpus), y=host)
    assert script.broken() == broken


@pytest.mark.parametrize(
    ("ending", "room"),
    [(None, flavor(2, 40)), ("confirm_move", flavor(2, 90)), ("abort_move", flavor(6, 40))],
)
@pytest.mark.parametrize("too_much", [None, "VCPU", "MEMORY_MB"])
def test_a_move_to_its_own_host_holds_the_larger_amounts_until_it_ends(
    script, ending, room, too_much
):
    script.select(flavor(2, 60), x="h2")
    script.move("x", "h2", amounts=flavor(6, 10))
    if ending:
        getattr(script, ending)("x")
    script.select({name: amount + (name == too_much) for name, amount in room.items()}, y="h2")
    assert script.broken() == (OVERFULL if too_much else set())


def test_a_move_to_its_own_host_needs_room_for_the_growth(script):
    script.select(flavor(4), x="h2", y="h2")
    script.move("x", "h2", amounts=flavor(5))
    script.abort_move("x")
    assert script.broken() == OVERFULL


def test_a_guest_that_is_rebuilt_smaller_frees_room_before_its_move_is_confirmed(script):
    script.select(flavor(8), x="h2")
    script.move("x", "h2", amounts=flavor(2))
    script.add("build", consumer="x", host="h2", amounts=flavor(2))
    script.select(flavor(6), y="h2")
    script.confirm_move("x")
    assert script.broken() == set()


def test_a_confirmed_move_must_have_its_new_item(script):
    script.select(flavor(2), x="h1")
    script.move("x", "h2", amounts=flavor(6))
    script.confirm_move("x")
    assert script.broken() == set()
    script.ledger["x"] = Row("h2", flavor(2), "confirmed")
    assert script.broken() == {"claim lost"}


@pytest.mark.parametrize(("host", "broken"), [("a1", set()), ("a2", {"node given twice"})])
def test_a_consumer_selected_again_holds_only_its_new_host(script, host, broken):
    script.select(x="a1")
    script.release("x")
    script.select(x="a2")
    script.select(y=host)
    assert script.broken() == broken


@pytest.mark.parametrize("seen_in", ["listing", "ledger"])
@pytest.mark.parametrize(("release", "broken"), [([OK], {"claim lost"}), ([UNKNOWN, OK], set())])
def test_a_grant_after_a_release_needs_a_claim_unless_the_release_can_run_late(
    script, seen_in, release, broken
):
    script.select(x="a1")
    for outcome in release:
        script.release("x", outcome)
    script.select(x="a1")
    assert script.broken() == set()
    if seen_in == "listing":
        script.add("get_claims", result=[], consumers=["x"])
        script.release("x")
    else:
        del script.ledger["x"]
    assert script.broken() == broken


def test_a_second_selection_is_judged_by_the_limit_at_its_own_time(script):
    script.select(gb(60), x="p1")
    script.release("x")
    script.add("shrink", host="p1", size=50)
    script.select(gb(60), x="p1")
    assert script.broken() == {"pool over-committed"}


@pytest.mark.parametrize(
    ("hosts", "broken"),
    [
        ({"x": "h2", "y": "h2"}, set()),
        ({"x": "h2"}, {"group rule broken"}),
        ({"x": "h2", "y": "p1"}, {"group rule broken", "pool over-committed"}),
    ],
)
def test_an_affinity_group_moves_whole_or_not_at_all(script, hosts, broken):
    script.select(flavor(1), "together", x="h1", y="h1")
    script.move_several(**hosts)
    assert script.broken() == broken


def test_two_full_hosts_cannot_swap(script):
    script.select(gb(100), x="p1", y="p2")
    script.move_several(x="p2", y="p1")
    assert script.broken() == {"pool over-committed"}


@pytest.mark.parametrize(
    ("outcome", "shown", "broken"),
    [
        (UNKNOWN, ["p2", "p2"], set()),
        (UNKNOWN, [None, None], set()),
        (UNKNOWN, ["p2", None], {"half move"}),
        ("NoValidHost", ["p2", "p2"], {"half move"}),
    ],
)
def test_several_moves_are_all_made_or_none(script, outcome, shown, broken):
    script.select(gb(10), x="p1", y="p1")
    script.move_several(outcome, x="p2", y="p2")
    listed = [
        {"consumer": c, "host": "p1", "moving_to": to} for c, to in zip("xy", shown, strict=True)
    ]
    script.add("get_claims", result=listed, consumers=["x", "y"])
    assert script.broken() == broken


@pytest.mark.parametrize(
    ("projects", "broken"),
    [
        (["team"], set()),
        (["other"], {"pool over-committed"}),
        (["team", "team"], {"pool over-committed"}),
    ],
)
def test_a_slot_covers_one_consumer_of_its_project(script, projects, broken):
    script.reserve("p1", gb(60))
    for number, project in enumerate(projects):
        script.select(gb(45), project=project, **{f"v{number}": "p1"})
    assert script.broken() == broken


def test_a_slot_needs_room_until_its_deletion_is_sent(script):
    script.reserve("a1")
    script.add("delete_reservation", UNKNOWN, name="r")
    script.select(x="a1")
    assert script.broken() == set()
    script.calls[0] = script.calls[0]._replace(start=100, end=101)
    assert script.broken() == {"node given twice"}


def test_a_listing_must_have_each_slot(script):
    script.reserve("a1")
    script.add("get_reservations", result=[{"name": "r", "slots": [{"host": "a1"}]}])
    assert script.broken() == set()
    script.add("get_reservations", result=[])
    assert script.broken() == {"slot lost"}


def test_only_operations_that_succeeded_are_counted(script):
    script.select(gb(20), v="p1", w="p1")
    script.select(flavor(2), x="h1", y="h1")
    script.select(flavor(2), z="h2")
    script.resize("v", gb(90), "NoValidHost")
    script.resize("v", gb(30), UNKNOWN)
    script.resize("v", gb(30))
    script.resize("w", gb(10))
    script.resize("x", flavor(3))
    script.resize("y", flavor(1))
    script.move("x", "h1", amounts=flavor(4))
    script.move("y", "h2", amounts=flavor(2))
    script.move("z", "h1")
    script.select(n="a1")
    for server in ("one", None, "another"):
        script.release("n", server="one")
        script.select(n="a1", server=server)
    script.add("set_group", name="own", policy="affinity")
    script.select(gb(1), "own", g="p1", h="p1")
    script.move_several(g="p2", h="p2")
    script.select(gb(1), k="p1", m="p1")
    script.move_several("NoValidHost", k="p2", m="p2")
    script.move_several(k="p2", m="p2")
    script.select(t="a2", project="team")
    expected = dict.fromkeys(REQUIRED, 1) | {"select a hypervisor that does not report used": 2}
    assert count_operations(LAYOUT, script.calls) == expected
