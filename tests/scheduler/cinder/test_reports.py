"""What the driver adds to a cinder-volume's report, and when it sends one."""

import threading
from datetime import datetime, timedelta
from unittest import mock

import oslo_messaging
import pytest
from oslo_config import cfg

from scheduler.cinder import reports
from scheduler.cinder.records import Backend, Records, Volume
from scheduler.cinder.relay import Forwarder, listen
from scheduler.client import SchedulerClient, Unreachable
from scheduler.rpc import transport

NOW = datetime(2026, 1, 1, 12)
OLD = NOW - timedelta(seconds=30)
BACKEND = Backend("one@a", None, "east")


def volume(name, size, status="available", pool="one@a#p", **fields):
    return Volume(name, pool, size, status, **{"scheduled_at": OLD, "launched_at": OLD, **fields})


def completed(capabilities, volumes=(), backend=BACKEND, completer=None):
    report = reports.ServiceReport(backend.host, backend.cluster_name, NOW, capabilities)
    completer = completer or reports.Completer(60, {"max_over_subscription_ratio": "auto"}, True)
    completer.complete(report, backend, volumes)
    return capabilities


def usage(volumes, completer=None):
    pool = completed({"volume_backend_name": "p"}, volumes, completer=completer)
    return pool["allocated_capacity_gb"], pool["consumers"]


def test_a_report_gains_the_zone_the_state_and_its_interval():
    backend = Backend("one@a", None, "east", disabled_reason="frozen in Cinder")

    assert completed({"pools": [], "vendor_name": "x"}, backend=backend) == {
        "pools": [],
        "vendor_name": "x",
        "availability_zone": "east",
        "disabled_reason": "frozen in Cinder",
        "report_interval": 60,
    }


@pytest.mark.parametrize(
    ("fields", "counted", "listed"),
    [
        ({}, True, True),
        ({"status": "error"}, True, True),
        ({"status": "deleting"}, True, True),
        ({"status": "downloading"}, True, True),  # being given a new image
        ({"launched_at": OLD + timedelta(seconds=1)}, False, False),
        ({"status": "creating", "launched_at": None}, False, False),
        ({"status": "error", "launched_at": None}, False, False),
        ({"status": "creating", "launched_at": None, "scheduled_at": None}, True, True),
        ({"launched_at": NOW, "scheduled_at": None}, True, True),
        ({"migration_status": "migrating"}, True, True),
        ({"migration_status": "target:other"}, False, False),
        ({"migration_status": "deleting"}, True, False),
        ({"pool": "one@a#q"}, False, False),
    ],
)
def test_a_volume_is_counted_only_once_its_claim_is_not(fields, counted, listed):
    pool = {"pool_name": "p", "allocated_capacity_gb": 99, "provisioned_capacity_gb": 50}

    completed({"pools": [pool]}, [volume("v", 7, **fields)])

    assert pool["allocated_capacity_gb"] == (7 if counted else 0)
    assert pool["consumers"] == (["v"] if listed else [])
    assert pool["provisioned_capacity_gb"] == 50


@pytest.mark.parametrize(
    ("capabilities", "pool"),
    [
        ({"volume_backend_name": "rbd"}, "pair@a#rbd"),
        ({"pools": None, "pool_name": "ignored"}, "pair@a#_pool0"),
        ({"volume_backend_name": ""}, "pair@a"),
    ],
)
def test_a_report_without_pools_is_one_pool_of_its_cluster(capabilities, pool):
    completed(capabilities, [volume("v", 7, pool=pool)], Backend("one@a", "pair@a", "east"))

    assert capabilities["consumers"] == ["v"]


def test_a_snapshot_is_listed_once_it_is_old_enough_and_stays_listed_when_edited():
    completer = reports.Completer(60, {}, True)
    made = volume("s", 7, is_snapshot=True, created_at=OLD)
    changed = made._replace(launched_at=NOW)

    assert usage([], completer) == usage([changed], completer) == (0, [])
    assert usage([made], completer) == usage([changed], completer) == (7, ["s"])
    assert usage([changed]) == (7, ["s"])  # after a restart


def test_snapshots_can_be_left_to_the_pools_own_figures():
    volumes = [volume("s", 7, is_snapshot=True), volume("v", 7)]

    assert usage(volumes, reports.Completer(60, {}, count_snapshots=False)) == (7, ["s", "v"])


def test_a_copy_within_one_pool_takes_room_of_its_own():
    volumes = [volume("v", 7, "retyping"), volume("copy", 7, migration_status="target:v")]

    assert usage(volumes) == (14, ["v"])


def test_cinders_default_ratio_fills_in_but_never_overrides():
    pools = [{"pool_name": "p"}, {"pool_name": "q", "max_over_subscription_ratio": "2.0"}]

    completed({"pools": pools})

    assert [pool["max_over_subscription_ratio"] for pool in pools] == ["auto", "2.0"]


@pytest.mark.parametrize("pools", ["junk", [None, {"pool_name": 7}, {}]])
def test_malformed_pools_go_on_unchanged_for_billet_to_explain(pools):
    before = repr(pools)

    assert repr(completed({"pools": pools})["pools"]) == before


@pytest.fixture
def relay():
    client, records = mock.create_autospec(SchedulerClient), mock.create_autospec(Records)
    records.backends.return_value = {"one@a": BACKEND}
    records.volumes_on.return_value = []
    return Forwarder(client, records, reports.Completer(60, {}, True)), client, records


def test_only_the_newest_waiting_report_goes_and_with_cinders_timestamp(relay):
    forwarder, client, _ = relay
    for stamp in (OLD, NOW, OLD):
        forwarder.offer(reports.ServiceReport("one@a", None, stamp, {"pools": []}))

    forwarder.forward_next()

    client.update_service_capabilities.assert_called_once_with(
        "volume", "one@a", mock.ANY, "2026-01-01T12:00:00", None
    )


def test_no_report_goes_without_its_volumes_and_a_failure_does_not_end_forwarding(relay, caplog):
    forwarder, client, records = relay
    records.volumes_on.side_effect = [OSError("the database is away"), [], []]
    client.update_service_capabilities.side_effect = [Unreachable("the broker is away"), None]

    for _ in range(3):
        forwarder.offer(reports.ServiceReport("one@a", None, NOW, {"pools": []}))
        forwarder.forward_next()

    assert client.update_service_capabilities.call_count == 2
    assert "the database is away" in caplog.text
    assert "Could not forward the report of one@a: the broker is away" in caplog.text


def test_a_starting_billet_can_ask_for_reports():
    conf = cfg.ConfigOpts()
    conf([], default_config_files=[], default_config_dirs=[])
    connection = transport.connect(conf, transport.EMBEDDED_URL)
    conf.set_override("transport_url", transport.EMBEDDED_URL)
    asked = threading.Event()
    server = listen(conf, "cinder.one", asked.set)
    try:
        agents = oslo_messaging.Target("billet", "billet-agent", version="1.2", fanout=True)
        oslo_messaging.get_rpc_client(connection, agents).cast({}, "publish_service_capabilities")
        assert asked.wait(120)
    finally:
        server.stop()
        server.wait()
        connection.cleanup()
