"""Extends and retypes, against a simulated Billet."""

from datetime import datetime
from unittest import mock

import pytest

from scheduler.cinder.claims import ClaimKeeper
from scheduler.cinder.operations import Operations
from scheduler.cinder.records import Backend, Records, Volume
from scheduler.model.errors import NoValidHost
from tests.support.simulated import Client, Simulated, volume

POOL = "a@x#p"
THEN = datetime(2000, 1, 1)
THIN = {"volume": {"volume_type_id": "thin"}}
THICK = {"volume": {"volume_type_id": "thick"}, "extra_specs": {"provisioning:type": "thick"}}


class Site:
    """Volume v, of 10 GB and type thin, on a pool with 5 GB free."""

    def __init__(self):
        self.billet = Simulated()
        self.report()
        self._records = mock.create_autospec(Records)
        self._records.extra_specs.return_value = {}
        client = Client(self.billet)
        self._keeper = ClaimKeeper(client, self._records, "cinder", 60)
        backends = {"a@x": Backend("a@x", None, "nova")}
        self.operations = Operations(client, self._keeper, "cinder", backends)
        self.look()

    def report(self):
        self.billet.pool(free=5, consumers=["v"], thin_provisioning_support=True)

    def set_volume(self, **fields):
        usual = Volume("v", POOL, 10, "available", None, THEN, THEN, THEN, volume_type_id="thin")
        self._records.volumes.return_value = [usual._replace(**fields)]

    def look(self, **fields):
        self.set_volume(**fields)
        self._keeper.follow(["v"])


@pytest.fixture
def site():
    return Site()


def test_an_extend_does_not_free_the_destination_of_a_migration(site):
    site.billet.pool("b@x", free=10)
    site.operations.backends["b@x"] = Backend("b@x", None, "nova")
    site.set_volume(migration_status="starting")
    site.operations.migrate(volume(10, **THIN), "b@x#p")

    site.set_volume(migration_status="migrating", status="extending")
    with pytest.raises(NoValidHost, match="while it is migrating"):
        site.operations.extend(volume(11, **THIN), POOL)
    assert site.billet.free("b@x#p") == 0

    site.set_volume(migration_status="error", status="extending")
    assert site.operations.extend(volume(11, **THIN), POOL) == POOL


def test_a_failed_retype_leaves_the_old_types_rules(site):
    site.operations.retype(volume(10, **THICK), POOL, may_migrate=False)
    site.look(status="retyping")
    site.look()

    assert site.billet.resize_claim(consumer="v", resources={"DISK_GB": 20})


def test_a_retype_that_works_leaves_the_new_types_rules(site):
    site.operations.retype(volume(10, **THICK), POOL, may_migrate=False)
    site.look(volume_type_id="thick")

    with pytest.raises(NoValidHost, match="needs 10 GB more"):
        site.billet.resize_claim(consumer="v", resources={"DISK_GB": 20})


@pytest.mark.parametrize("may_migrate", [False, True])
def test_a_refused_retype_is_recorded_once(site, may_migrate):
    with pytest.raises(NoValidHost):
        site.operations.retype(volume(10, extra_specs={"tier": "none"}), POOL, may_migrate)

    assert [decision["code"] for decision in site.billet.get_decisions(consumer="v")] == [
        "no_match"
    ]


def test_growth_is_held_for_as_long_as_an_extend_takes(site):
    before = site.billet.free()
    site.operations.extend(volume(30, **THIN), POOL)

    for _ in range(3):
        site.billet.wait(30)
        site.report()
        site.look(status="extending")

    assert site.billet.free() == before - 20


def test_an_extend_that_follows_another_at_once_keeps_its_growth_when_refused(site):
    site.operations.extend(volume(30, **THIN), POOL)
    site.set_volume(size=30, status="extending")

    with pytest.raises(NoValidHost, match="needs 99970 GB more"):
        site.operations.extend(volume(100_000, **THIN), POOL)

    assert site.billet.claim("v")["resources"] == {"DISK_GB": 30}


def test_a_refusal_that_ignores_capacity_names_no_size(site):
    with pytest.raises(NoValidHost, match="needs a pool; the nearest pool, a@x#p, reports no tier"):
        site.operations.check(volume(1, extra_specs={"tier": "none"}), POOL)


def test_a_refusal_asked_for_again_because_its_answer_was_lost_is_shown_once(site):
    arguments = {"request": {"items": [volume(100_000, "w")]}}
    for request_id in ("req-1", "req-2", "req-2"):
        with pytest.raises(NoValidHost):
            site.billet.manager.call("select_destinations", arguments, request_id=request_id)

    shown = site.billet.get_decisions(consumer="w", limit=2)

    assert [decision["request_id"] for decision in shown] == ["req-2", "req-1"]
