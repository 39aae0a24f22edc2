"""Whatever a call or a report holds: an answer or a documented error, and service goes on."""

import contextlib
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.model import errors
from scheduler.rpc.api import METHOD_VERSIONS
from scheduler.simulate import play
from tests.property.examples import examples, seeds
from tests.support import calls
from tests.support.calls import CALLS, item, paths, running_cloud, spoiled
from tests.support.notes import add_note
from tests.support.recording import Scheduler

# Not Unavailable or NotReady: this ledger is sound, and a caller would retry them for ever.
REFUSALS = (errors.NoValidHost, errors.InvalidRequest, errors.NotFound, errors.Conflict)
KINDS = ("volume", "baremetal", "compute")
JSON = st.recursive(
    st.sampled_from(calls.ODD_VALUES + calls.KNOWN_NAMES) | st.text() | st.integers() | st.floats(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=6,
)


@contextlib.contextmanager
def cloud():
    with contextlib.closing(running_cloud()) as scheduler:
        built = len(scheduler.scenario["steps"])
        try:
            yield scheduler
        except Exception as error:
            add_note(error, f"After running_cloud(): {scheduler.scenario['steps'][built:][-12:]!r}")
            raise


def call_safely(scheduler, method, arguments):
    """Returns whether the call changed anything."""
    before = scheduler.manager.position
    try:
        json.dumps(scheduler.call(method, arguments), allow_nan=False)
    except REFUSALS as error:
        assert str(error).isprintable() and len(str(error)) < 2000
        json.dumps(getattr(error, "explanation", None), allow_nan=False)
        assert scheduler.manager.position == before
    return scheduler.manager.position != before or method == "update_service_capabilities"


def check_still_serves(scheduler):
    for method in (
        "get_hosts",
        "get_claims",
        "get_agents",
        "get_aggregates",
        "get_status",
        "audit",
    ):
        json.dumps(scheduler.call(method, {}), allow_nan=False)
    call_safely(scheduler, "explain", CALLS["explain"])
    scheduler.manager.keep_records()
    restarted = Scheduler(calls.CONFIG, scheduler.simulation.ledger)
    restarted.manager.start()
    assert restarted.get_claims() == [
        claim | {"expires_in": fresh["expires_in"]}
        for claim, fresh in zip(scheduler.get_claims(), restarted.get_claims(), strict=True)
    ]
    assert _names(restarted) == _names(scheduler)


def _names(scheduler):
    return [host["name"] for host in scheduler.get_hosts() if host["status"] != "retired"]


@pytest.mark.parametrize("method", sorted(METHOD_VERSIONS))
def test_the_unspoiled_call_is_served_and_has_every_argument(method):
    with cloud() as scheduler:
        scheduler.call(method, CALLS[method])
        parameters = scheduler.manager.signatures[method].parameters
        assert CALLS[method].keys() == {parameter.name for parameter in parameters}


@pytest.mark.parametrize("method", sorted(METHOD_VERSIONS))
def test_each_field_of_a_call_spoiled(method):
    for seed in seeds(1):
        chance = random.Random(f"{method} {seed}")
        todo = [spoiled(chance, CALLS[method], path) for path in [*paths(CALLS[method]), None]]
        while todo:
            with cloud() as scheduler:
                while todo and not call_safely(scheduler, method, todo.pop()):
                    pass
                check_still_serves(scheduler)


def test_runs_of_spoiled_calls():
    for seed in seeds(4):
        chance = random.Random(seed)
        with cloud() as scheduler:
            for method in chance.choices(sorted(CALLS), k=60):
                arguments = CALLS[method]
                for _ in range(chance.choice([0, 1, 1, 2])):
                    arguments = spoiled(chance, arguments)
                call_safely(scheduler, method, arguments)
                scheduler.wait(chance.choice([0, 0, 0, 3]))
            check_still_serves(scheduler)


@examples(5)
@given(st.lists(JSON, min_size=3, max_size=3), st.randoms(use_true_random=True))
def test_arbitrary_json_as_each_argument(values, chance):
    with cloud() as scheduler:
        for method, arguments in CALLS.items():
            for name in arguments:
                call_safely(scheduler, method, {**arguments, name: chance.choice(values)})
        check_still_serves(scheduler)


@pytest.mark.parametrize(
    "odd",
    [
        calls.report("volume", "odd@lvm", calls.pool("p")) | {"timestamp": "2030-01-01T00:00:00"},
        calls.report("baremetal", "odd", calls.node("n9", "9")),
        calls.report("compute", "odd", calls.hypervisor("h9")),
    ],
    ids=KINDS,
)
def test_no_report_fails_a_request_that_other_hosts_could_serve(odd):
    kind = odd["service_name"]
    request = {"items": [item(kind, "new", **calls.RULES)], "alternates": 2}
    for seed in seeds(3):
        chance = random.Random(seed)
        with cloud() as scheduler:
            for path in paths(odd):
                report = spoiled(chance, odd, path)
                if _speaks_for_others(report):
                    continue
                scheduler.attempt("update_service_capabilities", **report)
                json.dumps(scheduler.explain(request=request), allow_nan=False)
                json.dumps(scheduler.get_hosts(kind=kind), allow_nan=False)
                assert scheduler.select_destinations(request=request)
                scheduler.release_claims(consumers=["new"])
            check_still_serves(scheduler)
            json.dumps(scheduler.get_decisions(consumer="new", limit=1000), allow_nan=False)
            snapshot = json.loads(json.dumps(scheduler.get_snapshot()))
            assert [step for step in play(snapshot) if "error" in step] == []


def _speaks_for_others(report):
    """A report under a sound host's name replaces that host's, as it should."""
    names = ("good@lvm", "n1", "n2", calls.UUID, "h1", "h2")
    return any(json.dumps(name) in json.dumps(report) for name in names)
