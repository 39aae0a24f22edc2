"""At each limit a call is served; just past it comes a refusal that says why."""

import contextlib
import logging
import threading

import pytest

from scheduler import files
from scheduler.engine.planning import packing
from scheduler.model import limits
from scheduler.model.errors import BadInput, InvalidRequest, Unavailable
from tests.support import calls
from tests.support.calls import item, running_cloud
from tests.support.ledgers import HOSTILE_NAMES
from tests.support.recording import Scheduler


@pytest.fixture
def scheduler():
    with contextlib.closing(running_cloud()) as running:
        yield running


@pytest.fixture
def lower(monkeypatch):
    return lambda name, value: monkeypatch.setattr(limits, name, value)


def names(count, prefix="x"):
    return [f"{prefix}{number}" for number in range(count)]


def asking(*items, **rest):
    return "explain", {"request": {"items": list(items), **rest}}


def nested(depth):
    return [nested(depth - 1)] if depth else 1


def in_groups(count):
    groups = names(count)
    return asking(
        *(item("volume", g, tenant_groups=groups[n::50]) for n, g in enumerate(groups[:50]))
    )


def tied(pairs):
    """Each of 100 consumers is tied to ``pairs // 100`` others, and one more to the rest."""
    others = names(pairs // 100, "other")
    many = item("baremetal", *names(100), hints={"different_host": others})
    one = item("baremetal", "one", hints={"different_host": others[: pairs % 100]})
    return asking(many, one, item("baremetal", *others))


# By limit: the field that a refusal names, and a call of a given size.
CALLS = {
    "NAME_LENGTH": ("consumers", lambda n: asking(item("volume", "x" * n))),
    "VALUE_LENGTH": ("image.os", lambda n: asking(item("volume", "v", image={"os": "x" * n}))),
    "MAPPING_KEYS": (
        "image",
        lambda n: asking(item("volume", "v", image=dict.fromkeys(names(n), ""))),
    ),
    "LIST_LENGTH": ("traits", lambda n: asking(item("volume", "v", traits=names(n)))),
    "AMOUNT": ("DISK_GB", lambda n: asking(item("volume", "v", resources={"DISK_GB": n}))),
    "TTL": ("ttl", lambda n: ("renew_claims", {"consumers": ["held"], "ttl": n})),
    "CONSUMERS_PER_REQUEST": (
        "consumers",
        lambda n: asking(item("baremetal", "a"), item("baremetal", *names(n - 1))),
    ),
    "ITEMS_PER_REQUEST": ("items", lambda n: asking(*(item("baremetal", c) for c in names(n)))),
    "GROUPS_PER_ITEM": ("groups", lambda n: asking(item("volume", "v", tenant_groups=names(n)))),
    "GROUPS_PER_REQUEST": ("groups", in_groups),
    "ALTERNATES_PER_REQUEST": ("alternates", lambda n: asking(item("volume", "v"), alternates=n)),
    "ALTERNATES": ("alternates", lambda n: asking(item("volume", "v"), alternates=n)),
    "HINT_PAIRS": ("hints", tied),
    "AGGREGATE_MEMBERS": ("hosts", lambda n: ("set_aggregate", {"name": "a", "hosts": names(n)})),
}
# By limit: a report of a given size.
REPORTS = {
    "HOSTS_PER_REPORT": lambda n: {"pools": [{"pool_name": name} for name in names(n)]},
    "CONSUMERS_PER_HOST": lambda n: {"consumers": names(n)},
    "VALUES_PER_HOST": lambda n: dict.fromkeys(names(n), 1),
    "REPORTED_TEXT": lambda n: {"note": "x" * n},
    "FIGURE": lambda n: {"total_capacity_gb": n},
    "REPORT_PARTS": lambda n: {"part": [0, n]},
    "REPORT_INTERVAL": lambda n: {"report_interval": n},
    "NESTING": lambda n: {"note": nested(n - 1)},
}
SLOW_AT_FULL_SIZE = {
    "ALTERNATES_PER_REQUEST": 50,
    "ITEMS_PER_REQUEST": 50,
    "HINT_PAIRS": 1000,
    "AGGREGATE_MEMBERS": 50,
    "HOSTS_PER_REPORT": 50,
    "CONSUMERS_PER_HOST": 50,
}


def size_of(name, lower):
    lower(name, SLOW_AT_FULL_SIZE.get(name, getattr(limits, name)))
    return int(getattr(limits, name))


@pytest.mark.parametrize("name", CALLS)
def test_limits_on_calls(scheduler, lower, name):
    (field, call), most = CALLS[name], size_of(name, lower)
    scheduler.call(*call(most))
    with pytest.raises(InvalidRequest) as refusal:
        scheduler.call(*call(most + 1))
    assert field in str(refusal.value) and f" {most}" in str(refusal.value)


def left_out(scheduler, agent):
    (found,) = (each for each in scheduler.get_agents() if each["host"] == agent)
    return " ".join(entry["reason"] for entry in found["rejected"])


@pytest.mark.parametrize("name", REPORTS)
def test_limits_on_reports(scheduler, lower, name):
    most = size_of(name, lower)
    scheduler.report("volume", "at@limit", REPORTS[name](most))
    scheduler.report("volume", "past@limit", REPORTS[name](most + 1))
    assert left_out(scheduler, "at@limit") == ""
    assert str(most) in left_out(scheduler, "past@limit")


@pytest.mark.parametrize(
    ("name", "method", "arguments"),
    [
        ("AGGREGATES", "set_aggregate", {"hosts": []}),
        ("GROUPS", "set_group", {"policy": "affinity"}),
    ],
)
def test_limits_on_what_operators_define(scheduler, lower, name, method, arguments):
    noun = name.lower()
    most = len(scheduler.call(f"get_{noun}", {})) + 1
    lower(name, most)
    for _ in range(2):  # replacing one is not adding one
        scheduler.call(method, {"name": "last", **arguments})
    with pytest.raises(InvalidRequest, match=f"{most} {noun}"):
        scheduler.call(method, {"name": "one too many", **arguments})


def test_agents_cannot_file_nodes_under_too_many_aggregates(scheduler, lower):
    most = len(scheduler.get_aggregates()) + 1
    lower("AGGREGATES", most)
    nodes = [calls.node(name) | {"aggregates": {"rack": f"rack of {name}"}} for name in names(3)]
    scheduler.report("baremetal", "more", {"nodes": nodes})
    assert len(scheduler.get_aggregates()) == most


def test_hosts_past_the_limit_are_left_out_until_others_go(scheduler, lower):
    most = len(scheduler.get_hosts()) + 1
    lower("HOSTS", most)
    pools = {"pools": [{"pool_name": name} for name in names(2)]}
    scheduler.report("volume", "more@lvm", pools)
    assert f"{most} hosts" in left_out(scheduler, "more@lvm")
    scheduler.report("compute", "nova", {"hosts": []})
    scheduler.report("volume", "more@lvm", pools)
    assert left_out(scheduler, "more@lvm") == ""
    assert len(scheduler.get_hosts()) == most


def test_agents_past_the_limit_are_turned_away_in_the_log(scheduler, lower, caplog):
    lower("AGENTS", len(scheduler.get_agents()))
    scheduler.report("volume", "more@lvm", {})
    assert "more@lvm" not in [agent["host"] for agent in scheduler.get_agents()]
    assert "more@lvm" in caplog.text and f"{limits.AGENTS} agents" in caplog.text
    scheduler.wait(61)
    scheduler.report("volume", "more@lvm", {})
    assert "more@lvm" in [agent["host"] for agent in scheduler.get_agents()]


def test_compute_classes(scheduler, lower):
    lower("COMPUTE_CLASSES", 3)
    hosts = [{"name": name, "inventories": {name: {"total": 1}}} for name in names(2)]
    scheduler.report("compute", "more", {"hosts": hosts})
    assert "3 resource classes" in left_out(scheduler, "more")
    assert scheduler.get_hosts(name="x0")[0]["up"]


@pytest.mark.parametrize("name", ["SEARCH_CELLS", "SEARCH_VARIABLES"])
def test_a_search_that_is_too_large_says_so(lower, monkeypatch, name):
    monkeypatch.setattr(packing, "MOST_PASSES", 0)  # so that this small request needs the search
    with contextlib.closing(Scheduler()) as scheduler:
        sizes = {"large": 4, "small": 3}
        pools = [
            {"pool_name": p, "total_capacity_gb": n, "free_capacity_gb": n}
            for p, n in sizes.items()
        ]
        scheduler.report("volume", "a@lvm", {"pools": pools})
        items = [item("volume", f"v{n}", resources={"DISK_GB": n}) for n in (3, 4)]
        assert scheduler.explain(request={"items": items})["feasible"]
        lower(name, 1)
        explanation = scheduler.explain(request={"items": items})
    assert explanation["code"] == "search_limit"
    assert "a placement may exist" in explanation["message"]


def test_only_the_latest_retired_hosts_are_listed(scheduler, lower):
    lower("RETIRED_HOSTS", 2)
    for name in names(4):
        scheduler.report("volume", "a@lvm", {"volume_backend_name": name})
    retired = [host["name"] for host in scheduler.get_hosts() if host["status"] == "retired"]
    assert retired == ["a@lvm#x1", "a@lvm#x2"]


def test_a_silent_agent_is_forgotten_but_not_its_claims(scheduler):
    for seconds, agents in ((limits.SILENT_SECONDS, 3), (60, 0)):
        scheduler.wait(seconds)
        scheduler.manager.keep_records()
        assert len(scheduler.get_agents()) == agents
    assert [claim["consumer"] for claim in scheduler.get_claims()] == ["built", "moving"]


def test_a_held_claim_may_go_back_to_a_host_that_it_left_long_ago(scheduler, lower):
    lower("LEFT_HOSTS", 1)
    first = scheduler.get_claims(consumers=["node"])[0]["host"]
    hosts = [scheduler.move_claim(consumer="node")["host"] for _ in range(3)]
    assert len(set(hosts)) == 3 and hosts[-1] == first


def comes_back(scheduler, consumer):
    scheduler.report("volume", "good@lvm", {"pools": [calls.pool("p") | {"consumers": [consumer]}]})
    return bool(scheduler.get_claims(consumers=[consumer]))


@pytest.mark.parametrize("late", [0, 1])
def test_a_lapsed_claim_comes_back_for_thirty_days(scheduler, late):
    scheduler.wait(900)
    scheduler.wait(limits.DEPARTED_SECONDS + late)
    assert comes_back(scheduler, "held") == (not late)


def test_only_the_latest_lapsed_claims_come_back(scheduler, lower):
    lower("DEPARTED_CLAIMS", 1)
    for consumer in ("first", "second"):
        scheduler.select_destinations(request={"items": [item("volume", consumer)], "ttl": 1})
        scheduler.wait(1)
    assert not comes_back(scheduler, "first") and comes_back(scheduler, "second")


def test_unwritten_decisions_make_way_for_new_ones(scheduler, lower):
    lower("UNWRITTEN_DECISIONS", 2)
    for consumer in names(3):
        scheduler.select_destinations(request={"items": [item("volume", consumer)]})
    assert [len(scheduler.get_decisions(consumer=c)) for c in names(3)] == [0, 1, 1]


def test_a_call_that_waits_too_long_for_its_turn_is_refused(scheduler, lower):
    lower("WAIT_SECONDS", 0.01)
    answers = []
    caller = threading.Thread(target=lambda: answers.append(scheduler.attempt("get_claims")))
    scheduler.manager.read(lambda state: (caller.start(), caller.join()))
    assert isinstance(answers[0], Unavailable) and "overloaded" in str(answers[0])
    assert scheduler.get_claims()


@pytest.mark.parametrize(
    ("name", "message"), [("FILE_BYTES", "large"), ("YAML_ALIAS_VALUES", "alias")]
)
def test_limits_on_files(lower, tmp_path, name, message):
    path = tmp_path / "file.yaml"
    path.write_text("a: &a [1, 2, 3]\nb: [*a, *a, *a]\n")
    assert files.read_document(path)
    lower(name, 5)
    with pytest.raises(BadInput, match=message):
        files.read_document(path)


def test_hostile_names_stay_themselves_in_answers_and_plain_text_in_logs(caplog):
    caplog.set_level(logging.DEBUG, "scheduler")
    hostile = [name for name in HOSTILE_NAMES if name]
    with contextlib.closing(Scheduler()) as scheduler:
        for name in hostile:
            hosts = [{"name": name, "inventories": {name: {"total": 1}}}]
            broken = {"name": name, "inventories": {name: {"total": name + "?"}}}
            scheduler.report("compute", name, {"hosts": [broken, *hosts]})
            scheduler.report(name, name, {})
            scheduler.set_aggregate(name=name, hosts=[name], level=name)
            scheduler.set_group(name=name, policy="aggregate-anti-affinity", level=name)
            wanted = item("compute", name, resources={name: 1}, groups=[name])
            assert scheduler.select_destinations(request={"items": [wanted]})[0]["host"] == name
            refusals = [
                scheduler.attempt("move_claim", consumer=name),
                scheduler.attempt("resize_claim", consumer=name, resources={name: 2}),
                scheduler.attempt("select_destinations", request={"items": [item("volume", name)]}),
                scheduler.attempt("delete_group", name=name),
                scheduler.attempt("delete_host", name=name),
                scheduler.attempt("set_aggregate", name="other", hosts=[name], level=name),
            ]
            assert all(isinstance(each, Exception) and str(each).isprintable() for each in refusals)
        scheduler.manager.keep_records()
        restarted = Scheduler(ledger=scheduler.simulation.ledger)
        restarted.manager.start()
        for method in ("get_hosts", "get_aggregates", "get_groups"):
            assert [each["name"] for each in restarted.call(method, {})] == sorted(hostile)
        assert [claim["consumer"] for claim in restarted.get_claims()] == sorted(hostile)
    assert len(caplog.messages) >= 3 * len(hostile)
    assert [line for line in caplog.messages if not line.isprintable()] == []
