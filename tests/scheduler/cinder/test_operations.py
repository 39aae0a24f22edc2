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
        self.sync()

    def report(self):
        self.billet.pool(free=5, consumers=["v"], thin_provisioning_support=True)

    def set_volume(self, **fields):
        usual = Volume("v", POOL, 10, "available", None, THEN, THEN, THEN, volume_type_id="thin")
        self._records.volumes.return_value = [usual._replace(**fields)]

    def sync(self, **fields):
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
    site.sync(status="retyping")
    site.sync()

    assert site.billet.resize_claim(consumer="v", resources={"DISK_GB": 20})


def test_a_retype_that_works_leaves_the_new_types_rules(site):
    site.operations.retype(volume(10, **THICK), POOL, may_migrate=False)
    site.sync(volume_type_id="thick")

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
        site.sync(status="extending")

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


@pytest.fixture
def hinted(site):
    """The claim is for zone east, and away from volume w. That leaves only the pool free@x#p."""
    for backend, zone in (("a", "east"), ("free", "east"), ("taken", "east"), ("far", "west")):
        site.billet.pool(f"{backend}@x", availability_zone=zone)
        site.operations.backends[f"{backend}@x"] = Backend(f"{backend}@x", None, zone)
    entry = {"consumer": "v", "host": POOL, "resources": {"DISK_GB": 10}, "owner": "cinder"}
    rules = {"availability_zone": "east", "hints": {"different_host": ["w"]}, **THIN}
    other = {**entry, "consumer": "w", "host": "taken@x#p"}
    site.billet.adopt_claims(claims=[{**entry, **rules, "qos_specs": {"maxIOPS": 9}}, other])
    return site


def rules_of(site):
    item = site.billet.manager.read(lambda state: state.claims["v"].item)
    return item.availability_zone, dict(item.hints), dict(item.qos_specs)


APART = {"different_host": ("w",)}
QOS = {"maxIOPS": "9"}


def test_an_extended_volume_keeps_its_zone_and_hints(hinted):
    for _ in range(2):  # The second call is a repeat.
        hinted.operations.extend(volume(20, **THIN), POOL)
    hinted.sync(size=20)

    assert rules_of(hinted) == (("east",), APART, QOS)
    moved = hinted.billet.move_claim(consumer="v", alternates=5)
    assert (moved["host"], moved["alternates"]) == ("free@x#p", [])


def test_a_retyped_volume_keeps_its_zone_and_hints_but_not_the_old_types_qos(hinted):
    hinted.operations.retype(volume(10, **THICK), POOL, may_migrate=True)
    hinted.sync(volume_type_id="thick")

    assert rules_of(hinted) == (("east",), APART, {})


@pytest.mark.parametrize(
    ("pool", "zone"), [("free@x#p", "east"), ("taken@x#p", "east"), ("far@x#p", "west")]
)
def test_a_migration_is_not_bound_by_the_rules_that_it_keeps(hinted, pool, zone):
    assert hinted.operations.migrate(volume(10, **THIN), pool) == pool
    hinted.sync(pool=pool)

    assert rules_of(hinted) == ((zone,), APART, QOS)


def test_a_hint_that_no_longer_holds_does_not_stop_an_extend(hinted):
    hinted.billet.amend_claims(claims=[{"consumer": "w", "host": POOL}])

    assert hinted.operations.extend(volume(20, **THIN), POOL) == POOL


@pytest.mark.parametrize("change", [{"project_id": "red"}, {"pool": "free@x#p"}])
def test_a_volume_that_changed_unseen_keeps_its_zone_and_hints(hinted, change):
    hinted.sync(**change)

    claim = hinted.billet.claim("v")
    assert (claim["host"], claim["project_id"]) != (POOL, None)
    assert rules_of(hinted) == (("east",), APART, QOS)


def test_an_adopted_volume_has_the_zone_that_cinder_gave_it(site):
    site.billet.release_claims(consumers=["v"])
    site.sync(zone="east")

    assert rules_of(site) == (("east",), {}, {})


def test_a_new_item_replaces_every_rule_unless_it_says_otherwise(hinted):
    hinted.billet.move_claim(consumer="v", host="far@x#p", item={"keep_rules": False})
    hinted.billet.confirm_claims(consumers=["v"])

    assert rules_of(hinted) == ((), {}, {})


def plan_a_move(site):
    site.billet.pool("b@x", free=10)
    site.operations.backends["b@x"] = Backend("b@x", None, "nova")
    site.billet.move_claims(moves=[{"consumer": "v", "host": "b@x#p"}], ttl=600)


def test_a_planned_move_waits_for_cinder_but_is_not_renewed_for_it(site):
    plan_a_move(site)
    site.sync()
    claim = site.billet.claim("v")
    assert (claim["moving_to"], claim["expires_in"]) == ("b@x#p", 600)


@pytest.mark.parametrize("within", ["b@x#p", "b@x"])
def test_a_migration_takes_the_room_that_a_plan_holds(site, within):
    plan_a_move(site)
    site.set_volume(migration_status="starting")
    assert site.operations.migrate(volume(10, **THIN), within) == "b@x#p"
    assert site.billet.claim("v")["planned_move"]

    site.sync(pool="b@x#p", migration_status="success")
    assert site.billet.claim("v")["host"] == "b@x#p"
    assert "planned_move" not in site.billet.claim("v")
