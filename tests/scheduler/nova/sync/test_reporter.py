from unittest import mock

import pytest

from scheduler.agent.parts import Splitter
from scheduler.model import limits
from scheduler.nova.sync.reporter import FleetReporter

NAMES = {f"n{number}" for number in range(1000)}


@pytest.fixture
def report():
    """Reports every node, and returns those that the scheduler then hears of."""
    scheduler = mock.Mock()
    reporter = FleetReporter(scheduler, "baremetal")

    def report(down=(), due=()):
        scheduler.reset_mock()
        nodes = [{"uuid": name, "down": name in down} for name in sorted(NAMES)]
        reporter.report({"nodes": nodes}, 10, due)
        parts = [call.args[1] for call in scheduler.report.call_args_list]
        assert {part["report_interval"] for part in parts} == {30}
        return {node["uuid"] for part in parts for node in part["nodes"]}

    assert report() == NAMES
    return report


def test_unchanged_hosts_are_reported_once_in_the_stated_interval(report):
    rounds = [report() for _ in range(3)]
    assert sorted(name for heard in rounds for name in heard) == sorted(NAMES)


def test_a_host_that_has_changed_or_is_due_is_reported_at_once(report):
    for turn in range(3):
        assert {"n1", "n2"} <= report(down=[] if turn % 2 else ["n1"], due=["n2"]) < NAMES


def test_the_largest_fleet_has_no_more_parts_than_are_allowed(monkeypatch):
    monkeypatch.setattr(limits, "REPORT_PARTS", 10)
    nodes = [{"uuid": name} for name in NAMES]
    assert len(Splitter("baremetal", 2).split({"nodes": nodes})) <= 10
