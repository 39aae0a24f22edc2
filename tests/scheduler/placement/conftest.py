"""Schedulers in front of an in-memory Placement. No thread runs: tests do the background work."""

import pytest

from scheduler.placement import step
from scheduler.rest import auth
from tests.support.fake_placement import FakeAdapter, FakePlacement
from tests.support.placement_lab import Lab
from tests.support.trackers import pool


@pytest.fixture(params=["2025.1", "newer"])
def placement(request):
    fake = FakePlacement()
    fake.is_before_2025_2 = request.param == "2025.1"
    return fake


@pytest.fixture
def gate(placement):
    """The adapter that the schedulers use. The agents' trackers have another."""
    return FakeAdapter(placement)


@pytest.fixture
def lab(tmp_path, placement, gate, monkeypatch):
    adapters = {"direct": FakeAdapter(placement), "gate": gate}
    placement.auth, gate.auth = {"endpoint_override": "direct"}, {"endpoint_override": "gate"}
    monkeypatch.setattr(
        auth, "adapter", lambda conf, group, service: adapters[conf[group].endpoint_override]
    )
    monkeypatch.setattr(step, "TICK_SECONDS", 0)  # A write is overdue as soon as it is known of.
    with Lab(tmp_path, placement, gate) as lab:
        yield lab


@pytest.fixture
def scheduler(lab):
    return lab.scheduler(started=False)


@pytest.fixture
def racks(lab, scheduler):
    """Three nodes for each of two pools, by pool. ``one`` has 600 GB, and ``two`` has 1000."""
    nodes = {"san@a#one": lab.add_nodes(3), "san@a#two": lab.add_nodes(3)}
    lab.set_pools(pool("one", 600), pool("two", 1000))
    for name, members in nodes.items():
        scheduler.set_aggregate(name=name[-3:], hosts=[name, *members], level="rack")
    scheduler.step.compare()
    return nodes
