from scheduler.agent.parts import Splitter, without_oversized_lists
from scheduler.model import limits
from scheduler.model.limits import HOSTS_PER_PART


def nodes(count, first=0):
    return {"nodes": [{"name": f"n{number}"} for number in range(first, first + count)], "x": 1}


def places(parts):
    return {node["name"]: part["part"][0] for part in parts for node in part["nodes"]}


def test_a_report_at_the_limit_is_left_whole():
    assert Splitter("baremetal").split(nodes(HOSTS_PER_PART)) == [nodes(HOSTS_PER_PART)]


def test_every_host_is_in_one_part_within_the_limit():
    parts = Splitter("baremetal").split(nodes(10_000))
    assert [(part["part"], part["x"]) for part in parts] == [([i, 8], 1) for i in range(8)]
    assert sum(len(part["nodes"]) for part in parts) == len(places(parts)) == 10_000
    assert max(len(part["nodes"]) for part in parts) <= HOSTS_PER_PART


def test_hosts_stay_in_their_parts_as_others_come_and_go():
    splitter = Splitter("baremetal")
    before = places(splitter.split(nodes(2500)))
    for fleet in (nodes(3000, first=100), nodes(1900, first=300)):
        after = places(splitter.split(fleet))
        assert all(after[name] == before[name] for name in before.keys() & after.keys())
    assert splitter.split(nodes(10)) == [nodes(10)]


def test_hosts_that_hash_alike_overflow_into_other_parts():
    parts = Splitter("volume").split({"pools": [None] * 5000})
    assert sum(len(part["pools"]) for part in parts) == 5000
    assert max(len(part["pools"]) for part in parts) == HOSTS_PER_PART


def test_parts_are_of_a_size_that_older_schedulers_take():
    assert max(len(part["nodes"]) for part in Splitter("baremetal").split(nodes(2001))) <= 2000


def test_lists_that_no_message_could_carry_are_left_out_whole(monkeypatch, caplog):
    monkeypatch.setattr(limits, "LISTED_BYTES", 100)
    small = {"pool_name": "small", "consumers": ["a"]}
    large = {"pool_name": "large", "consumers": ["b"] * 100}
    assert without_oversized_lists("a@x", {"pools": [small]}) == {"pools": [small]}
    sent = without_oversized_lists("a@x", {"pools": [small, large, None]})
    assert sent == {"pools": [small, {"pool_name": "large"}, None]}
    assert "a@x#large without its consumers" in caplog.text
    assert without_oversized_lists("a@x", large) == {"pool_name": "large"}
    assert len(large["consumers"]) == 100
