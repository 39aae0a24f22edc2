"""A scheduler that finds a gap in the journal cannot know what happened in it."""

import contextlib

import pytest

from scheduler.ledger.opening import open_url
from scheduler.model.errors import NoValidHost
from tests.support.calls import item
from tests.support.ledgers import pass_time
from tests.support.recording import Scheduler


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/ledger"


@pytest.fixture
def both(url):
    with (
        contextlib.closing(Scheduler(ledger=open_url(url))) as busy,
        contextlib.closing(Scheduler(ledger=open_url(url))) as behind,
    ):
        yield busy, behind


def report(schedulers, free, **rest):
    for scheduler in schedulers:
        figures = {"total_capacity_gb": 10, "free_capacity_gb": free}
        scheduler.report("volume", "a@lvm", {**figures, **rest})


def six_gb(scheduler, consumer, **rest):
    request = {"items": [item("volume", consumer, resources={"DISK_GB": 6})], **rest}
    return scheduler.attempt("select_destinations", request=request)


def test_a_claim_made_again_in_the_gap_gets_its_whole_ttl(both):
    busy, behind = both
    report(both, 10)
    six_gb(busy, "again", ttl=30)
    behind.wait(0)
    behind.wait(25)
    busy.release_claims(consumers=["again"])
    six_gb(busy, "again", ttl=30)
    busy.simulation.ledger.trim(entries=1)
    behind.wait(0)
    behind.wait(29)
    assert behind.get_claims()


def test_a_claim_made_again_in_the_gap_is_subtracted_again(both):
    busy, behind = both
    report(both, 10)
    six_gb(busy, "again")
    behind.confirm_claims(consumers=["again"])
    report(both, 4, consumers=["again"])
    busy.release_claims(consumers=["again"])
    report([busy], 10, consumers=[])
    six_gb(busy, "again")
    busy.simulation.ledger.trim(entries=1)
    report([behind], 10)
    assert isinstance(six_gb(behind, "other"), NoValidHost)


def test_figures_from_before_an_old_claim_are_not_taken_to_show_it(both, url):
    busy, behind = both
    report(both, 10, report_interval=300)
    behind.wait(0)
    six_gb(busy, "built")
    busy.confirm_claims(consumers=["built"])
    busy.simulation.ledger.trim(entries=1)
    pass_time(url, 100)
    behind.wait(100)
    assert isinstance(six_gb(behind, "other"), NoValidHost)
