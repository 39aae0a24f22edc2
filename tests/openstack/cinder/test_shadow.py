"""Shadow mode: Cinder's own scheduler decides, and Billet only judges."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.openstack.cinder.cloud import BILLET_DRIVER
from tests.support.shadows import ShadowRecords

# Whichever test is first also starts the cloud.
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module", autouse=True)
def shadowing(cloud):
    cloud.recount()  # Cinder's own scheduler goes by that count, and earlier tests have upset it.
    cloud.switch_to(f"{__package__}.watched_driver.BilletScheduler", shadow=True)
    yield
    statements = set(re.findall(r"SQL under Billet's code: (\w+)", cloud.scheduler_logs()))
    cloud.switch_to(BILLET_DRIVER)
    assert statements - {"BEGIN", "PRAGMA"} == {"SELECT"}


@pytest.fixture
def records(cinder, billet):
    return ShadowRecords(billet, "cinder", cinder.wait_until)


def test_a_mixed_workload_has_no_finding(cinder, records, deployment, claim):
    source = cinder.create_volume(5, volume_type="plain")
    assert cinder.create_volume(5, source_volid=source["id"])["status"] == "available"
    assert cinder.take_snapshot(source["id"])["status"] == "available"
    assert cinder.create_volume(1, availability_zone="far")["status"] == "available"
    assert cinder.create_volume(1, volume_type="missing")["status"] == "error"
    assert cinder.create_group("a")["status"] == "available"

    # This fills its pool to the last GB, so it must not be counted against itself.
    full = cinder.create_volume(4, volume_type="tiny")["id"]
    for size, reached in [(10, 10), (21, 10)]:
        cinder.act(full, "os-extend", new_size=size)
        assert cinder.settled(full)["size"] == reached
    assert cinder.create_volume(11, volume_type="tiny")["status"] == "error"

    mover = cinder.create_volume(3, volume_type="plain")["id"]
    cinder.act(mover, "os-migrate_volume", host="store@a#a")
    cinder.wait_until(lambda: cinder.settled(mover)["pool"] == "store@a#a", "the migration")
    for new_type, pool in [("a", "store@a#a"), ("fast", "store@b#fast")]:
        cinder.act(mover, "os-retype", new_type=new_type, migration_policy="on-demand")
        volume = cinder.settled(mover)
        assert (volume["volume_type"], volume["pool"]) == (new_type, pool)

    assert records.outcomes(14) == ({"same_host": 11, "both_refused": 3}, [])
    claim(mover, host="store@b#fast", moving_to=None, state="confirmed")
    done = deployment.billet("shadow", "report", "--since", records.since)
    assert done.returncode == 0, done.stderr
    assert "No risk was found in 14 requests." in done.stdout


def test_a_stricter_rule_in_billet_is_a_risk(cinder, billet, records, deployment, claim):
    # Only Billet's configuration has DriverFilter.
    large = cinder.create_volume(12, volume_type="picky")
    billet.set_host("store@b#big", enabled=False, reason="planted")
    try:
        plain = cinder.create_volume(1, volume_type="plain")
        counts, (refused, ruled_out) = records.outcomes(2)
    finally:
        billet.set_host("store@b#big", enabled=True)

    assert (large["status"], plain["pool"]) == ("available", "store@b#big")
    assert counts == {"would_refuse": 1, "ruled_out": 1}
    assert refused["consumers"] == [large["id"]]
    assert "store@picky#large, has a filter_function" in refused["reason"]
    assert (ruled_out["hosts"], ruled_out["billet_hosts"]) == (["store@b#big"], ["store@a#a"])
    assert "store@b#big, is disabled (planted)" in ruled_out["reason"]
    assert deployment.billet("shadow", "report", "--since", records.since).returncode == 1
    claim(plain["id"], host="store@b#big")


def test_a_burst_that_overcommits_a_pool(cinder, records):
    made, sent = [], 0
    # Each scheduler takes one volume for this pool, unless a report comes between the two.
    while len(made) < 2:
        cinder.delete_volumes()
        with ThreadPoolExecutor(4) as threads:
            burst = threads.map(lambda _: cinder.create_volume(6, volume_type="tiny"), range(4))
            made = [volume["id"] for volume in burst if volume["status"] == "available"]
        sent += 4
        report = records.wait_for(sent)

    found = [finding for finding in report["findings"] if finding["outcome"] == "overcommitted"]
    # If the two schedulers judge at once, each may find its own volume to be the one too many.
    assert len(found) in (len(made) - 1, len(made))
    assert report["risks"] == 0
    assert all(finding["consumers"][0] in made for finding in found)
    assert "needs 6 GB; the roomiest matching pool, store@tiny#tiny, has" in found[0]["reason"]


def test_a_frozen_or_dead_billet_fails_no_volume(cinder, records, deployment):
    (billet,) = deployment.daemons
    billet.send_signal(signal.SIGSTOP)
    try:
        volumes = [cinder.create_volume(1, volume_type="a") for _ in range(2)]
        billet.kill()
        volumes += [cinder.create_volume(1, volume_type="a") for _ in range(2)]
    finally:
        billet.kill()
        billet.start().wait_for_log("The scheduler is serving")

    assert {volume["status"] for volume in volumes} == {"available"}
    counts, _ = records.outcomes(4)
    assert counts.keys() <= {"same_host", "missed"}
