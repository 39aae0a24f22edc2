"""A cell whose database is away, and a scheduler that restarts."""

import contextlib
import sqlite3

from tests.openstack.nova.nova import NEAR
from tests.support.processes import PATIENCE

_TABLES = ("compute_nodes", "services", "instances")


@contextlib.contextmanager
def database_away(cloud, cell):
    """Every query about the cell's hosts or servers fails."""

    def rename(old, new):
        path = cloud.nova.directory / f"{cell}.sqlite"
        with contextlib.closing(sqlite3.connect(path, timeout=PATIENCE)) as database:
            for table in _TABLES:
                database.execute(f"ALTER TABLE {old}{table} RENAME TO {new}{table}")

    rename("", "away_")
    try:
        yield
    finally:
        rename("away_", "")


def hosts_up(cloud):
    return [host["name"] for host in cloud.billet.get_hosts() if host["up"]]


def test_with_the_first_cell_away_the_other_is_served_also_after_a_start(cloud, tmp_path):
    def boot_in_the_far_cell():
        cloud.wait(lambda: hosts_up(cloud) == ["far-1"], "only the far cell to be up")
        # Nova is asked for no zone, so a host of the near cell would be chosen if it were up.
        server = cloud.boot(availability_zone=None)
        assert (server["status"], server["node"]) == ("ACTIVE", "far-1")
        assert "is away. Bring that database back" in cloud.deployment.billet("status").stdout
        return server

    near = cloud.wait_for_agreement(cloud.boot_on("near-1"))
    own_ledger = {"DEFAULT": {"state_path": cloud.deployment.directory / "state"}}
    with database_away(cloud, NEAR):
        assert cloud.nova.send("GET", "/v2.1/os-hypervisors/detail").status_code == 500
        deleted = boot_in_the_far_cell()
        cloud.api("DELETE", f"/servers/{deleted['id']}")
        cloud.wait(lambda: not cloud.claim(deleted), "a deleted server's claim to be released")

        cloud.restart()
        boot_in_the_far_cell()
        assert cloud.billet.get_claims(consumers=[near["consumer"]])[0]["host"] == "near-1"

        cloud.scheduler.configure({"DEFAULT": {"state_path": tmp_path}})  # This ledger is empty.
        try:
            cloud.restart()
            boot_in_the_far_cell()
        finally:
            cloud.scheduler.configure(own_ledger)
            cloud.restart()

    cloud.wait(lambda: "near-1" in hosts_up(cloud), "the near cell to be back")
    cloud.wait(lambda: not cloud.billet.get_status()["faults"], "the fault to end")


def test_the_schedulers_fanout_outlives_the_only_scheduler(cloud):
    vhost = cloud.settings["transport_url"].rpartition("/")[2]
    cloud.scheduler.stop()
    try:
        exchanges = cloud.broker.ctl("list_exchanges", "--vhost", vhost, "name").split()
    finally:
        cloud.restart()
    assert "scheduler_fanout" in exchanges
