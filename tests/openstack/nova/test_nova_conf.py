"""A scheduler whose ``[nova]`` section has only ``enabled`` and ``config_files``."""

import contextlib
import json
import signal
import sqlite3

import oslo_messaging
import pytest
from oslo_config import cfg

from tests.openstack.nova.cloud import GOLD
from tests.openstack.nova.nova import NEAR
from tests.support.daemons import Deployment
from tests.support.openstack.peers import write_ini

SERVING = "Serving Nova's scheduler RPC"
FILTERS = "ComputeFilter,JsonFilter,ServerGroupAffinityFilter,BlazarFilter"


def write_nova_conf(cloud, directory, filters):
    sections = {
        "placement": cloud.stubs.auth,
        "filter_scheduler": {"enabled_filters": filters},
        "notifications": {"notification_format": "both"},
        "oslo_messaging_notifications": {"driver": "messagingv2"},
    }
    return write_ini(directory / "scheduler.conf", sections)


@pytest.fixture
def follower(cloud, tmp_path):
    """It takes the place of the cloud's own scheduler, on the same ledger."""
    files = f"{cloud.nova.conf},{write_nova_conf(cloud, tmp_path, FILTERS)}"
    options = {
        "DEFAULT": {"state_path": cloud.deployment.directory / "state"},
        "nova": {"enabled": True, "config_files": files, "poll_interval": 2},
    }
    conf = cloud.deployment.conf()
    url = str(oslo_messaging.TransportURL.parse(conf))
    cloud.scheduler.stop()
    with Deployment(tmp_path, url, options) as deployment:
        yield deployment.scheduler("follower")
    cloud.restart()


@contextlib.contextmanager
def notifications(cloud):
    """Yields a list that gains the event and the publisher of each of Nova's notifications."""
    heard = []

    class Endpoint:
        def info(self, context, publisher, event, payload, metadata):
            assert "auth_token" not in context
            heard.append((event.rpartition(".")[2], publisher))

    conf = cfg.ConfigOpts()
    conf([f"--config-file={cloud.nova.conf}"], default_config_dirs=[])
    transport = oslo_messaging.get_notification_transport(conf)
    topics = ("notifications", "versioned_notifications")
    targets = [oslo_messaging.Target("nova", topic) for topic in topics]
    listener = oslo_messaging.get_notification_listener(transport, targets, [Endpoint()])
    listener.start()
    try:
        yield heard
    finally:
        listener.stop()
        listener.wait()
        transport.cleanup()


def execute(cloud, database, sql):
    connection = sqlite3.connect(cloud.nova.directory / f"{database}.sqlite", timeout=60)
    with contextlib.closing(connection), connection:
        connection.execute(sql)


def wait_for_status(cloud, text, shown=True):
    def seen():
        done = cloud.deployment.billet("status", "--timeout", "3")
        return "scheduler" in done.stdout and (text in done.stdout) == shown

    cloud.wait(seen, f"billet status to {'show' if shown else 'drop'} {text}")


def test_it_needs_nothing_but_nova_conf(cloud, follower, tmp_path):
    wait_for_status(cloud, "nova.conf turns on BlazarFilter, which Billet lacks")
    assert SERVING not in follower.log()
    follower.stop()
    follower.configure({"nova": {"waived": "BlazarFilter"}})
    follower.start().wait_for_log(SERVING)

    # The tenant filter is off, and the query reads a fact that only the cell's database has.
    cloud.aggregate(["near-2"], filter_tenant_id="another")
    query = ["and", ["=", "$host", "near-2"], ["=", "$host_ip", "127.0.0.1"]]
    hints = {"query": json.dumps(query)}
    with notifications(cloud) as heard:
        assert cloud.boot(hints=hints)["node"] == "near-2"
        cloud.wait(lambda: len(heard) == 4, "four notifications")
    publishers = ("nova-scheduler:follower", "scheduler.follower")
    assert sorted(heard) == [(phase, each) for phase in ("end", "start") for each in publishers]

    specs = {"capabilities:hypervisor_type": "ironic"}
    flavor = cloud.flavor(**GOLD, **specs)
    assert cloud.boot(flavor=flavor)["node"] in cloud.nodes

    # nova-compute would fail any of these that was not on the first one's host.
    group = {"group": cloud.server_group("affinity"), "spread_by": "rack"}
    servers = cloud.boot_many(3, hints=group)
    assert len({(server["status"], server["node"]) for server in servers}) == 1
    assert servers[0]["status"] == "ACTIVE"

    write_nova_conf(cloud, tmp_path, f"{FILTERS},AggregateMultiTenancyIsolation")
    follower.send_signal(signal.SIGHUP)
    follower.wait_for_log("Took the filters and weighers in nova.conf")
    assert "Keeping the options as they were" not in follower.log()
    assert cloud.boot(hints=hints)["message"].endswith("There are not enough hosts available.")

    execute(cloud, "api", "DELETE FROM host_mappings WHERE host = 'flaky'")
    execute(cloud, NEAR, "UPDATE compute_nodes SET mapped = 0 WHERE host = 'flaky'")
    wait_for_status(cloud, "Nova has 1 unmapped host: flaky")
    cloud.nova.map_hosts()
    wait_for_status(cloud, "unmapped", shown=False)
