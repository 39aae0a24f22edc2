"""What a scheduler learns from its own heartbeats and from those of its peers."""

import pytest

from scheduler.server import heartbeat
from scheduler.server.heartbeat import Heartbeat


@pytest.fixture
def refusals():
    return []


@pytest.fixture
def beats(cloud, refusals, monkeypatch):
    monkeypatch.setattr(heartbeat, "_MOST_PEERS", 2)
    made = Heartbeat(cloud.manager, "me", refusals.append)
    made.receive(made.beat())
    return made


def from_peer(beats, host, **fields):
    beats.receive({**beats.beat(), "sender": host, "host": host, **fields})


def test_a_silent_peer_is_dropped(cloud, beats):
    from_peer(beats, "a")
    cloud.now += 6
    from_peer(beats, "b")
    assert beats.status() == {"lag": 6, "peers": ["a", "b"]}
    cloud.now += 6
    assert beats.status() == {"lag": 12, "peers": ["b"]}


def test_one_peer_too_many_displaces_only_the_oldest(beats):
    for host in "abc":
        from_peer(beats, host)
    assert beats.status()["peers"] == ["b", "c"]


def test_of_two_ledgers_the_one_that_is_being_served_stays(beats, refusals):
    beats.serving.set()
    from_peer(beats, "starting", ledger="other", entry=99, serving=False)
    assert refusals == []
    beats.serving.clear()
    from_peer(beats, "serving", ledger="other", entry=0, serving=True)
    assert "separate ledger" in str(*refusals)


def test_reports_are_wanted_again_after_heartbeats_were_late(cloud, beats):
    beats.wants_reports = False
    late = beats.beat()
    cloud.now += beats.most_lag + 1
    beats.receive(late)
    assert not beats.wants_reports and not cloud.get_status()["ready"]
    beats.receive(beats.beat())
    assert beats.wants_reports
