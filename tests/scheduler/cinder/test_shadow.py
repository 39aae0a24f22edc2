"""Cinder's shadow, against a simulated Billet."""

import types
from datetime import datetime
from unittest import mock

import pytest

from scheduler.cinder import shadow
from scheduler.cinder.claims import ClaimKeeper
from scheduler.cinder.operations import Operations
from scheduler.cinder.records import Backend, Records, Volume
from scheduler.cinder.requests import CinderSetup, CreateRequest, MigrateRequest
from scheduler.client import Unreachable
from scheduler.model import limits
from tests.support.simulated import Client, Simulated

THEN = datetime(2000, 1, 1)
A, B = "a@x#p", "b@x#p"


class ShadowedCinder:
    """Pool A has 10 GB free, and pool B 5."""

    def __init__(self):
        self.billet, self.volumes, self.backlog = Simulated(), {}, shadow.Backlog()
        self.billet.pool("a@x", free=10)
        self.billet.pool("b@x", free=5)
        database = mock.create_autospec(Records)
        database.extra_specs.return_value = {}
        database.changed_since.side_effect = lambda seconds: list(self.volumes)
        database.volumes.side_effect = lambda ids=None: [
            volume for name, volume in self.volumes.items() if ids is None or name in ids
        ]
        self.client, records = Client(self.billet), shadow.EarlierRecords(database, self.backlog)
        self.keeper = ClaimKeeper(self.client, records, "cinder", 60)
        self.other_keeper = ClaimKeeper(self.client, database, "cinder", 60)
        backends = {name: Backend(name, None, "nova") for name in ("a@x", "b@x")}
        self.forwarder, self.setup = mock.Mock(), CinderSetup(records, (), ())
        link = types.SimpleNamespace(
            client=self.client,
            owner="cinder",
            keeper=self.keeper,
            records=records,
            forwarder=self.forwarder,
            operations=lambda context: Operations(self.client, self.keeper, "cinder", backends),
        )
        self.shadow = shadow.CinderShadow(link, self.backlog)

    def store(self, name, pool, size):
        self.volumes[name] = Volume(name, pool, size, "available", None, THEN, THEN, datetime.max)

    def create(self, name, size, pool):
        spec = {"volume_id": name, "volume_properties": {"size": size}}
        self.backlog.add(CreateRequest(self.setup, spec, {}), pool, None)
        if pool:
            self.store(name, pool, size)

    def counts(self):
        while self.backlog.oldest(0):
            self.shadow.step()
        return {name: n for name, n in self.billet.get_shadow_report()["counts"].items() if n}


@pytest.fixture
def cinder(monkeypatch):
    monkeypatch.setattr(shadow, "_REPORT_SECONDS", 0)
    return ShadowedCinder()


def test_a_burst_is_judged_in_order_although_its_volumes_already_exist(cinder):
    for name, size, pool in [("u", 4, B), ("v", 10, A), ("w", 2, B), ("x", 9, None)]:
        cinder.create(name, size, pool)
    cinder.keeper.review_all()

    assert cinder.counts() == {
        "other_host": 1,
        "same_host": 1,
        "overcommitted": 1,
        "both_refused": 1,
    }
    (finding,) = cinder.billet.get_shadow_report()["findings"]
    assert (finding["consumers"], finding["hosts"]) == (["w"], [B])


def test_another_scheduler_that_adopts_the_volume_does_not_hide_a_risk(cinder):
    cinder.billet.set_host(name=A, enabled=False)
    cinder.create("v", 1, A)
    cinder.other_keeper.review_all()
    cinder.forwarder.wait_until_idle.side_effect = lambda _: cinder.other_keeper.review_all()
    assert cinder.counts() == {"ruled_out": 1}


def test_a_request_that_only_billet_finds_malformed_is_a_risk(cinder):
    specs = {f"driver:key{number}": "x" for number in range(limits.MAPPING_KEYS + 1)}
    spec = {"volume_id": "v", "volume_properties": {"size": 1}}
    request = CreateRequest(cinder.setup, spec | {"volume_type": {"extra_specs": specs}}, {})
    cinder.backlog.add(request, A, None)
    cinder.store("v", A, 1)

    assert cinder.counts() == {"would_refuse": 1}


def test_a_migration_that_has_already_ended_is_judged_from_its_source(cinder):
    spec = {"volume_id": "v", "volume_properties": {"size": 5, "host": A}}
    cinder.backlog.add(MigrateRequest(cinder.setup, spec, B), B, None)
    cinder.store("v", B, 5)

    assert cinder.counts() == {"same_host": 1}
    cinder.keeper.follow(["v"])
    assert (cinder.billet.claim("v")["host"], cinder.billet.claim("v")["moving_to"]) == (B, None)


def test_while_billet_is_away_the_backlog_is_bounded_and_every_request_is_counted(
    cinder, monkeypatch
):
    monkeypatch.setattr(shadow, "MOST_WAITING", 2)
    monkeypatch.setattr(shadow, "MOST_UNSENT", 3)
    with mock.patch.object(cinder.client, "_call", side_effect=Unreachable("no answer")):
        for number in range(6):
            cinder.create(f"v{number}", 11, None)
            with pytest.raises(Unreachable):
                cinder.shadow.step()

    assert cinder.counts() == {"missed": 2, "both_refused": 2}
    (status,) = cinder.billet.get_shadow_report()["shadows"]
    assert status["notes"] == ["2 more requests were missed, and are in no count."]
