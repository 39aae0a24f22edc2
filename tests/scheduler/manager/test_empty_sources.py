"""An agent that lists nothing, where it listed hosts before."""

import contextlib

import pytest

from scheduler import summaries
from scheduler.ledger.opening import open_url
from tests.support.simulated import Simulated


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:

        def start():
            ledger = open_url(f"sqlite:///{tmp_path}/ledger")
            cloud = Simulated(stack.enter_context(contextlib.closing(ledger)))
            cloud.manager.start()
            cloud.manager.regain_reports()
            cloud.wait(10)
            return cloud

        yield start


def to_fix(cloud):
    cloud.manager.keep_records()
    problems = summaries.what_to_fix(cloud.get_status(), cloud.get_agents(), [])
    return [problem for problem in problems if "baremetal:bm" in problem]


def test_it_is_logged_and_shown_until_the_agent_lists_a_host_again(start, caplog):
    cloud = start()
    cloud.nodes("a", part=[0, 2])
    cloud.nodes("b", part=[1, 2])
    assert to_fix(cloud) == []
    for _ in range(2):
        cloud.nodes()
        [problem] = to_fix(cloud)
    assert "lists nothing, where it listed 2 hosts" in problem
    assert caplog.text.count("lists nothing") == 1
    assert [fault["warning"] for fault in cloud.get_status()["faults"]] == [True]

    cloud.nodes("a")
    assert to_fix(cloud) == []


def test_a_restart_finds_it_again(start):
    cloud = start()
    cloud.nodes("a")
    to_fix(cloud)
    cloud.wait(100)
    cloud.nodes()
    to_fix(cloud)

    restarted = start()
    restarted.nodes()
    assert "lists nothing" in to_fix(restarted)[0]


@pytest.mark.parametrize("end", ["deleted", "taken over"])
def test_it_ends_when_no_host_is_missing(start, end):
    cloud = start()
    cloud.nodes("a")
    cloud.nodes()
    assert to_fix(cloud)
    if end == "deleted":
        cloud.delete_host(name="a")
    else:
        cloud.nodes("a", agent="other")
    cloud.manager.keep_records()
    assert cloud.get_status()["faults"] == []


def test_an_agent_that_never_listed_a_host_is_shown_but_is_no_fault(start):
    cloud = start()
    cloud.nodes()
    assert to_fix(cloud)[0].startswith("No host is listed by baremetal:bm.")
    assert cloud.get_status()["faults"] == []
