"""Moving several claims in one call."""

import pytest

from scheduler.model.errors import InvalidRequest, NotFound, NoValidHost
from tests.support.simulated import server


def moves(*texts):
    """Each move is written as "consumer from_host host"."""
    keys = ("consumer", "from_host", "host")
    return [dict(zip(keys, text.split(), strict=True)) for text in texts]


def put(cloud, consumers, host, cores=1, confirm=True, **rules):
    cloud.select(server(cores, consumers, hints={"force_hosts": [host]}, **rules))
    if confirm:
        cloud.confirm_claims(consumers=consumers.split())


def places(cloud):
    return {c["consumer"]: (c["host"], c["moving_to"]) for c in cloud.get_claims()}


@pytest.fixture
def cloud(cloud):
    cloud.hypervisors(h1={}, h2={}, h3={}, h4={})
    cloud.racks(r1="h1 h2", r2="h3 h4")
    return cloud


@pytest.fixture
def pair(cloud):
    """Servers a and b of one rack-affinity group, on their way from r1 to r2."""
    cloud.set_group(name="g", policy="aggregate-affinity", level="rack")
    put(cloud, "a b", "h1", groups=["g"])
    cloud.move_claims(moves=moves("a h1 h3", "b h1 h4"), ttl=5)
    return cloud


def test_a_refusal_of_one_move_leaves_all_unmade(cloud):
    put(cloud, "a", "h1", 3)
    put(cloud, "b", "h2", 3)
    with pytest.raises(NoValidHost, match=r"no_capacity: .b. needs 3 VCPU"):
        cloud.move_claims(moves=moves("a h1 h3", "b h2 h3"))
    assert places(cloud) == {"a": ("h1", None), "b": ("h2", None)}
    assert not cloud.get_decisions(consumer="b")[0]["placed"]


@pytest.mark.parametrize("confirm", [True, False])
@pytest.mark.parametrize("first", ["a h1 h2", "a h1 h3"])
def test_no_move_uses_room_that_another_frees(cloud, confirm, first):
    put(cloud, "a", "h1", 4, confirm)
    put(cloud, "b", "h2", 4, confirm)
    with pytest.raises(NoValidHost, match="no_capacity"):
        cloud.move_claims(moves=moves(first, "b h2 h1"))


@pytest.mark.parametrize("second", ["b h2 h1", "b h2 h3"])
def test_anti_affinity_holds_at_both_ends(cloud, second):
    cloud.set_group(name="g", policy="anti-affinity")
    put(cloud, "a", "h1", groups=["g"])
    put(cloud, "b", "h2", groups=["g"])
    with pytest.raises(NoValidHost, match="group_policy"):
        cloud.move_claims(moves=moves("a h1 h3", second))


@pytest.mark.parametrize("hosts", ["h2 h2 h3 h3", "h2 h2 h2 h1", "h2 h2 h2"])
def test_an_affinity_group_cannot_be_split(cloud, hosts):
    cloud.set_group(name="g", policy="affinity")
    put(cloud, "a b c d", "h1", groups=["g"])
    wanted = [f"{name} h1 {host}" for name, host in zip("abcd", hosts.split(), strict=False)]
    with pytest.raises(NoValidHost, match=r"group_policy: .* is outside h\d, where group g is"):
        cloud.move_claims(moves=moves(*wanted))


@pytest.mark.parametrize("order", [1, -1])
def test_overlapping_aggregates_give_one_verdict_in_any_order(cloud, order):
    cloud.set_aggregate(name="fast", hosts=["h4"])
    cloud.set_group(name="g", policy="aggregate-affinity")
    put(cloud, "a b", "h1", groups=["g"])
    cloud.move_claims(moves=moves("a h1 h3", "b h1 h4")[::order])
    assert cloud.audit() == []


def test_a_repeat_changes_nothing_before_or_after_confirmation(pair):
    for expected in (
        {"a": ("h1", "h3"), "b": ("h1", "h4")},
        {"a": ("h3", None), "b": ("h4", None)},
    ):
        position = pair.manager.position
        answer = pair.move_claims(moves=moves("a h1 h3", "b h1 h4"))
        assert [selection["host"] for selection in answer] == ["h3", "h4"]
        assert (places(pair), pair.manager.position) == (expected, position)
        pair.confirm_claims(consumers=["a", "b"])


def test_the_moves_lapse_after_their_ttl(pair):
    pair.wait(5)
    assert places(pair) == {"a": ("h1", None), "b": ("h1", None)}


def test_a_newcomer_waits_until_one_outcome_is_known(pair):
    assert pair.refusal(server(1, groups=["g"])).startswith("group_policy")
    pair.confirm_claims(consumers=["a"])
    assert pair.passing(server(1, groups=["g"])) == ["h3", "h4"]


def test_a_repeat_takes_up_a_move_that_was_aborted(pair):
    pair.abort_move(consumer="a")
    assert pair.passing(server(1, groups=["g"])) == ["h1", "h2"]
    pair.move_claims(moves=moves("a h1 h3", "b h1 h4"))
    assert places(pair) == {"a": ("h1", "h3"), "b": ("h1", "h4")}


def test_the_audit_mends_a_group_that_was_left_half_moved(pair):
    pair.confirm_claims(consumers=["a"])
    pair.abort_move(consumer="b")
    (finding,) = pair.audit()
    pair.move_claims(moves=[finding["move"]])
    assert pair.audit() == []


def test_naming_a_claims_own_host_gives_up_its_move(pair):
    pair.move_claims(moves=moves("a h3 h1", "b h4 h1"))
    assert places(pair) == {"a": ("h1", None), "b": ("h1", None)}


@pytest.mark.parametrize(
    ("wanted", "error", "text"),
    [
        (moves("a h1 h2", "a h1 h3"), InvalidRequest, r"moves\[\].consumer"),
        ([{"consumer": "a"}], InvalidRequest, "host"),
        (moves("a h1 h2") * 1001, InvalidRequest, "1000"),
        (moves("a h1 h2", "nobody h1 h2"), NotFound, "nobody"),
        (moves("a h1 nowhere"), NotFound, "nowhere"),
        (moves("a h1 a@x#p"), NoValidHost, "no_match"),
    ],
)
def test_bad_moves_are_refused(cloud, wanted, error, text):
    cloud.pool()
    put(cloud, "a", "h1")
    with pytest.raises(error, match=text):
        cloud.move_claims(moves=wanted)
    assert places(cloud) == {"a": ("h1", None)}
