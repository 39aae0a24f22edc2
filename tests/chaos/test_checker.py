"""Each of the checker's rules can fail, and none fails on what a correct scheduler may do."""

import ast
from pathlib import Path

import pytest

from tests.chaos.checker import Group, Layout, check
from tests.chaos.history import OK, UNKNOWN, Call
from tests.chaos.holds import Row

LAYOUT = Layout(
    pools={"p1": 100, "p2": 100},
    racks={"a1": "a", "a2": "a", "a3": "a", "b1": "b"},
    groups={
        "apart": Group("anti-affinity"),
        "together": Group("affinity"),
        "racks-apart": Group("aggregate-anti-affinity"),
        "two-a-rack": Group("aggregate-anti-affinity", 2),
        "one-rack": Group("aggregate-affinity"),
    },
)


class Script:
    """Writes a history, one call after another unless ``at`` gives a call's start and end."""

    def __init__(self):
        self.calls = []
        self.ledger = {}

    def add(self, method, outcome=OK, result=None, at=None, **arguments):
        start, end = at or (10 * len(self.calls), 10 * len(self.calls) + 1)
        self.calls.append(Call(method, arguments, start, end, outcome, result))

    def select(self, size=1, group=None, outcome=OK, at=None, ttl=None, **hosts):
        request = {"items": [{"consumers": list(hosts), "resources": {"ANY": size}}]}
        request |= {"group": group} if group else {}
        request |= {"ttl": ttl} if ttl else {}
        result = [{"consumer": name, "host": host} for name, host in hosts.items()]
        self.add("select_destinations", outcome, result, at, request=request)
        if outcome == OK and not ttl:
            for name, host in hosts.items():
                self.ledger[name] = Row(host, size, groups=(group,) if group else ())

    def release(self, consumer, outcome=OK, at=None):
        self.add("release_claims", outcome, at=at, consumers=[consumer])
        self.ledger.pop(consumer, None)

    def move(self, consumer, host, force=False):
        self.add("move_claim", result={"host": host}, consumer=consumer, force=force)
        self.ledger[consumer] = self.ledger[consumer]._replace(moving_to=host)

    def adopt(self, consumer, host, size, group, at=None):
        claim = {"consumer": consumer, "host": host, "resources": {"ANY": size}, "groups": [group]}
        self.add("adopt_claims", at=at, claims=[claim])
        self.ledger[consumer] = Row(host, size, "confirmed", (group,))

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
    for name in ("checker", "holds", "history"):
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


@pytest.mark.parametrize(("at", "broken"), [((8, 9), {"node given twice"}), ((8, 11), set())])
def test_a_hold_is_certain_only_for_its_ttl(script, at, broken):
    script.select(x="a1", ttl=10, at=(0, 3))
    script.select(y="a1", at=at)
    assert script.broken() == broken


@pytest.mark.parametrize(("size", "broken"), [(40, set()), (41, {"pool over-committed"})])
def test_a_pool_may_be_filled_and_no_more(script, size, broken):
    script.select(30, x="p1", y="p1")
    script.select(size, z="p1")
    assert script.broken() == broken


def test_a_deleted_volume_frees_its_room_before_its_release(script):
    script.select(100, x="p1")
    script.add("destroy", consumer="x", host="p1")
    script.select(100, y="p1")
    script.release("x")
    assert script.broken() == set()


def test_a_shrunken_pool_binds_only_later_grants(script):
    script.select(60, x="p1")
    script.add("shrink", host="p1", size=50)
    assert script.broken() == set()
    script.select(10, y="p1")
    assert script.broken() == {"pool over-committed"}


def test_a_revived_claim_may_overfill_a_pool_but_then_counts(script):
    script.select(60, ttl=2, x="p1")
    script.select(60, y="p1")
    script.add("build", consumer="x", host="p1")
    claim = {"consumer": "x", "host": "p1", "state": "confirmed"}
    script.add("get_claims", result=[claim], consumers=["x"])
    script.ledger["x"] = Row("p1", 60, "confirmed")
    assert script.broken() == set()
    script.select(10, z="p1")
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
        script.select(group=group, **{f"member-{number}": host})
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
    script.adopt("x", "p1", 10, "apart", at=(5, 6))
    script.select(10, "apart", at=at, y="p1")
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
    "row", [None, Row("p2", 10, "confirmed"), Row("p1", 20, "confirmed"), Row("p1", 10, "held")]
)
def test_an_acknowledged_claim_must_be_in_the_ledger_as_it_was_left(script, row):
    script.select(10, x="p1")
    script.add("confirm_claims", consumers=["x"], hosts={"x": "p1"})
    script.ledger = {"x": Row("p1", 10, "confirmed")}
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
    script.select(10, outcome=UNKNOWN, x="p1", y="p1")
    script.ledger = {name: Row("p1", 10) for name in kept}
    assert script.broken() == broken


def test_half_a_batch_in_a_listing_is_found(script):
    script.select(10, outcome=UNKNOWN, x="p1", y="p1")
    script.add("get_claims", result=[{"consumer": "x", "host": "p1"}], consumers=["x", "y"])
    assert script.broken() == {"half batch"}


def test_an_unanswered_call_may_land_after_the_release_but_not_on_a_taken_node(script):
    script.select(outcome=UNKNOWN, x="a1")
    script.release("x")
    script.select(y="a2")
    script.ledger["x"] = Row("a1", 1)
    assert script.broken() == set()
    script.ledger["x"] = Row("a2", 1)
    assert script.broken() == {"node given twice"}


@pytest.mark.parametrize("outcome", [OK, "NoValidHost"])
def test_a_refused_or_released_claim_may_not_be_in_the_ledger(script, outcome):
    script.select(outcome=outcome, x="a1")
    script.release("x")
    script.ledger["x"] = Row("a1", 1)
    assert script.broken() == {"claim from nowhere"}


@pytest.mark.parametrize("outcome", ["NotFound", "KeyError"])
def test_an_error_that_the_call_cannot_deserve_is_found(script, outcome):
    script.select(x="a1")
    script.add("confirm_claims", outcome, consumers=["x"], hosts={"x": "a1"})
    assert script.broken() == {"wrong error"}


def test_the_fleet_must_end_full(script):
    script.select(w="a1", x="a2", y="a3", z="b1")
    script.select(100, big="p1")
    script.select(90, most="p2")
    (violation,) = check(LAYOUT, script.calls, script.ledger)
    assert violation == ("not placeable", "p2 was left with room for 10")
    script.select(10, rest="p2")
    assert check(LAYOUT, script.calls, script.ledger) == []
